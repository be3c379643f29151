//! A mutation as one flat record.

use braidstream::sinks::kit::type_name;
use braidstream::{AggregateInput, Change, Mutation, SinkError};

use super::Numbered;

pub(super) struct Entry<'a> {
    pub(super) change: &'a Change,
    pub(super) mutation: &'a Mutation,
    pub(super) kind: &'static str,
    pub(super) op: &'static str,
    /// The mutation's place in its change.
    pub(super) index: i32,
    pub(super) family: Option<&'a str>,
    pub(super) qualifier: Option<&'a [u8]>,
    pub(super) timestamp: Option<i64>,
    pub(super) start: Option<i64>,
    pub(super) end: Option<i64>,
    /// A cell's value, or an aggregate's input if that is bytes.
    pub(super) value: Option<&'a [u8]>,
    /// An aggregate's input if that is a number.
    pub(super) input: Option<i64>,
    pub(super) generation: i64,
    pub(super) sequence: i64,
}

pub(super) fn each<'a>(
    changes: &[Numbered<'a>],
    has_values: bool,
    mut take: impl FnMut(Entry<'a>) -> Result<(), SinkError>,
) -> Result<(), SinkError> {
    for numbered in changes {
        for (index, mutation) in (0..).zip(&numbered.change.mutations) {
            let entry = Entry::new(numbered, index, mutation)?;
            take(if has_values { entry } else { Entry { value: None, input: None, ..entry } })?;
        }
    }
    Ok(())
}

impl<'a> Entry<'a> {
    #[inline]
    fn new(numbered: &Numbered<'a>, index: i32, mutation: &'a Mutation) -> Result<Self, SinkError> {
        let bare = Self {
            change: numbered.change,
            mutation,
            kind: type_name(numbered.change.kind)?,
            op: "",
            index,
            family: mutation.family(),
            qualifier: mutation.qualifier().map(|it| &**it),
            timestamp: None,
            start: None,
            end: None,
            value: None,
            input: None,
            generation: numbered.generation,
            sequence: numbered.sequence + i64::from(index),
        };
        let (op, cell) = match mutation {
            Mutation::SetCell { timestamp_micros, value, .. } => {
                let timestamp = Some(*timestamp_micros);
                return Ok(Self { op: "set_cell", timestamp, value: Some(value), ..bare });
            }
            Mutation::DeleteFromColumn { start_timestamp_micros, end_timestamp_micros, .. } => {
                let (start, end) = (Some(*start_timestamp_micros), *end_timestamp_micros);
                return Ok(Self { op: "delete_from_column", start, end, ..bare });
            }
            Mutation::DeleteFromFamily { .. } => {
                return Ok(Self { op: "delete_from_family", ..bare });
            }
            Mutation::DeleteFromRow => return Ok(Self { op: "delete_from_row", ..bare }),
            Mutation::AddToCell(cell) => ("add_to_cell", cell),
            Mutation::MergeToCell(cell) => ("merge_to_cell", cell),
            _ => return Err("cannot write a mutation of an unknown kind".into()),
        };
        let (value, input) = match &cell.input {
            AggregateInput::Int(input) => (None, Some(*input)),
            AggregateInput::Bytes(input) => (Some(&**input), None),
            AggregateInput::Null => (None, None),
            _ => return Err("cannot write an aggregate input of an unknown kind".into()),
        };
        Ok(Self { op, timestamp: Some(cell.timestamp_micros), value, input, ..bare })
    }
}
