//! A change stream as files in a bucket or a folder. Start at [`Objects`] and [`Format`].
//!
//! ```text
//! dt=2026-03-01/hr=09/changelog-20260301T095902Z-5d0c7a9e41b2f386-000017.parquet
//! dt=2026-03-01/hr=09/_SUCCESS
//! dt=2026-03-01/hr=10/changelog-20260301T100000Z-5d0c7a9e41b2f386-000018.parquet
//! ```
//!
//! Each batch becomes one whole file for each hour of commit time in it. So no file is ever open:
//! changes gather in the consumer's buffer, which [`Objects::gather`] sizes.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use braidstream::{Consumer, Store};
//! use braidstream_objects::{Format, Location, Objects, Schema};
//!
//! # async fn run(store: Store) -> Result<(), Box<dyn std::error::Error>> {
//! let place = Location::open("gs://shop-lake/orders")?;
//! let sink = Objects::new(&place, Format::parquet(Schema::mutations()))?;
//! let builder = Consumer::builder("shop", "main", "orders");
//! let builder = Objects::gather(builder, 64 << 20, Duration::from_secs(60));
//! builder.build(&store)?.run(sink).await?;
//! # Ok(()) }
//! ```
//!
//! Every record has a `__generation` and a `__sequence`. Sorted by those two, each key's records
//! are in stream order. The features `gcs` and `s3`, both on by default, add those services.

mod error;
mod format;
mod hour;
mod markers;
mod place;
mod sink;
mod staging;
mod trouble;

pub use braidstream_files::Location;
pub use error::Error;
pub use format::{Base64, Format, Schema};
pub use sink::Objects;

/// The version of the folders, the markers and the records.
const VERSION: u64 = 1;
