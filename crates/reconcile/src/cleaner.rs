//! Removing what no longer matters: old tombstones, and records that their keys have left behind.

use std::collections::BTreeSet;
use std::time::Duration;

use braidstream_core::rows::{ShareWrite, StreamWrite, Write};
use braidstream_core::{Chore, WorkerId};

use crate::survey::{Record, Standing, Survey};

/// Deletes tombstones in rounds: those that it noted a lifetime ago go, and it notes the rest. So
/// it needs one timer, and a tombstone lasts between one lifetime and two.
///
/// Runs with an end time may never last that long. So their first round also ends once the workers
/// that were there at its start have gone. One that was only paused, and has lost its lease, may
/// still have a write on its way, which is left to [`bury_superseded`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Cleaner {
    /// The deletes of this round. Each is refused if its record has been replaced since.
    condemned: Vec<Write>,
    /// The time left in this round.
    reprieve: Duration,
    round: Round,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
enum Round {
    #[default]
    NotBegun,
    /// With the other workers that have been there since it began.
    First(Vec<WorkerId>),
    Later,
}

impl Cleaner {
    /// The workers for whose departure the first round waits.
    pub(crate) fn witnesses(&self) -> &[WorkerId] {
        if let Round::First(witnesses) = &self.round { witnesses } else { &[] }
    }

    /// `chores` must already hold every unfinished move of the scan. `others` are the other workers,
    /// if this one has an end time.
    pub(crate) fn expire_tombstones(
        &mut self,
        survey: &Survey,
        others: Option<Vec<WorkerId>>,
        elapsed: Duration,
        lifetime: Duration,
        chores: &mut Vec<Chore>,
    ) {
        self.reprieve = self.reprieve.saturating_sub(elapsed);
        if self.round == Round::NotBegun {
            self.next_round(survey, lifetime, chores);
            self.round = others.clone().map_or(Round::Later, Round::First);
        }
        let is_unwitnessed = match (&mut self.round, others) {
            (Round::First(witnesses), Some(others)) => {
                witnesses.retain(|id| others.contains(id));
                witnesses.is_empty()
            }
            _ => false,
        };
        if is_unwitnessed || self.reprieve.is_zero() {
            self.next_round(survey, lifetime, chores);
            self.round = Round::Later;
        }
    }

    fn next_round(&mut self, survey: &Survey, lifetime: Duration, chores: &mut Vec<Chore>) {
        // Anyone may still repeat step 2 of an unfinished move, and only the tombstone refuses it.
        let awaited: BTreeSet<_> = chores
            .iter()
            .filter_map(|chore| if let Chore::Finish(it) = chore { Some(it) } else { None })
            .flat_map(|unfinished| unfinished.arrivals.iter().map(Write::key))
            .collect();
        let tombstones = survey.records().iter().filter(|it| matches!(it.standing, Standing::Gone));
        let noted = tombstones.map(expiry).filter(|it| !awaited.contains(&it.key())).collect();
        let due = std::mem::replace(&mut self.condemned, noted);
        chores.extend(due.into_iter().filter(|it| !awaited.contains(&it.key())).map(Chore::Record));
        self.reprieve = lifetime;
    }
}

/// The backstop for a write that came even later than its tombstone's expiry, and for the rows
/// that a paused worker wrote after a reset.
pub(crate) fn bury_superseded(survey: &Survey, chores: &mut Vec<Chore>) {
    for record in survey.superseded() {
        if matches!(record.standing, Standing::Held(..) | Standing::Parked(_)) {
            let (range, generation) = (record.range.clone(), record.generation);
            chores.push(Chore::Record(match record.child.cloned() {
                Some(child) => {
                    Write::New(child, ShareWrite::Supersede { share: range, generation })
                }
                None => Write::Stream(range, StreamWrite::Supersede { generation }),
            }));
        }
    }
}

fn expiry(tombstone: &Record) -> Write {
    let (range, generation) = (tombstone.range.clone(), tombstone.generation);
    match tombstone.child.cloned() {
        Some(child) => Write::New(child, ShareWrite::Expire { share: range, generation }),
        None => Write::Stream(range, StreamWrite::Expire { generation }),
    }
}
