//! Publishes a Bigtable change stream to a Pub/Sub topic, with each row's changes in order.
//!
//! [`PubSub`] is a sink for a consumer of `braidstream`. Its messages are JSON lines, or those of
//! Google's Dataflow [`Template`].
//!
//! ```no_run
//! use braidstream::sinks::JsonEncoder;
//! use braidstream::{Consumer, Store};
//! use braidstream_pubsub::{PubSub, Topic};
//!
//! # async fn publish() -> Result<(), Box<dyn std::error::Error>> {
//! let topic = Topic::new("shop", "orders")?.endpoint("https://us-east1-pubsub.googleapis.com");
//! let sink = PubSub::lines(topic, JsonEncoder::default())?;
//!
//! let store = Store::open("sqlite:orders.db").await?;
//! let consumer = Consumer::builder("shop", "main", "orders").build(&store)?;
//! consumer.run(sink).await?;
//! # Ok(())
//! # }
//! ```

mod attributes;
mod client;
mod error;
mod format;
mod probe;
mod requests;
mod sink;
mod template;
mod topic;
mod wire;

pub use error::Error;
pub use sink::PubSub;
pub use template::{Encoding, Field, Template};
pub use topic::Topic;
