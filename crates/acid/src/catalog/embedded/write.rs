//! The catalog's side of a transaction, which holds its table's write lock.

use std::fs;

use rusqlite::params;

use super::{Embedded, record_layer};
use crate::TableName;
use crate::catalog::Session;
use crate::directory::Directory;
use crate::error::{Error, Result};
use crate::rules::layout::{Content, delta_name};
use crate::rules::partition::Partition;
use crate::snapshot::sources;

pub(super) struct Write {
    pub(super) catalog: Embedded,
    pub(super) name: TableName,
    pub(super) write_id: i64,
    /// The names of those that it has written to.
    pub(super) partitions: Vec<String>,
    pub(super) _lock: fs::File,
}

impl Session for Write {
    fn write_id(&self) -> i64 {
        self.write_id
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn create_partition(&mut self, partition: &Partition) -> Result<Directory> {
        self.catalog.with_database(true, |database| {
            let row = [self.name.to_string(), serde_json::to_string(&partition.texts)?];
            Ok(database.execute("INSERT OR IGNORE INTO partitions VALUES (?, ?)", row)?)
        })?;
        self.catalog.root(&self.name)?.join(&partition.name)
    }

    fn announce(&mut self, partition: &Partition) -> Result<()> {
        self.partitions.push(partition.name.clone());
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let (write_id, root, mut layers) =
            (self.write_id, self.catalog.root(&self.name)?, Vec::new());
        for partition in &self.partitions {
            for layer in [Content::Inserts, Content::Deletes].map(|c| delta_name(c, write_id)) {
                let sizes = sources::sizes(&root.join(partition)?.join(&layer)?)?;
                layers.extend((!sizes.is_empty()).then_some((partition, layer, sizes)));
            }
        }
        let committed = self.catalog.with_database(true, |database| {
            let sql =
                "DELETE FROM uncommitted WHERE table_name = ? AND write_id = ? AND NOT aborted";
            let was_open = database.execute(sql, params![self.name.to_string(), write_id])? > 0;
            for (partition, layer, sizes) in layers.iter().filter(|_| was_open) {
                record_layer(database, &self.name, partition, layer, sizes)?;
            }
            Ok(was_open)
        });
        match committed {
            Ok(false) => {
                Err(Error::Aborted("another writer took over; was a lock file removed?".into()))
            }
            Ok(true) => Ok(()),
            Err(error) => Err(Error::CommitUnknown { write_id, source: error.into() }),
        }
    }

    /// A write that stays open is invisible, and the next writer marks it as aborted.
    fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}
