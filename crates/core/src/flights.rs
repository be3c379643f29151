//! Several calls of the sink at once.
//!
//! Each key belongs to one *lane*, and a lane makes one call at a time, so a key's changes stay in
//! order. A delivery is dealt out among the lanes, and so one partition can use them all. The worker
//! still hears of each partition's deliveries in order, and so stores no position beyond a gap.

use std::collections::{BTreeMap, VecDeque};

use crate::Partition;

/// Which lanes hold which deliveries. The changes themselves stay with the driver.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flights {
    /// The deliveries that the worker waits for, oldest first.
    unacknowledged: BTreeMap<Partition, VecDeque<Pieces>>,
    calling: Lanes,
    has_failed: bool,
}

/// One bit for each lane.
type Lanes = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Pieces {
    unsent: Lanes,
    unanswered: Lanes,
}

impl Flights {
    /// How many lanes there can be.
    pub const MOST_LANES: usize = Lanes::BITS as usize;

    /// Takes the next delivery of `partition`, whose changes now wait in these lanes.
    pub fn add(&mut self, partition: Partition, lanes: impl IntoIterator<Item = usize>) {
        let lanes = lanes.into_iter().fold(0, |all, lane| all | 1 << lane);
        let pieces = Pieces { unsent: lanes, unanswered: lanes };
        self.unacknowledged.entry(partition).or_default().push_back(pieces);
    }

    /// Hears that `partition` is opened. A store that has gone back in time can give one
    /// generation twice, and what was read the first time must not acknowledge the second.
    pub fn disown(&mut self, partition: &Partition) {
        self.unacknowledged.remove(partition);
    }

    /// Whether `lane` may begin a call. After a failure none may, since a key's later changes would
    /// overtake those that failed.
    pub fn may_start(&self, lane: usize) -> bool {
        !self.has_failed && self.calling & 1 << lane == 0
    }

    /// `lane` begins a call with all that waits in it.
    pub fn start(&mut self, lane: usize) {
        self.calling |= 1 << lane;
        self.unacknowledged.values_mut().flatten().for_each(|it| it.unsent &= !(1 << lane));
    }

    /// The call of `lane` has succeeded. Gives the partition of each delivery that the worker is now
    /// to hear of, as [`Event::Acknowledged`](crate::Event::Acknowledged).
    pub fn succeeded(&mut self, lane: usize) -> Vec<Partition> {
        self.calling &= !(1 << lane);
        let mut acknowledged = Vec::new();
        self.unacknowledged.retain(|partition, deliveries| {
            deliveries.iter_mut().for_each(|it| it.unanswered &= it.unsent | !(1 << lane));
            while deliveries.pop_front_if(|it| it.unanswered == 0).is_some() {
                acknowledged.push(partition.clone());
            }
            !deliveries.is_empty()
        });
        acknowledged
    }

    /// The call of `lane` has failed.
    pub fn failed(&mut self, lane: usize) {
        self.calling &= !(1 << lane);
        self.has_failed = true;
    }

    /// Whether some call is under way.
    pub fn is_calling(&self) -> bool {
        self.calling != 0
    }

    /// Whether a call has failed.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Whether the worker is now to hear of a failure, after which the driver starts afresh. That
    /// waits for the other calls, since the worker then gives its partitions to a successor.
    pub fn is_given_up(&self) -> bool {
        self.has_failed && !self.is_calling()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Generation, KeyRange};

    fn partition(generation: u64) -> Partition {
        Partition { range: KeyRange::ALL, generation: Generation(generation) }
    }

    fn flying(deliveries: &[(u64, &[usize])]) -> Flights {
        let mut flights = Flights::default();
        for (generation, lanes) in deliveries {
            flights.add(partition(*generation), lanes.iter().copied());
        }
        deliveries.iter().flat_map(|(_, lanes)| *lanes).for_each(|lane| flights.start(*lane));
        flights
    }

    #[test]
    fn a_gap_holds_up_its_own_partition_and_no_other() {
        let mut flights = flying(&[(1, &[0]), (1, &[63]), (2, &[63])]);
        assert_eq!(flights.succeeded(63), [partition(2)]);
        assert_eq!(flights.succeeded(0), [partition(1), partition(1)]);
        assert_eq!(flights, Flights::default());
    }

    #[test]
    fn a_delivery_waits_for_each_of_its_pieces_and_a_call_answers_only_for_what_it_took() {
        let mut flights = flying(&[(1, &[0, 1])]);
        flights.add(partition(1), [0]);
        assert_eq!(flights.succeeded(0), []);
        assert_eq!(flights.succeeded(1), [partition(1)]);
        flights.start(0);
        assert_eq!(flights.succeeded(0), [partition(1)]);
    }

    #[test]
    fn a_failure_stops_every_lane_and_is_told_after_the_other_calls() {
        let mut flights = flying(&[(1, &[0]), (1, &[1]), (1, &[2])]);
        flights.failed(1);
        assert_eq!(flights.succeeded(0), [partition(1)]);
        assert!(!flights.may_start(0) && !flights.may_start(1) && !flights.is_given_up());
        assert_eq!(flights.succeeded(2), []);
        assert!(flights.is_given_up());
    }
}
