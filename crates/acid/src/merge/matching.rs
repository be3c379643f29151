//! Brings each key's changes together with the table's rows of that key, and counts the outcome.
//!
//! A record of this sort is a key's length and bytes, and then either a row of the table or a
//! change with its number. So the rows come first, and the changes in their order.

use bytes::{Buf, BufMut};

use super::sort::Sorter;
use super::{Spill, decode, encode};
use crate::error::{Result, refuse};
use crate::snapshot::Found;
use crate::{RowId, Snapshot, Value};

const IN_TABLE: u8 = 0;
const IN_INPUT: u8 = 1;

/// What a change does. A row, whole or not, follows the last two.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Delete,
    Upsert,
    Patch,
}

/// What a merge did. Each row of the input that was not rejected counts in exactly one of
/// `inserted`, `updated`, `deleted`, `absent` and `superseded`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Keys that the table did not have.
    pub inserted: u64,
    /// Keys whose row was replaced.
    pub updated: u64,
    /// Keys that the table had, and no longer has.
    pub deleted: u64,
    /// Keys that were to be deleted, and that the table did not have.
    pub absent: u64,
    /// Changes that a later one to the same key overrode, or was folded into.
    pub superseded: u64,
    /// Rows of the input that were rejected.
    pub rejected: u64,
    /// Rows of the table that were replaced or deleted. It is more than `updated` and `deleted`
    /// together if the key was not unique.
    pub removed: u64,
}

/// What one key comes to.
pub(super) struct Outcome<'a> {
    /// The rows to delete, each with its part's place in the snapshot.
    pub(super) removed: &'a [(usize, RowId)],
    /// The number of the last change, and the encoded row to insert, if any.
    pub(super) written: Option<(u64, &'a [u8])>,
}

pub(super) struct Matching {
    sorter: Sorter,
    spill: Spill,
    pub(super) changes: u64,
}

/// The state of the key whose records are passing.
#[derive(Default)]
struct Key {
    rows: Vec<(usize, RowId)>,
    /// The encoded data columns of the first of them.
    cells: Vec<u8>,
    /// The number of the last change, and the encoded row that it leaves, if any.
    last: Option<(u64, Option<Vec<u8>>)>,
}

impl Matching {
    pub(super) fn new(spill: &Spill) -> Self {
        Self { sorter: spill.sorter(), spill: spill.clone(), changes: 0 }
    }

    pub(super) fn add_change(&mut self, key: &[u8], action: Action, row: &[u8]) -> Result<()> {
        self.changes += 1;
        self.push(key, IN_INPUT, &self.changes.to_be_bytes(), &[action as u8], row)
    }

    pub(super) fn add_row(&mut self, Found { key, part, row }: Found) -> Result<()> {
        let mut id = Vec::with_capacity(20);
        id.put_i64(row.id.write_id);
        id.put_i32(row.id.bucket_property);
        id.put_i64(row.id.row);
        self.push(&key, IN_TABLE, &(part as u64).to_be_bytes(), &id, &encode(&row.values)?)
    }

    fn push(&mut self, key: &[u8], side: u8, number: &[u8], head: &[u8], row: &[u8]) -> Result<()> {
        let record = [&(key.len() as u32).to_be_bytes(), key, &[side], number, head, row];
        self.sorter.push(&record).map_err(|error| self.spill.failed(error))
    }

    /// Hands on the outcome of each key that was changed.
    pub(super) fn finish(
        self,
        snapshot: &Snapshot,
        mut take: impl FnMut(Outcome<'_>) -> Result<()>,
    ) -> Result<Summary> {
        let failed = |error| self.spill.failed(error);
        let mut records = self.sorter.finish().map_err(failed)?.peekable();
        let (mut summary, mut key) = (Summary::default(), Key::default());
        while let Some(record) = records.next() {
            let record = record.map_err(failed)?;
            let (bytes, mut rest) = record.split_at(4 + (&record[..]).get_u32() as usize);
            match (rest.get_u8(), rest.get_u64()) {
                (IN_TABLE, part) => key.add_row(part as usize, rest),
                (_, number) => {
                    summary.superseded += u64::from(key.last.is_some());
                    key.add_change(snapshot, number, rest)?;
                }
            }
            if matches!(records.peek(), Some(Ok(next)) if next.starts_with(bytes)) {
                continue;
            }
            // A search lets a few keys through that were not changed.
            if let Some((number, row)) = key.last.take() {
                *match (key.rows.is_empty(), &row) {
                    (true, None) => &mut summary.absent,
                    (true, Some(_)) => &mut summary.inserted,
                    (false, Some(_)) => &mut summary.updated,
                    (false, None) => &mut summary.deleted,
                } += 1;
                summary.removed += key.rows.len() as u64;
                take(Outcome {
                    removed: &key.rows,
                    written: row.as_deref().map(|row| (number, row)),
                })?;
            }
            key.rows.clear();
        }
        Ok(summary)
    }
}

impl Key {
    fn add_row(&mut self, part: usize, mut record: &[u8]) {
        let id = RowId {
            write_id: record.get_i64(),
            bucket_property: record.get_i32(),
            row: record.get_i64(),
        };
        if self.rows.is_empty() {
            record.clone_into(&mut self.cells);
        }
        self.rows.push((part, id));
    }

    fn add_change(&mut self, snapshot: &Snapshot, number: u64, mut record: &[u8]) -> Result<()> {
        let row = match record.get_u8() {
            action if action == Action::Delete as u8 => None,
            action if action == Action::Upsert as u8 => Some(record.to_vec()),
            _ => Some(encode(&self.patched(snapshot, decode(record)?)?)?),
        };
        self.last = Some((number, row));
        Ok(())
    }

    fn patched(&self, snapshot: &Snapshot, patch: Vec<Option<Value>>) -> Result<Vec<Value>> {
        let before: Vec<Value> = match (&self.last, &self.rows[..]) {
            (Some((_, Some(row))), _) => decode(row)?,
            (Some((_, None)), _) | (None, []) => vec![Value::Null; patch.len()],
            (None, [(part, _)]) => {
                [decode(&self.cells)?, snapshot.parts[*part].values.clone()].concat()
            }
            (None, several) => refuse!(
                "{} rows of the table have one key, so a partial row cannot tell whose values to \
                 keep; merge a whole row, or use a key that is unique",
                several.len()
            ),
        };
        let cells = snapshot.table().columns.iter().zip(patch).zip(before);
        let checked = cells
            .map(|((column, new), old)| new.map_or_else(|| column.check(&old).map(|()| old), Ok));
        checked.collect()
    }
}
