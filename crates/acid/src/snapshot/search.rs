//! Finds the rows that have certain keys, and reads as little else as it can.
//!
//! It rules out partitions by their values, files by their buckets, and then files, stripes and
//! groups of rows by their statistics or their index of keys. Only for a row whose key matches are
//! its identifier, its other cells and its deletion looked up.

use super::deletes::Deletes;
use super::keys::{Keys, Target};
use super::scan::{Filter, Numbering, Scan};
use super::sources::Files;
use super::{Part, Row, Snapshot};
use crate::Value;
use crate::error::Result;
use crate::rules::layout::bucket_of_file;

/// With more matches than this in a partition, all its deletes are read, and not just theirs.
const MAX_PENDING: usize = 8192;

/// A live row whose key may be among those searched for.
pub(crate) struct Found {
    pub(crate) key: Vec<u8>,
    /// Its place among the snapshot's parts.
    pub(crate) part: usize,
    /// Its values are the data columns if they were asked for, and else none.
    pub(crate) row: Row,
}

impl Snapshot {
    /// The rows, with all their columns, that have one of the `keys` in these columns.
    ///
    /// Its cost follows the number of keys, not of the table's rows, where a merge by the same
    /// columns wrote the files or the rows are in the order of their keys.
    pub fn find(&self, columns: &[impl AsRef<str>], keys: &[Vec<Value>]) -> Result<Vec<Row>> {
        let (mut wanted, mut rows) = (Keys::new(&self.table, columns, usize::MAX)?, Vec::new());
        keys.iter().try_for_each(|key| wanted.add(&self.table, key).map(drop))?;
        let found = |Found { part, mut row, .. }| {
            row.values.extend_from_slice(&self.parts[part].values);
            let cells = self.table.columns.iter().zip(&mut row.values);
            cells.for_each(|(column, value)| super::rows::make_legible(column, value));
            rows.push(row);
            Ok(())
        };
        self.search(&wanted, true, found, |_| Ok(())).map(|()| rows)
    }

    /// Visits every live row that has one of the keys, and perhaps a few that have not. Now and then,
    /// `progress` is told how many keys were read.
    pub(crate) fn search(
        &self,
        keys: &Keys,
        with_cells: bool,
        mut found: impl FnMut(Found) -> Result<()>,
        mut progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        // A table in a metastore may have had other buckets, or a hash of other types, before.
        let by_bucket = self.parts.iter().all(|part| part.manifest.is_some());
        let targets = keys.targets(&self.table, by_bucket);
        let mut search = Search {
            snapshot: self,
            keys,
            with_cells,
            found: &mut found,
            progress: &mut progress,
            searched: 0,
        };
        for (number, Part { values, .. }) in self.parts.iter().enumerate() {
            let stored = self.table.stored;
            let partition =
                keys.bytes(&self.table, stored..self.table.columns.len(), |p| &values[p - stored]);
            match targets.as_ref().map(|targets| targets.get(&partition)) {
                Some(None) => {}
                target => search.partition(number, target.flatten())?,
            }
        }
        Ok(())
    }
}

struct Search<'a> {
    snapshot: &'a Snapshot,
    keys: &'a Keys,
    with_cells: bool,
    found: &'a mut dyn FnMut(Found) -> Result<()>,
    progress: &'a mut dyn FnMut(u64) -> Result<()>,
    searched: u64,
}

impl Search<'_> {
    fn partition(&mut self, number: usize, target: Option<&Target>) -> Result<()> {
        let (snapshot, everything) = (self.snapshot, Filter::default());
        let part = &snapshot.parts[number];
        let Files { data, deletes, .. } = snapshot.files(part)?;
        let (mut pending, mut all_deleted, mut numbers) = (Vec::new(), None, Numbering::new());
        let (mut key, mut bytes) = (Vec::new(), Vec::new());
        for source in &data {
            let filter = match target.map(|target| (target, target.get(&None))) {
                Some((_, Some(filter))) => filter,
                Some((by_bucket, None)) if source.is_ours => {
                    let Some(filter) = by_bucket.get(&Some(bucket_of_file(source.file.name())))
                    else {
                        continue;
                    };
                    filter
                }
                _ => &everything,
            };
            let mut scan = Scan::new(snapshot, source, &mut numbers)?.filtered(filter)?;
            while scan.advance()? {
                pending.extend(self.look_at(&mut scan, number, &mut key, &mut bytes)?);
                if pending.len() >= MAX_PENDING {
                    let deleted = match &all_deleted {
                        Some(deleted) => deleted,
                        None => all_deleted.insert(Deletes::all(snapshot, &deletes)?),
                    };
                    self.report(&mut pending, deleted)?;
                }
            }
        }
        let ids: Vec<_> = pending.iter().map(|found| found.row.id).collect();
        match all_deleted {
            _ if ids.is_empty() => Ok(()),
            Some(deleted) => self.report(&mut pending, &deleted),
            None => self.report(&mut pending, &Deletes::among(snapshot, &deletes, &ids)?),
        }
    }

    /// The scan's current row, if its key may match. `key` and `bytes` are scratch space.
    fn look_at(
        &mut self,
        scan: &mut Scan<'_>,
        part: usize,
        key: &mut Vec<Value>,
        bytes: &mut Vec<u8>,
    ) -> Result<Option<Found>> {
        let (table, keys) = (&self.snapshot.table, self.keys);
        self.searched += 1;
        if self.searched.is_multiple_of(4096) {
            (self.progress)(self.searched)?;
        }
        key.clear();
        for &place in &keys.places {
            key.push(self.snapshot.parts[part].cell(table, place, scan)?);
        }
        keys.encode(table, key, bytes);
        if !keys.admit(bytes) {
            return Ok(None);
        }
        let Some(event) = scan.event()? else { return Ok(None) };
        let wanted = 0..if self.with_cells { table.stored } else { 0 };
        let values = wanted.map(|place| match keys.places.contains(&place) {
            true => Ok(keys.cell(key, place).clone()),
            false => scan.cell(place),
        });
        let row = Row { id: event.id, values: values.collect::<Result<_>>()? };
        Ok(Some(Found { key: bytes.clone(), part, row }))
    }

    fn report(&mut self, pending: &mut Vec<Found>, deleted: &Deletes) -> Result<()> {
        let mut live = pending.drain(..).filter(|found| !deleted.contains(found.row.id));
        live.try_for_each(&mut self.found)
    }
}
