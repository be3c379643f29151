//! The protocol that reads a Bigtable change stream while its partitions split and merge.
//!
//! This crate has no I/O, clock, randomness or runtime. Use it to write a driver of your own, or
//! to check the protocol; to read a stream, use the `braidstream` crate. Its two main types are
//! [`Worker`], which turns [`Event`]s into [`Command`]s, and [`rows::Write`], a pure change to one
//! row of the metadata table. [`handover`] explains how a position moves between rows.
//!
//! Bad input from the server or the store ends a worker with a [`Failure`]. No input panics.
//!
//! A takeover fences the old owner, whose checkpoint then changes nothing:
//!
//! ```
//! use braidstream_core::rows::{Holder, StreamWrite, Write};
//! use braidstream_core::{Generation, KeyRange, Position, Timestamp, WorkerId};
//!
//! let write = |write| Write::Stream(KeyRange::ALL, write);
//! let at = |micros| Position::at(Timestamp::from_micros(micros));
//! let (owner, generation) = (WorkerId(1), Generation(7));
//!
//! let locked = write(StreamWrite::Lock { generation, owner, position: at(0) }).apply(None);
//! let taken = write(StreamWrite::Claim { generation, owner: WorkerId(2) }).apply(locked);
//!
//! let holder = Holder::Worker(owner);
//! let checkpoint = write(StreamWrite::Store { generation, owner, position: at(9), holder });
//! assert_eq!(checkpoint.apply(taken.clone()), taken);
//! ```

mod change;
mod config;
mod flights;
pub mod handover;
mod ids;
mod map;
mod partition;
mod plan;
mod position;
mod range;
pub mod rows;
mod time;
mod worker;

pub use bytes::Bytes;
pub use change::{Aggregate, AggregateInput, Change, ChangeKind, Mutation};
pub use config::{Config, OnLostPosition, OnStart, Timing};
// For the driver of `braidstream`, and the model checker.
#[doc(hidden)]
pub use flights::Flights;
pub use ids::{Generation, WorkerId};
pub use partition::Partition;
pub use plan::{Asker, Chore, Plan, Planner};
pub use position::{Child, Close, Cursor, Position, Token};
pub use range::{EmptyRange, End, KeyRange};
pub use time::{Moment, Timestamp};
pub use worker::{
    Command, Ending, Event, Failure, Holding, Notice, Output, Progress, Receipt, Timer, Worker,
};
