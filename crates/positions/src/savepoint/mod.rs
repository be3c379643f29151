//! A consumer's positions, saved while it runs, from which new consumers can start.
//!
//! ```
//! # mod braidstream { pub use {braidstream_positions::*, braidstream_storage::Store}; }
//! use std::time::Duration;
//!
//! use braidstream::Store;
//! use braidstream::savepoint::{Savepoint, Snapshots};
//!
//! async fn second_reader(store: &Store) -> Result<(), Box<dyn std::error::Error>> {
//!     let snapshots = Snapshots::open("sqlite:braidstream.db", "braidstream-files").await?;
//!     let savepoint = Savepoint::take(store, "orders", Duration::from_secs(60)).await?;
//!     savepoint.save(&snapshots, "monday").await?;
//!
//!     let savepoint = Savepoint::load(&snapshots, "monday").await?;
//!     Ok(savepoint.restore(store, "audit").await?)
//! }
//! ```

mod error;
mod format;
mod gathering;
mod shelf;
mod snapshots;
mod taking;
mod trailing;

pub use braidstream_snapshot::{Error as SnapshotError, Store as Snapshots};

pub use self::error::Error;
pub use self::shelf::Shelf;
pub use self::taking::Savepoint;

/// The version of the stored format.
const VERSION: u64 = 1;
