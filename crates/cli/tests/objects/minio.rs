//! A MinIO of the test's own, with one empty bucket.

use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use braidstream_files::Location;
use braidstream_files::object_store::ObjectStoreExt;
use tempfile::TempDir;

use crate::scene::{Scene, Worker, eventually, variable};

const USER: &str = "braidstream";
const SECRET: &str = "braidstream-secret";

pub(crate) struct Minio {
    server: Option<Worker>,
    home: TempDir,
    address: SocketAddr,
    has_tls: bool,
}

impl Minio {
    pub(crate) fn new(has_tls: bool) -> Self {
        let home = TempDir::new().unwrap();
        // MinIO takes a folder among its data for a bucket.
        std::fs::create_dir_all(home.path().join("data/bucket")).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut minio = Self { server: None, home, address, has_tls };
        minio.start();
        minio
    }

    pub(crate) fn start(&mut self) {
        let certificates = if self.has_tls { variable("CERTIFICATES") } else { "none".to_owned() };
        let mut command = Command::new(variable("MINIO"));
        command.env_clear().current_dir(&self.home).env("HOME", self.home.path());
        command.envs(
            ["UPDATE", "BROWSER", "CALLHOME_ENABLE"].map(|it| (format!("MINIO_{it}"), "off")),
        );
        command.envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", SECRET)]);
        command.args(["server", "--quiet", "--certs-dir", &certificates, "--address"]);
        self.server = Some(Worker::start(command.arg(self.address.to_string()).arg("data")));
        eventually("MinIO", || self.curl("minio/health/cluster", &[]).then_some(()));
    }

    pub(crate) fn kill(&mut self) {
        self.server = None;
    }

    pub(crate) fn endpoint(&self) -> String {
        format!("{}://{}", if self.has_tls { "https" } else { "http" }, self.address)
    }

    /// All that an S3 client needs, so that it looks nowhere else.
    pub(crate) fn settings(&self) -> [(&'static str, String); 5] {
        [
            ("AWS_ENDPOINT", self.endpoint()),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ACCESS_KEY_ID", USER.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET.into()),
        ]
    }

    /// Lets anyone do these things, since MinIO knows no Google login.
    pub(crate) fn allow(&self, actions: &[&str]) {
        let policy = serde_json::json!({ "Version": "2012-10-17", "Statement": [{
            "Effect": "Allow", "Principal": "*", "Action": actions,
            "Resource": ["arn:aws:s3:::bucket", "arn:aws:s3:::bucket/*"],
        }]});
        let (policy, login) = (policy.to_string(), format!("{USER}:{SECRET}"));
        let signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", &login];
        let put = ["-X", "PUT", "-d", &policy, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"];
        assert!(self.curl("bucket?policy=", &[&signed[..], &put].concat()));
    }

    /// Copies `out` from the bucket into the scene's folder.
    pub(crate) fn download(&self, scene: &Scene) {
        let mut settings = Vec::from(self.settings());
        settings.push(("AWS_ALLOW_INVALID_CERTIFICATES", "true".into()));
        let settings = Vec::from_iter(settings.iter().map(|(name, value)| (*name, &**value)));
        let location = Location::open_with("s3://bucket/out", &settings).unwrap();
        let (store, mut folders) = (location.store(), vec![location.prefix().clone()]);
        scene.runtime.block_on(async {
            while let Some(folder) = folders.pop() {
                std::fs::create_dir_all(scene.path(folder.as_ref())).unwrap();
                let found = store.list_with_delimiter(Some(&folder)).await.unwrap();
                folders.extend(found.common_prefixes);
                for path in found.objects.into_iter().map(|it| it.location) {
                    let content = store.get(&path).await.unwrap().bytes().await.unwrap();
                    std::fs::write(scene.path(path.as_ref()), content).unwrap();
                }
            }
        });
    }

    fn curl(&self, path: &str, arguments: &[&str]) -> bool {
        let mut command = Command::new("curl");
        command.args(["-fs", "--noproxy", "*", "--cacert", &certificate()]).args(arguments);
        command.arg(format!("{}/{path}", self.endpoint())).status().unwrap().success()
    }
}

pub(crate) fn certificate() -> String {
    format!("{}/public.crt", variable("CERTIFICATES"))
}
