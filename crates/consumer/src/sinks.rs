//! Ready-made sinks, and a filter to put in front of any sink.
//!
//! `Http` and `Kafka` need the cargo features `http` and `kafka`.

#[cfg(feature = "http")]
pub use braidstream_http_sink::Http;
#[cfg(feature = "kafka")]
pub use braidstream_kafka_sink::{Kafka, KafkaError, KafkaSettings, KafkaTopic, KafkaTransactions};
#[doc(hidden)]
pub use braidstream_sink::kit;
pub use braidstream_sink::{
    ByteEncoding, Column, DeadLetters, Filter, Filtered, JsonEncoder, JsonLines,
};
