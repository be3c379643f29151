//! Replacing the value: read, write a new file, swap the handle, discard the old file.

use super::{Handle, Machine, Outcome, Read, Reply, Request, Seen};

/// Merges one update into the latest value, starting over whenever a rival gets in first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Commit<F> {
    step: Step<F>,
    /// The handle that this attempt builds on.
    base: Option<Seen<F>>,
    /// A swap went unanswered, and we have not seen it land.
    unanswered: bool,
    must_exist: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Step<F> {
    Reading(Read<F>),
    Writing,
    /// The write failed. A collector may have taken the half-written file, after a bump.
    Rechecking,
    Swapping(Handle<F>),
    /// The swap was not confirmed, so only the handle can tell. Even a conflict may be with an
    /// earlier, unanswered try of our own.
    Settling(Handle<F>),
    DiscardingOwn(Vec<F>),
    BackingOff,
    DiscardingOld(Vec<F>),
    Finished(Outcome),
}

impl<F> Commit<F> {
    /// A commit that has not begun. It begins with its first read of the handle.
    pub fn new() -> Self {
        Self { step: Step::Reading(Read::new()), base: None, unanswered: false, must_exist: false }
    }

    /// A commit that starts no table, and so brings back none that was dropped before it began.
    pub fn to_existing() -> Self {
        Self { must_exist: true, ..Self::new() }
    }

    /// Whether the update may be in place, or may have been, although success was not reported.
    pub fn is_in_doubt(&self) -> bool {
        self.unanswered || matches!(self.step, Step::Swapping(_))
    }
}

impl<F> Default for Commit<F> {
    fn default() -> Self {
        Self::new()
    }
}

impl<F: Clone + PartialEq> Commit<F> {
    fn read(&mut self, mut read: Read<F>, reply: Reply<F>) -> Step<F> {
        if let (Request::ReadHandle, Reply::Handle(seen)) = (read.request(), &reply) {
            if self.base.as_ref().is_some_and(|base| seen.was_dropped_since(base)) {
                return Step::Finished(Outcome::Dropped);
            }
            if self.must_exist && !seen.exists() {
                return Step::Finished(Outcome::Absent);
            }
            self.base = Some(seen.clone());
        }
        read.advance(reply);
        match read.request() {
            Request::Finish(Outcome::Done) => Step::Writing,
            Request::Finish(outcome) => Step::Finished(outcome),
            _ => Step::Reading(read),
        }
    }

    fn settle(&mut self, ours: Handle<F>, seen: &Seen<F>) -> Step<F> {
        if ours.current.as_ref().is_some_and(|file| seen.names(file)) {
            self.land(&ours)
        } else if self.is_at_base(seen) {
            // The unanswered swap may still be on its way, so its file has to stay.
            Step::Swapping(ours)
        } else {
            Step::DiscardingOwn(ours.current.into_iter().collect())
        }
    }

    fn land(&mut self, ours: &Handle<F>) -> Step<F> {
        self.unanswered = false;
        let named = self.base.iter().flat_map(Seen::files);
        let old: Vec<F> = named.filter(|file| !ours.others.contains(file)).cloned().collect();
        if old.is_empty() { Step::Finished(Outcome::Done) } else { Step::DiscardingOld(old) }
    }

    fn is_at_base(&self, seen: &Seen<F>) -> bool {
        self.base.as_ref().is_some_and(|base| base.version == seen.version)
    }
}

impl<F: Clone + PartialEq> Machine<F> for Commit<F> {
    fn request(&self) -> Request<F> {
        match &self.step {
            Step::Reading(read) => read.request(),
            Step::Writing => Request::WriteFile,
            Step::Rechecking | Step::Settling(_) => Request::ReadHandle,
            Step::Swapping(_) => {
                Request::Swap(self.base.as_ref().map(|base| base.version).unwrap_or_default())
            }
            Step::DiscardingOwn(files) | Step::DiscardingOld(files) => {
                Request::Discard(files.clone())
            }
            Step::BackingOff => Request::BackOff,
            Step::Finished(outcome) => Request::Finish(*outcome),
        }
    }

    fn advance(&mut self, reply: Reply<F>) {
        self.step = match (self.step.clone(), reply) {
            (Step::Reading(read), reply) => self.read(read, reply),

            (Step::Writing, Reply::Written(ours)) => Step::Swapping(ours),
            (Step::Writing, Reply::Unchanged) => Step::Finished(Outcome::Done),
            (Step::Writing, Reply::Failed) => Step::Rechecking,
            (Step::Rechecking, Reply::Handle(seen)) if self.is_at_base(&seen) => {
                Step::Finished(Outcome::Failed)
            }
            (Step::Rechecking, Reply::Handle(_)) => Step::BackingOff,

            (Step::Swapping(ours), Reply::Done) => self.land(&ours),
            (Step::Swapping(ours), Reply::Conflict) => Step::Settling(ours),
            (Step::Swapping(ours), Reply::Unknown) => {
                self.unanswered = true;
                Step::Settling(ours)
            }
            (Step::Settling(ours), Reply::Handle(seen)) => self.settle(ours, &seen),

            (Step::DiscardingOwn(_), Reply::Done) => Step::BackingOff,
            (Step::BackingOff, Reply::Done) => Step::Reading(Read::new()),
            (Step::DiscardingOld(_), Reply::Done) => Step::Finished(Outcome::Done),
            (unchanged, _) => unchanged,
        };
    }
}
