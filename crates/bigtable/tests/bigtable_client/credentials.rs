//! TLS and Application Default Credentials, on a local TLS server and a local token server.
//!
//! Both are found through the environment, so each test runs itself again as a child process.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use braidstream_bigtable::*;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tonic::Code;
use tower::Service;

use crate::messages::heartbeat;
use crate::server::Step::{End, Send};
use crate::server::*;

const FOLDER: &str = "BRAIDSTREAM_TEST_KEY_FOLDER";

/// In the child, the folder of keys. In the parent, `None` once the child has passed.
fn keys() -> Option<PathBuf> {
    if let Some(folder) = std::env::var_os(FOLDER) {
        return Some(folder.into());
    }
    let folder = tempfile::tempdir().unwrap();
    for name in ["trusted", "stranger"] {
        let arguments = format!(
            "req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.pem -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        );
        run(Command::new("openssl").args(arguments.split_whitespace()).current_dir(&folder));
    }
    let output = run(Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", std::thread::current().name().unwrap()])
        .env(FOLDER, folder.path())
        .env("GOOGLE_APPLICATION_CREDENTIALS", folder.path().join("account.json"))
        .env("SSL_CERT_FILE", folder.path().join("trusted.pem"))
        .env_remove("SSL_CERT_DIR"));
    assert!(output.contains("1 passed"), "{output}");
    None
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    text
}

fn tls(keys: &Path, name: &str) -> Option<TlsAcceptor> {
    let certificate = CertificateDer::from_pem_file(keys.join(format!("{name}.pem"))).unwrap();
    let key = PrivateKeyDer::from_pem_file(keys.join(format!("{name}.key"))).unwrap();
    #[allow(deprecated, reason = "ring has no post-quantum algorithms, but builds without cmake")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = config.with_single_cert(vec![certificate], key).unwrap();
    config.alpn_protocols = vec![b"h2".into()];
    Some(Arc::new(config).into())
}

/// Writes the key file, and serves `token-0`, `token-1` and so on with these lives in seconds.
/// A life of 0 is an outage.
async fn serve_tokens(keys: &Path, lives: &'static [u32]) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let account = json!({
        "type": "service_account",
        "client_email": "reader@example.invalid",
        "private_key": std::fs::read_to_string(keys.join("stranger.key")).unwrap(),
        "token_uri": format!("http://{}/token", listener.local_addr().unwrap()),
    });
    std::fs::write(keys.join("account.json"), account.to_string()).unwrap();
    static ISSUED: AtomicUsize = AtomicUsize::new(0);
    let issue = move |request: http::Request<Incoming>| async move {
        let form = request.into_body().collect().await.unwrap().to_bytes();
        assert!(form.starts_with(b"grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt"));
        let index = ISSUED.fetch_add(1, SeqCst);
        let life = lives[index.min(lives.len() - 1)];
        let body = json!({ "access_token": format!("token-{index}"), "expires_in": life });
        let response = http::Response::builder().status(if life == 0 { 503 } else { 200 });
        Ok::<_, Infallible>(response.body(Full::new(Bytes::from(body.to_string()))).unwrap())
    };
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let socket = TokioIo::new(socket);
            tokio::spawn(http1::Builder::new().serve_connection(socket, service_fn(issue)));
        }
    });
}

fn bearers(server: &Server) -> Vec<String> {
    let bearer = |call: &Received| call.headers["authorization"].to_str().unwrap().to_owned();
    server.calls().iter().map(bearer).collect()
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_token_is_renewed_before_it_expires_through_an_outage_and_then_shared() {
    let Some(keys) = keys() else { return };
    serve_tokens(&keys, &[5, 0, 0, 0, 0, 0, 3600]).await;
    let server = Server::start(tls(&keys, "trusted"), |_, _| vec![Send(heartbeat("a"))]).await;
    let client = server.client();
    next_token(&mut client.read(request())).await;
    let readers = (0..20).map(async |_| next_token(&mut client.read(request())).await);
    futures::future::join_all(readers).await;
    assert_eq!(bearers(&server), [&["Bearer token-0"][..], &["Bearer token-6"; 20]].concat());
    assert!(!format!("{client:?}").contains("token-6"));
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_refused_token_is_replaced_on_streams_and_channels() {
    let Some(keys) = keys() else { return };
    serve_tokens(&keys, &[3600]).await;
    let server = Server::start(tls(&keys, "trusted"), |index, _| match index {
        0 | 2 => vec![End(Code::Unauthenticated, "revoked")],
        _ => vec![Send(heartbeat("a"))],
    })
    .await;
    let client = server.client();
    next_token(&mut client.read(request())).await;
    for mut channel in [client.data_channel(), client.admin_channel().unwrap()] {
        channel.call(http::Request::default()).await.unwrap();
    }
    assert_eq!(bearers(&server), [0, 1, 1, 2].map(|index| format!("Bearer token-{index}")));
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn an_untrusted_server_gets_no_token() {
    let Some(keys) = keys() else { return };
    serve_tokens(&keys, &[3600]).await;
    let server = Server::start(tls(&keys, "stranger"), |_, _| vec![]).await;
    let status = server.client().data_channel().call(http::Request::default()).await.unwrap_err();
    assert!(status.message().contains("invalid peer certificate"), "{status}");
    assert!(server.calls().is_empty());
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_damaged_key_file_is_fatal() {
    let Some(keys) = keys() else { return };
    std::fs::write(keys.join("account.json"), "{}").unwrap();
    let server = Server::start(tls(&keys, "trusted"), |_, _| vec![]).await;
    let error = server.client().initial_partitions("orders").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Credentials);
    assert!(error.to_string().contains("GOOGLE_APPLICATION_CREDENTIALS"), "{error}");
}
