//! Why a consumer stops, or cannot start. Programs know it as `braidstream::Error`.
//!
//! It has a crate of its own since the sinks and the tools for positions return it too.
//!
//! ```
//! use braidstream_error::Error;
//!
//! let error = Error::Sink("the disk is full".into());
//! assert_eq!(error.to_string(), "the sink failed");
//! ```

use braidstream_bigtable::Error as StreamError;
use braidstream_core::Failure;
use braidstream_storage::{Error as StoreError, MetadataTable};

/// Any error of a sink's own.
pub type SinkError = Box<dyn std::error::Error + Send + Sync>;

/// A failure that retrying has not mended. No stored position is ahead of the sink.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The server will not stream.
    #[error(transparent)]
    Stream(#[from] StreamError),
    /// The store cannot be used.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The sink refused a batch, which the next run delivers again.
    #[error("the sink failed")]
    Sink(#[source] SinkError),
    /// The stored consumer is not what was asked for, or the protocol cannot go on.
    #[error("consumer {name:?} {failure}")]
    #[non_exhaustive]
    Consumer {
        /// The consumer's name.
        name: String,
        /// What is wrong with it.
        failure: Failure,
    },
    /// There is no consumer to look at or to change.
    #[error("{store} holds no consumer {name:?}")]
    #[non_exhaustive]
    NoSuchConsumer {
        /// The name that was asked for.
        name: String,
        /// Where the store is.
        store: String,
    },
    /// The operation needs the consumer's workers to be stopped.
    #[error("consumer {name:?} has a running worker, {worker}; stop its workers first")]
    #[non_exhaustive]
    WorkersRunning {
        /// The consumer's name.
        name: String,
        /// Where one of them runs.
        worker: String,
    },
    /// A worker of an exactly-once consumer has crashed, and its positions may trail its commits.
    /// Running the consumer once settles it; so does `admin::abandon`.
    #[error(
        "consumer {name:?} has a crashed worker, whose last commits only its destination knows of; \
         first run the consumer once as before"
    )]
    #[non_exhaustive]
    Unsettled {
        /// The consumer's name.
        name: String,
    },
}

// Other crates cannot make the variants that may gain fields.
impl Error {
    #[doc(hidden)]
    pub fn of(table: &MetadataTable, failure: Failure) -> Self {
        Self::Consumer { name: table.name().to_owned(), failure }
    }

    #[doc(hidden)]
    pub fn no_such_consumer(table: &MetadataTable) -> Self {
        let (name, store) = (table.name().to_owned(), table.store().location().to_owned());
        Self::NoSuchConsumer { name, store }
    }

    #[doc(hidden)]
    pub fn workers_running(table: &MetadataTable, worker: &str) -> Self {
        Self::WorkersRunning { name: table.name().to_owned(), worker: worker.to_owned() }
    }

    #[doc(hidden)]
    pub fn unsettled(name: &str) -> Self {
        Self::Unsettled { name: name.to_owned() }
    }
}
