//! Handles in a Postgres table.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use braidstream_postgres::tokio_postgres::error::SqlState;
use braidstream_postgres::tokio_postgres::types::{ToSql, Type};
use braidstream_postgres::tokio_postgres::{self, Client};
use braidstream_postgres::{Database, is_transient};
use tokio::sync::Mutex;

use super::row::{self, Row};
use super::{Change, Failure, Handles, Key, Versioned};
use crate::Error;
use crate::protocol::Version;

/// The old file goes right after a swap, so a crash of the server must not undo the swap.
const COMMIT_DURABLY: &str = "set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)";

pub(super) struct Postgres {
    database: Database,
    client: Mutex<Option<Arc<Client>>>,
}

type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

impl Postgres {
    pub(super) async fn open(url: &str) -> Result<Self, Error> {
        let database =
            url.parse::<Database>().map_err(|error| Error::Url { reason: error.to_string() })?;
        let store = Self { database, client: Mutex::default() };
        store.client().await.map_err(|failure| failure.in_store(&store))?;
        Ok(store)
    }

    async fn client(&self) -> Result<Arc<Client>, Failure> {
        let mut slot = self.client.lock().await;
        if let Some(client) = slot.as_ref().filter(|client| !client.is_closed()) {
            return Ok(client.clone());
        }
        let client = self.database.connect_to_primary().await;
        let client = client
            .map_err(|error| Failure { is_transient: error.is_transient(), cause: error.into() })?;
        Ok(slot.insert(Arc::new(client)).clone())
    }

    /// Gives `None` if the table is not there. Only a write creates it, so readers need no rights to.
    async fn query(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Option<Vec<tokio_postgres::Row>>, Failure> {
        match self.client().await?.query_typed(sql, parameters).await {
            Ok(rows) => Ok(Some(rows)),
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(None),
            Err(error) => {
                // After a failover the connection may be alive, but to a server that is now a standby.
                self.client.lock().await.take();
                Err(error.into())
            }
        }
    }

    async fn create_table(&self) -> Result<(), Failure> {
        // `IF NOT EXISTS` alone fails when two sessions run it at once.
        let lock = "SELECT pg_advisory_xact_lock(hashtext('braidstream_snapshot_handles'))";
        Ok(self.client().await?.batch_execute(&format!("{lock}; {}", row::CREATE)).await?)
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        Self { is_transient: is_transient(&error), cause: error.into() }
    }
}

#[async_trait]
impl Handles for Postgres {
    async fn read(&self, key: &Key) -> Result<Versioned, Failure> {
        let rows =
            self.query(row::READ, &[(&key.to_string(), Type::TEXT)]).await?.unwrap_or_default();
        let Some(row) = rows.first() else { return Ok(Versioned::default()) };
        Row {
            data: row.try_get(0)?,
            stamp: row.try_get(1)?,
            drops: row.try_get(2)?,
            format: row.try_get(3)?,
        }
        .into_versioned()
    }

    async fn write(
        &self,
        key: &Key,
        expected: Version,
        change: Change<'_>,
    ) -> Result<bool, Failure> {
        let (path, Row { data, stamp, drops, .. }) =
            (key.to_string(), Row::after(expected, change)?);
        let values: Parameters<'_> =
            &[(&path, Type::TEXT), (&data, Type::TEXT), (&stamp, Type::INT8), (&drops, Type::INT8)];
        let sql = format!("{} RETURNING {COMMIT_DURABLY}", row::WRITE);
        loop {
            match self.query(&sql, values).await? {
                Some(rows) => return Ok(!rows.is_empty()),
                None => self.create_table().await?,
            }
        }
    }

    async fn ids(&self, directory: &str) -> Result<Vec<String>, Failure> {
        let prefix = format!("{directory}/");
        let mut ids = Vec::new();
        for row in self.query(row::PATHS, &[(&prefix, Type::TEXT)]).await?.unwrap_or_default() {
            ids.extend(row::id_in(row.try_get(0)?, &prefix));
        }
        Ok(ids)
    }
}

impl fmt::Display for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.database.fmt(f)
    }
}
