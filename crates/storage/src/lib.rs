//! The metadata table of a change-stream consumer, and the stores that hold it.
//!
//! A [`Store`] is a database; a [`MetadataTable`] is one consumer's rows in it. The table carries
//! out the core's writes: it reads a row, applies the pure transition, and puts the result back if
//! nobody has written meanwhile. An [`Adapter`] therefore needs only a conditional put, and makes
//! no decision. Each back end is a cargo feature: `sqlite`, on by default, `postgres` and
//! `bigtable`.
//!
//! ```
//! use braidstream_core::{Generation, KeyRange, Partition, Position, Timestamp, WorkerId};
//! use braidstream_storage::{Store, braidstream_core};
//!
//! # #[tokio::main] async fn main() -> Result<(), braidstream_storage::Error> {
//! let table = Store::open("memory").await?.table("orders")?;
//! let partition = Partition { range: KeyRange::ALL, generation: Generation(1) };
//! let position = Position::at(Timestamp::from_micros(0));
//!
//! assert!(table.lock_and_record_partition(&partition, WorkerId(1), position.clone()).await?);
//! assert!(!table.lock_and_record_partition(&partition, WorkerId(2), position).await?);
//! # Ok(()) }
//! ```

mod adapters;
// For the import in `braidstream-positions` alone.
#[cfg(feature = "bigtable")]
#[doc(hidden)]
pub mod beam;
mod beam_names;
pub mod codec;
mod deadline;
mod error;
mod keys;
// For the savepoints in `braidstream-positions` alone.
#[doc(hidden)]
pub mod shelf;
mod store;
mod table;

pub use adapters::{Adapter, Stamp, Stamped};
/// The crate whose rows this one stores.
pub use braidstream_core;
pub use error::Error;
pub use store::Store;
pub use table::MetadataTable;
