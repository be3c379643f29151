//! Messages, packed into requests that keep to Pub/Sub's limits.
//!
//! A row has one ordering key, whose requests go one after another.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::num::NonZeroU16;

use braidstream_sink::kit::lane_of;
use bytes::{Bytes, BytesMut};

use crate::wire;

const MOST_MESSAGES: usize = 1_000;
const LARGEST_REQUEST: usize = 10_000_000;
/// What one ordering key may carry in a second. Only a message that goes alone makes a larger one.
const FULL_REQUEST: usize = 1_000_000;
/// gRPC's flag byte, and four for the length.
const PREFIX: usize = 5;

/// An encoded `PublishRequest` in gRPC's framing, which goes to the socket without another copy.
pub(crate) struct Request {
    pub(crate) framed: Bytes,
    pub(crate) messages: usize,
}

/// The requests of one ordering key, in order.
pub(crate) type Queue = VecDeque<Request>;

/// The requests of one part of a batch. Its buffers serve the next part.
pub(crate) struct Requests {
    topic: String,
    pub(crate) ordering_keys: NonZeroU16,
    keys: BTreeMap<usize, OrderingKey>,
    size: usize,
}

#[derive(Default)]
struct OrderingKey {
    queue: Queue,
    /// The request that takes the next message, and how many it has.
    open: BytesMut,
    messages: usize,
    /// The most bytes that it has had in one part.
    most: usize,
}

/// A message that no request can hold.
#[derive(Debug, thiserror::Error)]
#[error("its request would have {0} bytes, and Pub/Sub takes {LARGEST_REQUEST}")]
pub(crate) struct TooLarge(usize);

impl Requests {
    pub(crate) fn new(topic: String, ordering_keys: NonZeroU16) -> Self {
        Self { topic, ordering_keys, keys: BTreeMap::new(), size: 0 }
    }

    /// The bytes of all messages.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn add(
        &mut self,
        row_key: &[u8],
        data: &[u8],
        attributes: &[u8],
    ) -> Result<(), TooLarge> {
        let number = lane_of(row_key, self.ordering_keys.get().into());
        let mut digits = itoa::Buffer::new();
        let ordering_key = digits.format(number).as_bytes();
        let length = wire::size(data.len()) + attributes.len() + wire::size(ordering_key.len());
        let (empty, added) = (wire::size(self.topic.len()), wire::size(length));
        if empty + added > LARGEST_REQUEST {
            return Err(TooLarge(empty + added));
        }

        let key = self.keys.entry(number).or_default();
        if key.messages == MOST_MESSAGES || key.open.len() + added > PREFIX + FULL_REQUEST {
            key.close();
        }
        if key.open.is_empty() {
            // Back to the start of the buffer, if its earlier requests have been sent.
            let _ = key.open.try_reclaim(key.open.capacity() + 1);
            key.open.extend_from_slice(&[0; PREFIX]);
            wire::bytes(&mut key.open, 1, self.topic.as_bytes());
        }
        key.open.reserve(added);
        wire::head(&mut key.open, 2, length);
        wire::bytes(&mut key.open, 1, data);
        key.open.extend_from_slice(attributes);
        wire::bytes(&mut key.open, 5, ordering_key);
        key.messages += 1;
        self.size += added;
        Ok(())
    }

    /// Ends the part. A key that has become quiet gives up its buffer.
    pub(crate) fn take(&mut self) -> Vec<Queue> {
        let mut queues = Vec::new();
        self.size = 0;
        self.keys.retain(|_, key| {
            key.close();
            let bytes = key.queue.iter().map(|request| request.framed.len()).sum();
            key.most = key.most.max(bytes);
            queues.extend((bytes > 0).then(|| std::mem::take(&mut key.queue)));
            bytes > key.most / 4
        });
        queues
    }
}

impl OrderingKey {
    fn close(&mut self) {
        if let Some(length) = self.open.len().checked_sub(PREFIX) {
            self.open[1..PREFIX].copy_from_slice(&(length as u32).to_be_bytes());
            let messages = std::mem::take(&mut self.messages);
            self.queue.push_back(Request { framed: self.open.split().freeze(), messages });
        }
    }
}

/// Leaves out the messages, which are users' data.
impl fmt::Debug for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Requests")
            .field("ordering_keys", &self.ordering_keys)
            .finish_non_exhaustive()
    }
}
