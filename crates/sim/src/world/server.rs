//! The modelled Bigtable: one log of changes, served by the emulator's layout and tokens.
//!
//! A change is its place in the log, and that place, in microseconds, is its commit time.

use std::ops::Range;

use braidstream_core::{Bytes, Close, Cursor, KeyRange, Progress, Timestamp};
use braidstream_emulator::{BadCursor, Bookmark, Layout};

use crate::shared::Shared;

pub(crate) type Place = usize;

pub(crate) fn time_of(place: Place) -> Timestamp {
    Timestamp::from_micros(place as i64)
}

pub(crate) fn place_at(time: Timestamp) -> Place {
    time.as_micros().max(0) as Place
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Server {
    /// Sorted. Every boundary is one of them, so every range holds some.
    pub(crate) keys: Shared<Vec<Bytes>>,
    /// For each change, the index of its key.
    pub(crate) log: Shared<Vec<usize>>,
    pub(crate) layout: Layout,
}

pub(crate) enum Message {
    Changes(Vec<Place>, Progress),
    Heartbeat(Progress),
    Close(Close),
}

impl Server {
    pub(crate) fn keys_in(&self, range: &KeyRange) -> Range<usize> {
        let first = self.keys.partition_point(|key| key < range.start());
        first..self.keys.partition_point(|key| range.end().is_after(key))
    }

    pub(crate) fn open(range: &KeyRange, cursor: &Cursor) -> Result<Bookmark, BadCursor> {
        Bookmark::open(range, cursor, |time| place_at(time) as u64)
    }

    /// The first place that does not exist so far, or lies after `end`.
    pub(crate) fn limit(&self, end: Option<Place>) -> Place {
        end.map_or(usize::MAX, |end| end + 1).min(self.log.len())
    }

    fn unsent(&self, stream: &Bookmark, end: Option<Place>) -> impl Iterator<Item = Place> {
        let wanted = |place: &Place| stream.wants(*place as u64, &self.keys[self.log[*place]]);
        (stream.lowest() as Place..self.limit(end)).filter(wanted)
    }

    /// Whether a stream has at most a heartbeat to send.
    pub(crate) fn is_idle(&self, stream: &Bookmark, end: Option<Place>) -> bool {
        end.is_none()
            && self.layout.contains(stream.range())
            && self.unsent(stream, end).next().is_none()
    }

    /// What a stream sends next, at most `most` changes, and where it then stands.
    ///
    /// A close is not queued: a stream that is not asked while its partition is away gets none.
    pub(crate) fn next(
        &self,
        stream: &Bookmark,
        end: Option<Place>,
        most: usize,
    ) -> Option<(Message, Bookmark)> {
        let mut after = stream.clone();
        if !self.layout.contains(stream.range()) {
            return Some((Message::Close(Close::Moved(self.layout.close(stream))), after));
        }
        let limit = self.limit(end);
        let changes: Vec<_> = self.unsent(stream, end).take(most).collect();
        if changes.is_empty() && end.is_some_and(|end| end < limit) {
            return Some((Message::Close(Close::Finished), after));
        }
        after.advance_to(changes.last().map_or(limit, |last| last + 1) as u64);
        if after == *stream {
            return None;
        }
        let watermark = time_of(after.lowest() as Place);
        let progress = Progress { token: after.token().text, watermark };
        let message = match changes.is_empty() {
            true => Message::Heartbeat(progress),
            false => Message::Changes(changes, progress),
        };
        Some((message, after))
    }
}
