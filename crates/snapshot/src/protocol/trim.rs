//! Making a handle name fewer files: read, swap in a shorter handle, discard what it left out.

use super::{Machine, Outcome, Reply, Request, Seen, Version};

/// Shortens a handle's list, and writes no file.
///
/// A swap that is not confirmed just starts over, since a list that is short stays as it is. If
/// that swap did land, the files that it left out are the collector's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trim<F>(Step<F>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
enum Step<F> {
    #[default]
    Reading,
    Shortening(Seen<F>),
    Swapping {
        base: Version,
        left_out: Vec<F>,
    },
    Discarding(Vec<F>),
    BackingOff,
    Finished,
}

impl<F> Trim<F> {
    /// A trim that has not begun.
    pub fn new() -> Self {
        Self(Step::Reading)
    }
}

impl<F: Clone + PartialEq> Machine<F> for Trim<F> {
    fn request(&self) -> Request<F> {
        match &self.0 {
            Step::Reading => Request::ReadHandle,
            Step::Shortening(_) => Request::Shorten,
            Step::Swapping { base, .. } => Request::Swap(*base),
            Step::Discarding(files) => Request::Discard(files.clone()),
            Step::BackingOff => Request::BackOff,
            Step::Finished => Request::Finish(Outcome::Done),
        }
    }

    fn advance(&mut self, reply: Reply<F>) {
        self.0 = match (&self.0, reply) {
            (Step::Reading, Reply::Handle(seen)) => Step::Shortening(seen),
            (Step::Shortening(seen), Reply::Written(shorter)) => {
                let kept = Seen { version: seen.version, handle: Some(shorter) };
                let left_out = seen.files().filter(|file| !kept.names(file)).cloned().collect();
                Step::Swapping { base: seen.version, left_out }
            }
            (Step::Swapping { left_out, .. }, Reply::Done) => Step::Discarding(left_out.clone()),
            (Step::Swapping { .. }, Reply::Conflict | Reply::Unknown) => Step::BackingOff,
            (Step::BackingOff, Reply::Done) => Step::Reading,
            (Step::Shortening(_), Reply::Unchanged) | (Step::Discarding(_), Reply::Done) => {
                Step::Finished
            }
            _ => return,
        };
    }
}
