//! Where a Kafka topic is, and how to reach it: a [`Topic`] and its [`Settings`] for librdkafka.
//!
//! TLS, SASL (PLAIN, SCRAM and OAUTHBEARER) and all four compression codecs are built in.
//!
//! ```
//! use braidstream_kafka::{Settings, Topic};
//!
//! let topic: Topic = "kafka://one:9092,two:9092/orders".parse()?;
//! let mut settings = Settings::default();
//! settings.add_properties("security.protocol = SASL_SSL\nsasl.password = hunter2")?;
//! settings.add_option("linger.ms=5")?;
//!
//! assert_eq!(topic.brokers(), "one:9092,two:9092");
//! assert!(!format!("{settings:?}").contains("hunter2"));
//! # Ok::<(), braidstream_kafka::Error>(())
//! ```

mod java;
// For the other braidstream crates alone, as `rdkafka` is.
#[doc(hidden)]
pub mod oauth;
mod properties;
mod settings;
mod topic;

use std::path::PathBuf;

// For the other braidstream crates alone, so that an upgrade of it breaks no user.
#[doc(hidden)]
pub use rdkafka;
pub use settings::Settings;
pub use topic::Topic;

/// An address or a setting that cannot be used. No message holds a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address is malformed.
    #[error("the Kafka address {0}; write kafka://HOST:PORT[,HOST:PORT...]/TOPIC")]
    Address(&'static str),
    /// An option has no `=`.
    #[error("a Kafka option is not of the form KEY=VALUE")]
    Option,
    /// A properties file cannot be read.
    #[error("cannot read the Kafka settings in {}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: std::io::Error,
    },
    /// A line of a properties file is malformed.
    #[error("line {line} of the Kafka settings {problem}")]
    #[non_exhaustive]
    Properties {
        /// The line, from 1.
        line: usize,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A setting is unknown, or its value is not allowed.
    #[error("Kafka setting {key:?}: {problem}")]
    #[non_exhaustive]
    Setting {
        /// The setting's name.
        key: String,
        /// What is wrong with it.
        problem: String,
    },
}

impl Error {
    fn setting(key: &str, problem: impl Into<String>) -> Self {
        Self::Setting { key: key.to_owned(), problem: problem.into() }
    }
}
