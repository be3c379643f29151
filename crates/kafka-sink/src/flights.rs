//! Which records go to the broker together, and which go again.
//!
//! A broker refuses a whole record batch as too large, and goes on to take the next. So a flight
//! is small enough to be one batch in each partition, and the next waits for its reports. A record
//! that is larger than any accepted so far flies alone, so that nothing overtakes it.

use std::collections::{HashSet, VecDeque};

use braidstream_sink::kit::Line;

/// Under librdkafka's `batch.size`, and the broker's default limit.
const LARGEST_FLIGHT: usize = 900_000;
/// The most that Kafka's format and the header add to a record.
const OVERHEAD: usize = 64;

/// What has been learnt of the topic's limit.
#[derive(Debug)]
pub(super) struct Flights {
    largest_accepted: usize,
    limit: usize,
}

impl Default for Flights {
    fn default() -> Self {
        Self { largest_accepted: 0, limit: LARGEST_FLIGHT }
    }
}

impl Flights {
    /// How many of the waiting records go next: at least one.
    pub(super) fn next(&self, waiting: &VecDeque<Line>) -> usize {
        let mut total = 0;
        let fits = |size: &usize| {
            total += size;
            *size <= self.largest_accepted && total <= self.limit
        };
        waiting.iter().map(size).take_while(fits).count().max(1)
    }

    /// Removes the records that were delivered. One that has overtaken a failed record of its key
    /// stays to be sent again, so that the key's last record is its latest change.
    pub(super) fn remove_delivered(
        &mut self,
        waiting: &mut VecDeque<Line>,
        delivered: impl ExactSizeIterator<Item = bool>,
    ) {
        let (mut failed_keys, mut again) = (HashSet::new(), Vec::new());
        for (record, delivered) in waiting.drain(..delivered.len()).zip(delivered) {
            if delivered && !failed_keys.contains(&record.row_key[..]) {
                self.largest_accepted = self.largest_accepted.max(size(&record));
            } else {
                failed_keys.insert(record.row_key.clone());
                again.push(record);
            }
        }
        again.into_iter().rev().for_each(|record| waiting.push_front(record));
    }

    /// Hears that these records were too large together.
    pub(super) fn shrink<'a>(&mut self, refused: impl Iterator<Item = &'a Line>) {
        self.limit = refused.map(size).sum::<usize>() / 2;
    }
}

fn size(record: &Line) -> usize {
    record.row_key.len() + record.text.len() + OVERHEAD
}

#[cfg(test)]
mod tests {
    use braidstream_sink::Generation;

    use super::*;

    /// Each word is a line, and its first letter is the key.
    fn records(words: &'static str) -> VecDeque<Line> {
        let record = |word: &'static str| Line {
            row_key: word[..1].into(),
            generation: Generation(1),
            text: word.into(),
        };
        words.split(' ').map(record).collect()
    }

    #[test]
    fn a_record_of_a_new_size_flies_alone() {
        let (mut flights, mut waiting) = (Flights::default(), records("a1 a2 b1 a300 a4 b200"));
        for expected in [1, 2, 1, 2] {
            assert_eq!(flights.next(&waiting), expected);
            flights.remove_delivered(&mut waiting, vec![true; expected].into_iter());
        }
        assert!(waiting.is_empty());
    }

    #[test]
    fn what_overtook_a_failed_record_goes_again() {
        let mut waiting = records("a1 a2 b1 a3 c1");
        Flights::default().remove_delivered(&mut waiting, [true, false, true, true].into_iter());
        assert_eq!(Vec::from_iter(waiting.into_iter().map(|it| it.text)), ["a2", "a3", "c1"]);
    }
}
