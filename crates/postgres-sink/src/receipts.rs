//! The table of receipts, and fencing.
//!
//! A worker may commit while it has a row in slot -1. Each transaction begins by locking that row,
//! so deleting it waits for the one under way and refuses all later ones. A transaction also takes an
//! advisory lock on its worker's id, by which a fence finds the session of a worker that is paused.

use braidstream_sink::WorkerId;
use braidstream_sink::transactional::Receipt;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, Transaction};

use crate::name::TableName;

pub(crate) const DEFAULT_NAME: &str = "braidstream_receipts";
const DEFINITION: &str = "worker text NOT NULL, slot bigint NOT NULL, receipt bytea NOT NULL, PRIMARY KEY (worker, slot)";
/// With `off`, a crash of the server would forget a commit that the positions have passed.
const DURABLY: &str = "CASE current_setting('synchronous_commit') \
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END";
const SESSIONS_OF_WORKER: &str = "FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 \
    AND (classid::bigint << 32 | objid::bigint) = $1 \
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

pub(crate) struct Receipts(pub(crate) TableName);

/// The id of a transaction that has been let in.
pub(crate) struct Admission(i64);

impl Receipts {
    pub(crate) async fn register(&self, client: &Client, worker: WorkerId) -> Result<(), Error> {
        self.0.create_if_absent(client, DEFINITION).await?;
        client.batch_execute(&format!("INSERT INTO {} VALUES ('{worker}', -1, '')", self.0)).await
    }

    /// `None` if the worker has been fenced.
    pub(crate) async fn admit(
        &self,
        transaction: &Transaction<'_>,
        worker: WorkerId,
    ) -> Result<Option<Admission>, Error> {
        let (table, lock) = (&self.0, lock_key(worker));
        let query = format!(
            "SELECT txid_current(), pg_advisory_xact_lock($1), {DURABLY} FROM {table} \
             WHERE worker = '{worker}' AND slot = -1 FOR SHARE"
        );
        let rows = transaction.query_typed(&query, &[(&lock, Type::INT8)]).await?;
        Ok(rows.first().map(|row| Admission(row.get(0))))
    }

    /// Says whether the transaction is still the one that was let in. It fails if that has been
    /// aborted, which a `COMMIT` would not.
    pub(crate) async fn store(
        &self,
        transaction: &Transaction<'_>,
        (worker, Admission(id)): (WorkerId, Admission),
        receipts: &[Receipt],
    ) -> Result<bool, Error> {
        let query = format!(
            "WITH stored AS (INSERT INTO {} SELECT '{worker}', * FROM unnest($2, $3) \
             WHERE txid_current() = $1 \
             ON CONFLICT (worker, slot) DO UPDATE SET receipt = excluded.receipt) \
             SELECT WHERE txid_current() = $1",
            self.0
        );
        let (slots, bytes): (Vec<_>, Vec<_>) =
            receipts.iter().map(|it| (i64::from(it.slot), &it.bytes[..])).unzip();
        let values = [
            (&id as _, Type::INT8),
            (&slots as _, Type::INT8_ARRAY),
            (&bytes as _, Type::BYTEA_ARRAY),
        ];
        Ok(!transaction.query_typed(&query, &values).await?.is_empty())
    }

    /// Each step is one message, so that a process which is paused here holds no lock.
    pub(crate) async fn fence(
        &self,
        client: &Client,
        worker: WorkerId,
    ) -> Result<Vec<Receipt>, Error> {
        let rows = format!("FROM {} WHERE worker = '{worker}'", self.0);
        let shut_out = async |patience: &str| {
            let limit = format!("set_config('lock_timeout', '{patience}', true)");
            client
                .batch_execute(&format!("SELECT {limit}, {DURABLY}; DELETE {rows} AND slot = -1"))
                .await
        };
        match shut_out("100ms").await {
            Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                let end = format!("SELECT pg_terminate_backend(pid) {SESSIONS_OF_WORKER}");
                client.query_typed(&end, &[(&lock_key(worker), Type::INT8)]).await?;
                shut_out("2s").await?;
            }
            outcome => outcome?,
        }
        let found = client.query_typed(&format!("SELECT slot, receipt {rows}"), &[]).await?;
        let receipt = |row: &tokio_postgres::Row| {
            Some(Receipt { slot: row.get::<_, i64>(0).try_into().ok()?, bytes: row.get(1) })
        };
        Ok(found.iter().filter_map(receipt).collect())
    }

    pub(crate) async fn forget(&self, client: &Client, worker: WorkerId) -> Result<(), Error> {
        client.batch_execute(&format!("DELETE FROM {} WHERE worker = '{worker}'", self.0)).await
    }
}

fn lock_key(worker: WorkerId) -> i64 {
    worker.0.cast_signed()
}
