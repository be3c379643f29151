//! Checks that a table's change stream can be read, and says what mends each fault. It only reads.
//!
//! ```
//! use braidstream_bigtable::Client;
//!
//! async fn report(client: &Client) {
//!     for finding in braidstream_doctor::examine(client, "orders").await.findings {
//!         println!("{}: {:?}, {}", finding.check, finding.verdict, finding.found);
//!     }
//! }
//! ```

mod admin;
mod finding;
mod stream;

use std::time::Duration;

use braidstream_bigtable::Client;
use braidstream_credentials::Credentials;

pub use finding::{Finding, Verdict};

/// How long each call may take.
const PATIENCE: Duration = Duration::from_secs(10);

/// What [`examine`] has found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Examination {
    /// Of `credentials`, `table`, `app profile`, `clock`, `partitions` and `heartbeat`.
    pub findings: Vec<Finding>,
    /// How long the stream keeps changes, if the server has said.
    pub retention: Option<Duration>,
}

/// What is examined, and by whom.
struct Subject<'a> {
    client: &'a Client,
    table: &'a str,
    account: Option<String>,
}

/// Examines the table with this id. It takes a few seconds, or up to 40 if servers are silent.
pub async fn examine(client: &Client, table: &str) -> Examination {
    let (login, account) = credentials(client).await;
    if login.verdict == Verdict::Failed {
        let rest = ["table", "app profile", "clock", "partitions", "heartbeat"];
        let rest = rest.map(|check| Finding::skipped(check, "it needs credentials"));
        return Examination {
            findings: [login].into_iter().chain(rest).collect(),
            retention: None,
        };
    }
    let subject = Subject { client, table, account };
    let (described, profile, listed) =
        tokio::join!(subject.table(), subject.app_profile(), subject.partitions());
    let (partitions, first) = listed;
    let heartbeat = subject.heartbeat(first, described.ahead).await;
    let clock = admin::clock(described.ahead);
    let findings = vec![login, described.finding, profile, clock, partitions, heartbeat];
    Examination { findings, retention: described.retention }
}

async fn credentials(client: &Client) -> (Finding, Option<String>) {
    const CHECK: &str = "credentials";
    if client.is_plaintext() {
        return (Finding::skipped(CHECK, "an http:// endpoint takes none"), None);
    }
    let cause = match tokio::time::timeout(PATIENCE, Credentials::google().identity()).await {
        Ok(Ok(identity)) => return (Finding::ok(CHECK, identity.to_string()), identity.account),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the token server does not answer".to_owned(),
    };
    (Finding::failed(CHECK, cause, LOG_IN), None)
}

const LOG_IN: &str = "run `gcloud auth application-default login`, or name a valid file in \
                      GOOGLE_APPLICATION_CREDENTIALS";
const NETWORK: &str = "check the endpoint, the firewall, HTTPS_PROXY and SSL_CERT_FILE";

/// The commands that mend things, with the subject's own names in them.
impl Subject<'_> {
    fn project_and_instance(&self) -> (String, String) {
        let name = self.client.instance_name();
        let mut ids = name.split('/').skip(1).step_by(2).map(quoted);
        (ids.next().unwrap_or_default(), ids.next().unwrap_or_default())
    }

    fn gcloud(&self, words: &str) -> String {
        let (project, instance) = self.project_and_instance();
        format!("`gcloud bigtable {words} --project {project} --instance {instance}`")
    }

    fn enable_stream(&self) -> String {
        let words =
            format!("tables update {} --change-stream-retention-period 7d", quoted(self.table));
        format!("run {}", self.gcloud(&words))
    }

    fn find_table(&self) -> String {
        let (project, instance) = self.project_and_instance();
        format!(
            "check the names against `gcloud bigtable tables list --project {project} --instances {instance}`"
        )
    }

    fn make_profile(&self) -> String {
        format!(
            "run {}, and use that profile",
            self.gcloud("app-profiles create streams --route-to CLUSTER")
        )
    }

    fn grant(&self) -> String {
        let member = match &self.account {
            Some(account) if account.ends_with(".gserviceaccount.com") => {
                format!("serviceAccount:{account}")
            }
            Some(account) => format!("user:{account}"),
            None => "PRINCIPAL".to_owned(),
        };
        let ((project, instance), member) = (self.project_and_instance(), quoted(&member));
        format!(
            "run `gcloud bigtable instances add-iam-policy-binding {instance} --project {project} \
             --member {member} --role roles/bigtable.admin`"
        )
    }
}

/// As one word of a shell.
fn quoted(text: &str) -> String {
    match text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@".contains(c)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
