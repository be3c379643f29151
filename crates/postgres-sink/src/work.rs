//! What a transaction does with its batch.

use std::pin::Pin;

use braidstream_sink::{Batch, SinkError};
use tokio_postgres::{Client, Transaction};

/// What a closure gives back: write `Box::pin(async move { ... })`.
pub type Working<'a> = Pin<Box<dyn Future<Output = Result<(), SinkError>> + Send + 'a>>;

pub(crate) trait Work: Send + Sync + 'static {
    /// Creates or checks its tables, each time that a worker joins. It must not wait for its own
    /// process while it holds a lock, since nobody could fence it yet.
    fn prepare<'a>(&'a self, _: &'a Client) -> Working<'a> {
        Box::pin(async { Ok(()) })
    }

    fn apply<'a>(&'a self, batch: &'a Batch, transaction: &'a Transaction<'a>) -> Working<'a>;

    /// Fails as [`apply`](Self::apply) would for want of a right, and writes no row.
    fn rehearse<'a>(&'a self, empty: &'a Batch, transaction: &'a Transaction<'a>) -> Working<'a> {
        self.apply(empty, transaction)
    }

    /// What it writes, for the consumer's stored destination.
    fn describe(&self) -> String;
}

/// The user's own SQL.
pub(crate) struct Closure<F> {
    pub(crate) name: String,
    pub(crate) apply: F,
}

impl<F> Work for Closure<F>
where
    F: for<'a> Fn(&'a Batch, &'a Transaction<'a>) -> Working<'a> + Send + Sync + 'static,
{
    fn apply<'a>(&'a self, batch: &'a Batch, transaction: &'a Transaction<'a>) -> Working<'a> {
        (self.apply)(batch, transaction)
    }

    /// A closure is promised that no batch is empty.
    fn rehearse<'a>(&'a self, _: &'a Batch, _: &'a Transaction<'a>) -> Working<'a> {
        Box::pin(async { Ok(()) })
    }

    fn describe(&self) -> String {
        format!("work={:?}", self.name)
    }
}
