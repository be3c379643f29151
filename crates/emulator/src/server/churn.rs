//! Moves partitions at a steady rate.

use std::time::Duration;

use fastrand::Rng;

use super::{Table, Task};
use crate::{Bytes, Layout};

/// How partitions keep moving: by splits, merges, and boundaries that jump, which close several
/// parents into several children.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Churn {
    /// The time between moves.
    pub every: Duration,
    /// With the same seed and the same `keys`, the moves are the same.
    pub seed: u64,
    /// No split makes more partitions than this. 8 unless changed.
    pub max_partitions: usize,
    /// Where boundaries may go. If empty, they go to rows that were written, or else anywhere.
    pub keys: Vec<Bytes>,
}

/// Partitions move until this is dropped.
#[derive(Debug)]
#[must_use = "the churn stops when this is dropped"]
pub struct Churning {
    _task: Task,
}

impl Table {
    /// Keeps the partitions moving. It must be called within a tokio runtime.
    pub fn churn(&self, churn: Churn) -> Churning {
        churn.spawn(self.clone())
    }
}

impl Churn {
    /// One move at this interval.
    pub fn new(every: Duration, seed: u64) -> Self {
        Self { every, seed, max_partitions: 8, keys: Vec::new() }
    }

    fn spawn(self, table: Table) -> Churning {
        let task = tokio::spawn(async move {
            let mut rng = Rng::with_seed(self.seed);
            loop {
                tokio::time::sleep(self.every.max(Duration::from_millis(1))).await;
                table.change(|state| {
                    let key = rng.choice(&self.keys).cloned();
                    let key = key.or_else(|| state.log.random_key(&mut rng));
                    let key = key.unwrap_or_else(|| vec![rng.u8(..)].into());
                    self.step(&mut state.layout, key, &mut rng);
                    tracing::debug!(partitions = ?state.layout, "the partitions moved");
                });
            }
        });
        Churning { _task: Task(task) }
    }

    fn step(&self, layout: &mut Layout, key: Bytes, rng: &mut Rng) {
        let old = rng.choice(layout.boundaries()).cloned();
        let has_room = layout.boundaries().len() + 1 < self.max_partitions;
        let (split, merge) = match rng.u8(..4) {
            _ if old.is_none() => (has_room, false),
            0 | 1 => (has_room, !has_room),
            2 => (false, true),
            _ => (true, true),
        };
        let did_split = split && layout.split(key);
        if let Some(old) = old
            && (merge || !did_split)
        {
            layout.merge(old);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_step_moves_something_within_the_limit() {
        let (churn, mut rng) = (Churn::new(Duration::ZERO, 0), Rng::with_seed(1));
        let (mut layout, mut most) = (Layout::default(), 0);
        for _ in 0..1_000 {
            let before = layout.clone();
            churn.step(&mut layout, vec![rng.u8(..20)].into(), &mut rng);
            assert_ne!(layout, before);
            most = most.max(layout.partitions().len());
        }
        assert_eq!(most, churn.max_partitions);
    }
}
