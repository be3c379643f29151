//! The planner of a change-stream worker: a scan of the metadata table in, chores out.
//!
//! Like `braidstream-core`, this crate has no I/O, clock or randomness. [`Reconciler`] is the
//! [`Planner`](braidstream_core::Planner) that a worker runs: it finishes others' moves, repairs
//! gaps, balances, cleans up and computes the low watermark, in O(n log n) for n partitions.
//! [`Survey`] says where each key's position is, which is also what a status page needs.
//!
//! ```
//! use braidstream_core::rows::{Scan, StreamWrite, Write};
//! use braidstream_core::{Generation, KeyRange, Position, Timestamp, WorkerId};
//! use braidstream_reconcile::{Survey, braidstream_core};
//!
//! let position = Position::at(Timestamp::from_micros(0));
//! let lock = StreamWrite::Lock { generation: Generation(1), owner: WorkerId(1), position };
//! let write = Write::Stream(KeyRange::new("", "m")?, lock);
//! let scan: Scan = write.apply(None).map(|row| (write.key(), row)).into_iter().collect();
//!
//! let survey = Survey::of(&scan);
//! assert_eq!(survey.gaps(), [KeyRange::new("m", "")?]);
//! assert_eq!(survey.watermark(), None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod balance;
mod cleaner;
mod ending;
mod leases;
mod offers;
mod patience;
mod planner;
mod repair;
mod returns;
mod survey;

/// The crate whose types this one takes and gives.
pub use braidstream_core;
pub use leases::Leases;
pub use patience::Patience;
pub use planner::Reconciler;
pub use repair::{ParkedShare, PartitionReconciler, Reconciliation};
pub use survey::{Record, Standing, Survey};
