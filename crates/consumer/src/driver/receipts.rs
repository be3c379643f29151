//! The core's receipts, as the slots and bytes that a sink keeps.
//!
//! The bytes are a version, the length of a row's key in four bytes, big-endian, that key, and that
//! row's value, both as the store would hold them.

use std::collections::BTreeMap;

use braidstream_core::rows::{Holder, Row, RowKey, RowKind, StreamRow, StreamState};
use braidstream_storage::codec;

use crate::transactional::Receipt;
use crate::{KeyRange, Partition, SinkError};

const VERSION: u8 = 1;

/// One worker's slots. A range that it has given up needs no receipt, so its slot is used again.
#[derive(Default)]
pub(super) struct Slots {
    taken: BTreeMap<KeyRange, u32>,
    free: Vec<u32>,
    /// How many there may be before it looks for some to free.
    limit: usize,
}

impl Slots {
    /// How many have ever been used.
    pub(super) fn count(&self) -> u32 {
        (self.taken.len() + self.free.len()) as u32
    }

    pub(super) fn of(&mut self, range: &KeyRange, is_held: impl Fn(&KeyRange) -> bool) -> u32 {
        if let Some(slot) = self.taken.get(range) {
            return *slot;
        }
        if self.free.is_empty() && self.taken.len() >= self.limit {
            let given_up = self.taken.extract_if(.., |range, _| !is_held(range));
            self.free.extend(given_up.map(|(_, slot)| slot));
            self.limit = 2 * self.taken.len();
        }
        let slot = self.free.pop().unwrap_or(self.count());
        self.taken.insert(range.clone(), slot);
        slot
    }
}

pub(super) fn encode(slot: u32, receipt: braidstream_core::Receipt) -> Result<Receipt, SinkError> {
    let Partition { range, generation } = receipt.partition;
    let state = StreamState::Held { holder: Holder::Released, position: receipt.position };
    let row = Row::Stream(StreamRow { generation, state });
    let (key, value) = codec::encode(&RowKey::Stream(range), &row)?;
    let length = u32::try_from(key.len())?.to_be_bytes();
    Ok(Receipt { slot, bytes: [&[VERSION][..], &length, &key, &value].concat() })
}

pub(super) fn decode(receipt: &Receipt) -> Result<braidstream_core::Receipt, SinkError> {
    let damaged = || "a receipt in the destination is damaged";
    let ([version, length @ ..], rest) =
        receipt.bytes.split_first_chunk::<5>().ok_or_else(damaged)?;
    if *version > VERSION {
        return Err(format!("a receipt has format version {version}; upgrade braidstream").into());
    }
    let (key, value) =
        rest.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or_else(damaged)?;
    match codec::decode("of receipts", RowKind::Stream, key, value)? {
        (
            RowKey::Stream(range),
            Row::Stream(StreamRow { generation, state: StreamState::Held { position, .. } }),
        ) => Ok(braidstream_core::Receipt { partition: Partition { range, generation }, position }),
        _ => Err(damaged().into()),
    }
}

#[cfg(test)]
mod tests {
    use braidstream_core::{Cursor, Position, Token};

    use super::*;
    use crate::{Generation, Timestamp};

    fn range(start: u32) -> KeyRange {
        KeyRange::new(start.to_string(), "").unwrap()
    }

    #[test]
    fn format_1_is_written_and_read_and_anything_else_is_refused() {
        const FORMAT_1: &[u8] = b"\x01\0\0\0\x15StreamPartition#\n\x011\x1a\0\
            \x01\x01\x07\0\x01\x01\x01\x011\0\x05token\x12O[_\xa8";
        let cursor = Cursor::Tokens(vec![Token { range: range(1), text: "token".into() }]);
        let receipt = braidstream_core::Receipt {
            partition: Partition { range: range(1), generation: Generation(7) },
            position: Position { cursor, watermark: Timestamp::from_nanos(9) },
        };
        let read = |bytes: &[u8]| decode(&Receipt { slot: 0, bytes: bytes.to_vec() });
        assert_eq!(encode(0, receipt.clone()).unwrap().bytes, FORMAT_1);
        assert_eq!(read(FORMAT_1).unwrap(), receipt);
        assert!((0..FORMAT_1.len()).all(|length| read(&FORMAT_1[..length]).is_err()));
        assert!(
            read(&[&[2], &FORMAT_1[1..]].concat()).unwrap_err().to_string().contains("upgrade")
        );
    }

    #[test]
    fn slots_stay_few_and_a_held_range_keeps_its_own() {
        let (mut slots, mut held) = (Slots::default(), BTreeMap::new());
        for start in 0..1_000 {
            held.retain(|_, (since, _)| *since % 100 == 0 || *since + 5 > start);
            let slot = slots.of(&range(start), |range| held.contains_key(range));
            assert!(held.values().all(|(_, other)| *other != slot));
            held.insert(range(start), (start, slot));
        }
        assert!(held.iter().all(|(range, (_, slot))| slots.of(range, |_| true) == *slot));
        assert!(slots.count() < 40, "{}", slots.count());
    }
}
