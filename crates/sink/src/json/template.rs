//! One line for each mutation, with the field names of Google's Pub/Sub template.

use super::{JsonEncoder, number, quoted, text};
use crate::{AggregateInput, Change, ChangeKind, Mutation, SinkError};

/// What the template's lines say of the table.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub(super) instance: String,
    pub(super) table: String,
}

impl JsonEncoder {
    pub(super) fn template_lines(
        &self,
        source: &Source,
        change: &Change,
        out: &mut Vec<u8>,
    ) -> Result<(), SinkError> {
        for mutation in &change.mutations {
            self.bytes(out, "{\"rowKey", &change.row_key)?;
            let kind = mod_type(mutation).ok_or("cannot write a mutation of an unknown kind")?;
            text(out, ",\"modType", kind)?;
            out.extend_from_slice(match change.kind {
                ChangeKind::GarbageCollection => b",\"isGC\":true",
                _ => b",\"isGC\":false",
            });
            number(out, ",\"tieBreaker", change.tiebreaker.into());
            int64(out, ",\"commitTimestamp", change.commit_timestamp.as_nanos().div_euclid(1_000));
            self.template_cell(out, mutation)?;
            text(out, ",\"sourceInstance", &source.instance)?;
            text(out, ",\"sourceCluster", &change.source_cluster_id)?;
            text(out, ",\"sourceTable", &source.table)?;
            out.extend_from_slice(b"}\n");
        }
        Ok(())
    }

    fn template_cell(&self, out: &mut Vec<u8>, mutation: &Mutation) -> Result<(), SinkError> {
        if let Some(family) = mutation.family() {
            text(out, ",\"columnFamily", family)?;
        }
        if let Some(qualifier) = mutation.qualifier() {
            self.bytes(out, ",\"column", qualifier)?;
        }
        match mutation {
            Mutation::SetCell { timestamp_micros, value, .. } => {
                int64(out, ",\"timestamp", *timestamp_micros);
                if !self.omits_values {
                    self.bytes(out, ",\"value", value)?;
                }
            }
            Mutation::DeleteFromColumn { start_timestamp_micros, end_timestamp_micros, .. } => {
                int64(out, ",\"timestampFrom", *start_timestamp_micros);
                if let Some(end) = end_timestamp_micros {
                    int64(out, ",\"timestampTo", *end);
                }
            }
            Mutation::AddToCell(cell) | Mutation::MergeToCell(cell) => {
                int64(out, ",\"timestamp", cell.timestamp_micros);
                match &cell.input {
                    _ if self.omits_values => {}
                    AggregateInput::Int(input) => int64(out, ",\"value", *input),
                    AggregateInput::Bytes(input) => self.bytes(out, ",\"value", input)?,
                    AggregateInput::Null => {}
                    _ => return Err("cannot write an aggregate input of an unknown kind".into()),
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// The templates' name for a mutation; `None` for one of an unknown kind.
pub fn mod_type(mutation: &Mutation) -> Option<&'static str> {
    Some(match mutation {
        Mutation::SetCell { .. } => "SET_CELL",
        Mutation::DeleteFromColumn { .. } => "DELETE_CELLS",
        Mutation::DeleteFromFamily { .. } => "DELETE_FAMILY",
        // The template has no names for these three.
        Mutation::DeleteFromRow => "DELETE_ROW",
        Mutation::AddToCell(_) => "ADD_TO_CELL",
        Mutation::MergeToCell(_) => "MERGE_TO_CELL",
        _ => return None,
    })
}

/// In quotes, as protobuf's JSON has every 64-bit integer.
fn int64(out: &mut Vec<u8>, field: &str, value: i64) {
    quoted(out, field, itoa::Buffer::new().format(value).as_bytes());
}
