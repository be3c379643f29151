//! Large state in immutable files, behind a small handle that is swapped atomically.
//!
//! A `Store` keeps handles in ZooKeeper, SQLite or Postgres, and files in a directory, S3, Google
//! Cloud Storage or HDFS. It holds any serde value by name, and the [`LakeTableSnapshot`] of each
//! Apache Fluss table. Any number of processes may write, read and collect garbage at once, and
//! any of them may crash.
//!
//! ```
//! # #[cfg(not(feature = "sqlite"))] fn main() {}
//! # #[cfg(feature = "sqlite")]
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use braidstream_snapshot::{LakeTableSnapshot, Store};
//!
//! # let directory = tempfile::tempdir()?;
//! # let directory = directory.path().display();
//! let store = Store::open(&format!("sqlite:{directory}/handles.db"), &format!("{directory}")).await?;
//!
//! // Each commit names only the buckets that moved.
//! store.upsert_lake_table_snapshot(42, &LakeTableSnapshot::new(42, 1).with_end_offset(None, 0, 700)).await?;
//! store.upsert_lake_table_snapshot(42, &LakeTableSnapshot::new(42, 2).with_end_offset(None, 1, 950)).await?;
//! let latest = store.get_lake_table_snapshot(42).await?.ok_or("no snapshot")?;
//! assert_eq!((latest.end_offset(None, 0), latest.end_offset(None, 1)), (Some(700), Some(950)));
//!
//! store.put("models/prices", &vec![1.5, 2.5]).await?;
//! assert_eq!(store.get("models/prices").await?, Some(vec![1.5, 2.5]));
//! assert_eq!(store.list("models/").await?, ["models/prices"]);
//!
//! store.finish_deletes().await;
//! # Ok(()) }
//! ```
//!
//! Each back end is a cargo feature, on by default: `zookeeper`, `sqlite`, `postgres`, `s3`, `gcs`
//! and `hdfs`. Without any, what remains has no I/O: the merge and the document.

#[cfg(feature = "store")]
mod error;
mod format;
#[cfg(feature = "store")]
mod handles;
#[cfg(feature = "store")]
mod history;
mod lake;
// For the model checker alone.
#[doc(hidden)]
pub mod protocol;
#[cfg(feature = "store")]
mod store;

#[cfg(feature = "store")]
pub use braidstream_files::Location;
#[cfg(feature = "store")]
pub use error::Error;
pub use format::FormatError;
pub use lake::{Bucket, LakeTableSnapshot, MergeError, Offsets, Rewind};
#[cfg(feature = "store")]
pub use store::{CommitOptions, Garbage, Layout, Store, TableNode, TrimOptions, Trimmed};
