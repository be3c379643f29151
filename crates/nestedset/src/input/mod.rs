//! Where messages come from.

#[cfg(feature = "kafka")]
mod kafka;
mod lines;
mod record;
mod source;

use std::fmt;
use std::io::Read;
use std::path::PathBuf;

#[cfg(feature = "kafka")]
pub use kafka::KafkaInput;
pub(crate) use source::{Delivery, Polled, Source, several_partitions};

use crate::{Control, Error, Sink};

/// A stream of messages.
#[non_exhaustive]
pub enum Input {
    /// JSON lines, from the offset that the sink has stored for this file to its end.
    File(PathBuf),
    /// JSON lines, such as standard input. They have no stored offset.
    Reader(Box<dyn Read + Send>),
    /// A topic, from the offset that the sink has stored for it.
    #[cfg(feature = "kafka")]
    Kafka(KafkaInput),
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => f.debug_tuple("File").field(path).finish(),
            Self::Reader(_) => f.write_str("Reader"),
            #[cfg(feature = "kafka")]
            Self::Kafka(input) => input.fmt(f),
        }
    }
}

impl Input {
    /// `goes_on` says whether a malformed message is set aside.
    #[cfg_attr(not(feature = "kafka"), expect(unused_variables))]
    pub(crate) fn open(
        self,
        sink: &mut Sink,
        goes_on: bool,
        control: &Control,
    ) -> Result<Box<dyn Source>, Error> {
        Ok(match self {
            Self::File(path) => lines::of_file(&path, sink, goes_on)?,
            Self::Reader(reader) => lines::of_pipe(reader, "the input".as_ref(), goes_on)?,
            #[cfg(feature = "kafka")]
            Self::Kafka(input) => Box::new(kafka::Kafka::open(input, sink, control)?),
        })
    }
}
