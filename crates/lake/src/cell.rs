//! What is remembered of one column of one row, so that no change has an effect twice.

use std::ops::RangeInclusive;

use braidstream_acid::Value;

/// Beyond this many, the two oldest deletes are remembered as one that spans both.
const MAX_DELETES: usize = 8;
pub(super) const ALL_TIMESTAMPS: RangeInclusive<i64> = i64::MIN..=i64::MAX;

/// When Bigtable applied a mutation, relative to the others of its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Order {
    pub(super) commit_nanos: i64,
    pub(super) tiebreaker: i64,
    /// Its place within its change.
    pub(super) mutation: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Cell {
    pub(super) value: Value,
    /// The value's timestamp and its write, unless there is none or it was deleted.
    pub(super) written: Option<(i64, Order)>,
    /// Oldest first. Each hides the earlier writes within its timestamps.
    pub(super) deletes: Vec<(Order, RangeInclusive<i64>)>,
}

impl Cell {
    /// Whether such a write is the newest cell.
    pub(super) fn accepts(&self, timestamp: i64, order: Order) -> bool {
        self.written < Some((timestamp, order))
            && !self.deletes.iter().any(|(at, span)| *at > order && span.contains(&timestamp))
    }

    pub(super) fn delete(&mut self, mut span: RangeInclusive<i64>, order: Order) {
        if self.written.is_some_and(|(timestamp, at)| at < order && span.contains(&timestamp)) {
            (self.value, self.written) = (Value::Null, None);
            // Older versions were not kept, and must not come back when they are replayed.
            span = i64::MIN..=*span.end();
        }
        let covers = |(at, wide): &(Order, RangeInclusive<i64>),
                      other: &(Order, RangeInclusive<i64>)| {
            *at >= other.0 && wide.start() <= other.1.start() && other.1.end() <= wide.end()
        };
        let new = (order, span);
        if new.1.is_empty() || self.deletes.iter().any(|known| covers(known, &new)) {
            return;
        }
        self.deletes.retain(|known| !covers(&new, known));
        self.deletes.insert(self.deletes.partition_point(|(at, _)| *at < order), new);
        if self.deletes.len() > MAX_DELETES {
            let (_, oldest) = self.deletes.remove(0);
            let next = &mut self.deletes[0].1;
            *next = *oldest.start().min(next.start())..=*oldest.end().max(next.end());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A write at a timestamp, or a delete from it to another.
    type Step = (i64, Option<i64>);

    fn apply(cell: &mut Cell, steps: &[Step], place: usize) {
        let order = Order { commit_nanos: place as i64, tiebreaker: 0, mutation: 0 };
        match steps[place] {
            (first, Some(last)) => cell.delete(first..=last, order),
            (timestamp, None) if cell.accepts(timestamp, order) => {
                (cell.value, cell.written) = (order.commit_nanos.into(), Some((timestamp, order)));
            }
            _ => {}
        }
    }

    /// The place of the write that shows, after the steps have arrived in this order.
    fn outcome(steps: &[Step], arrivals: &[usize]) -> Value {
        let mut cell = Cell::default();
        arrivals.iter().for_each(|place| apply(&mut cell, steps, *place));
        cell.value
    }

    #[test]
    fn the_newest_timestamp_wins_until_it_is_deleted() {
        let steps = [(10, None), (5, None), (0, Some(9)), (0, Some(99)), (1, None)];
        assert_eq!(outcome(&steps, &[0, 1, 2]), 0.into());
        assert_eq!(outcome(&steps, &[2, 1, 0]), 0.into());
        assert_eq!(outcome(&steps, &[3, 0]), Value::Null);
        assert_eq!(outcome(&steps, &[0, 3, 4, 0, 3]), 4.into());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_replay_has_no_effect(
            steps in prop::collection::vec((0..30_i64, prop::option::of(0..3_i64)), 1..60),
        ) {
            let steps: Vec<Step> = steps.into_iter().map(|(t, span)| (t, span.map(|s| t + s))).collect();
            let mut cell = Cell::default();
            for place in 0..steps.len() {
                apply(&mut cell, &steps, place);
                for earlier in 0..=place {
                    let mut replayed = cell.clone();
                    apply(&mut replayed, &steps, earlier);
                    prop_assert_eq!(&replayed, &cell);
                }
            }
        }
    }
}
