//! What the world must come to once faults stop.

use braidstream_core::Partition;
use braidstream_core::rows::{ConsumerStage, Row, ShareState, StreamState};

use super::World;
use super::story::change;

impl World {
    /// Why the world has not converged, or `None` if it has.
    pub(crate) fn unsettled(&self) -> Option<String> {
        let limit = self.server.limit(self.end);
        let missing = |key| self.ledger.first_missing(&self.server, &self.table, key, limit);
        let undelivered = || {
            let place = (0..self.server.keys.len()).find_map(missing)?;
            Some(format!("{} never reaches the sink", change(&self.server, place)))
        };
        if self.end.is_some() {
            let all_gone = self.finished && self.live().next().is_none();
            return undelivered()
                .or_else(|| (!all_gone).then(|| "the workers never exit".to_owned()));
        }
        let is_ending = self.live().any(|(_, process)| process.end.is_some());
        (is_ending.then(|| "the worker with an end time never exits".to_owned()))
            .or_else(|| self.unstreamed())
            .or_else(|| self.leftover())
            .or_else(undelivered)
            .or_else(|| self.unbalanced())
    }

    fn unstreamed(&self) -> Option<String> {
        let is_streamed = |range: &_| {
            let Some(row) = self.table.stream(range) else { return false };
            let partition = Partition { range: range.clone(), generation: row.generation };
            self.live().any(|(_, process)| {
                row.position_held_by(process.worker.id()).is_some()
                    && process.streams.contains_key(&partition)
            })
        };
        let range = self.server.layout.partitions().into_iter().find(|it| !is_streamed(it))?;
        Some(format!("nobody ever streams {range}"))
    }

    fn leftover(&self) -> Option<String> {
        let mut streams = self.table.streams();
        let stale = streams.any(|(range, row)| {
            row.state != StreamState::Gone && !self.server.layout.contains(range)
        });
        let moving = self.table.rows().any(|(_, row)| match row {
            Row::Consumer(row) => row.stage != ConsumerStage::Running,
            Row::New(row) => row.shares.values().any(|share| share.state != ShareState::Gone),
            _ => false,
        });
        (stale || moving).then(|| "more than tombstones remains beside the partitions".to_owned())
    }

    fn unbalanced(&self) -> Option<String> {
        let counts = || self.live().map(|(_, process)| process.streams.len());
        let (least, most) = (counts().min()?, counts().max()?);
        (most > least + 1)
            .then(|| format!("one worker keeps {most} partitions, and another {least}"))
    }
}
