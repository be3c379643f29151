//! The model's steps and states, in words.

use std::fmt;

use braidstream_snapshot::protocol::{Request, Version};
use stateright::Path;

use super::state::{Actor, Fault, File, Offsets, State};
use super::{Action, SnapshotCommit};
use crate::check::Told;

impl Told for SnapshotCommit {
    fn tell(&self, path: Path<State, Action>) -> (Vec<String>, Vec<String>) {
        let standing = path.last_state().to_string().lines().map(str::to_owned).collect();
        (path.into_actions().iter().map(Action::to_string).collect(), standing)
    }
}

fn describe(request: &Request<File>) -> String {
    let at = |verb, version: &Version| {
        format!("{verb} the handle if it is at version {}", version.stamp)
    };
    match request {
        Request::ReadHandle => "reads the handle".to_owned(),
        Request::ReadFile(file) => format!("reads {file}"),
        Request::WriteFile => "merges its offset and writes a new file".to_owned(),
        Request::Shorten => "leaves the older files out of the list".to_owned(),
        Request::ListFiles => "lists the files".to_owned(),
        Request::Swap(version) => at("swaps", version),
        Request::Bump(version) => at("bumps", version),
        Request::Remove(version) => at("drops", version),
        Request::Delete(files) => format!("deletes {}", listed(files)),
        other => format!("asks for {other:?}"),
    }
}

fn listed(items: impl IntoIterator<Item: ToString>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "nothing".to_owned() } else { items.join(" ") }
}

fn letter(author: u8) -> char {
    char::from(b'A' + author)
}

fn authors(offsets: Offsets) -> String {
    listed((0..3).filter(|author| offsets >> author & 1 == 1).map(letter))
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step(actor, request) => write!(f, "{actor} {}", describe(request)),
            Self::Fault(actor, _, Fault::Crash) => write!(f, "{actor} crashes"),
            Self::Fault(actor, _, Fault::FailedWrite) => {
                write!(f, "{actor} fails to write its file")
            }
            Self::Fault(actor, request, Fault::LostReply) => {
                write!(f, "{actor} {}, and the reply is lost", describe(request))
            }
            Self::Fault(actor, request, Fault::LateRequest) => {
                write!(f, "{actor} {}, but the request is held up", describe(request))
            }
            Self::DeliverLateRequest => f.write_str("the request that was held up arrives"),
        }
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Writer(author) => write!(f, "writer {}", letter(*author)),
            Self::Reader => f.write_str("the reader"),
            Self::Collector => f.write_str("the collector"),
        }
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", letter(self.author), self.attempt)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (version, named) = (self.version.stamp, listed(self.named()));
        let files = listed(
            self.files.iter().map(|(file, offsets)| format!("{file}({})", authors(*offsets))),
        );
        let acknowledged = authors(self.acknowledged);
        write!(
            f,
            "handle at version {version} names {named}; files: {files}; acknowledged: {acknowledged}"
        )
    }
}
