//! Compares a copy of a table with Bigtable, while writes go on, and mends it. Start at
//! [`Verifier`].
//!
//! ```no_run
//! use braidstream::{Consumer, Store};
//! use braidstream_verify::{Replica, Verifier};
//!
//! # async fn check(mut copy: impl Replica) -> Result<(), Box<dyn std::error::Error>> {
//! let store = Store::open_existing("postgres://db.internal/shop").await?;
//! let verifier = Verifier::new(Consumer::builder("shop", "main", "users")).kept_by(&store, "copy");
//! let summary = verifier.run(&mut copy, |difference| Ok(println!("{difference:?}"))).await?;
//! assert_eq!(summary.differing + summary.undecided, 0);
//! # Ok(()) }
//! ```
//!
//! Both sides are read in key order, and rows that differ become *suspects*. A suspect is read again
//! once the consumer has caught up, and a column of it is reported only if the change stream shows
//! that nothing has touched that column since the consumer's watermark.

mod comparison;
mod keeper;
#[cfg(feature = "lake")]
mod lake;
mod suspects;
mod verifier;

use braidstream::columns::{Columns, Value};
use braidstream::{Bytes, Change, SinkError};
pub use comparison::{Difference, Fault};
use futures::future::BoxFuture;
#[cfg(feature = "lake")]
pub use lake::Lake;
pub use verifier::{Summary, Verifier};

/// A row of a copy: its key, and the value of each mapped column.
pub type Row = (Bytes, Vec<Value>);

/// Whole rows as Bigtable has them at the time when this is awaited.
pub type FreshRows = BoxFuture<'static, Result<Vec<Change>, SinkError>>;

/// A copy of a table, with typed columns.
pub trait Replica: Send {
    /// Its columns.
    fn columns(&self) -> &Columns;

    /// Words that name this copy in the [destination](braidstream::Sink::destination) of its
    /// consumer. A consumer without them is refused; by default there are none.
    fn label(&self) -> String {
        String::new()
    }

    /// The next rows in the order of their keys' bytes, from the first on, and none at the end.
    fn next_rows(&mut self) -> impl Future<Output = Result<Vec<Row>, SinkError>> + Send;

    /// The rows with these keys as they are now, in any order.
    fn find(&mut self, keys: &[Bytes]) -> impl Future<Output = Result<Vec<Row>, SinkError>> + Send;

    /// Shuts the consumer's writes out, awaits `rows`, and writes them. In that order, it cannot
    /// overwrite anything newer, if `rows` come from the consumer's cluster.
    fn mend(&mut self, rows: FreshRows) -> impl Future<Output = Result<(), SinkError>> + Send;
}

/// Why a check could not be finished.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Bigtable or the store cannot be read.
    #[error(transparent)]
    Source(#[from] braidstream::Error),
    /// A row of Bigtable does not fit the columns.
    #[error(transparent)]
    Columns(#[from] braidstream::columns::Error),
    /// The copy cannot be read or written.
    #[error("cannot use the copy")]
    Copy(#[source] SinkError),
    /// The consumer's progress says nothing about the copy, or not yet.
    #[error("consumer {name:?} {reason}")]
    #[non_exhaustive]
    Consumer {
        /// The consumer's name.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A difference could not be reported.
    #[error(transparent)]
    Report(std::io::Error),
}
