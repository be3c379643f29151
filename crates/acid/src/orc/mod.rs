//! ORC files, on orc-rust's protobuf types.
//!
//! Its writer has neither nested types nor user metadata. Its reader cannot seek, applies time
//! zones differently from Java's, and panics on damage. So both are ours.

mod calendar;
mod codec;
mod column;
mod decoder;
mod input;
mod integers;
mod key_index;
mod reader;
mod runs;
mod schema;
mod statistics;
mod stripe;
mod stripe_reader;
mod tail;
mod writer;
mod zone;

pub(crate) use codec::Codec;
pub(crate) use key_index::{KeyHash, KeyIndexer};
pub(crate) use reader::{Cursor, Reader};
pub(crate) use schema::Field;
pub(crate) use stripe_reader::StripeReader;
pub(crate) use writer::Writer;

/// 2015-01-01, from which ORC counts seconds.
const ORC_EPOCH: i64 = 1_420_070_400;

/// What is wrong with a file. The reader adds the file's name.
type Fault = Box<dyn std::error::Error + Send + Sync>;
