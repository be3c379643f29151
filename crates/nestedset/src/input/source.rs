//! What every input gives, once it is open.

use std::time::Duration;

use super::record;
use crate::sink::Cursor;
use crate::{Error, Message};

pub(crate) trait Source {
    /// Waits about this long for the next message.
    fn poll(&mut self, limit: Duration) -> Result<Polled, Error>;

    /// Whether it has given all that it had when it was opened.
    fn is_caught_up(&self) -> bool;
}

pub(crate) enum Polled {
    Message(Delivery),
    Nothing,
    End,
}

pub(crate) struct Delivery {
    pub(crate) message: Message,
    /// Where its stream goes on after it, if it can be read again.
    pub(crate) cursor: Option<Cursor>,
    pub(crate) is_line: bool,
    /// The topic, partition and offset that a line says it was copied from.
    pub(crate) copied_from: Option<record::Address>,
}

impl Delivery {
    pub(crate) fn position(&self) -> String {
        let Message { stream, offset, .. } = &self.message;
        match self.is_line {
            true => format!("offset {offset} (line {}) of {stream}", offset + 1),
            false => format!("offset {offset} of {stream}"),
        }
    }
}

pub(crate) fn several_partitions(topic: &str) -> Error {
    Error::Stream(format!(
        "topic {topic:?} has several partitions. Kafka keeps order only within one, and a tree's \
         changes make sense only in order; send them to a topic with one partition"
    ))
}
