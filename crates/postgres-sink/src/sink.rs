//! The transactions: one for each batch.

use std::error::Error as StdError;
use std::fmt;

use braidstream_postgres::{Database, is_transient};
use braidstream_sink::transactional::{Receipt, Setback, Transactional};
use braidstream_sink::{Batch, Error, JsonEncoder, Lapsed, Probe, SinkError, WorkerId};
use tokio::sync::Mutex;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Transaction};

use crate::changes::Changes;
use crate::name::TableName;
use crate::receipts::{self, Receipts};
use crate::work::{Closure, Work, Working};

/// A transaction that loses this many conflicts in a row is a setback like any other.
const MOST_CONFLICTS: usize = 10;

/// A sink for `Consumer::run_exactly_once`.
///
/// It keeps its receipts in the table `braidstream_receipts`, which it creates if need be. Nothing
/// connects until it runs, and outages are waited out.
pub struct Postgres {
    database: Database,
    receipts: Receipts,
    work: Box<dyn Work>,
    commits: Lane,
    /// Apart, since a commit may be waiting for the worker that is to be fenced.
    fences: Lane,
}

/// A connection, for one errand at a time. It is kept only after one that has ended well.
type Lane = Mutex<Option<Client>>;

#[derive(Debug, thiserror::Error)]
#[error("cannot write to {database}")]
struct Failed {
    database: String,
    source: SinkError,
}

#[derive(Debug, thiserror::Error)]
#[error("the worker has been fenced")]
struct Fenced;

impl Postgres {
    /// Appends a row for each JSON line to `table`, which is `TABLE` or `SCHEMA.TABLE` and is created
    /// if it is absent. The receipts go in the same schema.
    ///
    /// | Column | Type | |
    /// |---|---|---|
    /// | `id` | `bigint` | Rises in each key's order |
    /// | `row_key` | `bytea` | |
    /// | `commit_timestamp` | `timestamptz` | |
    /// | `change` | `jsonb` | The line. Bytes that hold a NUL are in base64 |
    pub fn changes(url: &str, table: &str, encoder: JsonEncoder) -> Result<Self, Error> {
        let table = TableName::parse(table)?;
        Self::new(url, table.sibling(receipts::DEFAULT_NAME), Changes::new(table, encoder))
    }

    /// Calls `apply` with each batch and an open transaction. What it does there happens exactly once.
    ///
    /// It may be called again for changes whose transaction did not commit, so it should do nothing
    /// else, and it must not end the transaction. Pass on the client's errors: deadlocks and outages
    /// are then tried again, and any other error stops the consumer.
    ///
    /// `name` says what the work is. A worker that gives another is refused.
    pub fn with<F>(url: &str, name: &str, apply: F) -> Result<Self, Error>
    where
        F: for<'a> Fn(&'a Batch, &'a Transaction<'a>) -> Working<'a> + Send + Sync + 'static,
    {
        let work = Closure { name: name.to_owned(), apply };
        Self::new(url, TableName::parse(receipts::DEFAULT_NAME)?, work)
    }

    /// Keeps the receipts in this `TABLE` or `SCHEMA.TABLE`. Consumers may share one.
    pub fn receipts_table(self, table: &str) -> Result<Self, Error> {
        Ok(Self { receipts: Receipts(TableName::parse(table)?), ..self })
    }

    pub(crate) fn new(url: &str, receipts: TableName, work: impl Work) -> Result<Self, Error> {
        let database =
            url.parse::<Database>().map_err(|error| Error::Invalid(error.to_string()))?;
        let (commits, fences) = Default::default();
        Ok(Self { database, receipts: Receipts(receipts), work: Box::new(work), commits, fences })
    }

    async fn transact(
        &self,
        client: &mut Client,
        (worker, batch, receipts): (WorkerId, &Batch, &[Receipt]),
    ) -> Result<(), SinkError> {
        let transaction = client.transaction().await?;
        let admission = self.receipts.admit(&transaction, worker).await?.ok_or(Fenced)?;
        self.work.apply(batch, &transaction).await?;
        if !self.receipts.store(&transaction, (worker, admission), receipts).await? {
            return Err("the closure has ended its transaction; leave that to the sink".into());
        }
        batch.lease().check()?;
        Ok(transaction.commit().await?)
    }

    async fn deliver(
        &self,
        client: &mut Client,
        delivery: (WorkerId, &Batch, &[Receipt]),
    ) -> Result<(), SinkError> {
        let mut conflicts = 0;
        while let Err(error) = self.transact(client, delivery).await {
            conflicts += 1;
            if conflicts == MOST_CONFLICTS || !causes(&error).any(is_conflict) {
                return Err(error);
            }
        }
        Ok(())
    }

    async fn on<T>(
        &self,
        lane: &Lane,
        errand: impl AsyncFnOnce(&mut Client) -> Result<T, SinkError>,
    ) -> Result<T, Setback> {
        let mut kept = lane.lock().await;
        let mut client = match kept.take().filter(|client| !client.is_closed()) {
            Some(client) => client,
            None => self.database.connect_to_primary().await.map_err(|it| self.judge(it.into()))?,
        };
        let answer = errand(&mut client).await.map_err(|error| self.judge(error))?;
        *kept = Some(client);
        Ok(answer)
    }

    fn judge(&self, source: SinkError) -> Setback {
        let is_passing = causes(&source).any(is_passing);
        let error = match source.is::<braidstream_postgres::Error>() {
            true => source,
            false => Failed { database: self.database.to_string(), source }.into(),
        };
        if is_passing { Setback::Passing(error) } else { Setback::Final(error) }
    }
}

impl Transactional for Postgres {
    async fn register(&self, worker: WorkerId) -> Result<(), Setback> {
        self.on(&self.commits, async move |client| {
            self.work.prepare(client).await?;
            Ok(self.receipts.register(client, worker).await?)
        })
        .await
    }

    async fn commit(
        &self,
        by: WorkerId,
        batch: Batch,
        receipts: Vec<Receipt>,
    ) -> Result<(), Setback> {
        let delivery = (by, &batch, &receipts[..]);
        tokio::select! {
            outcome = self.on(&self.commits, async move |it| self.deliver(it, delivery).await) => outcome,
            lapsed = batch.lease().lapsed() => Err(lapsed.into()),
        }
    }

    async fn fence(&self, worker: WorkerId) -> Result<Vec<Receipt>, Setback> {
        self.on(&self.fences, async move |client| Ok(self.receipts.fence(client, worker).await?))
            .await
    }

    async fn forget(&self, worker: WorkerId, _: u32) -> Result<(), Setback> {
        self.on(&self.fences, async move |client| Ok(self.receipts.forget(client, worker).await?))
            .await
    }

    /// Does what a joining worker does, in a transaction that is rolled back.
    async fn probe(&self) -> Result<Probe, SinkError> {
        let mut client = self.database.connect_to_primary().await?;
        let rehearsal = async {
            let transaction = client.transaction().await?;
            self.work.prepare(transaction.client()).await?;
            self.receipts.register(transaction.client(), WorkerId(0)).await?;
            self.work.rehearse(&Batch::default(), &transaction).await?;
            Ok(transaction.rollback().await?)
        };
        rehearsal.await.map_err(|error| self.judge(error))?;
        Ok(Probe::Ready(format!("{} has its tables, or lets them be created", self.database)))
    }

    fn destination(&self) -> String {
        format!("{} receipts={} {}", self.database, self.receipts.0, self.work.describe())
    }
}

type Cause<'a> = &'a (dyn StdError + 'static);

fn causes(error: &SinkError) -> impl Iterator<Item = Cause<'_>> {
    std::iter::successors(Some(&**error as Cause<'_>), |it| (*it).source())
}

/// The server has rolled the transaction back, so nothing is in doubt.
fn is_conflict(cause: Cause<'_>) -> bool {
    let state = cause.downcast_ref().and_then(tokio_postgres::Error::code);
    matches!(state, Some(&SqlState::T_R_DEADLOCK_DETECTED | &SqlState::T_R_SERIALIZATION_FAILURE))
}

fn is_passing(cause: Cause<'_>) -> bool {
    cause.is::<Fenced>()
        || cause.is::<Lapsed>()
        || cause.downcast_ref().is_some_and(is_transient)
        || cause.downcast_ref().is_some_and(braidstream_postgres::Error::is_transient)
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres").field("destination", &self.destination()).finish_non_exhaustive()
    }
}
