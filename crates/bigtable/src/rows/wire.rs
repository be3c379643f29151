//! `ReadRows` and `SampleRowKeys` on the wire.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use googleapis_tonic_google_bigtable_v2::google::bigtable::v2 as proto;
use prost::Message;
use proto::column_range::{EndQualifier, StartQualifier};
use proto::row_filter::{Chain, Filter, Interleave};
use proto::row_range::{EndKey, StartKey};

use super::{Assembler, Found, Keys, Query, Read, Reads, Routing, Sample, admin};
use crate::call::{Call, Plan, Rpc};
use crate::calls::Failure;
use crate::protobuf::MALFORMED;
use crate::{Bytes, Client, framing};

/// A scan has no heartbeats, and may pass many rows that its filter leaves out.
const SCAN_PATIENCE: Duration = Duration::from_secs(300);
const PATIENCE: Duration = Duration::from_secs(60);
/// Bigtable refuses a filter above 20 KiB.
const LARGEST_FILTER: usize = 20_000;
/// Messages that have arrived together make one pack, until it has this size.
const PACK_SIZE: usize = 128 << 10;

/// One `ReadRows` call.
#[derive(Debug)]
pub struct RowReading {
    call: Call,
    assembler: Assembler,
    /// How it has ended. That is told after its rows, or a server that always failed soon after a
    /// row would never be got past.
    end: Option<Result<(), Failure>>,
}

impl Reads for Client {
    type Read = RowReading;

    async fn read_rows(&self, table_name: &str, query: &Query) -> Result<RowReading, Failure> {
        let request = proto::ReadRowsRequest {
            table_name: table_name.into(),
            app_profile_id: self.app_profile().into(),
            rows: Some(row_set(query)),
            filter: query.newest_of.as_deref().map(newest_of),
            ..Default::default()
        };
        let patience = if matches!(query.keys, Keys::Range(_)) { SCAN_PATIENCE } else { PATIENCE };
        let call = open(self, Rpc::ReadRows, table_name, &request, patience).await?;
        Ok(RowReading { call, assembler: Assembler::default(), end: None })
    }

    async fn sample(&self, table_name: &str) -> Result<Vec<Sample>, Failure> {
        let request = proto::SampleRowKeysRequest {
            table_name: table_name.into(),
            app_profile_id: self.app_profile().into(),
            ..Default::default()
        };
        let mut call = open(self, Rpc::SampleRowKeys, table_name, &request, PATIENCE).await?;
        let mut samples = Vec::new();
        while let Some(message) = poll_fn(|cx| call.poll_message(cx)).await? {
            // From a slice, so that the key is a copy.
            let sample = proto::SampleRowKeysResponse::decode(&message[..]).or(Err(MALFORMED))?;
            let offset = sample.offset_bytes.try_into().unwrap_or(0);
            samples.push(Sample { key: sample.row_key, offset });
        }
        Ok(samples)
    }

    fn routing(&self) -> impl Future<Output = Option<Routing>> + Send {
        admin::routing(self)
    }
}

async fn open(
    client: &Client,
    rpc: Rpc,
    table_name: &str,
    request: &impl Message,
    patience: Duration,
) -> Result<Call, Failure> {
    let (table_name, framed_request) = (table_name.into(), framing::frame(request));
    Call::open(client, Plan { rpc, table_name, framed_request, patience }).await
}

impl Read for RowReading {
    fn next(&mut self) -> impl Future<Output = Result<Option<Found>, Failure>> + Send {
        poll_fn(|cx| self.poll_next(cx))
    }
}

impl RowReading {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Found>, Failure>> {
        let Self { call, assembler, end } = self;
        while end.is_none() && assembler.size() < PACK_SIZE {
            let Poll::Ready(message) = call.poll_message(cx) else { break };
            *end = match message {
                Ok(Some(message)) => assembler.push(&message).err().map(|it| Err(it.into())),
                last => Some(last.map(drop)),
            };
        }
        if let Some(found) = assembler.pop() {
            return Poll::Ready(Ok(Some(found)));
        }
        let Some(end) = end.take() else { return Poll::Pending };
        Poll::Ready(end.and_then(|()| match call.large_row.take() {
            None if assembler.is_mid_row() => {
                Err(Failure::Transient("the call ended in the middle of a row".into()))
            }
            key => Ok(key.map(Found::TooLarge)),
        }))
    }
}

fn row_set(Query { keys, after, .. }: &Query) -> proto::RowSet {
    match keys {
        Keys::Listed(keys) => {
            let left = keys.iter().filter(|key| Some(*key) > after.as_ref());
            proto::RowSet { row_keys: left.cloned().collect(), row_ranges: Vec::new() }
        }
        Keys::Range(range) => {
            let start_key = match after.as_ref().filter(|after| *after >= range.start()) {
                Some(after) => StartKey::StartKeyOpen(after.clone()),
                None => StartKey::StartKeyClosed(range.start().clone()),
            };
            let end_key = range.end().key().cloned().map(EndKey::EndKeyOpen);
            let range = proto::RowRange { start_key: Some(start_key), end_key };
            proto::RowSet { row_keys: Vec::new(), row_ranges: vec![range] }
        }
    }
}

/// With too many columns to name, it passes the newest cell of every column.
fn newest_of(columns: &[(String, Bytes)]) -> proto::RowFilter {
    let wrap = |filter| proto::RowFilter { filter: Some(filter) };
    let column = |(family, qualifier): &(String, Bytes)| {
        wrap(Filter::ColumnRangeFilter(proto::ColumnRange {
            family_name: family.clone(),
            start_qualifier: Some(StartQualifier::StartQualifierClosed(qualifier.clone())),
            end_qualifier: Some(EndQualifier::EndQualifierOpen(
                [qualifier, &[0][..]].concat().into(),
            )),
        }))
    };
    let named = match columns {
        [only] => column(only),
        _ => wrap(Filter::Interleave(Interleave { filters: columns.iter().map(column).collect() })),
    };
    let newest = wrap(Filter::CellsPerColumnLimitFilter(1));
    if named.encoded_len() > LARGEST_FILTER {
        return newest;
    }
    wrap(Filter::Chain(Chain { filters: vec![named, newest] }))
}
