//! Compaction and cleaning. One compactor runs on a table at a time, beside its writer and readers.
//!
//! | Step | If the compactor dies after it |
//! |---|---|
//! | 1. Mark the new layers as unfinished, and write them | Nobody reads them, and the next compactor removes them |
//! | 2. In one SQLite transaction, record them, retire the old ones and start a generation | New readers use them, and the next compactor goes on from here |
//! | 3. Remove the mark | A reader of the bare directory uses them too |
//! | 4. Remove the retired layers that no reader's generation has, and then their records | The next compactor removes the rest |
//!
//! Only committed writes are covered, and rows keep their identifiers, so the deletes of a merge
//! that is running stay right.

use std::collections::{BTreeSet, HashMap};

use rusqlite::params;

use super::{Embedded, leases, record_layer, rewrite};
use crate::catalog::{Compacted, Options};
use crate::error::{Error, Result};
use crate::rules::compaction::Plan;
use crate::rules::layout::{self, Layer};
use crate::snapshot::{Numbering, Part, Scan, sources};
use crate::{Compaction, Snapshot, TableName};

pub(super) struct Compactor<'a> {
    pub(super) catalog: &'a Embedded,
    pub(super) name: &'a TableName,
    pub(super) options: &'a Options,
}

impl Compactor<'_> {
    pub(super) fn compact(&self, kind: Compaction, choices: &[(&str, &str)]) -> Result<Compacted> {
        let Self { catalog, name, options } = *self;
        if catalog.entry(name)?.generation.is_none() {
            let _writer = catalog.lock(super::WRITERS, name, options)?;
            catalog.adopt(name)?;
        }
        let _compactor = catalog.lock(super::COMPACTORS, name, options)?;
        let snapshot = catalog.snapshot(name)?.with_proleptic_gregorian(options.gregorian);
        let chosen = snapshot.chooser(choices)?;
        let parts = snapshot.parts.iter().map(&chosen).collect();
        drop(chosen);
        self.run(snapshot, parts, |snapshot, part| {
            Ok(Plan::whole(kind, &snapshot.files(part)?.layers))
        })
    }

    /// Compacts the partitions that have passed the table's thresholds, unless someone else is at it.
    pub(super) fn compact_if_due(&self) -> Result<()> {
        let Self { catalog, name, options } = *self;
        let _compactor = match catalog.lock(super::COMPACTORS, name, &options.without_waiting()) {
            Err(Error::Locked { .. }) => return Ok(()),
            lock => lock?,
        };
        let snapshot = catalog.snapshot(name)?.with_proleptic_gregorian(options.gregorian);
        let thresholds = snapshot.table().thresholds()?;
        let is_due = |part| thresholds.is_some_and(|limits| limits.are_passed_by(&recorded(part)));
        let parts = snapshot.parts.iter().map(is_due).collect();
        let done = self.run(snapshot, parts, |snapshot, part| {
            let (files, mut events) = (snapshot.files(part)?, HashMap::new());
            for source in files.data.iter().chain(&files.deletes) {
                let rows = Scan::new(snapshot, source, &mut Numbering::new())?.reader().rows();
                *events.entry((source.content, source.write_id)).or_default() += rows;
            }
            let events =
                |layer: &Layer| events.get(&(layer.content, layer.last)).copied().unwrap_or(0);
            Ok(thresholds.and_then(|limits| limits.plan(&files.layers, events)))
        })?;
        if done.partitions > 0 {
            tracing::debug!(partitions = done.partitions, "compacted {name}");
        }
        Ok(())
    }

    /// `chosen` says for each of the snapshot's parts whether to look at it.
    fn run(
        &self,
        snapshot: Snapshot,
        chosen: Vec<bool>,
        plan: impl Fn(&Snapshot, &Part) -> Result<Option<Plan>>,
    ) -> Result<Compacted> {
        let (mut done, mut visited) = (Compacted::default(), BTreeSet::new());
        let mut parts =
            snapshot.parts.iter().zip(chosen).filter_map(|(part, is)| is.then_some(part));
        let compacted = parts.try_for_each(|part| {
            visited.insert(part.partition.name.clone());
            finish_or_undo(part)?;
            if let Some(plan) = plan(&snapshot, part)? {
                self.replace(&snapshot, part, plan)?;
                done.partitions += 1;
            }
            Ok(())
        });
        // This reader would keep the cleaner from its own input.
        drop(snapshot);
        let cleaned = self.clean(&visited, &mut done);
        compacted.and(cleaned).map(|()| done)
    }

    fn replace(&self, snapshot: &Snapshot, part: &Part, plan: Plan) -> Result<()> {
        part.directory.join(&layout::unfinished_name(plan.first, plan.last))?.put("_mark", "")?;
        let files = snapshot.files(part)?;
        let written = rewrite::rewrite(snapshot, part, &files, plan, self.options)?;
        let sizes = written.iter().map(|layer| sources::sizes(&part.directory.join(layer)?));
        let sizes: Vec<_> = sizes.collect::<Result<_>>()?;
        self.catalog.with_database(true, |database| {
            let (table, partition) = (self.name.to_string(), &part.partition.name);
            let sql = "UPDATE tables SET generation = generation + 1 WHERE name = ? RETURNING generation";
            let generation: i64 = database.query_row(sql, [&table], |row| row.get(0))?;
            for layer in files.layers.iter().filter(|layer| plan.covers(layer)) {
                let sql = "UPDATE layers SET retired = ? WHERE table_name = ? AND partition = ? AND name = ?";
                database.execute(sql, params![generation, table, partition, layer.name])?;
            }
            let mut layers = written.iter().zip(&sizes);
            layers.try_for_each(|(layer, sizes)| record_layer(database, self.name, partition, layer, sizes))
        })
    }

    fn clean(&self, visited: &BTreeSet<String>, done: &mut Compacted) -> Result<()> {
        let Self { catalog, name, .. } = *self;
        let retired: Vec<(String, String, i64)> = catalog.with_database(false, |database| {
            let sql = "SELECT partition, name, retired FROM layers WHERE table_name = ? AND retired NOT NULL";
            let mut query = database.prepare(sql)?;
            Ok(query.query_map([name.to_string()], |row| row.try_into())?.collect::<Result<_, _>>()?)
        })?;
        if retired.is_empty() && visited.is_empty() {
            return Ok(());
        }
        let (snapshot, newest) = (catalog.snapshot(name)?, catalog.entry(name)?.generation);
        let oldest =
            leases::oldest_in_use(&catalog.place(super::READERS, name), newest.unwrap_or(0))
                .map_err(|error| catalog.failed(error))?;
        let (unread, read): (Vec<_>, Vec<_>) =
            retired.into_iter().partition(|layer| layer.2 <= oldest);
        (done.removed, done.kept) = (unread.len() as u64, read.len() as u64);

        let unsettled: BTreeSet<_> =
            visited.iter().chain(unread.iter().map(|layer| &layer.0)).collect();
        let mut parts =
            snapshot.parts.iter().filter(|part| unsettled.contains(&part.partition.name));
        parts.try_for_each(finish_or_undo)?;
        if unread.is_empty() {
            return Ok(());
        }
        let root = catalog.root(name)?;
        unread
            .iter()
            .try_for_each(|(partition, layer, _)| root.join(partition)?.join(layer)?.remove())?;
        catalog.with_database(true, |database| {
            let sql = "DELETE FROM layers WHERE table_name = ? AND retired <= ?";
            Ok(database.execute(sql, params![name.to_string(), oldest]).map(drop)?)
        })
    }
}

/// The layers that the catalog has for a part, in the order of their writes.
fn recorded(part: &Part) -> Vec<Layer> {
    let names = part.manifest.iter().flat_map(|manifest| manifest.keys());
    let mut layers: Vec<_> = names.filter_map(|name| Layer::parse(name)?.ok()).collect();
    layers.sort_by_key(|layer| layer.last);
    layers
}

/// Removes a part's marks, after the layers under them that the catalog has not recorded.
fn finish_or_undo(part: &Part) -> Result<()> {
    for mark in part.directory.list()?.0 {
        let Some(layers) = layout::layers_under(&mark) else { continue };
        for layer in layers {
            if part.manifest.as_ref().is_some_and(|manifest| !manifest.contains_key(&layer)) {
                part.directory.join(&layer)?.remove()?;
            }
        }
        part.directory.join(&mark)?.remove()?;
    }
    Ok(())
}
