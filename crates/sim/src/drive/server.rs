//! The modelled Bigtable: the emulator's layout and tokens, behind the shipped client's retries.
//!
//! Each key is written at a steady pace, so the log need not be kept. A change's *place* is its
//! commit time in microseconds: its millisecond, and its key's number.

use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use braidstream::ports::{Record, Request};
use braidstream::{Bytes, Change, KeyRange, StreamError, Timestamp};
use braidstream_bigtable::calls::{Call, Calls, Code, Failure, History};
use braidstream_core::Close;
use braidstream_emulator::{Bookmark, Layout};
use fastrand::Rng;
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::time::sleep;

use super::plot::{Plot, Theme, millis};
use super::rare::Rare;
use super::world::{State, World, timestamp};
use crate::world::story::list;

/// A worker may give up on any other status.
const PASSING: [Code; 7] = [
    Code::Cancelled,
    Code::Unknown,
    Code::DeadlineExceeded,
    Code::ResourceExhausted,
    Code::Aborted,
    Code::Internal,
    Code::Unavailable,
];

/// Writes to one key at `phase` milliseconds, and every `period` from then on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Writer {
    pub(super) phase: u64,
    pub(super) period: u64,
}

pub(super) struct Server {
    pub(super) keys: Vec<Bytes>,
    pub(super) writers: Vec<Option<Writer>>,
    pub(super) layout: Layout,
    pub(super) troubles: Vec<(Trouble, Until)>,
}

pub(super) type Until = Duration;

#[derive(Clone, Debug)]
pub(super) enum Trouble {
    /// The next call for this key ends so.
    Once(usize, Code),
    /// Every call for this key does.
    Burst(usize, Code),
    /// Calls end with OK, far from any end time.
    Cuts,
    /// The stream of this key sends nothing.
    Silence(usize),
    /// Listings leave out the first partition.
    Gap,
}

impl Server {
    pub(super) fn new(plot: &Plot, random: &mut Rng) -> Self {
        let keys: Vec<Bytes> =
            (0..plot.writers.len()).map(|it| format!("{it:02}").into()).collect();
        let has_hot_key = matches!(plot.theme, Theme::Crowd | Theme::StuckSink);
        let layout =
            Layout::new(keys[1..].iter().filter(|_| has_hot_key || random.bool()).cloned());
        Self { keys, writers: plot.writers.clone(), layout, troubles: Vec::new() }
    }

    pub(super) fn keys_in(&self, range: &KeyRange) -> Range<usize> {
        let first = self.keys.partition_point(|key| key < range.start());
        first..self.keys.partition_point(|key| range.end().is_after(key))
    }

    /// The place of the first change to `key` at or after `place`.
    pub(super) fn change_from(&self, key: usize, place: u64) -> Option<u64> {
        let Writer { phase, period } = self.writers[key]?;
        let first = phase * 1_000 + key as u64;
        Some(first + place.saturating_sub(first).next_multiple_of(period * 1_000))
    }

    /// The first change that a stream at `bookmark` still has to send.
    fn next_change(&self, bookmark: &Bookmark) -> Option<u64> {
        let from = |key| self.change_from(key, bookmark.place_of(&self.keys[key])?);
        self.keys_in(bookmark.range()).filter_map(from).min()
    }
}

pub(super) fn key_at(place: u64) -> usize {
    (place % 1_000) as usize
}

pub(super) fn place_at(time: Timestamp) -> u64 {
    time.as_micros().try_into().unwrap_or(0)
}

fn time_at(place: u64) -> Timestamp {
    Timestamp::from_micros(place as i64)
}

/// One process's way to the server.
#[derive(Clone)]
pub(super) struct Client {
    pub(super) world: World,
    pub(super) host: usize,
    pub(super) history: Arc<History>,
}

impl Client {
    pub(super) async fn travel(&self) {
        let latency = self.world.state().plot.server_latency;
        sleep(latency).await;
    }
}

impl Calls for Client {
    type Call = Stream;

    fn name_of(&self, table: &str) -> Result<String, StreamError> {
        Ok(table.to_owned())
    }

    fn history(&self) -> &History {
        &self.history
    }

    async fn list(&self, _: &str) -> Result<Vec<KeyRange>, Failure> {
        self.travel().await;
        let mut state = self.world.state();
        state.refuse(self.host, &KeyRange::ALL)?;
        let mut partitions = state.server.layout.partitions();
        if state.trouble(|trouble| matches!(trouble, Trouble::Gap)).is_some() {
            state.reach(Rare::BadListing);
            partitions.remove(0);
        }
        Ok(partitions)
    }

    async fn open(&self, _: Arc<str>, request: Request) -> Result<Stream, Failure> {
        self.travel().await;
        let mut state = self.world.state();
        let refused = |why: &str| Failure::of_status(Code::InvalidArgument, why, "", true);
        let bookmark = Bookmark::open(&request.range, &request.cursor, place_at);
        let bookmark = bookmark.map_err(|bad| refused(&bad.to_string()))?;
        if time_at(bookmark.lowest()) < timestamp(state.now().saturating_sub(state.plot.retention))
        {
            state.reach(Rare::Retention);
            state.hosts[self.host].may_fail = state.plot.theme == Theme::Overrun;
            return Err(refused("the token is past retention"));
        }
        state.tell(|it| format!("{} opens {} at {bookmark}", it.hosts[self.host], request.range));
        let session = Session {
            host: self.host,
            bookmark,
            end: request.end_time.map_or(u64::MAX, |end| place_at(end) + 1),
            heartbeat: request.heartbeat,
            next_heartbeat: state.now() + request.heartbeat,
            is_closing: false,
        };
        let records = futures::stream::unfold((session, self.world.clone()), async |mut both| {
            loop {
                let next = both.0.next(&mut both.1.state());
                match next {
                    Next::Wait(span) => sleep(span).await,
                    Next::Send(sent) => return Some((sent?, both)),
                }
            }
        });
        Ok(Stream(records.boxed()))
    }
}

pub(super) struct Stream(BoxStream<'static, Result<Record, Failure>>);

impl Call for Stream {
    fn poll_record(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Record>, Failure>> {
        self.0.poll_next_unpin(cx).map(Option::transpose)
    }
}

/// One call. It looks at the table only when it is polled, so closes are not queued.
struct Session {
    host: usize,
    bookmark: Bookmark,
    /// The first place after the request's end time.
    end: u64,
    heartbeat: Duration,
    next_heartbeat: Duration,
    /// Whether it has noticed that its range is no partition, and has taken its time to say so.
    is_closing: bool,
}

enum Next {
    Wait(Duration),
    /// `None` ends the call with OK.
    Send(Option<Result<Record, Failure>>),
}

impl Session {
    fn next(&mut self, state: &mut State) -> Next {
        let (range, now) = (self.bookmark.range().clone(), state.now());
        let keys = state.server.keys_in(&range);
        if let Err(failure) = state.refuse(self.host, &range) {
            return Next::Send(Some(Err(failure)));
        } else if let Some((_, until)) =
            state.trouble(|it| matches!(it, Trouble::Silence(key) if keys.contains(key)))
        {
            return Next::Wait(until - now);
        } else if state.trouble(|it| matches!(it, Trouble::Cuts)).is_some() && state.one_in(3) {
            return Next::Send(None);
        }

        let was_closing = std::mem::take(&mut self.is_closing);
        if state.server.layout.contains(&range) {
            if was_closing {
                state.reach(Rare::AbandonedMerge);
            }
            self.read(state)
        } else if was_closing {
            let children = state.server.layout.close(&self.bookmark);
            let names = || list(children.iter().map(|child| &child.range));
            state.tell(|it| {
                format!("{} is told: {range} goes on in {}", it.hosts[self.host], names())
            });
            Next::Send(Some(Ok(Record::Close(Close::Moved(children)))))
        } else {
            self.is_closing = true;
            Next::Wait(state.up_to(state.plot.latest_close))
        }
    }

    fn read(&mut self, state: &mut State) -> Next {
        let (now, lag) = (state.now(), state.plot.watermark_lag);
        let (present, settled) =
            (now.as_micros() as u64, now.saturating_sub(lag).as_micros() as u64);
        let change = state.server.next_change(&self.bookmark).filter(|place| *place < self.end);
        if let Some(place) = change.filter(|place| *place < present) {
            self.bookmark.advance_to(place + 1);
            let key = state.server.keys[key_at(place)].clone();
            let mutations = state.plot.whole.is_asked().then(|| state.server.mutations_at(place));
            return Next::Send(Some(Ok(Record::Change {
                change: Change::new(key, time_at(place), mutations.unwrap_or_default()),
                token: self.bookmark.to_string(),
                watermark: time_at(place.min(settled)),
            })));
        }
        self.bookmark.advance_to(present.min(self.end));
        if settled >= self.end && state.plot.ends_without_close {
            state.reach(Rare::BareEnd);
            Next::Send(None)
        } else if settled >= self.end {
            Next::Send(Some(Ok(Record::Close(Close::Finished))))
        } else if now >= self.next_heartbeat {
            self.next_heartbeat = now + self.heartbeat;
            let (token, watermark) = (self.bookmark.to_string(), time_at(settled));
            Next::Send(Some(Ok(Record::Heartbeat { token, watermark })))
        } else {
            let after = |place: u64| millis(place / 1_000 + 1);
            let wake = [change.map(after), Some(after(self.end) + lag), Some(self.next_heartbeat)];
            Next::Wait(wake.into_iter().flatten().min().unwrap_or(now) - now)
        }
    }
}

impl State {
    fn trouble(&self, wanted: impl Fn(&Trouble) -> bool) -> Option<(Trouble, Until)> {
        let mut troubles = self.server.troubles.iter();
        troubles.find(|(trouble, until)| wanted(trouble) && *until > self.now()).cloned()
    }

    /// Fails if a call for `range` is to end with a status now.
    pub(super) fn refuse(&mut self, host: usize, range: &KeyRange) -> Result<(), Failure> {
        let keys = self.server.keys_in(range);
        let strikes = |it: &Trouble| matches!(it, Trouble::Once(key, _) | Trouble::Burst(key, _) if keys.contains(key));
        let Some((Trouble::Once(_, code) | Trouble::Burst(_, code), _)) = self.trouble(strikes)
        else {
            return Ok(());
        };
        self.server.troubles.retain(|(it, _)| !(matches!(it, Trouble::Once(..)) && strikes(it)));
        self.hosts[host].may_fail |= !PASSING.contains(&code);
        self.tell(|it| format!("{} is answered {code:?} for {range}", it.hosts[host]));
        Err(Failure::of_status(code, "no", "", true))
    }
}
