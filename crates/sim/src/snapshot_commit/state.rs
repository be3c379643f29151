//! The actors, and the two modelled stores that answer them.

use std::collections::BTreeMap;

use braidstream_snapshot::protocol::{
    Collect, Commit, Handle, Machine, Outcome, Read, Reply, Request, Seen, Trim, Version,
};

use super::Flaw;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Actor {
    Writer(u8),
    Reader,
    Collector,
}

pub(super) const ACTORS: [Actor; 4] =
    [Actor::Writer(0), Actor::Writer(1), Actor::Reader, Actor::Collector];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Scene {
    NewTable,
    OldTable,
    /// An old table, whose writers must not bring it back.
    MustExist,
    /// An old table whose handle keeps its earlier files, as Fluss's list does.
    List,
}

/// Writer 0 writes A1, A2 and so on. The old table starts with C1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct File {
    pub(super) author: u8,
    pub(super) attempt: u8,
}

/// The authors whose offsets a snapshot holds, one bit each.
pub(super) type Offsets = u8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fault {
    Crash,
    LostReply,
    LateRequest,
    FailedWrite,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Job {
    Commit(Commit<File>),
    Read(Read<File>),
    Collect(Collect<File>),
    Trim(Trim<File>),
    Over,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Process {
    pub(super) job: Job,
    /// What it last read.
    offsets: Offsets,
    /// The files of the list that it last read, oldest first.
    listed: Vec<File>,
    files_written: u8,
    /// Whether the table had been dropped, and what had been acknowledged, at its first step.
    pub(super) began: Option<(bool, Offsets)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct HandleWrite {
    request: Request<File>,
    pub(super) file: Option<File>,
    kept: Vec<File>,
    is_commit: bool,
    must_not_outlive_drop: bool,
}

/// Things that the properties ask about, noted in the step in which they happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Event {
    ReadFailed,
    StaleRead,
    Resurrection,
    LandedTwice,
    CommitDropped,
    FileVanished,
    LateSwapLanded,
    CollectedUnderWriter,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct State {
    pub(super) scene: Scene,
    pub(super) version: Version,
    pub(super) handle: Option<File>,
    /// The earlier files of a list.
    pub(super) kept: Vec<File>,
    pub(super) files: BTreeMap<File, Offsets>,
    pub(super) late: Option<HandleWrite>,
    pub(super) processes: [Process; 4],
    pub(super) has_had_fault: bool,
    pub(super) was_dropped: bool,
    /// Since the drop, if there was one.
    pub(super) acknowledged: Offsets,
    pub(super) event: Option<Event>,
}

impl Actor {
    fn index(self) -> usize {
        match self {
            Self::Writer(number) => number.into(),
            Self::Reader => 2,
            Self::Collector => 3,
        }
    }
}

impl Process {
    fn new(job: Job) -> Self {
        Self { job, offsets: 0, listed: Vec::new(), files_written: 0, began: None }
    }

    fn request(&self) -> Option<Request<File>> {
        match &self.job {
            Job::Commit(machine) => Some(machine.request()),
            Job::Read(machine) => Some(machine.request()),
            Job::Collect(machine) => Some(machine.request()),
            Job::Trim(machine) => Some(machine.request()),
            Job::Over => None,
        }
    }

    fn advance(&mut self, reply: Reply<File>) {
        match &mut self.job {
            Job::Commit(machine) => machine.advance(reply),
            Job::Read(machine) => machine.advance(reply),
            Job::Collect(machine) => machine.advance(reply),
            Job::Trim(machine) => machine.advance(reply),
            Job::Over => {}
        }
    }

    /// The handle that its next swap installs. A trim keeps only the last file.
    fn next_handle(&self, actor: Actor) -> Handle<File> {
        let Actor::Writer(author) = actor else {
            return Handle { current: self.listed.last().copied(), others: Vec::new() };
        };
        let current = Some(File { author, attempt: self.files_written });
        Handle { current, others: self.listed.clone() }
    }
}

impl State {
    pub(super) fn new(scene: Scene, collector: Job, flaw: Flaw) -> Self {
        let handle = (scene != Scene::NewTable).then_some(File { author: 2, attempt: 1 });
        let offsets = handle.map_or(0, |file| 1 << file.author);
        let must_exist = scene == Scene::MustExist && flaw != Flaw::TheTableNeedNotExist;
        let writer = || Job::Commit(if must_exist { Commit::to_existing() } else { Commit::new() });
        Self {
            scene,
            version: Version::default(),
            handle,
            kept: Vec::new(),
            files: handle.map(|file| (file, offsets)).into_iter().collect(),
            late: None,
            processes: [writer(), writer(), Job::Read(Read::new()), collector].map(Process::new),
            has_had_fault: false,
            was_dropped: false,
            acknowledged: offsets,
            event: None,
        }
    }

    pub(super) fn named(&self) -> impl Iterator<Item = &File> {
        self.kept.iter().chain(&self.handle)
    }

    fn process(&mut self, actor: Actor) -> &mut Process {
        &mut self.processes[actor.index()]
    }

    pub(super) fn request(&self, actor: Actor) -> Option<Request<File>> {
        self.processes[actor.index()].request()
    }

    pub(super) fn step(&mut self, actor: Actor, flaw: Flaw) -> Option<()> {
        let reply = self.serve(actor, flaw)?;
        self.reply(actor, reply);
        Some(())
    }

    pub(super) fn suffer(&mut self, actor: Actor, fault: Fault, flaw: Flaw) -> Option<()> {
        self.has_had_fault = true;
        match fault {
            Fault::Crash => *self.process(actor) = Process::new(Job::Over),
            Fault::LostReply => _ = self.serve(actor, flaw)?,
            Fault::LateRequest => self.late = self.handle_write(actor),
            Fault::FailedWrite => {}
        }
        self.reply(actor, if fault == Fault::FailedWrite { Reply::Failed } else { Reply::Unknown });
        Some(())
    }

    /// Plays the two stores.
    fn serve(&mut self, actor: Actor, flaw: Flaw) -> Option<Reply<File>> {
        let now = (self.was_dropped, if actor == Actor::Reader { self.acknowledged } else { 0 });
        self.process(actor).began.get_or_insert(now);
        Some(match self.request(actor)? {
            Request::ReadHandle => {
                let lists = self.scene == Scene::List && actor != Actor::Reader;
                let listed = self.named().filter(|_| lists).copied().collect();
                let process = self.process(actor);
                (process.offsets, process.listed) = (0, listed);
                let naming = |file| Handle { current: Some(file), others: self.kept.clone() };
                Reply::Handle(Seen { version: self.version, handle: self.handle.map(naming) })
            }
            Request::ReadFile(file) => match self.files.get(&file) {
                Some(&offsets) => {
                    self.process(actor).offsets = offsets;
                    Reply::Done
                }
                None => {
                    self.event = Some(Event::FileVanished);
                    Reply::Failed
                }
            },
            Request::WriteFile => {
                let process = self.process(actor);
                let (offsets, own) = (std::mem::take(&mut process.offsets), 1 << actor.index());
                if offsets & own != 0 && flaw != Flaw::RepeatsAreNotRecognised {
                    return Some(Reply::Unchanged);
                }
                process.files_written += 1;
                let handle = process.next_handle(actor);
                self.files.insert(handle.current?, offsets | own);
                Reply::Written(handle)
            }
            Request::Shorten if self.process(actor).listed.len() < 2 => Reply::Unchanged,
            Request::Shorten => Reply::Written(self.process(actor).next_handle(actor)),
            Request::ListFiles => Reply::Listed(self.files.keys().copied().collect()),
            Request::Delete(files) => {
                let is_about_to_swap = |file: &File| {
                    ACTORS
                        .iter()
                        .filter_map(|&actor| self.handle_write(actor))
                        .any(|write| write.file == Some(*file))
                };
                self.event =
                    files.iter().any(is_about_to_swap).then_some(Event::CollectedUnderWriter);
                self.files.retain(|file, _| !files.contains(file));
                Reply::Done
            }
            _ => self.write_handle(&self.handle_write(actor)?, flaw),
        })
    }

    fn handle_write(&self, actor: Actor) -> Option<HandleWrite> {
        let process = &self.processes[actor.index()];
        let request = process.request()?;
        let Handle { current: file, others: kept } = process.next_handle(actor);
        let is_write = matches!(request, Request::Swap(_) | Request::Bump(_) | Request::Remove(_));
        is_write.then(|| HandleWrite {
            request,
            file,
            kept,
            is_commit: matches!(actor, Actor::Writer(_)),
            must_not_outlive_drop: self.scene == Scene::MustExist
                || matches!(process.began, Some((false, _))),
        })
    }

    pub(super) fn write_handle(&mut self, write: &HandleWrite, flaw: Flaw) -> Reply<File> {
        match write.request {
            Request::Swap(expected)
                if expected == self.version || flaw == Flaw::SwapIgnoresTheVersion =>
            {
                let own = write.file.filter(|_| write.is_commit).map_or(0, |it| 1 << it.author);
                self.event = if self.was_dropped && write.must_not_outlive_drop {
                    Some(Event::Resurrection)
                } else {
                    (self.stored() & own != 0).then_some(Event::LandedTwice)
                };
                (self.handle, self.kept) = (write.file, write.kept.clone());
            }
            Request::Bump(_) if flaw == Flaw::CollectorDoesNotBump => return Reply::Done,
            Request::Bump(expected) if expected == self.version => {}
            Request::Remove(expected) if expected == self.version => {
                self.version.drops += u64::from(flaw != Flaw::DropsAreNotCounted);
                (self.handle, self.acknowledged, self.was_dropped) = (None, 0, true);
            }
            _ => return Reply::Conflict,
        }
        self.version.stamp += 1;
        Reply::Done
    }

    /// Also takes the steps that need no turn of their own. A background delete happens at once,
    /// which is when it can do the most harm.
    fn reply(&mut self, actor: Actor, reply: Reply<File>) {
        self.process(actor).advance(reply);
        match self.request(actor) {
            Some(Request::BackOff) => self.reply(actor, Reply::Done),
            Some(Request::Discard(files)) => {
                self.files.retain(|file, _| !files.contains(file));
                self.reply(actor, Reply::Done);
            }
            Some(Request::Finish(outcome)) => self.finish(actor, outcome),
            _ => {}
        }
    }

    fn finish(&mut self, actor: Actor, outcome: Outcome) {
        let process = std::mem::replace(self.process(actor), Process::new(Job::Over));
        let (was_dropped, acknowledged) = process.began.unwrap_or_default();
        let is_same_table = was_dropped == self.was_dropped;
        match (actor, outcome) {
            (Actor::Writer(author), Outcome::Done) if is_same_table => {
                self.acknowledged |= 1 << author
            }
            (Actor::Writer(_), Outcome::Dropped) => self.event = Some(Event::CommitDropped),
            (Actor::Reader, Outcome::Failed) => self.event = Some(Event::ReadFailed),
            (Actor::Reader, _) if is_same_table && acknowledged & !process.offsets != 0 => {
                self.event = Some(Event::StaleRead);
            }
            _ => {}
        }
    }

    fn stored(&self) -> Offsets {
        self.handle.and_then(|file| self.files.get(&file)).copied().unwrap_or(0)
    }

    pub(super) fn holds_what_was_acknowledged(&self) -> bool {
        self.acknowledged & !self.stored() == 0
    }

    /// Once everyone is done, one more collection must leave only the handle's files.
    pub(super) fn can_be_cleaned(&self, flaw: Flaw) -> bool {
        if self.processes.iter().any(|process| process.job != Job::Over) {
            return true;
        }
        let mut state = self.clone();
        state.process(Actor::Collector).job = Job::Collect(Collect::garbage());
        while state.step(Actor::Collector, flaw).is_some() {}
        state.files.keys().all(|file| state.named().any(|named| named == file))
    }
}
