//! The two calls that a worker makes.

use std::time::{Duration, Instant, SystemTime};

use braidstream_bigtable::calls::{Calls, Failure};
use braidstream_bigtable::{Cursor, ErrorKind, KeyRange, Record, Request, Timestamp};
use jiff::SignedDuration;
use tokio::time::timeout;

use crate::{Finding, LOG_IN, NETWORK, PATIENCE, Subject};

const REPORT: &str = "please report this, since the server does what braidstream has not met";

impl Subject<'_> {
    /// With the first of them. It calls once, since a worker would wait out what is wrong.
    pub(crate) async fn partitions(&self) -> (Finding, Option<KeyRange>) {
        const CHECK: &str = "partitions";
        let failed = |cause: String, remedy: String| (Finding::failed(CHECK, cause, remedy), None);
        let name = match self.client.table_name(self.table) {
            Ok(name) => name,
            Err(error) => return failed(error.to_string(), self.find_table()),
        };
        match timeout(PATIENCE, self.client.list(&name)).await {
            Ok(Ok(ranges)) if KeyRange::ALL.is_tiled_by(&ranges) => (
                Finding::ok(CHECK, format!("the stream has {}", ranges.len())),
                ranges.into_iter().min(),
            ),
            Ok(Ok(ranges)) => {
                let found = format!("the {} that were listed overlap or leave a gap", ranges.len());
                (
                    Finding::warning(CHECK, found, format!("if it recurs, {REPORT}")),
                    ranges.into_iter().min(),
                )
            }
            Ok(Err(Failure::Fatal(kind, cause) | Failure::Doubtful(kind, cause))) => {
                failed(cause, self.remedy(kind))
            }
            Ok(Err(Failure::Transient(cause) | Failure::Delayed(_, cause))) => {
                failed(cause, NETWORK.into())
            }
            Err(_) => failed("the server does not answer".into(), NETWORK.into()),
        }
    }

    pub(crate) async fn heartbeat(
        &self,
        range: Option<KeyRange>,
        ahead: Option<SignedDuration>,
    ) -> Finding {
        const CHECK: &str = "heartbeat";
        let Some(range) = range else { return Finding::skipped(CHECK, "it needs a partition") };
        // The stream waits for the rest, and the table may be only a moment old.
        let ahead = ahead.and_then(|ahead| Duration::try_from(ahead).ok()).unwrap_or_default();
        let start = Timestamp::from(
            SystemTime::now() - Duration::from_secs(ahead.as_secs().saturating_sub(1)),
        );
        let (table, cursor, heartbeat) =
            (self.table.to_owned(), Cursor::Time(start), Duration::from_secs(1));
        let (began, request) =
            (Instant::now(), Request { table, range, cursor, end_time: None, heartbeat });
        let (what, watermark) = match timeout(PATIENCE, self.client.read(request).next()).await {
            Ok(Ok(Record::Heartbeat { watermark, .. })) => ("a heartbeat", watermark),
            Ok(Ok(Record::Change { watermark, .. })) => ("a change", watermark),
            Ok(Ok(Record::Close(_))) => {
                return Finding::ok(CHECK, "the first partition has just moved");
            }
            Ok(Err(error)) => {
                return Finding::failed(CHECK, error.to_string(), self.remedy(error.kind()));
            }
            Err(_) => {
                let remedy = "check that no proxy holds back the answers of long HTTP/2 calls";
                return Finding::failed(CHECK, format!("nothing came in {PATIENCE:?}"), remedy);
            }
        };
        let (took, lag) = (began.elapsed(), start.since(watermark).as_secs());
        Finding::ok(
            CHECK,
            format!("{what} came after {took:.1?}, with a watermark {lag} s before the start"),
        )
    }

    fn remedy(&self, kind: ErrorKind) -> String {
        match kind {
            ErrorKind::Credentials => LOG_IN.to_owned(),
            ErrorKind::PermissionDenied => self.grant(),
            ErrorKind::NoSuchTable | ErrorKind::InvalidOptions => self.find_table(),
            ErrorKind::NotEnabled => self.enable_stream(),
            _ => format!(
                "mend the table, the app profile or the clock if they are at fault; otherwise {REPORT}"
            ),
        }
    }
}
