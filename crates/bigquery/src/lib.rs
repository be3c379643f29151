//! Delivers a Bigtable change stream into a BigQuery table, at least once, with one row for each
//! mutation. The columns are those of Google's Dataflow template, whose tables it can take over.
//!
//! [`BigQuery`] is the sink, and [`Options`] sets it up. A table that exists is written as its schema
//! says. One that is missing is made as [`NewTable`] says.
//!
//! ```no_run
//! use braidstream::{Consumer, SinkError, Store};
//! use braidstream_bigquery::{BigQuery, Options};
//!
//! async fn keep_a_changelog() -> Result<(), SinkError> {
//!     let mut options = Options::new("main", "orders");
//!     options.new_table.values_as_bytes = true;
//!     let sink = BigQuery::new("bigquery://shop/history/orders_changelog", options)?;
//!     let lanes = vec![sink.lane(), sink.lane(), sink];
//!
//!     let store = Store::open("sqlite:orders.db").await?;
//!     let consumer = Consumer::builder("shop", "main", "orders").build(&store)?;
//!     consumer.run_lanes(lanes, tokio::signal::ctrl_c()).await?;
//!     Ok(())
//! }
//! ```

mod columns;
mod layout;
mod name;
mod new_table;
mod options;
mod rest;
mod row;
mod sink;
mod stream;
mod table;
mod trouble;

pub use options::{NewTable, Options, Partitions, Text};
pub use sink::BigQuery;

/// Why a sink cannot be set up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The table's name or one of the options is wrong, as the text says.
    #[error("{0}")]
    Invalid(String),
}
