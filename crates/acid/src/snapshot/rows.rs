//! The reader: inserted and original rows, less the deleted ones.

use std::fmt;
use std::io::{self, Write};
use std::sync::Once;

use super::deletes::Deletes;
use super::scan::{Numbering, Scan};
use super::sources::Source;
use super::{Part, Snapshot};
use crate::error::{Result, refuse};
use crate::rules::partition;
use crate::{Column, RowId, Table, Type, Value, json};

/// A live row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// What an update or delete of this row must name, together with its partition.
    pub id: RowId,
    /// The values of the selected columns.
    pub values: Vec<Value>,
}

impl Row {
    /// Writes a row that has all the table's columns as one line of JSON. With `with_id`, the
    /// identifier comes first, as Hive prints its `ROW__ID`.
    pub fn write_json(&self, table: &Table, with_id: bool, out: &mut impl Write) -> io::Result<()> {
        out.write_all(b"{")?;
        if with_id {
            write!(out, r#""ROW__ID":{},"#, self.id_json())?;
        }
        json::write_fields(table.columns(), &self.values, out)?;
        out.write_all(b"}\n")
    }

    /// Writes a row that has all the table's columns as one record of CSV, in the form that a merge
    /// reads: null is an empty cell, an empty text is `""`, and a collection is JSON.
    pub fn write_csv(&self, table: &Table, with_id: bool, out: &mut impl Write) -> io::Result<()> {
        let id = with_id.then(|| Ok(Some(self.id_json())));
        let cells = table.columns().iter().zip(&self.values).map(|(Column { kind, .. }, value)| {
            Ok(match value {
                Value::Null => None,
                _ if kind.is_primitive() => Some(kind.format(value)),
                _ => Some(json::to_string(kind, value)?),
            })
        });
        let cells: Vec<_> = id.into_iter().chain(cells).collect::<io::Result<_>>()?;
        braidstream_tabular::write_record(cells.iter().map(Option::as_deref), out)
    }

    fn id_json(&self) -> String {
        let RowId { write_id, bucket_property, row } = self.id;
        format!(r#"{{"writeid":{write_id},"bucketid":{bucket_property},"rowid":{row}}}"#)
    }
}

impl Table {
    /// Writes the header for [`Row::write_csv`].
    pub fn write_csv_header(&self, with_id: bool, out: &mut impl Write) -> io::Result<()> {
        let names = self.columns().iter().map(|column| column.name.as_str());
        braidstream_tabular::write_record(
            with_id.then_some("ROW__ID").into_iter().chain(names).map(Some),
            out,
        )
    }
}

/// The rows of a [`Snapshot`]. It holds at most one stripe, and the deletes of one partition, in
/// memory.
///
/// As in Hive, bytes of a text that are not UTF-8 are given as U+FFFD. A warning says so.
pub struct Rows<'a> {
    snapshot: &'a Snapshot,
    selected: Vec<usize>,
    parts: std::vec::IntoIter<&'a Part>,
    part: Option<PartScan<'a>>,
}

struct PartScan<'a> {
    part: &'a Part,
    deleted: Deletes,
    sources: std::vec::IntoIter<Source>,
    file: Option<Scan<'a>>,
    numbers: Numbering,
}

impl<'a> Rows<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, selected: Vec<usize>) -> Self {
        let parts: Vec<_> = snapshot.parts.iter().collect();
        Self { snapshot, selected, parts: parts.into_iter(), part: None }
    }

    /// The selected columns.
    pub fn columns(&self) -> Vec<Column> {
        self.selected.iter().map(|place| self.snapshot.table().columns[*place].clone()).collect()
    }

    /// Keeps to some partitions. Each of `choices` is a partition column and a value as text, and
    /// values of one column are alternatives.
    pub fn in_partitions(mut self, choices: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Self> {
        let chosen = self.snapshot.chooser(choices)?;
        self.parts = self.parts.filter(|part| chosen(part)).collect::<Vec<_>>().into_iter();
        Ok(self)
    }

    /// The partition values of the row that was returned last.
    pub fn partition_values(&self) -> &'a [Value] {
        self.part.as_ref().map_or(&[], |scan| &scan.part.values)
    }

    fn next_row(&mut self) -> Result<Option<Row>> {
        let (snapshot, table) = (self.snapshot, self.snapshot.table());
        loop {
            let Some(PartScan { part, deleted, sources, file, numbers }) = &mut self.part else {
                let Some(part) = self.parts.next() else { return Ok(None) };
                let files = snapshot.files(part)?;
                let (deleted, numbers) =
                    (Deletes::all(snapshot, &files.deletes)?, Numbering::new());
                let sources = files.data.into_iter();
                self.part = Some(PartScan { part, deleted, sources, file: None, numbers });
                continue;
            };
            let Some(scan) = file else {
                match sources.next() {
                    Some(source) => *file = Some(Scan::new(snapshot, &source, numbers)?),
                    None => self.part = None,
                }
                continue;
            };
            if !scan.advance()? {
                *file = None;
            } else if let Some(event) = scan.event()?.filter(|event| !deleted.contains(event.id)) {
                let mut values = Vec::with_capacity(self.selected.len());
                for &place in &self.selected {
                    let mut value = part.cell(table, place, scan)?;
                    make_legible(&table.columns[place], &mut value);
                    values.push(value);
                }
                return Ok(Some(Row { id: event.id, values }));
            }
        }
    }
}

impl Snapshot {
    /// A test for the partitions that have, in each column that is named, one of the values named.
    pub(crate) fn chooser(
        &self,
        choices: &[(impl AsRef<str>, impl AsRef<str>)],
    ) -> Result<impl Fn(&Part) -> bool> {
        let mut wanted = vec![Vec::new(); self.table.partition_columns().len()];
        for (name, text) in choices.iter().map(|(name, text)| (name.as_ref(), text.as_ref())) {
            let place = self.table.places_of(&[name])?[0];
            let Some(among_partitions) = place.checked_sub(self.table.stored) else {
                refuse!("{name:?} is no partition column");
            };
            let value = partition::value_of(&self.table.columns[place], text)?;
            wanted[among_partitions].push(value);
        }
        Ok(move |part: &Part| {
            wanted
                .iter()
                .zip(&part.values)
                .all(|(any, value)| any.is_empty() || any.contains(value))
        })
    }
}

/// Turns the texts that are not UTF-8, which a scan gives as bytes, into what Hive shows.
pub(super) fn make_legible(column: &Column, value: &mut Value) {
    fn visit(name: &str, kind: &Type, value: &mut Value) {
        static WARNING: Once = Once::new();
        match (kind, &mut *value) {
            (Type::String | Type::Varchar(_) | Type::Char(_), Value::Binary(bytes)) => {
                WARNING.call_once(|| {
                    tracing::warn!("column {name:?} has bytes that are not UTF-8, given as U+FFFD");
                });
                *value = Value::Text(String::from_utf8_lossy(bytes).into());
            }
            (Type::Array(kind), Value::Array(items)) => {
                items.iter_mut().for_each(|item| visit(name, kind, item));
            }
            (Type::Map(key_kind, kind), Value::Map(entries)) => {
                for (key, value) in entries {
                    visit(name, key_kind, key);
                    visit(name, kind, value);
                }
            }
            (Type::Struct(fields), Value::Struct(values)) => {
                fields
                    .iter()
                    .zip(values)
                    .for_each(|(field, value)| visit(name, &field.kind, value));
            }
            _ => {}
        }
    }
    visit(&column.name, &column.kind, value);
}

impl Iterator for Rows<'_> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        let row = self.next_row();
        if row.is_err() {
            (self.parts, self.part) = (Vec::new().into_iter(), None);
        }
        row.transpose()
    }
}

impl fmt::Debug for Rows<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("selected", &self.selected).finish_non_exhaustive()
    }
}
