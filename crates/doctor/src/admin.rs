//! What the admin service says of the table and the app profile, and of the time.
//!
//! A worker makes neither call, so being unable to is only a warning.

use std::time::Duration;

use admin::app_profile::RoutingPolicy;
use admin::bigtable_instance_admin_client::BigtableInstanceAdminClient;
use admin::bigtable_table_admin_client::BigtableTableAdminClient;
use braidstream_bigtable::{Channel, routed};
use googleapis_tonic_google_bigtable_admin_v2::google::bigtable::admin::v2 as admin;
use jiff::{SignedDuration, Timestamp};
use tonic::{Code, Response, Status};

use crate::{Finding, NETWORK, PATIENCE, Subject};

/// The server's `date` is in whole seconds, and takes time to arrive.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(3);

pub(crate) struct Described {
    pub(crate) finding: Finding,
    pub(crate) retention: Option<Duration>,
    /// At most how far this machine's clock is ahead of the server's.
    pub(crate) ahead: Option<SignedDuration>,
}

impl Subject<'_> {
    async fn ask<T>(
        &self,
        call: impl AsyncFnOnce(Channel) -> Result<Response<T>, Status>,
    ) -> Result<Response<T>, Status> {
        let channel =
            self.client.admin_channel().map_err(|it| Status::unavailable(it.to_string()))?;
        let answer = tokio::time::timeout(PATIENCE, call(channel)).await;
        answer
            .unwrap_or_else(|_| Err(Status::deadline_exceeded("the admin service does not answer")))
    }

    pub(crate) async fn table(&self) -> Described {
        const CHECK: &str = "table";
        let name = format!("{}/tables/{}", self.client.instance_name(), self.table);
        let request =
            admin::GetTableRequest { name: name.clone(), view: admin::table::View::Full.into() };
        let request = routed(request, &[("name", &name)]);
        let answer =
            self.ask(async |it| BigtableTableAdminClient::new(it).get_table(request).await).await;

        let date = answer.as_ref().map_or_else(Status::metadata, Response::metadata).get("date");
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let date = date.and_then(|date| parser.parse_timestamp(date.as_bytes()).ok());
        let stream = answer.as_ref().ok().and_then(|table| table.get_ref().change_stream_config);
        let retention = stream.and_then(|it| Duration::try_from(it.retention_period?).ok());
        let finding = match (&answer, retention) {
            (_, Some(retention)) => Finding::ok(
                CHECK,
                format!("{name} keeps its changes for {}", humantime::format_duration(retention)),
            ),
            // Google's emulator forgets the setting.
            (Ok(_), None) if self.client.is_plaintext() => {
                Finding::ok(CHECK, format!("{name} exists"))
            }
            (Ok(_), None) => {
                Finding::failed(CHECK, format!("{name} has no change stream"), self.enable_stream())
            }
            (Err(status), None) => self.unanswered(CHECK, status, self.find_table()),
        };
        Described {
            finding,
            retention,
            ahead: date.map(|date| Timestamp::now().duration_since(date)),
        }
    }

    pub(crate) async fn app_profile(&self) -> Finding {
        const CHECK: &str = "app profile";
        let id = self.client.app_profile();
        let name = format!("{}/appProfiles/{id}", self.client.instance_name());
        let request =
            routed(admin::GetAppProfileRequest { name: name.clone() }, &[("name", &name)]);
        let answer = self
            .ask(async |it| BigtableInstanceAdminClient::new(it).get_app_profile(request).await);
        match answer.await.map(|profile| profile.into_inner().routing_policy) {
            Ok(Some(RoutingPolicy::SingleClusterRouting(routing))) => {
                Finding::ok(CHECK, format!("{id:?} routes to the cluster {:?}", routing.cluster_id))
            }
            Ok(_) => Finding::failed(
                CHECK,
                format!("{id:?} does not route to a single cluster"),
                self.make_profile(),
            ),
            Err(status) => self.unanswered(CHECK, &status, self.make_profile()),
        }
    }

    fn unanswered(&self, check: &'static str, status: &Status, if_absent: String) -> Finding {
        let said = format!("{:?}: {:?}", status.code(), status.message());
        match status.code() {
            Code::NotFound => Finding::failed(check, said, if_absent),
            Code::Unimplemented => Finding::skipped(check, "this server does not describe it"),
            Code::PermissionDenied => Finding::warning(check, said, self.grant()),
            _ => Finding::warning(check, said, NETWORK),
        }
    }
}

pub(crate) fn clock(ahead: Option<SignedDuration>) -> Finding {
    const CHECK: &str = "clock";
    let Some(ahead) = ahead else {
        return Finding::skipped(CHECK, "the server has not told its time");
    };
    let (seconds, remedy) = (ahead.as_secs().abs(), "run `timedatectl set-ntp true`");
    if ahead.abs() < CLOCK_TOLERANCE {
        Finding::ok(CHECK, format!("within {CLOCK_TOLERANCE:#} of the server's"))
    } else if ahead.is_positive() {
        let found =
            format!("about {seconds} s ahead of the server's, so a start at \"now\" is that late");
        Finding::warning(CHECK, found, remedy)
    } else {
        Finding::warning(
            CHECK,
            format!("about {seconds} s behind the server's, so lag reads too low"),
            remedy,
        )
    }
}
