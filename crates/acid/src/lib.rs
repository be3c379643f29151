//! Inserts, updates and deletes on Hive ACID tables, with no JVM.
//!
//! A [`Catalog`], which is a Hive metastore or an embedded one, opens a [`Transaction`]. Then
//! either [`Merge`] applies rows by key, in any order, or you drive the [`MutatorCoordinator`]
//! yourself, with Arrow batches and the row identifiers from a [`Snapshot`].
//!
//! ```
//! use braidstream_acid::{Catalog, Column, Merge, Spill, Table, Value};
//!
//! # let warehouse = tempfile::tempdir()?;
//! let catalog = Catalog::embedded(&warehouse.path().to_string_lossy())?;
//! let name = "shop.users".parse()?;
//! let table = Table::new(Column::parse_list("id bigint, name string")?);
//! catalog.create_table(&name, &table)?;
//!
//! let mut merge = Merge::new(&table, &["id"], Spill::default())?;
//! merge.upsert(&[1.into(), "one".into()])?;
//! let mut transaction = catalog.begin(&name)?;
//! merge.apply(&mut transaction, |_progress| ())?;
//! transaction.commit()?;
//!
//! // The same kind of change, by row identifier.
//! let mut transaction = catalog.begin(&name)?;
//! let row = transaction.snapshot().rows().next().expect("one row")?;
//! let mut coordinator = transaction.coordinator();
//! coordinator.update(&[], &[row.id], &table.batch(&[vec![1.into(), "uno".into()]])?)?;
//! coordinator.close()?;
//! transaction.commit()?;
//!
//! let rows: Vec<_> = catalog.read(&name)?.rows().collect::<Result<_, _>>()?;
//! assert_eq!(rows[0].values, [Value::from(1), Value::from("uno")]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every call blocks, so async code should use `spawn_blocking`.
//!
//! | Feature | What it adds |
//! |---|---|
//! | `sqlite` (default) | The embedded catalog |
//! | `parquet` | Parquet as a merge's input |
//! | `s3`, `gcs`, `hdfs` | Tables in those stores |

// Only the embedded catalog compacts, and records layers.
#![cfg_attr(not(feature = "sqlite"), allow(dead_code, unused_imports))]

mod arrays;
mod catalog;
mod coordinator;
mod delta;
mod directory;
mod error;
mod json;
mod merge;
mod orc;
mod rules;
mod snapshot;
mod transaction;

/// The release of Arrow whose batches the coordinator takes.
pub use arrow;
pub use catalog::{Catalog, Compacted};
pub use coordinator::MutatorCoordinator;
pub use error::Error;
pub use json::EpochUnit;
pub use merge::{Format, InputOptions, Merge, Progress, Spill, Summary};
pub use rules::bucket::BucketHash;
pub use rules::compaction::Compaction;
pub use rules::name::TableName;
pub use rules::row_id::RowId;
pub use rules::table::Table;
pub use rules::types::{Column, Type};
pub use rules::value::Value;
pub use rules::write_ids::ValidWriteIds;
pub use snapshot::{Row, Rows, Snapshot};
pub use transaction::Transaction;
