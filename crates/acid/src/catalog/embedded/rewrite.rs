//! Writes the layers that replace some of a partition's, as Hive's compactor would.

use std::collections::BTreeMap;

use crate::catalog::Options;
use crate::delta::{DeltaFile, Event, mark_layer};
use crate::directory::Directory;
use crate::error::{Error, Result, refuse};
use crate::rules::compaction::Plan;
use crate::rules::layout::{Content, bucket_of_file, compacted_name};
use crate::snapshot::sources::{Files, Source};
use crate::snapshot::{Deletes, Numbering, Part, Scan};
use crate::{Compaction, Snapshot, Value};

const BATCH_ROWS: usize = 1024;
const BATCH_BYTES: usize = 4 << 20;
/// How Hive 3 tells a compactor's base from that of an `INSERT OVERWRITE`.
const COMPACTED: (&str, &str) =
    ("_metadata_acid", r#"{"thisFileVersion":"0","dataFormat":"compacted"}"#);

/// Returns the names of the new layers.
pub(super) fn rewrite(
    snapshot: &Snapshot,
    part: &Part,
    files: &Files,
    plan: Plan,
    options: &Options,
) -> Result<Vec<String>> {
    let is_major = plan.kind == Compaction::Major;
    let dropped = Deletes::all(snapshot, if is_major { &files.deletes } else { &[] })?;
    let rewriter = Rewriter { snapshot, dropped, options };
    let contents =
        if is_major { &[Content::Base][..] } else { &[Content::Inserts, Content::Deletes] };

    let mut names = Vec::new();
    for &content in contents {
        let mut buckets: BTreeMap<u32, Vec<&Source>> = BTreeMap::new();
        let sources = if content == Content::Deletes { &files.deletes } else { &files.data };
        for source in
            sources.iter().filter(|source| (plan.first..=plan.last).contains(&source.write_id))
        {
            buckets.entry(bucket_of_file(source.file.name())).or_default().push(source);
        }
        if buckets.is_empty() && !is_major {
            continue;
        }
        let name = compacted_name(content, plan.first, plan.last);
        let layer = part.directory.join(&name)?;
        mark_layer(&layer)?;
        for (bucket, sources) in buckets {
            match content {
                Content::Deletes => rewriter.deletes(&layer, bucket, &sources)?,
                _ => rewriter.rows(&layer, bucket, &sources)?,
            }
        }
        if is_major {
            layer.put(COMPACTED.0, COMPACTED.1)?;
        }
        names.push(name);
    }
    Ok(names)
}

struct Rewriter<'a> {
    snapshot: &'a Snapshot,
    /// The rows to leave out.
    dropped: Deletes,
    options: &'a Options,
}

impl Rewriter<'_> {
    fn deletes(&self, layer: &Directory, bucket: u32, sources: &[&Source]) -> Result<()> {
        let mut events = Vec::new();
        for source in sources {
            self.options.check_stop()?;
            let mut scan = Scan::new(self.snapshot, source, &mut Numbering::new())?;
            while scan.advance()? {
                events.extend(scan.event()?);
            }
        }
        events.sort_unstable_by_key(|event| (event.id, std::cmp::Reverse(event.by)));
        let mut file =
            DeltaFile::create(self.snapshot.table(), layer, Content::Deletes, bucket, &[])?;
        file.delete(&events)?;
        file.close()
    }

    /// A later write has higher identifiers, so the files need only be joined.
    fn rows(&self, layer: &Directory, bucket: u32, sources: &[&Source]) -> Result<()> {
        let (table, mut numbers) = (self.snapshot.table(), Numbering::new());
        let mut file =
            DeltaFile::create(table, layer, Content::Inserts, bucket, &self.key(sources)?)?;
        let (mut events, mut rows, mut bytes) = (Vec::<Event>::new(), Vec::new(), 0);
        let mut last = None;
        for source in sources {
            let mut scan = Scan::new(self.snapshot, source, &mut numbers)?;
            let at_fault =
                |error| Error::unreadable(&source.file, format!("to compact it: {error}"));
            while scan.advance()? {
                let Some(event) = scan.event()?.filter(|event| !self.dropped.contains(event.id))
                else {
                    continue;
                };
                let row =
                    (0..table.stored).map(|place| scan.cell(place)).collect::<Result<Vec<_>>>()?;
                if !source.is_ours {
                    self.check_foreign(&row, bucket).map_err(at_fault)?;
                }
                if last.replace(event.id) >= Some(event.id) || event.id.bucket() != bucket {
                    return Err(Error::unreadable(&source.file, "its rows are out of order"));
                }
                bytes += row.iter().map(Value::size).sum::<usize>();
                events.push(event);
                rows.push(row);
                if rows.len() == BATCH_ROWS || bytes >= BATCH_BYTES {
                    self.options.check_stop()?;
                    file.insert_as(&events, &table.batch(&rows)?)?;
                    (events, rows, bytes) = (Vec::new(), Vec::new(), 0);
                }
            }
        }
        file.insert_as(&events, &table.batch(&rows)?)?;
        file.close()
    }

    /// Searches trust the buckets of our files, and another program's rows are about to enter one.
    fn check_foreign(&self, row: &[Value], bucket: u32) -> Result<()> {
        let table = self.snapshot.table();
        if table.bucketing.is_some() && table.bucket_of(row) != bucket {
            refuse!("a row is not in the bucket of its values");
        }
        table.columns.iter().zip(row).try_for_each(|(column, value)| column.check(value))
    }

    /// The key of the last merge among these files, which the next one will search by.
    fn key(&self, sources: &[&Source]) -> Result<Vec<usize>> {
        for source in sources.iter().rev() {
            let scan = Scan::new(self.snapshot, source, &mut Numbering::new())?;
            let stored = self.snapshot.table().stored;
            if let Some(key) = scan.reader().key().filter(|key| key.iter().all(|p| *p < stored)) {
                return Ok(key.to_vec());
            }
        }
        Ok(Vec::new())
    }
}
