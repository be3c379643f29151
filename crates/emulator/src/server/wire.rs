//! Our types to and from Google's, and the cutting of a change into messages.

use proto::mutation::{self, Mutation as Kind};
use proto::read_change_stream_request::StartFrom;
use proto::read_change_stream_response::data_change::Type;
use proto::read_change_stream_response::mutation_chunk::ChunkInfo;
use proto::read_change_stream_response::{CloseStream, DataChange, MutationChunk, StreamRecord};
use proto::row_range::{EndKey, StartKey};
use tonic::Status;

use super::log::Entry;
use super::proto;
use crate::{
    Aggregate, AggregateInput, Change, ChangeKind, Child, Cursor, KeyRange, Mutation, Timestamp,
    Token,
};

const BILLION: i64 = 1_000_000_000;

/// The most that one message holds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Chunking {
    pub(super) bytes: usize,
    pub(super) chunks: usize,
}

impl Default for Chunking {
    fn default() -> Self {
        Self { bytes: 1 << 20, chunks: 1_000 }
    }
}

impl Chunking {
    /// The messages of a change, without token, watermark or `done`. There is at least one.
    pub(super) fn cut(self, entry: &Entry) -> Vec<DataChange> {
        let (mut messages, mut message) = (Vec::new(), entry.header.clone());
        let mut filled = 0;
        for chunk in entry.mutations.iter().flat_map(|mutation| self.pieces(mutation)) {
            let bytes =
                chunk.mutation.as_ref().and_then(set_cell).map_or(0, |cell| cell.value.len());
            // Every piece but a value's last fills a message, so the next one starts another.
            if message.chunks.len() == self.chunks || filled + bytes > self.bytes {
                let next = DataChange { r#type: Type::Continuation.into(), ..Default::default() };
                messages.push(std::mem::replace(&mut message, next));
                filled = 0;
            }
            filled += bytes;
            message.chunks.push(chunk);
        }
        messages.push(message);
        messages
    }

    fn pieces(self, mutation: &proto::Mutation) -> Vec<MutationChunk> {
        let Some(cell) = set_cell(mutation).filter(|cell| cell.value.len() > self.bytes) else {
            return vec![MutationChunk { chunk_info: None, mutation: Some(mutation.clone()) }];
        };
        let size = cell.value.len();
        let piece = |offset: usize| {
            let end = size.min(offset + self.bytes);
            let header = if offset == 0 { cell.clone() } else { Default::default() };
            let piece = mutation::SetCell { value: cell.value.slice(offset..end), ..header };
            MutationChunk {
                chunk_info: Some(ChunkInfo {
                    chunked_value_size: size as i32,
                    chunked_value_offset: offset as i32,
                    last_chunk: end == size,
                }),
                mutation: Some(proto::Mutation { mutation: Some(Kind::SetCell(piece)) }),
            }
        };
        (0..size).step_by(self.bytes).map(piece).collect()
    }
}

fn set_cell(mutation: &proto::Mutation) -> Option<&mutation::SetCell> {
    match &mutation.mutation {
        Some(Kind::SetCell(cell)) => Some(cell),
        _ => None,
    }
}

pub(super) fn entry(change: Change) -> Entry {
    let (kind, source_cluster_id) = match change.kind {
        ChangeKind::GarbageCollection => (Type::GarbageCollection, String::new()),
        _ if change.source_cluster_id.is_empty() => (Type::User, "emulator".into()),
        _ => (Type::User, change.source_cluster_id),
    };
    let header = DataChange {
        r#type: kind.into(),
        source_cluster_id,
        row_key: change.row_key,
        commit_timestamp: Some(time(change.commit_timestamp)),
        tiebreaker: change.tiebreaker,
        ..Default::default()
    };
    Entry { header, mutations: change.mutations.into_iter().map(mutation).collect() }
}

pub(super) fn mutation(mutation: Mutation) -> proto::Mutation {
    let kind = match mutation {
        Mutation::SetCell { family, qualifier, timestamp_micros, value } => {
            Kind::SetCell(mutation::SetCell {
                family_name: family,
                column_qualifier: qualifier,
                timestamp_micros,
                value,
            })
        }
        Mutation::DeleteFromColumn {
            family,
            qualifier,
            start_timestamp_micros,
            end_timestamp_micros,
        } => Kind::DeleteFromColumn(mutation::DeleteFromColumn {
            family_name: family,
            column_qualifier: qualifier,
            time_range: Some(proto::TimestampRange {
                start_timestamp_micros,
                end_timestamp_micros: end_timestamp_micros.unwrap_or(0),
            }),
        }),
        Mutation::DeleteFromFamily { family } => {
            Kind::DeleteFromFamily(mutation::DeleteFromFamily { family_name: family })
        }
        Mutation::DeleteFromRow => Kind::DeleteFromRow(mutation::DeleteFromRow {}),
        Mutation::AddToCell(cell) => Kind::AddToCell(aggregate(cell)),
        Mutation::MergeToCell(cell) => {
            let mutation::AddToCell { family_name, column_qualifier, timestamp, input } =
                aggregate(cell);
            Kind::MergeToCell(mutation::MergeToCell {
                family_name,
                column_qualifier,
                timestamp,
                input,
            })
        }
        // A kind that is newer than this crate: readers refuse it, rather than miss it.
        _ => return proto::Mutation { mutation: None },
    };
    proto::Mutation { mutation: Some(kind) }
}

fn aggregate(cell: Aggregate) -> mutation::AddToCell {
    use proto::value::Kind::{IntValue, RawTimestampMicros, RawValue};
    let value = |kind| Some(proto::Value { r#type: None, kind: Some(kind) });
    mutation::AddToCell {
        family_name: cell.family,
        column_qualifier: value(RawValue(cell.qualifier)),
        timestamp: value(RawTimestampMicros(cell.timestamp_micros)),
        input: match cell.input {
            AggregateInput::Int(number) => value(IntValue(number)),
            AggregateInput::Bytes(bytes) => value(RawValue(bytes)),
            _ => None,
        },
    }
}

pub(super) fn close(status: &Status, children: &[Child]) -> StreamRecord {
    let mut close = CloseStream {
        status: None,
        continuation_tokens: children.iter().map(|child| token(&child.token)).collect(),
        new_partitions: children.iter().map(|child| partition(&child.range)).collect(),
    };
    let encoded = close.status.get_or_insert_default();
    (encoded.code, encoded.message) = (status.code().into(), status.message().into());
    StreamRecord::CloseStream(close)
}

pub(super) fn token(token: &Token) -> proto::StreamContinuationToken {
    let partition = Some(partition(&token.range));
    proto::StreamContinuationToken { partition, token: token.text.to_string() }
}

pub(super) fn partition(range: &KeyRange) -> proto::StreamPartition {
    let row_range = proto::RowRange {
        start_key: Some(StartKey::StartKeyClosed(range.start().clone())),
        end_key: Some(EndKey::EndKeyOpen(range.end_bytes())),
    };
    proto::StreamPartition { row_range: Some(row_range) }
}

pub(super) fn time(time: Timestamp) -> prost_types::Timestamp {
    let (seconds, nanos) =
        (time.as_nanos().div_euclid(BILLION), time.as_nanos().rem_euclid(BILLION));
    prost_types::Timestamp { seconds, nanos: nanos as i32 }
}

pub(super) fn read_time(time: prost_types::Timestamp) -> Timestamp {
    Timestamp::from_nanos(time.seconds.saturating_mul(BILLION).saturating_add(time.nanos.into()))
}

pub(super) fn read_range(partition: Option<proto::StreamPartition>) -> Result<KeyRange, Status> {
    let invalid = || {
        Status::invalid_argument("a partition must set start_key_closed and end_key_open, in order")
    };
    let range = partition.and_then(|partition| partition.row_range).ok_or_else(invalid)?;
    // The service demands both, even when they are empty.
    match (range.start_key, range.end_key) {
        (Some(StartKey::StartKeyClosed(start)), Some(EndKey::EndKeyOpen(end))) => {
            KeyRange::new(start, end).map_err(|_| invalid())
        }
        _ => Err(invalid()),
    }
}

pub(super) fn read_cursor(start: StartFrom) -> Result<Cursor, Status> {
    let token = |token: proto::StreamContinuationToken| {
        Ok(Token { range: read_range(token.partition)?, text: token.token.into() })
    };
    match start {
        StartFrom::StartTime(time) => Ok(Cursor::Time(read_time(time))),
        StartFrom::ContinuationTokens(list) => {
            list.tokens.into_iter().map(token).collect::<Result<_, _>>().map(Cursor::Tokens)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_needs_both_bounds_even_if_they_are_empty() {
        let whole = partition(&KeyRange::ALL).row_range.unwrap();
        let read =
            |row_range| read_range(Some(proto::StreamPartition { row_range: Some(row_range) }));
        assert_eq!(read(whole.clone()).unwrap(), KeyRange::ALL);
        assert!(read(proto::RowRange { start_key: None, ..whole.clone() }).is_err());
        assert!(read(proto::RowRange { end_key: None, ..whole }).is_err());
    }
}
