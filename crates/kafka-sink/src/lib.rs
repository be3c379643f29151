//! Produces a change stream to a Kafka topic: [`Kafka`] at least once, and [`KafkaTransactions`]
//! exactly once. Programs find both in `braidstream::sinks`.
//!
//! ```
//! use braidstream_kafka_sink::{KafkaSettings, KafkaTransactions};
//! use braidstream_sink::JsonEncoder;
//!
//! let topic = "kafka://localhost:9092/orders".parse()?;
//! let sink = KafkaTransactions::new(topic, &KafkaSettings::default(), JsonEncoder::default())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod flights;
mod producer;
mod receipts;
mod sink;
mod transactions;
mod wording;

pub use braidstream_kafka::{Error as KafkaError, Settings as KafkaSettings, Topic as KafkaTopic};
pub use sink::Kafka;
pub use transactions::KafkaTransactions;
