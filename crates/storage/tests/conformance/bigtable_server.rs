//! What only the Bigtable store has: its table, and its app profile.
//!
//! Google's emulator has neither TLS nor app profiles, so a front of our own adds both.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::task::{Context, Poll};

use admin::app_profile::{MultiClusterRoutingUseAny, RoutingPolicy, SingleClusterRouting};
use braidstream_bigtable::{Client, Options};
use braidstream_storage::Error;
use googleapis_tonic_google_bigtable_admin_v2::google::bigtable::admin::v2 as admin;
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2 as data;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::net::TcpListener;
use tonic::Status;
use tower_service::Service;

use super::*;

const KEY_FOLDER: &str = "BRAIDSTREAM_TEST_KEY_FOLDER";

fn endpoint() -> String {
    let address = std::env::var("BRAIDSTREAM_TEST_CBTEMULATOR");
    format!("http://{}", address.expect("BRAIDSTREAM_TEST_CBTEMULATOR is not set"))
}

fn emulator() -> braidstream_bigtable::Channel {
    Client::connect(Options::new("p", "i").endpoint(endpoint())).unwrap().data_channel()
}

/// The URL of a table that does not exist yet.
pub(crate) fn new_table() -> String {
    format!("bigtable://p/i/t{:x}?endpoint={}", fastrand::u64(..), endpoint())
}

fn table_id(url: &str) -> &str {
    url.split(['/', '?']).nth(4).unwrap()
}

async fn set_cell(url: &str, row: &[u8], family: &str, qualifier: &str, value: &[u8]) {
    let cell = data::mutation::SetCell {
        family_name: family.into(),
        column_qualifier: qualifier.to_owned().into(),
        // As from a clock that is years fast.
        timestamp_micros: 4_000_000_000_000_000,
        value: value.to_vec().into(),
    };
    let request = data::MutateRowRequest {
        table_name: format!("projects/p/instances/i/tables/{}", table_id(url)),
        row_key: row.to_vec().into(),
        mutations: vec![data::Mutation { mutation: Some(data::mutation::Mutation::SetCell(cell)) }],
        ..Default::default()
    };
    data::bigtable_client::BigtableClient::new(emulator()).mutate_row(request).await.unwrap();
}

#[tokio::test]
#[ignore = "needs cbtemulator"]
async fn many_first_starts_at_once_make_the_table_or_its_missing_families() {
    let (absent, bare) = (new_table(), new_table());
    let request = admin::CreateTableRequest {
        parent: "projects/p/instances/i".into(),
        table_id: table_id(&bare).into(),
        table: Some(admin::Table {
            column_families: [("lock".into(), Default::default())].into(),
            ..Default::default()
        }),
        ..Default::default()
    };
    let mut tables = admin::bigtable_table_admin_client::BigtableTableAdminClient::new(emulator());
    tables.create_table(request).await.unwrap();
    for url in [absent, bare] {
        let error = Store::open_existing(&url).await.unwrap_err();
        assert!(error.to_string().contains("does not exist"), "{error}");
        join_all((0..8).map(|_| Store::open(&url)))
            .await
            .into_iter()
            .for_each(|it| drop(it.unwrap()));
        Store::open_existing(&url).await.unwrap();
    }
}

/// The cells are written out here, so this also pins format 1.
#[tokio::test]
#[ignore = "needs cbtemulator"]
async fn a_row_from_a_fast_clock_is_replaced_and_a_newer_format_is_refused() {
    let url = new_table();
    let store = Store::open(&url).await.unwrap();
    let (key, row) = samples().pop().unwrap();
    let (row_key, value) = (b"n#Worker#ffffffffffffffff", WORKER_V1);
    set_cell(&url, row_key, "braidstream", "stamp", &[0, 0, 0, 0, 0, 0, 0, 1]).await;
    set_cell(&url, row_key, "braidstream", "value", value).await;
    let stamped = |stamp| Stamped { row: row.clone(), stamp: Stamp(stamp) };
    assert_eq!(store.adapter().get("n", &key).await.unwrap(), Some(stamped(1)));
    assert!(store.adapter().put("n", &key, Some(Stamp(1)), &stamped(2)).await.unwrap());
    assert_eq!(store.adapter().get("n", &key).await.unwrap(), Some(stamped(2)));

    set_cell(&url, b"#braidstream", "braidstream", "format", &2i64.to_be_bytes()).await;
    let error = Store::open(&url).await.unwrap_err();
    assert!(matches!(error, Error::Newer { found: 2, supported: 1, .. }), "{error}");
}

#[tokio::test]
#[ignore = "needs cbtemulator"]
async fn only_damaged_rows_are_discarded() {
    let url = new_table();
    let table = Store::open(&url).await.unwrap().table("n").unwrap();
    for (row, qualifier, value) in [
        (&b"n#Worker#ffffffffffffffff"[..], "stamp", &[0; 8][..]),
        (b"n#Worker#ffffffffffffffff", "value", WORKER_V1),
        (b"n#Worker#0000000000000001", "stamp", &[0; 8]),
        (b"n#Worker#0000000000000001", "value", b"noise"),
        (b"n#Worker#0000000000000002", "value", b"without a stamp"),
    ] {
        set_cell(&url, row, "braidstream", qualifier, value).await;
    }
    assert!(matches!(table.read_workers().await, Err(Error::Damaged { .. })));
    table.discard_damaged(RowKind::Worker).await.unwrap();
    assert_eq!(table.read_workers().await.unwrap().len(), 1);
}

const WORKER_V1: &[u8] =
    b"\x01\x03\x06\x68\x6f\x73\x74\x3a\x31\x01\xfc\x00\x65\xcd\x1d\x05\x06\x01\x48\x8a\x64\x53";

#[tokio::test]
#[ignore = "needs cbtemulator"]
async fn a_row_of_beams_is_never_replaced() {
    let url = new_table();
    let store = Store::open(&url).await.unwrap();
    set_cell(&url, b"n#DetectNewPartition", "watermark", "latest", &[0; 8]).await;
    let (key, row) = samples().remove(0);
    let new = Stamped { row, stamp: Stamp(1) };
    assert!(!store.adapter().put("n", &key, None, &new).await.unwrap());
    let error = store.table("n").unwrap().scan().await.unwrap_err();
    assert!(error.to_string().contains("belongs to a Beam pipeline"), "{error}");
}

#[tokio::test]
#[ignore = "needs cbtemulator and openssl"]
async fn only_a_transactional_profile_on_the_recorded_cluster_is_accepted() {
    let Some(keys) = keys() else { return };
    serve_tokens(&keys).await;
    let table = new_table().replace(&endpoint(), &serve_front(&keys).await);
    let open = async |profile: &str| Store::open(&format!("{table}&app_profile={profile}")).await;
    for (profile, explanation) in [
        ("anywhere", Some("does not route to a single cluster")),
        ("west-plain", Some("does not allow single-row transactions")),
        ("absent", Some("check the project")),
        ("east-one", None),
        ("east-two", None),
        ("west-one", Some("kept on cluster \"east\", but the app profile routes to \"west\"")),
    ] {
        match (open(profile).await, explanation) {
            (Ok(_), None) => {}
            (Err(error @ Error::Refused { .. }), Some(it)) if error.to_string().contains(it) => {}
            (outcome, _) => panic!("{profile}: {outcome:?}"),
        }
    }
}

/// Credentials and trusted roots come from the environment, so the test runs itself again. In that
/// child, the folder of keys; in the parent, `None` once the child has passed.
fn keys() -> Option<PathBuf> {
    if let Some(folder) = std::env::var_os(KEY_FOLDER) {
        return Some(folder.into());
    }
    let run = |command: &mut Command| {
        let output = command.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{text}");
        text
    };
    let folder = tempfile::tempdir().unwrap();
    let arguments = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out front.pem -subj /CN=front \
                     -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    run(Command::new("openssl").args(arguments.split_whitespace()).current_dir(&folder));
    let output = run(Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", std::thread::current().name().unwrap()])
        .env(KEY_FOLDER, folder.path())
        .env("GOOGLE_APPLICATION_CREDENTIALS", folder.path().join("account.json"))
        .env("SSL_CERT_FILE", folder.path().join("front.pem"))
        .env_remove("SSL_CERT_DIR"));
    assert!(output.contains("1 passed"), "{output}");
    None
}

async fn serve_tokens(keys: &Path) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let account = json!({
        "type": "service_account",
        "client_email": "worker@example.invalid",
        "private_key": std::fs::read_to_string(keys.join("key.pem")).unwrap(),
        "token_uri": format!("http://{}/token", listener.local_addr().unwrap()),
    });
    std::fs::write(keys.join("account.json"), account.to_string()).unwrap();
    let issue = |_: http::Request<Incoming>| async {
        let token = json!({ "access_token": "local", "expires_in": 3600 });
        Ok::<_, Infallible>(http::Response::new(token.to_string()))
    };
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let socket = TokioIo::new(socket);
            tokio::spawn(http1::Builder::new().serve_connection(socket, service_fn(issue)));
        }
    });
}

/// Answers `GetAppProfile`, and passes every other call to the emulator. Gives its URL.
async fn serve_front(keys: &Path) -> String {
    let certificate = CertificateDer::from_pem_file(keys.join("front.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(keys.join("key.pem")).unwrap();
    #[allow(deprecated, reason = "ring has no post-quantum algorithms, but builds without cmake")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = config.with_single_cert(vec![certificate], key).unwrap();
    config.alpn_protocols = vec![b"h2".into()];
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let socket = TokioIo::new(tls.accept(socket).await.unwrap());
            let http = http2::Builder::new(TokioExecutor::new());
            tokio::spawn(http.serve_connection(socket, service_fn(answer)));
        }
    });
    url
}

async fn answer(
    request: http::Request<Incoming>,
) -> Result<http::Response<tonic::body::Body>, Status> {
    assert_eq!(request.headers()["authorization"], "Bearer local");
    assert!(request.headers().contains_key("x-goog-request-params"));
    if request.uri().path().ends_with("/GetAppProfile") {
        let mut grpc = tonic::server::Grpc::new(tonic_prost::ProstCodec::default());
        return Ok(grpc.unary(Profiles, request).await);
    }
    emulator().call(request.map(tonic::body::Body::new)).await
}

struct Profiles;

impl Service<tonic::Request<admin::GetAppProfileRequest>> for Profiles {
    type Response = tonic::Response<admin::AppProfile>;
    type Error = Status;
    type Future = std::future::Ready<Result<Self::Response, Status>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: tonic::Request<admin::GetAppProfileRequest>) -> Self::Future {
        let id =
            request.get_ref().name.strip_prefix("projects/p/instances/i/appProfiles/").unwrap();
        let policy = match id.split_once('-') {
            Some((cluster, kind)) => RoutingPolicy::SingleClusterRouting(SingleClusterRouting {
                cluster_id: cluster.into(),
                allow_transactional_writes: kind != "plain",
            }),
            None if id == "absent" => return std::future::ready(Err(Status::not_found(id))),
            None => RoutingPolicy::MultiClusterRoutingUseAny(MultiClusterRoutingUseAny::default()),
        };
        let profile = admin::AppProfile { routing_policy: Some(policy), ..Default::default() };
        std::future::ready(Ok(tonic::Response::new(profile)))
    }
}
