//! What is done to a consumer's positions from outside its workers, through the store alone.
//!
//! [`admin`] resets and rewinds a consumer, and [`import`] starts one from positions that were kept
//! elsewhere. The features `beam` and `savepoint` add two such places. Programs find these modules
//! in `braidstream`.
//!
//! ```
//! use braidstream_positions::admin;
//! use braidstream_storage::Store;
//!
//! # #[tokio::main] async fn main() {
//! let refusal = admin::reset(&Store::memory(), "orders").await.unwrap_err();
//! assert!(refusal.to_string().contains("holds no consumer"));
//! # }
//! ```

pub mod admin;
pub mod import;
#[cfg(feature = "savepoint")]
pub mod savepoint;
// For `braidstream`.
#[doc(hidden)]
pub mod workers;

use braidstream_core::{Bytes, Failure, Generation, KeyRange, Timestamp, WorkerId};
use braidstream_error::Error;
use braidstream_storage::{Error as StoreError, Store};
