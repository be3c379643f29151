#![doc = include_str!("front_page.md")]

mod backfill_log;
mod builder;
mod consumer;
mod driver;
// For `braidstream-sim`, the Python package, and the tests of the driver.
#[doc(hidden)]
pub mod ports;
mod readiness;
mod reconfigure;
mod setup;
pub mod sinks;
mod stall;
pub mod status;
mod whole;

pub use braidstream_bigtable::{Error as StreamError, ErrorKind as StreamErrorKind};
pub use braidstream_core::{
    Aggregate, AggregateInput, Bytes, Change, ChangeKind, EmptyRange, End, Ending, Failure,
    Generation, KeyRange, Mutation, OnLostPosition, OnStart, Partition, Timestamp, WorkerId,
};
pub use braidstream_error::{Error, SinkError};
#[cfg(feature = "acid")]
#[doc(inline)]
pub use braidstream_lake as lake;
pub use braidstream_positions::admin;
#[cfg(any(feature = "bigtable-store", feature = "snapshot"))]
pub use braidstream_positions::import;
#[cfg(feature = "snapshot")]
pub use braidstream_positions::savepoint;
#[cfg(feature = "columns")]
pub use braidstream_sink::columns;
pub use braidstream_sink::{Batch, Lapsed, Lease, Probe, Sink, transactional};
pub use braidstream_storage::{Error as StoreError, Store};
pub use builder::Builder;
pub use consumer::Consumer;
pub use readiness::Readiness;
pub use whole::{Backfill, RowReader, Rows};
