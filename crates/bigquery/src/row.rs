//! One mutation as one row, in protobuf.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::time::SystemTime;

use braidstream_sink::kit::{Line, mod_type};
use braidstream_sink::{
    AggregateInput, Batch, Change, ChangeKind, Generation, JsonEncoder, Mutation, SinkError,
    Timestamp,
};
use prost::encoding::{WireType, encode_key, encode_varint};

use crate::columns::{Column, Type};
use crate::layout::Layout;
use crate::{Options, Text};

/// The years 1 to 9999, in microseconds.
const TIMESTAMPS: RangeInclusive<i64> = -62_135_596_800_000_000..=253_402_300_799_999_999;

/// A mutation, with the change that it is part of.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    change: &'a Change,
    mutation: &'a Mutation,
    generation: Generation,
}

/// Why a row cannot be written. The causes follow a colon in a sentence.
pub(crate) enum Misfit {
    /// The others can go on without it.
    Alone { cause: String, remedy: &'static str },
    /// It is not this row's fault, so setting it aside would not help.
    Final(&'static str),
}

enum Cell<'a> {
    Null,
    Number(i64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Row<'a> {
    pub(crate) fn all_of(batch: &'a Batch) -> impl Iterator<Item = Self> {
        batch.runs().flat_map(|(partition, changes)| {
            let generation = partition.generation;
            changes.iter().flat_map(move |change| {
                change.mutations.iter().map(move |mutation| Self { change, mutation, generation })
            })
        })
    }

    pub(crate) fn encode(
        self,
        layout: &Layout,
        options: &Options,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        for &(column, kind, _) in &layout.fields {
            let mut delimited = |bytes: &[u8]| {
                encode_key(column as u32, WireType::LengthDelimited, out);
                encode_varint(bytes.len() as u64, out);
                out.extend_from_slice(bytes);
            };
            match self.cell(column, kind, layout, options)? {
                Cell::Null => {}
                Cell::Text(text) => delimited(text.as_bytes()),
                Cell::Bytes(bytes) if kind == Type::Bytes => delimited(&bytes),
                Cell::Bytes(bytes) => delimited(as_text(&bytes, column, options.text)?.as_bytes()),
                Cell::Number(micros)
                    if kind == Type::Timestamp && !TIMESTAMPS.contains(&micros) =>
                {
                    return Err(Misfit::Alone {
                        cause: format!("its {} of {micros} is no TIMESTAMP", column.name()),
                        remedy: "write to a table with numeric timestamps",
                    });
                }
                Cell::Number(number) => prost::encoding::int64::encode(column as u32, &number, out),
            }
        }
        Ok(())
    }

    /// For the dead letters: its change, without the other mutations.
    pub(crate) fn line(self, options: &Options) -> Result<Line, SinkError> {
        let Change { row_key, commit_timestamp, kind, source_cluster_id, tiebreaker, .. } =
            self.change;
        let mut alone =
            Change::new(row_key.clone(), *commit_timestamp, vec![self.mutation.clone()]);
        (alone.kind, alone.tiebreaker) = (*kind, *tiebreaker);
        alone.source_cluster_id.clone_from(source_cluster_id);
        let (mut encoder, mut line) = (JsonEncoder::default(), Vec::new());
        if options.omit_values {
            encoder = encoder.omit_values();
        }
        encoder.encode(&alone, &mut line)?;
        Ok(Line { row_key: alone.row_key, generation: self.generation, text: line.into() })
    }

    fn cell(
        self,
        column: Column,
        kind: Type,
        layout: &Layout,
        options: &'a Options,
    ) -> Result<Cell<'a>, Misfit> {
        use Mutation::{AddToCell, DeleteFromColumn, MergeToCell, SetCell};
        let (change, text) = (self.change, |text: &'a str| Cell::Text(text.into()));
        let bytes = |bytes: &'a [u8]| Cell::Bytes(bytes.into());
        Ok(match (column, self.mutation) {
            (Column::RowKey, _) => bytes(&change.row_key),
            (Column::ModType, mutation) => text(
                mod_type(mutation).ok_or(Misfit::Final("its mutation is of an unknown kind"))?,
            ),
            (Column::CommitTimestamp, _) => Cell::Number(self.commit_time(layout)?.as_micros()),
            // The template's tables require a family, and no real one is empty.
            (Column::Family, mutation) => text(mutation.family().unwrap_or_default()),
            (Column::Qualifier, mutation) => {
                mutation.qualifier().map_or(Cell::Null, |it| bytes(it))
            }
            (Column::Timestamp, SetCell { timestamp_micros, .. }) => {
                Cell::Number(*timestamp_micros)
            }
            (Column::Timestamp, AddToCell(cell) | MergeToCell(cell)) => {
                Cell::Number(cell.timestamp_micros)
            }
            (Column::Value, _) if options.omit_values => Cell::Null,
            (Column::Value, SetCell { value, .. }) => bytes(value),
            (Column::Value, AddToCell(cell) | MergeToCell(cell)) => match &cell.input {
                AggregateInput::Int(number) if kind == Type::Bytes => {
                    Cell::Bytes(number.to_be_bytes().to_vec().into())
                }
                AggregateInput::Int(number) => Cell::Text(number.to_string().into()),
                AggregateInput::Bytes(input) => bytes(input),
                AggregateInput::Null => Cell::Null,
                _ => return Err(Misfit::Final("its aggregate input is of an unknown kind")),
            },
            (Column::TimestampFrom, DeleteFromColumn { start_timestamp_micros, .. }) => {
                Cell::Number(*start_timestamp_micros)
            }
            (Column::TimestampTo, DeleteFromColumn { end_timestamp_micros, .. }) => {
                end_timestamp_micros.map_or(Cell::Null, Cell::Number)
            }
            (
                Column::Timestamp | Column::Value | Column::TimestampFrom | Column::TimestampTo,
                _,
            ) => Cell::Null,
            (Column::IsGc, _) => {
                Cell::Number((change.kind == ChangeKind::GarbageCollection).into())
            }
            (Column::SourceInstance, _) => text(&options.source_instance),
            (Column::SourceCluster, _) => text(&change.source_cluster_id),
            (Column::SourceTable, _) => text(&options.source_table),
            (Column::Tiebreaker, _) => Cell::Number(change.tiebreaker.into()),
            (Column::WrittenAt, _) => Cell::Number(Timestamp::from(SystemTime::now()).as_micros()),
        })
    }

    fn commit_time(self, layout: &Layout) -> Result<Timestamp, Misfit> {
        let Change { kind, commit_timestamp, .. } = *self.change;
        if kind != ChangeKind::Backfill || commit_timestamp != Timestamp::default() {
            return Ok(commit_timestamp);
        }
        layout.earliest_commit().ok_or(Misfit::Final(
            "a backfill that was added later has no commit times, and the table's partitions \
             expire; backfill with a new consumer, or take the expiry off the table",
        ))
    }
}

fn as_text(bytes: &[u8], column: Column, text: Text) -> Result<Cow<'_, str>, Misfit> {
    match text {
        Text::Utf8 => std::str::from_utf8(bytes).map(Cow::from).map_err(|_| Misfit::Alone {
            cause: format!("its {} is not UTF-8, as a STRING must be", column.name()),
            remedy: match column {
                Column::Qualifier => "read such text in another way",
                _ => "write to a table that has BYTES there, or read such text in another way",
            },
        }),
        Text::Utf8Lossy => Ok(String::from_utf8_lossy(bytes)),
        Text::Latin1 => Ok(bytes.iter().copied().map(char::from).collect()),
    }
}
