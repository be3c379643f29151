//! What every sink needs. Start at [`Sink`] and [`Batch`], or at [`transactional`] for exactly once.
//!
//! A crate that only offers a sink can depend on this one. A program takes the same items from
//! `braidstream`, which also runs the sink.
//!
//! ```
//! use braidstream_sink::{Batch, JsonEncoder, Sink, SinkError};
//!
//! struct Print(JsonEncoder);
//!
//! impl Sink for Print {
//!     async fn write(&mut self, batch: Batch) -> Result<(), SinkError> {
//!         let mut lines = Vec::new();
//!         batch.changes().try_for_each(|change| self.0.encode(change, &mut lines))?;
//!         print!("{}", String::from_utf8(lines)?);
//!         Ok(())
//!     }
//! }
//! ```

mod backoff;
mod batch;
mod dead_letters;
mod filter;
mod json;
mod json_lines;
#[doc(hidden)]
pub mod kit;
mod lease;
mod line;
mod sink;
pub mod transactional;

pub use batch::Batch;
#[cfg(feature = "columns")]
pub use braidstream_columns as columns;
pub use braidstream_core::{
    Aggregate, AggregateInput, Bytes, Change, ChangeKind, Generation, KeyRange, Mutation,
    Partition, Timestamp, WorkerId,
};
pub use braidstream_error::{Error, SinkError};
pub use dead_letters::DeadLetters;
pub use filter::{Column, Filter, Filtered};
pub use json::{ByteEncoding, JsonEncoder};
pub use json_lines::JsonLines;
pub use lease::{Lapsed, Lease};
pub use sink::{Probe, Sink};
