//! The protocols, as state machines without I/O. Only drivers and model checkers need this module.
//!
//! A driver asks a [`Machine`] for its [`Request`], carries it out, and hands back the [`Reply`],
//! until the request is [`Request::Finish`]. It may stop for good at any point. Contents never
//! pass through a machine: it deals in versions, and in file names of any type `F`.
//!
//! Three rules keep every file that a handle names in place:
//!
//! 1. A writer reads the handle, then writes a file under a name that is never used again, then
//!    swaps the handle only if it is still at the version that was read.
//! 2. So a file that exists at one version, and is not named at a later one, will never be named.
//!    Only such files are deleted.
//! 3. A reader that misses a file reads the handle again, and fails only if it has not moved on.

mod collect;
mod commit;
mod read;
mod trim;

pub use collect::Collect;
pub use commit::Commit;
pub use read::Read;
pub use trim::Trim;

/// What a write to a handle is conditional on. A handle that does not exist has a version too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Version {
    /// Changes with every swap, bump and removal, and never comes back.
    pub stamp: u64,
    /// How often the handle has been removed.
    pub drops: u64,
    /// Tells apart the lives of whatever holds the handle, where other programs may delete that.
    pub parent: Option<u64>,
}

/// The files that a handle names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Handle<F> {
    /// The file with the latest value. There is none if the value is inline.
    pub current: Option<F>,
    /// Files that the handle keeps besides.
    pub others: Vec<F>,
}

/// One read of a handle.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Seen<F> {
    /// Its version.
    pub version: Version,
    /// What it names, if it exists.
    pub handle: Option<Handle<F>>,
}

impl<F: PartialEq> Seen<F> {
    /// The file with the latest value.
    pub fn current(&self) -> Option<&F> {
        self.handle.as_ref()?.current.as_ref()
    }

    /// Every file that must stay.
    pub fn files(&self) -> impl Iterator<Item = &F> {
        self.handle.iter().flat_map(|handle| handle.current.iter().chain(&handle.others))
    }

    fn names(&self, file: &F) -> bool {
        self.files().any(|named| named == file)
    }

    /// Without a handle, a table exists if another program keeps it and we have not dropped it.
    fn exists(&self) -> bool {
        self.handle.is_some() || (self.version.parent.is_some() && self.version.drops == 0)
    }

    fn was_dropped_since(&self, earlier: &Self) -> bool {
        self.version.drops != earlier.version.drops
            || (earlier.version.parent.is_some() && self.version.parent != earlier.version.parent)
            || (earlier.handle.is_some() && self.handle.is_none())
    }
}

/// What a machine needs done next.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Request<F> {
    /// Read the handle, seeing every write that finished before. Reply [`Reply::Handle`].
    ReadHandle,
    /// Read and verify this file. Reply [`Reply::Done`] or [`Reply::Failed`].
    ReadFile(F),
    /// Merge the update into what was last read, and write the result durably under a fresh name.
    /// Reply [`Reply::Written`], [`Reply::Unchanged`] or [`Reply::Failed`].
    WriteFile,
    /// List the files that may be collected. Reply [`Reply::Listed`].
    ListFiles,
    /// If the handle is at this version, make it name the file just written.
    /// Reply [`Reply::Done`], [`Reply::Conflict`] or [`Reply::Unknown`].
    Swap(Version),
    /// If the handle is at this version, change only its version. Reply as to a swap.
    Bump(Version),
    /// If the handle is at this version, remove it and count a drop. Reply as to a swap.
    Remove(Version),
    /// Delete these files. Reply [`Reply::Done`].
    Delete(Vec<F>),
    /// Start deleting these files, and reply [`Reply::Done`] at once. Failures do not matter.
    Discard(Vec<F>),
    /// Wait a random moment, so that rivals fall out of step. Reply [`Reply::Done`].
    BackOff,
    /// Nothing is left to do.
    Finish(Outcome),
    /// Leave files out of the handle that was last read, for the next swap to install.
    /// Reply [`Reply::Written`] or [`Reply::Unchanged`].
    Shorten,
}

/// What came of a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reply<F> {
    /// It succeeded.
    Done,
    /// The file could not be read or written.
    Failed,
    /// The handle as it is.
    Handle(Seen<F>),
    /// The file is durable, and the swap will install this handle.
    Written(Handle<F>),
    /// The update changes nothing, so no file was written.
    Unchanged,
    /// The files.
    Listed(Vec<F>),
    /// The handle was at another version.
    Conflict,
    /// No answer came. The write may have happened, or may happen later.
    Unknown,
}

/// How a machine ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It did its job.
    Done,
    /// The last [`Reply::Failed`] stands: no race explains it.
    Failed,
    /// The handle was removed after the commit began.
    Dropped,
    /// The commit was only for a table that exists, and found none.
    Absent,
}

/// One run of a protocol.
pub trait Machine<F> {
    /// What to do next. It stays the same until [`advance`](Self::advance) is given its reply.
    fn request(&self) -> Request<F>;

    /// Takes the reply to the current request. A reply that does not fit it changes nothing.
    fn advance(&mut self, reply: Reply<F>);
}

#[cfg(test)]
mod stories;
