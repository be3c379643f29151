//! What happened, in the project's words.

use std::fmt;
use std::hash::{Hash, Hasher};

use braidstream_core::rows::{
    ConsumerStage, ConsumerWrite, Destination, Holder, Row, RowKey, ShareState, ShareWrite,
    StreamState, StreamWrite, WorkerWrite, Write,
};
use braidstream_core::{Cursor, Generation, KeyRange, WorkerId};

use super::server::{Place, Server, place_at};

/// The lines so far, if anyone is listening. It is no part of a state.
#[derive(Clone, Debug, Default)]
pub(crate) struct Story(Option<Vec<String>>);

impl Story {
    pub(crate) fn listen(&mut self) {
        self.0 = Some(Vec::new());
    }

    pub(crate) fn tell(&mut self, line: impl FnOnce() -> String) {
        if let Some(lines) = &mut self.0 {
            lines.push(line());
        }
    }

    pub(crate) fn take(&mut self) -> Vec<String> {
        self.0.as_mut().map(std::mem::take).unwrap_or_default()
    }
}

impl PartialEq for Story {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Hash for Story {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// A worker's name: its process, with a prime for each time that it has joined again.
#[derive(Clone, Copy)]
pub(crate) struct Worker(pub(crate) WorkerId);

impl Worker {
    pub(crate) fn first_of(process: usize) -> WorkerId {
        WorkerId((process as u64) << 16)
    }

    pub(crate) fn process(self) -> usize {
        (self.0.0 >> 16) as usize
    }
}

impl fmt::Display for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "worker {}{}", self.process() + 1, "'".repeat(usize::from(self.0.0 as u16)))
    }
}

pub(crate) fn key_name(key: &[u8]) -> impl fmt::Display {
    key.escape_ascii()
}

/// `b@3` is the change to key `b` at place 3 of the log.
pub(crate) fn change(server: &Server, place: Place) -> String {
    format!("{}@{place}", key_name(&server.keys[server.log[place]]))
}

pub(crate) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" ")
}

/// What a write does, to follow a worker's name.
pub(crate) fn deed(write: &Write) -> String {
    let ranges = |shares: &[(KeyRange, Generation)]| list(shares.iter().map(|(range, _)| range));
    match write {
        Write::Stream(range, write) => match write {
            StreamWrite::Lock { generation, .. } => {
                format!("locks {range} at generation {generation}")
            }
            StreamWrite::Claim { generation, .. } => {
                format!("claims {range} from generation {generation}")
            }
            StreamWrite::Store { holder, position, .. } => {
                let verb = match holder {
                    Holder::Worker(_) => "checkpoints",
                    Holder::Released => "releases",
                    Holder::Finished(_) => "finishes",
                };
                format!("{verb} {range} at {}", places(range, &position.cursor))
            }
            StreamWrite::Leave { children, .. } => {
                format!(
                    "marks {range} as leaving for {}",
                    list(children.iter().map(|it| &it.range))
                )
            }
            StreamWrite::Bury { generation } => {
                format!("buries {range} of generation {generation}")
            }
            StreamWrite::Reclaim { generation, .. } => {
                format!("reclaims {range} from generation {generation}")
            }
            StreamWrite::Settle { position, .. } => {
                format!("settles {range} at {}", places(range, &position.cursor))
            }
            StreamWrite::Supersede { .. } => format!("buries the superseded {range}"),
            StreamWrite::Expire { .. } => format!("deletes the tombstone of {range}"),
            other => format!("writes {other:?} to {range}"),
        },
        Write::New(child, write) => match write {
            ShareWrite::Park { share, .. } => format!("parks {share} for {child}"),
            ShareWrite::Leave { shares, to } => {
                format!(
                    "marks {}, parked for {child}, as leaving {}",
                    ranges(shares),
                    destination(to)
                )
            }
            ShareWrite::Bury { shares } => {
                format!("buries {}, once parked for {child}", ranges(shares))
            }
            ShareWrite::Supersede { share, .. } => format!("buries the superseded share {share}"),
            ShareWrite::Expire { share, .. } => format!("deletes the tombstone of share {share}"),
            other => format!("writes {other:?} to the shares of {child}"),
        },
        Write::Consumer(write) => match write {
            ConsumerWrite::Start { start_time, .. } => {
                format!("stores the start record, at {}", place_at(*start_time))
            }
            ConsumerWrite::Started { .. } => "clears the start record".to_owned(),
            ConsumerWrite::Advance { watermark, .. } => {
                format!("raises the watermark to {}", place_at(*watermark))
            }
            ConsumerWrite::RecordMissing(gaps) => format!("records {} gaps", gaps.len()),
            other => format!("writes {other:?}"),
        },
        Write::Worker(id, write) => match write {
            WorkerWrite::Join(_) => "joins".to_owned(),
            WorkerWrite::Expire(_) => format!("deletes the lease of {}", Worker(*id)),
            WorkerWrite::Leave => "gives up its lease".to_owned(),
            _ => "renews its lease".to_owned(),
        },
    }
}

fn destination(to: &Destination) -> String {
    match to {
        Destination::Stream(range) => format!("to be read as {range}"),
        Destination::New(child) => format!("to be parked for {child}"),
    }
}

fn places(range: &KeyRange, cursor: &Cursor) -> String {
    match Server::open(range, cursor) {
        Ok(bookmark) => list(bookmark.places().map(|(_, place)| place)).replace(' ', "/"),
        Err(error) => format!("({error})"),
    }
}

/// One line for each record and lease.
pub(crate) fn rows<'a>(rows: impl IntoIterator<Item = (&'a RowKey, &'a Row)>) -> Vec<String> {
    let mut lines = Vec::new();
    for row in rows {
        match row {
            (_, Row::Consumer(row)) => {
                let starting = matches!(row.stage, ConsumerStage::Starting(_));
                let stage = if starting { "starting" } else { "running" };
                lines.push(format!("consumer: {stage}, watermark {}", place_at(row.watermark)));
            }
            (RowKey::Stream(range), Row::Stream(row)) => {
                lines.push(format!(
                    "{range} generation {}: {}",
                    row.generation,
                    stream_state(range, &row.state)
                ));
            }
            (RowKey::New(child), Row::New(row)) => {
                lines.extend(row.shares.iter().map(|(range, it)| {
                    format!(
                        "{range} for {child} generation {}: {}",
                        it.generation,
                        share_state(&it.state)
                    )
                }))
            }
            (RowKey::Worker(id), _) => lines.push(format!("{} has a lease", Worker(*id))),
            _ => {}
        }
    }
    lines
}

pub(crate) fn stream_state(range: &KeyRange, state: &StreamState) -> String {
    match state {
        StreamState::Held { holder, position } => {
            let holder = match holder {
                Holder::Worker(id) => format!("held by {}", Worker(*id)),
                Holder::Released => "released".to_owned(),
                Holder::Finished(_) => "finished".to_owned(),
            };
            format!("{holder} at {}", places(range, &position.cursor))
        }
        StreamState::Leaving { children, .. } => {
            format!("leaving for {}", list(children.iter().map(|child| &child.range)))
        }
        StreamState::Gone => "gone".to_owned(),
    }
}

pub(crate) fn share_state(state: &ShareState) -> String {
    match state {
        ShareState::Parked(_) => "parked".to_owned(),
        ShareState::Leaving { to, .. } => format!("leaving {}", destination(to)),
        ShareState::Gone => "gone".to_owned(),
    }
}
