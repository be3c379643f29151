//! Rows in a Postgres table.

mod lane;
mod server;
mod updates;

use std::sync::Arc;

use async_trait::async_trait;
use braidstream_core::rows::{RowKey, RowKind};
use braidstream_postgres::Database;
use braidstream_postgres::tokio_postgres::Row;
use braidstream_postgres::tokio_postgres::types::Type;

use self::lane::{Lane, Values};
use self::server::Server;
use self::updates::{Update, Updates};
use crate::adapters::IfAbsent;
use crate::{Adapter, Error, Stamp, Stamped, codec, keys};

const SCHEMA_VERSION: u32 = 1;
/// One transaction. `IF NOT EXISTS` alone fails when two sessions run it at once.
///
/// An index entry holds under 3 KiB, hence the hash of the key. The half-empty pages let a
/// checkpoint stay on its page, and leave the index alone.
const SCHEMA: &str = r#"
    SET LOCAL lock_timeout = 0;
    SELECT pg_advisory_xact_lock(hashtext('braidstream_metadata'));
    CREATE TABLE IF NOT EXISTS braidstream_metadata (
        consumer text COLLATE "C" NOT NULL,
        kind text COLLATE "C" NOT NULL,
        key_hash bytea NOT NULL,
        key bytea NOT NULL,
        stamp bigint NOT NULL,
        value bytea NOT NULL,
        PRIMARY KEY (consumer, kind, key_hash)
    ) WITH (fillfactor = 50);
    CREATE TABLE IF NOT EXISTS braidstream_metadata_version (version integer PRIMARY KEY);
    INSERT INTO braidstream_metadata_version VALUES (1) ON CONFLICT DO NOTHING"#;

const SCAN: &str =
    "SELECT key, stamp, value FROM braidstream_metadata WHERE consumer = $1 AND kind = $2";
const GET: &str = "SELECT key, stamp, value FROM braidstream_metadata
    WHERE consumer = $1 AND kind = $2 AND key_hash = sha256($3)";
const INSERT: &str =
    "INSERT INTO braidstream_metadata (consumer, kind, key_hash, key, stamp, value)
    VALUES ($1, $2, sha256($3), $3, $4, $5) ON CONFLICT DO NOTHING RETURNING true";
const DELETE: &str = "DELETE FROM braidstream_metadata
    WHERE consumer = $1 AND kind = $2 AND key_hash = sha256($3) AND stamp = $4 RETURNING true";
const NAMES: &str = "SELECT consumer FROM braidstream_metadata WHERE kind = 'consumer'";
/// Not by the key, which may be what is damaged.
const DISCARD: &str =
    "DELETE FROM braidstream_metadata WHERE consumer = $1 AND kind = $2 AND stamp = $3";

/// For gets, inserts and deletes. A connection commits one at a time, and the server syncs for
/// several together.
const ROW_LANES: usize = 3;
/// How many calls a connection takes before the next is used, so a quiet worker opens few.
const LIGHT_LOAD: usize = 4;
/// Calls are pipelined and updates share a statement, so a distant server takes this many in about
/// one round trip.
const CONCURRENCY: usize = 1024;

#[derive(Debug)]
pub(crate) struct Postgres {
    location: String,
    server: Arc<Server>,
    rows: [Lane; ROW_LANES],
    /// Thousands of rows on their way must not hold up the renewal of a lease.
    leases: Lane,
    scans: Lane,
    for_updates: Lane,
    updates: Updates,
}

impl Postgres {
    pub(crate) async fn open(url: &str, if_absent: IfAbsent) -> Result<Self, Error> {
        let database =
            url.parse::<Database>().map_err(|error| Error::Invalid(error.to_string()))?;
        let server = Arc::new(Server::new(database));
        let lane = || Lane::new(server.clone());
        let store = Self {
            location: server.database.to_string(),
            rows: std::array::from_fn(|_| lane()),
            leases: lane(),
            scans: lane(),
            for_updates: lane(),
            updates: Updates::default(),
            server,
        };
        crate::deadline::opening(&store.location, store.prepare(if_absent)).await?;
        Ok(store)
    }

    /// Looks before it creates, so that workers need no right to create.
    async fn prepare(&self, if_absent: IfAbsent) -> Result<(), Error> {
        let (lane, store) = (&self.leases, self.location.clone());
        let absent = "SELECT WHERE to_regclass('braidstream_metadata_version') IS NULL";
        if !lane.read(absent, &[]).await?.is_empty() {
            match if_absent {
                IfAbsent::Create => lane.run_script(SCHEMA).await?,
                IfAbsent::Refuse => {
                    return Err(Error::absent(&store, "it has no braidstream tables"));
                }
            }
        }
        let rows = lane.read("SELECT max(version) FROM braidstream_metadata_version", &[]).await?;
        let version = rows.first().and_then(|row| row.try_get::<_, i32>(0).ok());
        match version.and_then(|version| u32::try_from(version).ok()) {
            Some(SCHEMA_VERSION) => Ok(()),
            Some(found) if found > SCHEMA_VERSION => {
                Err(Error::Newer { store, found, supported: SCHEMA_VERSION })
            }
            _ => Err(Error::Damaged { store, cause: "its format version is missing".to_owned() }),
        }
    }

    fn lane(&self, kind: RowKind) -> &Lane {
        let least_busy = self.rows.iter().min_by_key(|lane| lane.load() / LIGHT_LOAD);
        least_busy.filter(|_| kind != RowKind::Worker).unwrap_or(&self.leases)
    }

    /// Runs a statement whose first three values name a row.
    async fn on_row(
        &self,
        sql: &str,
        epoch: Option<u64>,
        name: &str,
        key: &RowKey,
        further: &Values<'_>,
    ) -> Result<Vec<Row>, Error> {
        let (lane, kind, key) = (self.lane(key.kind()), label(key.kind()), keys::encode(key));
        let row: &Values<'_> = &[(&name, Type::TEXT), (&kind, Type::TEXT), (&key, Type::BYTEA)];
        lane.query(sql, &[row, further].concat(), epoch).await
    }

    fn columns<'a>(&self, row: &'a Row) -> Result<(&'a [u8], i64, &'a [u8]), Error> {
        match (row.try_get(0), row.try_get(1), row.try_get(2)) {
            (Ok(key), Ok(stamp), Ok(value)) => Ok((key, stamp, value)),
            _ => Err(self.changed_columns()),
        }
    }

    fn changed_columns(&self) -> Error {
        let cause = "the columns of braidstream_metadata have been changed".to_owned();
        Error::Damaged { store: self.location.clone(), cause }
    }

    fn decode(&self, kind: RowKind, row: &Row) -> Result<(RowKey, Stamped), Error> {
        let (key, stamp, value) = self.columns(row)?;
        let (key, row) = codec::decode(&self.location, kind, key, value)?;
        Ok((key, Stamped { row, stamp: Stamp(i64::cast_unsigned(stamp)) }))
    }
}

fn label(kind: RowKind) -> &'static str {
    match kind {
        RowKind::Consumer => "consumer",
        RowKind::Stream => "stream",
        RowKind::New => "new",
        RowKind::Worker => "worker",
    }
}

#[async_trait]
impl Adapter for Postgres {
    fn location(&self) -> &str {
        &self.location
    }

    fn epoch(&self) -> u64 {
        self.server.epoch()
    }

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    async fn get(&self, name: &str, key: &RowKey) -> Result<Option<Stamped>, Error> {
        let rows = self.on_row(GET, None, name, key, &[]).await?;
        rows.first().map(|row| Ok(self.decode(key.kind(), row)?.1)).transpose()
    }

    async fn scan(&self, name: &str, kind: RowKind) -> Result<Vec<(RowKey, Stamped)>, Error> {
        let lane = match kind {
            RowKind::Stream | RowKind::New => &self.scans,
            RowKind::Consumer | RowKind::Worker => self.lane(kind),
        };
        let rows = lane.read(SCAN, &[(&name, Type::TEXT), (&label(kind), Type::TEXT)]).await?;
        rows.iter().map(|row| self.decode(kind, row)).collect()
    }

    async fn put(
        &self,
        name: &str,
        key: &RowKey,
        expected: Option<Stamp>,
        new: &Stamped,
    ) -> Result<bool, Error> {
        let (stamp, (key_bytes, value)) =
            (new.stamp.0.cast_signed(), codec::encode(key, &new.row)?);
        let epoch = self.epoch();
        let Some(expected) = expected else {
            let values: &Values<'_> = &[(&stamp, Type::INT8), (&value, Type::BYTEA)];
            return Ok(!self.on_row(INSERT, Some(epoch), name, key, values).await?.is_empty());
        };
        let (name, kind, expected) = (name.to_owned(), label(key.kind()), expected.0.cast_signed());
        let update = Update { epoch, name, kind, key: key_bytes, expected, stamp, value };
        if key.kind() == RowKind::Worker {
            return Ok(!updates::send(&self.leases, &[update]).await?.is_empty());
        }
        self.updates.apply(&self.for_updates, update).await.unwrap_or_else(|| {
            let cause = "no answer to a batch of writes".to_owned();
            Err(Error::Unavailable { store: self.location.clone(), cause })
        })
    }

    async fn delete(&self, name: &str, key: &RowKey, expected: Stamp) -> Result<bool, Error> {
        let (expected, epoch) = (expected.0.cast_signed(), Some(self.epoch()));
        Ok(!self.on_row(DELETE, epoch, name, key, &[(&expected, Type::INT8)]).await?.is_empty())
    }

    async fn names(&self) -> Result<Vec<String>, Error> {
        let rows = self.scans.read(NAMES, &[]).await?;
        rows.iter().map(|row| row.try_get(0).map_err(|_| self.changed_columns())).collect()
    }

    async fn discard_damaged(&self, name: &str, kind: RowKind) -> Result<(), Error> {
        let rows: &Values<'_> = &[(&name, Type::TEXT), (&label(kind), Type::TEXT)];
        for row in self.scans.read(SCAN, rows).await? {
            let (key, stamp, value) = self.columns(&row)?;
            if codec::decode(&self.location, kind, key, value).is_err_and(|it| it.is_damage()) {
                let values = [rows, &[(&stamp, Type::INT8)]].concat();
                self.scans.query(DISCARD, &values, Some(self.epoch())).await?;
            }
        }
        Ok(())
    }
}
