//! The table's rows as they are now, across as many `ReadRows` calls as it takes.
//!
//! Everything above [`Reads`] is the same for the gRPC client and for a simulated server.

mod admin;
mod assembly;
mod wire;

use std::sync::Arc;

pub use braidstream_pack::{Pack, Packer, Row};

pub use self::admin::{Routing, retention};
pub use self::assembly::Assembler;
use crate::calls::{Calls, Failure};
use crate::retry::Retries;
use crate::{Bytes, Error, ErrorKind, KeyRange};

/// A way to read rows. It tries nothing twice.
pub trait Reads: Calls {
    /// An open `ReadRows` call.
    type Read: Read;

    /// Starts to read. The query has at least one key left.
    fn read_rows(
        &self,
        table_name: &str,
        query: &Query,
    ) -> impl Future<Output = Result<Self::Read, Failure>> + Send;

    /// Asks how the table's bytes are spread over its keys.
    fn sample(&self, table_name: &str)
    -> impl Future<Output = Result<Vec<Sample>, Failure>> + Send;

    /// Asks where its calls go. `None` if the server does not say, for whatever reason.
    fn routing(&self) -> impl Future<Output = Option<Routing>> + Send {
        async { None }
    }
}

/// An open `ReadRows` call.
pub trait Read: Send + 'static {
    /// What comes next, or `None` if the call has ended with OK. Nothing follows a row too large.
    fn next(&mut self) -> impl Future<Output = Result<Option<Found>, Failure>> + Send;
}

/// Which rows to read, and what of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    /// The rows.
    pub keys: Keys,
    /// Leaves out this key and all before it.
    pub after: Option<Bytes>,
    /// Reads only the newest cell of each of these families and qualifiers. A row that has none is
    /// not found.
    pub newest_of: Option<Arc<[(String, Bytes)]>>,
}

/// Some row keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keys {
    /// All of a range.
    Range(KeyRange),
    /// These, in any order.
    Listed(Vec<Bytes>),
}

/// What a read comes upon, in key order.
#[derive(Clone, Debug)]
pub enum Found {
    /// Whole rows. They have no commit time.
    Rows(Pack),
    /// The key of a row that the server will not send.
    TooLarge(Bytes),
    /// A key up to which the server has nothing more to send.
    Passed(Bytes),
}

/// About how many bytes lie before a key. The empty key stands for the table's end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The key, which need not be a row's.
    pub key: Bytes,
    /// The bytes before it.
    pub offset: u64,
}

impl Query {
    /// Whether it asks for the row with this key.
    pub fn wants(&self, key: &[u8]) -> bool {
        self.after.as_ref().is_none_or(|after| **after < *key)
            && match &self.keys {
                Keys::Range(range) => range.contains(key),
                Keys::Listed(keys) => keys.iter().any(|listed| listed == key),
            }
    }

    /// Bigtable refuses an empty range, and takes an empty list for the whole table.
    fn is_empty(&self) -> bool {
        match (&self.keys, &self.after) {
            (Keys::Range(_), None) => false,
            (Keys::Range(range), Some(key)) => !range.end().is_after(&[key, &[0][..]].concat()),
            (Keys::Listed(keys), after) => keys.iter().all(|key| Some(key) <= after.as_ref()),
        }
    }
}

impl Found {
    /// The first key that it tells of, and the key that the read has reached.
    pub fn keys(&self) -> [&[u8]; 2] {
        match self {
            Self::Rows(rows) => [rows.first_key(), rows.last_key()],
            Self::TooLarge(key) | Self::Passed(key) => [key, key],
        }
    }
}

/// The answer to one query. It waits out what a [`ChangeStream`](crate::ChangeStream) does, and
/// resumes after the last whole row.
#[derive(Debug)]
pub struct Rows<R: Reads> {
    reads: R,
    table_name: String,
    query: Query,
    call: Option<R::Read>,
    retries: Retries,
}

impl<R: Reads> Rows<R> {
    /// The first call starts when the first row is asked for.
    pub fn new(reads: R, table: &str, query: Query) -> Result<Self, Error> {
        let table_name = reads.name_of(table)?;
        Ok(Self { reads, table_name, query, call: None, retries: Retries::default() })
    }

    /// What comes next, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Found>, Error> {
        loop {
            let outcome = match &mut self.call {
                Some(call) => call.next().await,
                None if self.query.is_empty() => return Ok(None),
                None => match self.reads.read_rows(&self.table_name, &self.query).await {
                    Ok(call) => {
                        self.call = Some(call);
                        continue;
                    }
                    Err(failure) => Err(failure),
                },
            };
            let failure = match outcome {
                Ok(None) => return Ok(None),
                Ok(Some(found)) if Some(found.keys()[0]) > self.query.after.as_deref() => {
                    self.reads.history().note_answer();
                    self.retries = Retries::default();
                    self.query.after = Some(Bytes::copy_from_slice(found.keys()[1]));
                    self.call.take_if(|_| matches!(found, Found::TooLarge(_)));
                    return Ok(Some(found));
                }
                Ok(Some(Found::Passed(_))) => continue,
                Ok(Some(_)) => Failure::Fatal(ErrorKind::Protocol, "rows came out of order".into()),
                Err(failure) => failure,
            };
            self.call = None;
            pause(&mut self.retries, failure, &self.reads, &self.table_name).await?;
        }
    }
}

/// How the bytes of `table` are spread over its keys, in key order.
pub async fn samples(reads: &impl Reads, table: &str) -> Result<Vec<Sample>, Error> {
    let (table_name, mut retries) = (reads.name_of(table)?, Retries::default());
    loop {
        match reads.sample(&table_name).await {
            Ok(samples) => return Ok(samples),
            Err(failure) => pause(&mut retries, failure, reads, &table_name).await?,
        }
    }
}

/// Waits before the next call, or gives up. What a status means for a stream does not hold here.
async fn pause(
    retries: &mut Retries,
    failure: Failure,
    reads: &impl Reads,
    table_name: &str,
) -> Result<(), Error> {
    let cause = match &failure {
        Failure::Doubtful(_, cause) | Failure::Fatal(_, cause) => cause.clone(),
        _ => String::new(),
    };
    let delay = retries.after(failure, table_name, reads.history()).map_err(|error| {
        let kind = match error.kind() {
            ErrorKind::NotEnabled | ErrorKind::PositionRefused => ErrorKind::Other,
            kind => kind,
        };
        failed(kind, format!("cannot read the rows of {table_name} ({cause})"))
    })?;
    tokio::time::sleep(delay).await;
    Ok(())
}

/// An error of a source that builds on these reads.
pub fn failed(kind: ErrorKind, message: String) -> Error {
    Error::new(kind, message)
}
