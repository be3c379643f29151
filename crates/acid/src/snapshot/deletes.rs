//! Which rows of a partition were deleted.

use super::Snapshot;
use super::scan::{Filter, Numbering, Scan, Slot};
use super::sources::Source;
use crate::error::Result;
use crate::rules::layout::bucket_of_file;
use crate::{RowId, Value};

/// Identifiers, in order.
pub(crate) struct Deletes(Vec<RowId>);

impl Deletes {
    pub(crate) fn all(snapshot: &Snapshot, files: &[Source]) -> Result<Self> {
        Self::read(snapshot, files.iter(), &Filter::default())
    }

    /// At least those among these rows.
    pub(super) fn among(snapshot: &Snapshot, files: &[Source], rows: &[RowId]) -> Result<Self> {
        let distinct = |part: fn(&RowId) -> i64| {
            let mut numbers: Vec<_> = rows.iter().map(part).collect();
            numbers.sort_unstable();
            numbers.dedup();
            numbers
        };
        let (writes, numbers) = (distinct(|id| id.write_id), distinct(|id| id.row));
        let columns = [(1, writes), (3, numbers)].map(|(place, numbers)| {
            (Slot::Head(place), numbers.into_iter().map(Value::Integer).collect())
        });
        let buckets = distinct(|id| id.bucket().into());
        let files = files.iter().filter(|source| {
            let bucket = bucket_of_file(source.file.name()).into();
            !source.is_ours || buckets.binary_search(&bucket).is_ok()
        });
        Self::read(snapshot, files, &Filter { columns: columns.into(), ..Filter::default() })
    }

    fn read<'a>(
        snapshot: &Snapshot,
        files: impl Iterator<Item = &'a Source>,
        filter: &Filter,
    ) -> Result<Self> {
        let mut ids = Vec::new();
        for source in files {
            let mut scan = Scan::new(snapshot, source, &mut Numbering::new())?.filtered(filter)?;
            while scan.advance()? {
                ids.extend(scan.event()?.map(|event| event.id));
            }
        }
        ids.sort();
        Ok(Self(ids))
    }

    pub(crate) fn contains(&self, id: RowId) -> bool {
        self.0.binary_search(&id).is_ok()
    }
}
