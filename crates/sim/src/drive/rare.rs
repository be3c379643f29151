//! The states that only some seeds reach. A simulation that never gets to one proves nothing of it.

use std::fmt;

/// With fewer seeds, a state may be missed by chance.
const ENOUGH_SEEDS: usize = 1_000;

macro_rules! rare_states {
    ($($name:ident $words:literal,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub(super) enum Rare {
            $($name,)*
        }

        const WORDS: &[&str] = &[$($words,)*];
    };
}

rare_states! {
    Merge "a merge opens",
    Repair "a gap is repaired",
    AbandonedMerge "a late close is overtaken by the partitions moving back",
    Takeover "a partition is taken over",
    Lapse "a lease lapses",
    Withheld "a sink gives up a batch because the lease has lapsed",
    LateBatch "a deposed worker's batch arrives",
    Repeat "a change arrives twice",
    CutCall "a sink's call is cut off by a stop or a kill",
    FatalStatus "a status stops a worker",
    BadListing "a listing leaves out a partition",
    BareEnd "a call reaches its end time without a close",
    MixedFleet "a worker with an end time exits beside one without",
    BriefRun "a run ends before its first checkpoint",
    Silence "a silent connection to the store is given up",
    LatePut "a write lands after it was given up",
    Failover "a worker finds the store's server replaced",
    ForgottenMove "the store forgets a part of a move",
    Reclaim "a worker reclaims what the store forgot that it gave up",
    TombstoneExpiry "a tombstone is deleted",
    Stall "a stall is reported",
    Retention "a position falls out of retention",
    Settled "a receipt moves a position on",
    FencedCommit "a fence refuses a commit",
    LateCommit "a commit in doubt arrives before its worker has fenced itself",
    Unregistered "a worker does not hear that it has registered",
    ResumedScan "a scan goes on from the middle of its range",
    CutPack "a scan gets more rows at once than a batch holds",
    LookUp "rows are looked up",
    HangUp "a stream that hung up for want of room calls again",
    Overtaking "a call of the sink ends before one that began earlier",
    FailureAmongCalls "a call of the sink fails while another is under way",
}

pub(super) type Counts = [u64; WORDS.len()];

/// For each rare state, in how many seeds it was reached, and how often in all.
#[derive(Default)]
pub(crate) struct Tally {
    seeds: usize,
    reached: [(usize, u64); WORDS.len()],
}

impl Tally {
    pub(super) fn add(&mut self, counts: &Counts) {
        self.seeds += 1;
        for ((seeds, times), count) in self.reached.iter_mut().zip(counts) {
            (*seeds, *times) = (*seeds + usize::from(*count > 0), *times + count);
        }
    }

    pub(crate) fn is_incomplete(&self) -> bool {
        self.seeds >= ENOUGH_SEEDS && self.reached.iter().any(|(seeds, _)| *seeds == 0)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n{:>7} {:>9}  RARE STATE", "SEEDS", "TIMES")?;
        for ((seeds, times), words) in self.reached.iter().zip(WORDS) {
            writeln!(f, "{seeds:>7} {times:>9}  {words}")?;
        }
        match self.is_incomplete() {
            true => writeln!(f, "INCOMPLETE: {} seeds never reached some of these", self.seeds),
            false => writeln!(f, "{} seeds hold", self.seeds),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_seeds_must_reach_every_state() {
        let (mut tally, mut all_but_one) = (Tally::default(), [1; WORDS.len()]);
        all_but_one[Rare::Reclaim as usize] = 0;
        (1..ENOUGH_SEEDS).for_each(|_| tally.add(&all_but_one));
        assert!(!tally.is_incomplete());
        tally.add(&all_but_one);
        assert!(tally.is_incomplete());
        tally.add(&[1; WORDS.len()]);
        assert!(!tally.is_incomplete());
    }
}
