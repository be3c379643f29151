//! A Hive metastore as the catalog. The numbers in `fields!` are those of `hive_metastore.thrift`.

mod client;
mod tables;
mod thrift;
mod txn;

use std::collections::BTreeMap;
use std::time::Instant;

use client::{Client, Thrown};
use tables::{LOCATION, PARAMETERS, STORAGE};
use thrift::{Thrift, fields};
use txn::{Lock, Txn};

use super::{Backend, Compacted, Options, Session};
use crate::directory::Directory;
use crate::error::{Error, Result, refuse};
use crate::rules::partition::Partition;
use crate::rules::write_ids::Visibility;
use crate::{Compaction, Snapshot, Table, TableName, ValidWriteIds};

/// While a table or partition has this parameter, Hive 4 answers `count(*)` without reading it.
const STATISTICS_ACCURATE: &str = "COLUMN_STATS_ACCURATE";
/// Fields of `Partition`.
const PARTITION_STORAGE: i16 = 6;
const PARTITION_PARAMETERS: i16 = 7;

#[derive(Debug)]
pub(super) struct Metastore {
    client: Client,
    /// Whether it is release 4 or later.
    modern: bool,
}

impl Metastore {
    pub(super) fn connect(url: &str) -> Result<Self> {
        let client = Client::new(url)?;
        let version = client.call("getVersion", fields! {})?.text();
        match version.split('.').next().map(str::parse::<u32>) {
            Some(Ok(major @ 3..)) => Ok(Self { client, modern: major > 3 }),
            _ => {
                Err(client
                    .failed(format!("its version is {version:?}; Hive 3.1 or later is needed")))
            }
        }
    }

    /// Hive 4 can be set to clean up by what each transaction says that it reads, not by its age.
    fn hold_files(&self, txn: &Txn, name: &TableName, sight: &Visibility) -> Result<()> {
        if self.modern {
            let oldest = Thrift::entry(&name.to_string(), sight.writes.first_unsettled());
            txn.client.call("add_write_ids_to_min_history", fields! { 1: txn.id, 2: oldest })?;
        }
        Ok(())
    }

    fn snapshot(
        &self,
        name: &TableName,
        sight: Visibility,
    ) -> Result<(Snapshot, Thrift, Directory)> {
        let stored = stored_table(&self.client, name)?;
        let table = tables::decode(name, &stored)?;
        let root = Directory::open_hadoop(&stored.get(STORAGE).get(LOCATION).text())?;
        let mut partitions = Vec::new();
        if table.partition_columns().is_empty() {
            partitions.push((Vec::new(), root.clone()));
        } else {
            let all = fields! { 1: &name.database, 2: &name.table, 3: -1_i16 };
            for partition in self.client.call("get_partitions", all)?.items() {
                let location = partition.get(PARTITION_STORAGE).get(LOCATION).text();
                partitions.push((partition.get(1).texts(), root.resolve(&location)?));
            }
        }
        Ok((Snapshot::new(table, sight, partitions)?, stored, root))
    }
}

impl Backend for Metastore {
    fn create_table(&self, name: &TableName, table: &Table) -> Result<()> {
        let client = &self.client;
        let database = fields! { 1: &name.database, 4: &BTreeMap::new(), 6: &client.user };
        // Someone who may create tables in a database need not be allowed to create databases.
        if client.attempt("get_database", &fields! { 1: &name.database })?.is_err() {
            match client.attempt("create_database", &fields! { 1: database })? {
                Ok(_) | Err(Thrown { place: 1, .. }) => {}
                Err(thrown) => return Err(client.refused("create_database", &thrown)),
            }
        }
        let table = tables::encode(name, table, &client.user);
        let (method, request) = if self.modern {
            let abilities = Thrift::list(["HIVEFULLACIDREAD", "HIVEFULLACIDWRITE", "HIVEBUCKET2"]);
            ("create_table_req", fields! { 1: table, 9: abilities, 10: "braidstream" })
        } else {
            ("create_table", table)
        };
        match client.attempt(method, &fields! { 1: request })? {
            Ok(_) => Ok(()),
            Err(Thrown { place: 1, .. }) => Err(Error::TableExists(name.clone())),
            Err(thrown) => Err(client.refused(method, &thrown)),
        }
    }

    fn table(&self, name: &TableName) -> Result<Table> {
        tables::decode(name, &stored_table(&self.client, name)?)
    }

    fn location(&self, name: &TableName) -> Result<String> {
        Ok(stored_table(&self.client, name)?.get(STORAGE).get(LOCATION).text())
    }

    fn read(&self, name: &TableName, options: &Options) -> Result<Snapshot> {
        self.table(name)?;
        let txn = Txn::open(&self.client, options)?;
        txn.lock(name, Lock::SharedRead, options, Instant::now())?;
        let sight = visibility(&self.client, name)?.0;
        self.hold_files(&txn, name, &sight)?;
        let (mut snapshot, ..) = self.snapshot(name, sight)?;
        snapshot.lease = Some(Box::new(txn));
        Ok(snapshot)
    }

    fn begin(&self, name: &TableName, options: &Options) -> Result<(Snapshot, Box<dyn Session>)> {
        self.table(name)?;
        // Each release's own lock for updates. Either one excludes every other such lock.
        let lock = if self.modern { Lock::ExclusiveWrite } else { Lock::SharedWrite };
        let since = Instant::now();
        let (mut txn, sight) = loop {
            let before = visibility(&self.client, name)?.0;
            let txn = Txn::open(&self.client, options)?;
            txn.lock(name, lock, options, since)?;
            let sight = visibility(&self.client, name)?.0;
            // The metastore holds a write that committed after we opened against us, even though
            // we waited for it. So open again. That takes no write id, and someone always wins.
            if !sight.writes.has_commits_since(&before.writes) {
                break (txn, sight);
            }
            options.check_stop()?;
            if since.elapsed() > options.lock_timeout {
                return Err(Error::Locked { table: name.clone(), waited: since.elapsed() });
            }
        };
        self.hold_files(&txn, name, &sight)?;
        let (snapshot, stored, root) = self.snapshot(name, sight)?;
        txn.writes = true;
        let request = fields! { 1: &name.database, 2: &name.table, 3: Thrift::list([txn.id]) };
        let allocated = txn.client.call("allocate_table_write_ids", fields! { 1: request })?;
        let write_id =
            txn.client.number(allocated.get(1).items().first().map(|pair| pair.get(2)))?;
        let write = Write { txn, name: name.clone(), write_id, stored, root, modern: self.modern };
        Ok((snapshot, Box::new(write)))
    }

    fn compact(
        &self,
        name: &TableName,
        kind: Compaction,
        partitions: &[(&str, &str)],
        options: &Options,
    ) -> Result<Compacted> {
        let (snapshot, ..) = self.snapshot(name, ValidWriteIds::all().into())?;
        let (chosen, mut done) = (snapshot.chooser(partitions)?, Compacted::default());
        let code = match kind {
            Compaction::Minor => 1,
            Compaction::Major => 2,
        };
        for part in snapshot.parts.iter().filter(|part| chosen(part)) {
            options.check_stop()?;
            let request = match part.partition.name.as_str() {
                "" => fields! { 1: &name.database, 2: &name.table, 4: code },
                partition => fields! { 1: &name.database, 2: &name.table, 3: partition, 4: code },
            };
            let answer = self.client.call("compact2", fields! { 1: request })?;
            // If one is queued already, Hive 3 gives its number, and Hive 4 a refusal that ends with it.
            let (id, refusal) = (self.client.number(Some(answer.get(1)))?, answer.get(4).text());
            let earlier =
                || refusal.split_once("already scheduled")?.1.rsplit_once("id=")?.1.parse().ok();
            let id = (id >= 0).then_some(id).or_else(earlier);
            let id = id
                .ok_or_else(|| self.client.failed(format!("it queued no compaction: {refusal}")))?;
            done.queued.push(id);
        }
        Ok(done)
    }
}

fn stored_table(client: &Client, name: &TableName) -> Result<Thrift> {
    // Claiming to know insert-only tables lets us be the one to say that they are not supported.
    let request =
        fields! { 1: &name.database, 2: &name.table, 3: fields! { 1: Thrift::list([2]) } };
    match client.attempt("get_table_req", &fields! { 1: request })? {
        Ok(result) => Ok(result.get(1).clone()),
        Err(Thrown { place: 2, .. }) => Err(Error::NoSuchTable(name.clone())),
        Err(thrown) => Err(client.refused("get_table_req", &thrown)),
    }
}

/// What has committed by now, and the table's write ids in the form in which Hive passes them.
fn visibility(client: &Client, name: &TableName) -> Result<(Visibility, String)> {
    let (transactions, list) =
        id_list(client, &client.call("get_open_txns", fields! {})?, [1, 2, 4])?;
    let request = fields! { 1: Thrift::list([&name.to_string()]), 2: &list };
    let answer = client.call("get_valid_write_ids", fields! { 1: request })?;
    let of_table = answer.get(1).items().first().unwrap_or(&answer);
    let (writes, list) = id_list(client, of_table, [2, 3, 5])?;
    Ok((Visibility { writes, transactions }, format!("{name}:{list}")))
}

/// From the fields with the high-water mark, the invalid ids, and a bit set of the aborted ones.
fn id_list(
    client: &Client,
    answer: &Thrift,
    [mark, ids, bits]: [i16; 3],
) -> Result<(ValidWriteIds, String)> {
    let (mark, bits) = (client.number(Some(answer.get(mark)))?, answer.get(bits).bytes());
    let (mut open, mut aborted) = (Vec::new(), Vec::new());
    for (place, id) in answer.get(ids).items().iter().enumerate() {
        let is_aborted = bits.get(place / 8).is_some_and(|byte| byte >> (place % 8) & 1 == 1);
        if is_aborted { &mut aborted } else { &mut open }.push(client.number(Some(id))?);
    }
    let join = |ids: &[i64]| ids.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
    let first_open = open.iter().min().unwrap_or(&i64::MAX);
    let text = format!("{mark}:{first_open}:{}:{}", join(&open), join(&aborted));
    Ok((ValidWriteIds::new(mark, open, aborted), text))
}

struct Write {
    txn: Txn,
    name: TableName,
    write_id: i64,
    /// The table as the metastore gave it.
    stored: Thrift,
    root: Directory,
    modern: bool,
}

impl Write {
    fn stored_partition(&self, partition: &Partition) -> Result<Thrift> {
        let TableName { database, table } = &self.name;
        let values = Thrift::list(&partition.texts);
        self.txn.client.call("get_partition", fields! { 1: database, 2: table, 3: values })
    }

    /// Takes away the claim that the row count and column statistics are exact.
    fn outdate_statistics(&self, stored: Thrift, parameters: i16) -> Result<()> {
        let mut remaining = stored.get(parameters).text_map();
        if !self.modern || remaining.remove(STATISTICS_ACCURATE).is_none() {
            return Ok(());
        }
        let stored = stored.with(parameters, &remaining);
        let (method, changed) = match parameters {
            PARAMETERS => ("alter_table_req", stored),
            _ => ("alter_partitions_req", Thrift::list([stored])),
        };
        let context = BTreeMap::from([("DO_NOT_UPDATE_STATS".to_owned(), "true".to_owned())]);
        let request = fields! {
            2: &self.name.database,
            3: &self.name.table,
            4: changed,
            5: fields! { 1: &context },
            6: self.write_id,
            7: &visibility(&self.txn.client, &self.name)?.1,
        };
        self.txn.client.call(method, fields! { 1: request }).map(drop)
    }
}

impl Session for Write {
    fn write_id(&self) -> i64 {
        self.write_id
    }

    fn check(&self) -> Result<()> {
        self.txn.check()
    }

    fn create_partition(&mut self, partition: &Partition) -> Result<Directory> {
        let storage = self.stored.get(STORAGE);
        let location =
            format!("{}/{}", storage.get(LOCATION).text().trim_end_matches('/'), partition.name);
        let new = fields! {
            1: Thrift::list(&partition.texts),
            2: &self.name.database,
            3: &self.name.table,
            6: storage.clone().with(LOCATION, &location),
            7: &BTreeMap::new(),
        };
        let created = match self.txn.client.attempt("add_partition", &fields! { 1: new })? {
            Ok(created) => created,
            Err(Thrown { place: 2, .. }) => self.stored_partition(partition)?,
            Err(thrown) => return Err(self.txn.client.refused("add_partition", &thrown)),
        };
        self.root.resolve(&created.get(PARTITION_STORAGE).get(LOCATION).text())
    }

    /// This cannot wait until the commit. The metastore forgets an aborted transaction that wrote
    /// nowhere as far as it knows, and its write id then counts as committed.
    fn announce(&mut self, partition: &Partition) -> Result<()> {
        let TableName { database, table } = &self.name;
        if partition.texts.is_empty() {
            self.txn.announce_table(&self.name)?;
            return self
                .outdate_statistics(stored_table(&self.txn.client, &self.name)?, PARAMETERS);
        }
        let stored = self.stored_partition(partition)?;
        let buckets =
            |storage: &Thrift| (storage.get(6).integer().max(Some(0)), storage.get(8).texts());
        if buckets(stored.get(PARTITION_STORAGE)) != buckets(self.stored.get(STORAGE)) {
            refuse!(
                "partition {:?} is not bucketed like its table; rewrite it in Hive",
                partition.name
            );
        }
        let names = Thrift::list([&partition.name]);
        let request = fields! {
            1: self.txn.id, 2: self.write_id, 3: database, 4: table, 5: names, 6: txn::UPDATE,
        };
        self.txn.client.call("add_dynamic_partitions", fields! { 1: request })?;
        self.outdate_statistics(stored, PARTITION_PARAMETERS)
    }

    fn commit(&mut self) -> Result<()> {
        self.txn.commit(self.write_id)
    }

    fn abort(&mut self) -> Result<()> {
        self.txn.abort()
    }
}
