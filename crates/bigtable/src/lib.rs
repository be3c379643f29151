//! A gRPC client for Bigtable change streams, with credentials, retries and reassembly.
//!
//! A [`Client`] lists a table's partitions, and reads one range as a [`ChangeStream`]. It keeps no
//! positions and follows no splits or merges: for that, use the `braidstream` crate.
//!
//! ```
//! use std::time::{Duration, SystemTime};
//!
//! use braidstream_bigtable::{Client, Cursor, Error, Options, Record, Request};
//!
//! async fn print_first_partition(client: &Client) -> Result<(), Error> {
//!     let range = client.initial_partitions("orders").await?.remove(0);
//!     let mut stream = client.read(Request {
//!         table: "orders".into(),
//!         range,
//!         cursor: Cursor::Time(SystemTime::now().into()),
//!         end_time: None,
//!         heartbeat: Duration::from_secs(1),
//!     });
//!     loop {
//!         match stream.next().await? {
//!             Record::Change { change, .. } => println!("{change:?}"),
//!             Record::Heartbeat { watermark, .. } => println!("nothing new up to {watermark}"),
//!             Record::Close(_) => return Ok(()),
//!         }
//!     }
//! }
//!
//! // Nothing connects before the first call.
//! let client = Client::connect(Options::new("shop", "main").endpoint("http://127.0.0.1:8086"))?;
//! assert_eq!(client.table_name("orders")?, "projects/shop/instances/main/tables/orders");
//! # Ok::<(), Error>(())
//! ```
//!
//! # Flow control
//!
//! A stream that is not polled holds at most its HTTP/2 window, the frame that it was reading (16 KiB,
//! or up to an eighth of a wide window), and the change that it was in the middle of. It never holds
//! up another, since the window of the connection itself is unlimited.
//!
//! A stream moves about one window in each round trip, so windows should be wide; yet thousands of
//! streams may stall at once. So the first streams get wide windows, and later ones narrower: the
//! *n*th gets at most 16 MiB / *n*, but no less than 16 KiB. [`Options::windows`] changes both.
//!
//! | Open streams | Last window | Its ceiling at 2 ms a round trip | All windows | With the frames |
//! |---|---|---|---|---|
//! | 16 | 1 MiB | 500 MiB/s | 16 MiB | 18 MiB |
//! | 64 | 256 KiB | 125 MiB/s | 28 MiB | 32 MiB |
//! | 1,000 | 16 KiB | 8 MiB/s | 64 MiB | 82 MiB |
//! | 10,000 | 16 KiB | 8 MiB/s | 204 MiB | 363 MiB |
//!
//! HTTP/2 adds about 250 bytes for each waiting frame, which counts if a server sends small
//! messages one to a frame. Each connection also reads up to a quarter of a window ahead.

mod call;
// For the driver of `braidstream`, and its simulation.
#[doc(hidden)]
pub mod calls;
mod channel;
mod client;
mod error;
mod framing;
mod large_row;
mod mutation;
mod options;
mod partition;
mod pool;
mod protobuf;
mod proxy;
mod reassembly;
mod request;
mod retry;
// For the backfill and the look-ups of `braidstream`, and their simulation.
#[doc(hidden)]
pub mod rows;
mod server;
mod socket;
mod stream;

pub use braidstream_core::{
    Aggregate, AggregateInput, Bytes, Change, ChangeKind, Child, Close, Cursor, KeyRange, Mutation,
    Timestamp, Token,
};
pub use channel::{Channel, routed};
pub use client::Client;
pub use error::{Error, ErrorKind, ReassemblyError};
pub use options::Options;
pub use reassembly::{Reassembler, Record};
pub use request::Request;
pub use stream::ChangeStream;
