//! One file of a table: which row each of its records is, and that row's cells.

use std::collections::HashMap;
use std::ops::Range;

use super::Snapshot;
use super::sources::Source;
use crate::delta::{DELETE, EVENT_FIELDS, Event, INSERT, UPDATE};
use crate::directory::File;
use crate::error::{Error, Result};
use crate::orc::{Cursor, Field, KeyHash, Reader, StripeReader};
use crate::rules::evolution::keeps;
use crate::rules::layout::{Content, bucket_of_file};
use crate::rules::row_id::bucket_property;
use crate::{Column, RowId, Type, Value};

/// How many of an event's fields come before its row.
const HEAD: usize = EVENT_FIELDS.len() - 1;

/// The next identifier for plain rows, by write id and bucket property. Each partition has its own.
pub(crate) type Numbering = HashMap<(i64, i32), i64>;

/// A column of a file, as the table knows it.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    /// A field of the event, by its place.
    Head(usize),
    /// A data column, by its place.
    Data(usize),
}

/// Which rows a scan may pass over: those that have none of the wanted values in some column.
#[derive(Default)]
pub(super) struct Filter {
    /// The values ascend.
    pub(super) columns: Vec<(Slot, Vec<Value>)>,
    /// The places of a key's data columns, and the wanted keys' hashes, both ascending.
    pub(super) key: (Vec<usize>, Vec<KeyHash>),
}

pub(crate) struct Scan<'a> {
    snapshot: &'a Snapshot,
    file: File,
    content: Content,
    reader: Reader,
    /// The identifier of the first row, if the file holds plain rows and not events.
    counted_from: Option<RowId>,
    /// The filter's columns that the file has statistics for, by their numbers there.
    bounded: Vec<(usize, &'a [Value])>,
    hashes: Option<&'a [KeyHash]>,
    stripes: std::iter::Enumerate<std::vec::IntoIter<u64>>,
    /// How many rows are in the stripes before the current one, and in those before the next.
    passed: Range<u64>,
    stripe: Option<Stripe>,
}

struct Stripe {
    reader: StripeReader,
    groups: std::vec::IntoIter<u64>,
    rows: Range<u64>,
    row: u64,
    /// Each is opened when it is first needed, and is `None` within if the file lacks its column.
    cursors: Vec<Option<Option<Cursor>>>,
}

impl<'a> Scan<'a> {
    /// Every file of plain rows in a partition must be opened, in order, to number their rows.
    pub(crate) fn new(
        snapshot: &'a Snapshot,
        source: &Source,
        numbers: &mut Numbering,
    ) -> Result<Self> {
        let reader = Reader::open(&source.file, snapshot.gregorian)?;
        let counted_from = match (event_columns(&reader), source.content) {
            (Some(_), _) => None,
            (None, Content::Deletes) => {
                return Err(Error::unreadable(&source.file, "it has no events"));
            }
            (None, _) => {
                let write_id = source.write_id;
                let bucket_property =
                    bucket_property(bucket_of_file(source.file.name()), source.statement);
                let next = numbers.entry((write_id, bucket_property)).or_default();
                let row = std::mem::replace(next, next.saturating_add_unsigned(reader.rows()));
                Some(RowId { write_id, bucket_property, row })
            }
        };
        Ok(Self {
            snapshot,
            file: source.file.clone(),
            content: source.content,
            stripes: reader.stripes().into_iter().enumerate(),
            reader,
            counted_from,
            bounded: Vec::new(),
            hashes: None,
            passed: 0..0,
            stripe: None,
        })
    }

    /// Passes over what the file's statistics and indexes rule out.
    pub(super) fn filtered(mut self, filter: &'a Filter) -> Result<Self> {
        // Statistics and hashes are of the values as they were before any change of type.
        let unchanged = |slot| {
            let (_, field) = path(&self.reader, slot)?;
            keeps(field.kind, kind_of(self.snapshot, slot)).then_some(field)
        };
        let bounded = filter.columns.iter().filter_map(|(slot, values)| {
            Some((self.reader.bounded(unchanged(*slot)?)?, &values[..]))
        });
        let (bounded, (places, hashes)) = (bounded.collect(), &filter.key);
        let is_indexed = self.reader.key() == Some(places)
            && places.iter().all(|place| unchanged(Slot::Data(*place)).is_some());
        (self.bounded, self.hashes) = (bounded, is_indexed.then_some(&hashes[..]));
        if !self.admits(None)? {
            self.stripes = Vec::new().into_iter().enumerate();
        }
        Ok(self)
    }

    pub(crate) fn reader(&self) -> &Reader {
        &self.reader
    }

    /// Moves to the next record, if there is one.
    #[inline]
    pub(crate) fn advance(&mut self) -> Result<bool> {
        loop {
            if let Some(stripe) = &mut self.stripe {
                if let Some(row) = stripe.rows.next() {
                    stripe.row = row;
                    return Ok(true);
                }
                if let Some(group) = stripe.groups.next() {
                    stripe.rows = stripe.reader.rows_of(group);
                    continue;
                }
            }
            let Some((number, rows)) = self.stripes.next() else { return Ok(false) };
            self.passed = self.passed.end..self.passed.end + rows;
            self.stripe = self.open_stripe(number)?;
        }
    }

    fn admits(&mut self, stripe: Option<usize>) -> Result<bool> {
        for (id, values) in &self.bounded {
            if !self.reader.bounds(*id, stripe)?.admit_any(values) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn open_stripe(&mut self, number: usize) -> Result<Option<Stripe>> {
        if !self.admits(Some(number))? {
            return Ok(None);
        }
        let indexed = self.hashes.map(|keys| self.reader.groups_with(number, keys)).transpose()?;
        let indexed = indexed.flatten();
        if indexed.as_ref().is_some_and(Vec::is_empty) {
            return Ok(None);
        }
        let reads_all = self.bounded.is_empty() && indexed.is_none();
        let mut reader = self.reader.stripe(number, reads_all)?;
        let groups = match indexed {
            Some(groups) => groups,
            None => reader.groups_admitting(&self.bounded)?,
        };
        let cursors = (0..HEAD + self.snapshot.table().stored).map(|_| None).collect();
        Ok(Some(Stripe { reader, groups: groups.into_iter(), rows: 0..0, row: 0, cursors }))
    }

    /// The record's event, unless it is not visible or holds nothing. Ask once for each record.
    pub(crate) fn event(&mut self) -> Result<Option<Event>> {
        if let (Some(first), Some(stripe)) = (self.counted_from, &self.stripe) {
            let row = first.row.wrapping_add_unsigned(self.passed.start + stripe.row);
            return Ok(Some(Event { id: RowId { row, ..first }, by: first.write_id }));
        }
        let mut head = [0; HEAD];
        for (place, number) in head.iter_mut().enumerate() {
            match self.get(Slot::Head(place))? {
                Value::Integer(stored) => *number = stored,
                _ => return Err(Error::unreadable(&self.file, "an event has no identifier")),
            }
        }
        let [operation, write_id, bucket, row, by] = head;
        if !self.snapshot.sight.writes.contains(by) {
            return Ok(None);
        }
        match (self.content, operation as i32) {
            // A base that Hive 2 wrote has the last event of each row, whichever that was.
            (Content::Base, DELETE) => Ok(None),
            (Content::Base, INSERT | UPDATE)
            | (Content::Inserts, INSERT)
            | (Content::Deletes, DELETE) => {
                Ok(Some(Event { id: RowId { write_id, bucket_property: bucket as i32, row }, by }))
            }
            _ => Err(Error::unreadable(
                &self.file,
                "it has Hive 2's unsplit updates; run a major compaction in Hive 2",
            )),
        }
    }

    /// The record's value in a data column. Ask once for each. A text that is not UTF-8 is bytes.
    pub(crate) fn cell(&mut self, place: usize) -> Result<Value> {
        self.get(Slot::Data(place))
    }

    #[inline]
    fn get(&mut self, slot: Slot) -> Result<Value> {
        let Some(Stripe { reader, cursors, row, .. }) = &mut self.stripe else {
            return Ok(Value::Null);
        };
        let cursor = match slot {
            Slot::Head(place) => &mut cursors[place],
            Slot::Data(place) => &mut cursors[HEAD + place],
        };
        let cursor = match cursor {
            Some(cursor) => cursor,
            None => {
                let open = |(around, field): (Vec<_>, _)| {
                    reader.cursor(&around, field, kind_of(self.snapshot, slot))
                };
                let opened = path(&self.reader, slot).map(open).transpose();
                cursor.insert(opened.map_err(|error| in_column(error, self.snapshot, slot))?)
            }
        };
        cursor.as_mut().map_or(Ok(Value::Null), |cursor| reader.cell(cursor, *row))
    }
}

fn kind_of(snapshot: &Snapshot, slot: Slot) -> &Type {
    match slot {
        Slot::Head(_) => &Type::BigInt,
        Slot::Data(place) => &snapshot.table().columns[place].kind,
    }
}

fn in_column(error: Error, snapshot: &Snapshot, slot: Slot) -> Error {
    match (error, slot) {
        (Error::Unreadable { file, reason }, Slot::Data(place)) => {
            let name = &snapshot.table().columns[place].name;
            Error::unreadable(file, format!("column {name:?} {reason}"))
        }
        (error, _) => error,
    }
}

/// The structs around a column, and then the column, unless it was added after the file was written.
/// Like Hive, this matches columns by place, so a renamed one keeps its values.
fn path(reader: &Reader, slot: Slot) -> Option<(Vec<Field<'_>>, Field<'_>)> {
    let root = reader.root();
    match (slot, event_columns(reader)) {
        (Slot::Head(place), Some(_)) | (Slot::Data(place), None) => {
            Some((vec![root], root.children().nth(place)?))
        }
        (Slot::Data(place), Some(_)) => {
            let row = root.children().nth(HEAD)?;
            Some((vec![root, row], row.children().nth(place)?))
        }
        (Slot::Head(_), None) => None,
    }
}

/// The data columns, if the file holds events. Some compactors write the names in lower case.
fn event_columns(reader: &Reader) -> Option<&[Column]> {
    let columns = reader.root().kind.fields();
    let named = columns.iter().zip(EVENT_FIELDS).all(|(c, name)| c.name.eq_ignore_ascii_case(name));
    match columns {
        [_, _, _, _, _, Column { kind: Type::Struct(fields), .. }] if named => Some(fields),
        _ => None,
    }
}

pub(super) fn stored_columns(file: &File) -> Result<Vec<Column>> {
    let reader = Reader::open(file, false)?;
    Ok(event_columns(&reader).unwrap_or(reader.root().kind.fields()).to_vec())
}
