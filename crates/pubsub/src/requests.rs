//! Messages, packed into requests that keep to Pub/Sub's limits.
//!
//! A row has one ordering key, whose requests go one after another.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU16;

use braidstream_sink::kit::lane_of;
use bytes::{Bytes, BytesMut};

use crate::wire;

const MOST_MESSAGES: usize = 1_000;
const LARGEST_REQUEST: usize = 10_000_000;
/// What one ordering key may carry in a second. Only a message that goes alone makes a larger one.
const FULL_REQUEST: usize = 1_000_000;
/// Small messages share allocations of this size.
const BLOCK: usize = 64 << 10;

/// A `PublishRequest` whose messages are already encoded. So its size is known as it grows, and no
/// message needs the map of owned strings that the generated type has.
#[derive(Clone, prost::Message)]
pub(crate) struct Request {
    #[prost(string, tag = "1")]
    pub(crate) topic: String,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub(crate) messages: Vec<Bytes>,
}

/// The requests of one ordering key, in order.
pub(crate) type Queue = VecDeque<Request>;

/// The requests of one part of a batch.
pub(crate) struct Requests {
    topic: String,
    ordering_keys: NonZeroU16,
    /// Each with the size of its last request.
    queues: BTreeMap<usize, (Queue, usize)>,
    block: BytesMut,
    size: usize,
}

/// A message that no request can hold.
#[derive(Debug, thiserror::Error)]
#[error("its request would have {0} bytes, and Pub/Sub takes {LARGEST_REQUEST}")]
pub(crate) struct TooLarge(usize);

impl Requests {
    pub(crate) fn new(topic: String, ordering_keys: NonZeroU16) -> Self {
        let block = BytesMut::with_capacity(BLOCK);
        Self { topic, ordering_keys, queues: BTreeMap::new(), block, size: 0 }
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

        self.block.reserve(length);
        wire::bytes(&mut self.block, 1, data);
        self.block.extend_from_slice(attributes);
        wire::bytes(&mut self.block, 5, ordering_key);
        let message = self.block.split().freeze();
        self.size += added;

        let (queue, size) = self.queues.entry(number).or_default();
        match queue.back_mut() {
            Some(last) if last.messages.len() < MOST_MESSAGES && *size + added <= FULL_REQUEST => {
                last.messages.push(message);
                *size += added;
            }
            _ => {
                queue.push_back(Request { topic: self.topic.clone(), messages: vec![message] });
                *size = empty + added;
            }
        }
        Ok(())
    }

    pub(crate) fn into_queues(self) -> Vec<Queue> {
        self.queues.into_values().map(|(queue, _)| queue).collect()
    }
}
