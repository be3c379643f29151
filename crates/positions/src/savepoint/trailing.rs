//! The positions of an exactly-once consumer that may trail what has been committed. No I/O.

use std::collections::BTreeMap;

use braidstream_core::rows::{Holder, Scan, StreamRow, StreamState};

use crate::KeyRange;

/// The rows that workers held at the first scan, each as it was last seen, and whether it has been
/// checkpointed since. That checkpoint may have begun before the scan, but the next cannot have.
pub(super) struct Trailing(BTreeMap<KeyRange, (StreamRow, bool)>);

impl Trailing {
    pub(super) fn of(scan: &Scan) -> Self {
        let held = scan.streams.iter().filter(|(_, row)| is_held(scan, row));
        Self(held.map(|(range, row)| (range.clone(), (row.clone(), false))).collect())
    }

    pub(super) fn update(&mut self, scan: &Scan) {
        let before = std::mem::take(&mut self.0);
        for (range, row) in scan.streams.iter().filter(|(_, row)| is_held(scan, row)) {
            match before.get(range).filter(|(old, _)| old.generation == row.generation) {
                Some(same) if same.0 == *row => self.0.insert(range.clone(), same.clone()),
                Some((_, false)) => self.0.insert(range.clone(), (row.clone(), true)),
                _ => None,
            };
        }
    }

    pub(super) fn trails(&self) -> bool {
        !self.0.is_empty()
    }
}

/// An owner without a lease has been settled.
fn is_held(scan: &Scan, row: &StreamRow) -> bool {
    let StreamState::Held { holder: Holder::Worker(owner), .. } = row.state else { return false };
    scan.workers.iter().any(|(id, _)| *id == owner)
}

#[cfg(test)]
mod tests {
    use braidstream_core::Position;
    use braidstream_core::rows::WorkerRow;

    use super::*;
    use crate::{Generation, Timestamp, WorkerId};

    /// One row, at this generation and time, of this worker. Only worker 1 has a lease.
    fn scan((generation, micros, owner): (u64, i64, u64)) -> Scan {
        let (holder, position) =
            (Holder::Worker(WorkerId(owner)), Position::at(Timestamp::from_micros(micros)));
        let state = StreamState::Held { holder, position };
        let mut scan = Scan::default();
        scan.streams.push((KeyRange::ALL, StreamRow { generation: Generation(generation), state }));
        scan.workers.push((WorkerId(1), WorkerRow::new("".into(), Default::default())));
        scan
    }

    #[test]
    fn a_position_trails_until_two_checkpoints_or_a_hand_over() {
        for (rows, trails) in [
            (&[(1, 0, 1), (1, 0, 1), (1, 5, 1), (1, 5, 1)][..], true),
            (&[(1, 0, 1), (1, 5, 1), (1, 5, 1), (1, 9, 1)], false),
            (&[(1, 0, 1), (2, 0, 1)], false),
            (&[(1, 0, 2)], false),
        ] {
            let mut trailing = Trailing::of(&scan(rows[0]));
            rows[1..].iter().for_each(|row| trailing.update(&scan(*row)));
            assert_eq!(trailing.trails(), trails, "{rows:?}");
        }
    }
}
