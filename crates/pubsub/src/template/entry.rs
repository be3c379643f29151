//! What the template says of one mutation, whatever the encoding.

use braidstream_sink::{AggregateInput, Change, ChangeKind, Mutation, SinkError};

use super::{Field, Template};

/// The enum of every schema, in order.
pub(super) const MOD_TYPES: [&str; 4] = ["SET_CELL", "DELETE_FAMILY", "DELETE_CELLS", "UNKNOWN"];
const UNKNOWN: usize = 3;

pub(crate) struct Entry<'a> {
    /// Its `modType`, or the name that the enum lacks.
    pub(crate) name: &'static str,
    change: &'a Change,
    mutation: &'a Mutation,
    timestamp: Option<i64>,
    deleted: (Option<i64>, Option<i64>),
    value: Option<Value<'a>>,
}

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Bytes(Field, &'a [u8]),
    /// An aggregate's integer in `value`. As bytes it is big-endian, as Bigtable keeps it.
    Input(i64),
    Text(&'a str),
    /// A place in [`MOD_TYPES`].
    ModType(usize),
    Bool(bool),
    Int(i32),
    Long(i64),
}

/// Names and values, in the order of protobuf's numbers.
pub(super) type Members<'a> = [(&'static str, Option<Value<'a>>); 14];

impl<'a> Entry<'a> {
    pub(crate) fn of(change: &'a Change, mutation: &'a Mutation) -> Result<Self, SinkError> {
        let bare = |name| Self {
            name,
            change,
            mutation,
            timestamp: None,
            deleted: (None, None),
            value: None,
        };
        Ok(match mutation {
            Mutation::SetCell { timestamp_micros, value, .. } => Self {
                timestamp: Some(*timestamp_micros),
                value: Some(Value::Bytes(Field::Value, value)),
                ..bare("SET_CELL")
            },
            Mutation::DeleteFromColumn { start_timestamp_micros, end_timestamp_micros, .. } => {
                let deleted = (Some(*start_timestamp_micros), *end_timestamp_micros);
                Self { deleted, ..bare("DELETE_CELLS") }
            }
            Mutation::DeleteFromFamily { .. } => bare("DELETE_FAMILY"),
            Mutation::DeleteFromRow => bare("DELETE_ROW"),
            Mutation::AddToCell(cell) | Mutation::MergeToCell(cell) => {
                let value = match &cell.input {
                    AggregateInput::Int(input) => Some(Value::Input(*input)),
                    AggregateInput::Bytes(input) => Some(Value::Bytes(Field::Value, input)),
                    AggregateInput::Null => None,
                    _ => return Err("cannot publish an aggregate input of an unknown kind".into()),
                };
                let is_added = matches!(mutation, Mutation::AddToCell(_));
                let name = if is_added { "ADD_TO_CELL" } else { "MERGE_TO_CELL" };
                Self { timestamp: Some(cell.timestamp_micros), value, ..bare(name) }
            }
            _ => return Err("cannot publish a mutation of an unknown kind".into()),
        })
    }

    fn mod_type(&self) -> usize {
        MOD_TYPES.iter().position(|name| *name == self.name).unwrap_or(UNKNOWN)
    }

    pub(super) fn is_unknown(&self) -> bool {
        self.mod_type() == UNKNOWN
    }

    pub(super) fn members(&self, template: &'a Template) -> Members<'a> {
        let Self { change, mutation, .. } = *self;
        [
            ("rowKey", Some(Value::Bytes(Field::RowKey, &change.row_key))),
            ("modType", Some(Value::ModType(self.mod_type()))),
            ("isGC", Some(Value::Bool(change.kind == ChangeKind::GarbageCollection))),
            ("tieBreaker", Some(Value::Int(change.tiebreaker))),
            ("commitTimestamp", Some(Value::Long(change.commit_timestamp.as_micros()))),
            ("columnFamily", Some(Value::Text(mutation.family().unwrap_or_default()))),
            ("column", mutation.qualifier().map(|column| Value::Bytes(Field::Column, column))),
            ("timestamp", self.timestamp.map(Value::Long)),
            ("timestampFrom", self.deleted.0.map(Value::Long)),
            ("timestampTo", self.deleted.1.map(Value::Long)),
            ("value", self.value.filter(|_| !template.omits_values)),
            ("sourceInstance", Some(Value::Text(&template.instance))),
            ("sourceCluster", Some(Value::Text(&change.source_cluster_id))),
            ("sourceTable", Some(Value::Text(&template.table))),
        ]
    }
}
