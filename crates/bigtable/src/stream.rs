//! The list of partitions and the stream of one range, and their calls on the wire.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use braidstream_core::{Cursor, KeyRange, Timestamp, Token};
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2 as proto;
use proto::read_change_stream_request::StartFrom;

use crate::call::{Call, Plan, Rpc};
use crate::calls::{self, Calls, Resuming};
use crate::retry::{Failure, History};
use crate::{Client, Error, ErrorKind, Reassembler, Record, Request, framing, partition};

const SILENT_HEARTBEATS: u32 = 20;
/// Listing partitions has no heartbeats, and may be slow on a large table.
const LISTING_PATIENCE: Duration = Duration::from_secs(60);
const MAX_PARTITIONS: usize = 10_000_000;

/// The records of one range. Dropping it cancels the call.
///
/// When a call breaks, falls silent, ends without a close, or is answered `UNAVAILABLE`,
/// `DEADLINE_EXCEEDED`, `ABORTED`, `CANCELLED` or `RESOURCE_EXHAUSTED`, the stream logs a warning
/// and calls again, for ever, at most five seconds apart. `INTERNAL` and `UNKNOWN` are waited out
/// for ten minutes, and so is `UNAUTHENTICATED` once the credentials have worked. The stream resumes
/// just after the last record that it gave, so nothing is lost or repeated.
///
/// Any status that comes with a `RetryInfo` is tried again after the delay that it asks for. A start
/// time that has passed by this machine's clock, but not by the server's, is waited for.
///
/// A server may end a call at its end time without a close. The stream then calls once more, and
/// finishes at the first change or watermark beyond that time.
#[derive(Debug)]
#[must_use = "a stream does nothing until it is polled"]
pub struct ChangeStream(Resuming<Client>);

impl Client {
    /// The table's partitions now, in key order. They hold every key exactly once.
    ///
    /// It waits out an outage, however long, as [`ChangeStream`] does.
    pub async fn initial_partitions(&self, table: &str) -> Result<Vec<KeyRange>, Error> {
        calls::partitions(self, table).await
    }

    /// The stream of one range. The call starts when the stream is first polled.
    pub fn read(&self, request: Request) -> ChangeStream {
        ChangeStream(Resuming::new(self.clone(), request))
    }
}

impl ChangeStream {
    /// The next record. After a close or an error, it gives the same again.
    ///
    /// It is cancel safe: dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Record, Error> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// [`next`](Self::next), for callers that poll.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Record, Error>> {
        self.0.poll_next(cx)
    }
}

impl Calls for Client {
    type Call = Reading;

    fn name_of(&self, table: &str) -> Result<String, Error> {
        self.table_name(table)
    }

    fn history(&self) -> &History {
        self.retry_history()
    }

    async fn open(&self, table_name: Arc<str>, request: Request) -> Result<Reading, Failure> {
        Reading::open(self, table_name, request).await
    }

    async fn list(&self, table_name: &str) -> Result<Vec<KeyRange>, Failure> {
        let request = proto::GenerateInitialChangeStreamPartitionsRequest {
            table_name: table_name.into(),
            app_profile_id: self.app_profile().into(),
        };
        let plan = Plan {
            rpc: Rpc::InitialPartitions,
            table_name: table_name.into(),
            framed_request: framing::frame(&request),
            patience: self.patience(LISTING_PATIENCE),
        };
        let mut call = Call::open(self, plan).await?;
        let mut partitions = Vec::new();
        while let Some(message) = poll_fn(|cx| call.poll_message(cx)).await? {
            if partitions.len() == MAX_PARTITIONS {
                let cause = format!("there are more than {MAX_PARTITIONS} partitions");
                return Err(Failure::Fatal(ErrorKind::Protocol, cause));
            }
            partitions.push(partition::decode_initial(&message)?);
        }
        Ok(partitions)
    }
}

/// One `ReadChangeStream` call.
#[derive(Debug)]
#[doc(hidden)]
pub struct Reading(Box<(Call, Reassembler)>);

impl Reading {
    async fn open(
        client: &Client,
        table_name: Arc<str>,
        request: Request,
    ) -> Result<Self, Failure> {
        let heartbeat = request.heartbeat.max(Duration::from_millis(1));
        let request = proto::ReadChangeStreamRequest {
            table_name: table_name.to_string(),
            app_profile_id: client.app_profile().into(),
            partition: Some(partition::encode(&request.range)),
            end_time: request.end_time.map(encode_time),
            heartbeat_duration: heartbeat.try_into().ok(),
            start_from: Some(encode_cursor(&request.cursor)),
        };
        let plan = Plan {
            rpc: Rpc::ReadChangeStream,
            table_name,
            framed_request: framing::frame(&request),
            patience: client.patience(heartbeat.saturating_mul(SILENT_HEARTBEATS)),
        };
        Ok(Self(Box::new((Call::open(client, plan).await?, Reassembler::default()))))
    }
}

impl calls::Call for Reading {
    fn poll_record(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Record>, Failure>> {
        let (call, reassembler) = &mut *self.0;
        while let Some(message) = ready!(call.poll_message(cx))? {
            if let Some(record) = reassembler.push(&message)? {
                return Poll::Ready(Ok(Some(record)));
            }
        }
        Poll::Ready(match reassembler.is_mid_change() {
            true => Err(Failure::Transient("the call ended in the middle of a change".into())),
            false => Ok(None),
        })
    }
}

fn encode_cursor(cursor: &Cursor) -> StartFrom {
    let encode = |token: &Token| proto::StreamContinuationToken {
        partition: Some(partition::encode(&token.range)),
        token: token.text.to_string(),
    };
    match cursor {
        Cursor::Tokens(tokens) => StartFrom::ContinuationTokens(proto::StreamContinuationTokens {
            tokens: tokens.iter().map(encode).collect(),
        }),
        Cursor::Time(time) => StartFrom::StartTime(encode_time(*time)),
    }
}

fn encode_time(time: Timestamp) -> prost_types::Timestamp {
    const BILLION: i64 = 1_000_000_000;
    let nanos = time.as_nanos();
    prost_types::Timestamp {
        seconds: nanos.div_euclid(BILLION),
        nanos: nanos.rem_euclid(BILLION) as i32,
    }
}
