//! Delivers a change stream into Postgres, exactly once. Start at [`Postgres`].
//!
//! ```no_run
//! use braidstream::{Consumer, Store};
//! use braidstream_postgres_sink::Postgres;
//!
//! # async fn count() -> Result<(), Box<dyn std::error::Error>> {
//! let url = "postgres://app@db.internal/shop";
//! let sink = Postgres::with(url, "counter", |batch, transaction| {
//!     Box::pin(async move {
//!         let changes = batch.len() as i64;
//!         transaction.execute("UPDATE counter SET changes = changes + $1", &[&changes]).await?;
//!         Ok(())
//!     })
//! })?;
//! let consumer = Consumer::builder("shop", "main", "orders").build(&Store::open(url).await?)?;
//! consumer.run_exactly_once(sink, tokio::signal::ctrl_c()).await?;
//! # Ok(()) }
//! ```

mod changes;
mod name;
mod receipts;
#[cfg(feature = "replica")]
mod replica;
mod sink;
mod work;

#[cfg(feature = "replica")]
pub use replica::ReplicaTable;
pub use sink::Postgres;
/// The client library whose transaction a closure is given.
pub use tokio_postgres;
pub use work::Working;
