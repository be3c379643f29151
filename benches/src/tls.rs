//! What a replaying server needs to be reached as Google is: a certificate, and a login.

use std::convert::Infallible;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::Response;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

const SELF_SIGNED: &str = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem \
    -subj /CN=replay -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
const TOKEN: &str = r#"{"access_token": "any", "token_type": "Bearer", "expires_in": 3600}"#;
const RECORD_BYTES: usize = 16 << 10;

/// A certificate for 127.0.0.1, and a service account whose tokens come from this process.
#[derive(Debug)]
pub(crate) struct Access {
    folder: TempDir,
    _tokens: JoinSet<()>,
}

impl Access {
    pub(crate) async fn new() -> anyhow::Result<Self> {
        let (folder, tokens) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0").await?);
        let mut openssl = Command::new("openssl");
        let made = openssl.args(SELF_SIGNED.split_whitespace()).current_dir(&folder).output()?;
        anyhow::ensure!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        let account = serde_json::json!({
            "type": "service_account",
            "project_id": "p",
            "client_email": "bench@example.invalid",
            "private_key_id": "only",
            "private_key": std::fs::read_to_string(folder.path().join("key.pem"))?,
            "token_uri": format!("http://{}/token", tokens.local_addr()?),
        });
        std::fs::write(folder.path().join("account.json"), account.to_string())?;
        Ok(Self { folder, _tokens: JoinSet::from_iter([give_tokens(tokens)]) })
    }

    /// Like Google's servers, it takes the first cipher that the client offers.
    pub(crate) fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let chain = vec![CertificateDer::from_pem_file(self.file("certificate.pem"))?];
        let mut config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_file(self.file("key.pem"))?)?;
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Arc::new(config).into())
    }

    /// Has a contender trust the certificate, log in here, and use no proxy.
    pub(crate) fn grant(&self, command: &mut Command) {
        command.env("SSL_CERT_FILE", self.file("certificate.pem")).env("no_grpc_proxy", "*");
        command.env("GOOGLE_APPLICATION_CREDENTIALS", self.file("account.json"));
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

async fn give_tokens(listener: TcpListener) {
    while let Ok((socket, _)) = listener.accept().await {
        let give = service_fn(|_| async { Ok::<_, Infallible>(Response::new(TOKEN.to_owned())) });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), give));
    }
}

/// How many bytes a second one core decrypts, in whole records that are in its cache.
pub(crate) fn decryption_rate() -> f64 {
    let key = LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &[1; 16]).expect("16 bytes fit"));
    let nonce = || Nonce::assume_unique_for_key([0; 12]);
    let mut sealed = vec![0; RECORD_BYTES];
    key.seal_in_place_append_tag(nonce(), Aad::empty(), &mut sealed).expect("a record fits");
    let time = |_| {
        let (mut record, began) = (sealed.clone(), Instant::now());
        key.open_in_place(nonce(), Aad::empty(), &mut record).expect("it was sealed with this key");
        began.elapsed()
    };
    let mut times: Vec<Duration> = (0..20_001).map(time).collect();
    times.sort();
    RECORD_BYTES as f64 / times[times.len() / 2].as_secs_f64()
}
