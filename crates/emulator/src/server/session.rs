//! One `ReadChangeStream` call.
//!
//! A call decides what comes next only when the reader has room for it, from the table as it is
//! then. So nothing is queued, closes included.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use proto::ReadChangeStreamResponse as Response;
use proto::read_change_stream_response::{Heartbeat, StreamRecord};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tonic::Status;

use super::log::{Entry, place_at, time_at};
use super::table::State;
use super::wire::{self, Chunking};
use super::{Fault, Refusal, Table, proto};
use crate::{Bookmark, Cursor};

const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(5);

pub(super) struct Session {
    table: Table,
    call: u64,
    wake: Arc<Notify>,
    bookmark: Bookmark,
    /// The first place after the request's end time.
    end: u64,
    heartbeat: Duration,
    last_heartbeat: Instant,
    /// The rest of the current record.
    outbox: VecDeque<StreamRecord>,
    /// The status to end with, once the outbox is empty.
    ending: Option<Result<(), Status>>,
}

enum Next {
    /// Nothing for this long, unless the table changes.
    Wait(Duration),
    Change {
        place: u64,
        entry: Arc<Entry>,
        chunking: Chunking,
        is_cut: bool,
    },
    Heartbeat,
    Close(StreamRecord),
    End(Result<(), Status>),
}

impl Session {
    pub(super) fn open(
        table: Table,
        request: proto::ReadChangeStreamRequest,
    ) -> Result<Self, Status> {
        let mut state = table.state();
        state.calls += 1;
        let range = wire::read_range(request.partition)?;
        state.faults.admit(|refused| refused.overlaps(&range))?;
        let heartbeat =
            request.heartbeat_duration.map_or(Ok(DEFAULT_HEARTBEAT), Duration::try_from);
        let heartbeat = heartbeat.ok().filter(|heartbeat| !heartbeat.is_zero());
        let heartbeat = heartbeat
            .ok_or_else(|| Status::invalid_argument("heartbeat_duration must be positive"))?;

        let now = state.log.seal();
        let cursor =
            request.start_from.map_or(Ok(Cursor::Time(time_at(now))), wire::read_cursor)?;
        let bookmark = Bookmark::open(&range, &cursor, place_at)
            .map_err(|bad| Status::invalid_argument(bad.to_string()))?;
        if bookmark.places().any(|(_, place)| place > now) {
            return Err(Status::invalid_argument("the start time or token is in the future"));
        } else if bookmark.lowest() < state.log.retained_from() {
            return Err(past_retention());
        }

        let (call, wake) = (state.calls, Arc::<Notify>::default());
        state.streams.insert((range, call), wake.clone());
        drop(state);
        Ok(Self {
            table,
            call,
            wake,
            bookmark,
            end: request.end_time.map_or(u64::MAX, |end| place_at(wire::read_time(end)) + 1),
            heartbeat,
            last_heartbeat: Instant::now(),
            outbox: VecDeque::new(),
            ending: None,
        })
    }

    pub(super) fn into_stream(self) -> impl Stream<Item = Result<Response, Status>> {
        futures::stream::try_unfold(self, async |mut session| {
            let record = session.next_message().await?;
            Ok(record.map(|record| (Response { stream_record: Some(record) }, session)))
        })
    }

    async fn next_message(&mut self) -> Result<Option<StreamRecord>, Status> {
        loop {
            if let Some(message) = self.outbox.pop_front() {
                return Ok(Some(message));
            } else if let Some(ending) = self.ending.take() {
                return ending.map(|()| None);
            }
            let table = self.table.clone();
            let next = self.decide(&mut table.state());
            match next {
                Next::Wait(wait) => drop(timeout(wait, self.wake.notified()).await),
                Next::Change { place, entry, chunking, is_cut } => {
                    self.send_change(place, &entry, chunking, is_cut);
                }
                Next::Heartbeat => {
                    self.last_heartbeat = Instant::now();
                    self.outbox.push_back(StreamRecord::Heartbeat(Heartbeat {
                        continuation_token: Some(wire::token(&self.bookmark.token())),
                        estimated_low_watermark: Some(wire::time(time_at(self.bookmark.lowest()))),
                    }));
                }
                Next::Close(close) => {
                    self.outbox.push_back(close);
                    self.ending = Some(Ok(()));
                }
                Next::End(ending) => self.ending = Some(ending),
            }
        }
    }

    fn decide(&mut self, state: &mut State) -> Next {
        let range = self.bookmark.range();
        let imposed = state.faults.strike(|fault| match fault {
            Fault::Refuse(keys, _) | Fault::CloseWith(keys, _) => keys.overlaps(range),
            Fault::Hold(keys) => keys.covers(range),
            _ => false,
        });
        let next = match imposed {
            Some(Fault::Refuse(_, refusal)) => return Next::End(Err(refusal.status())),
            Some(Fault::CloseWith(_, refusal)) => Next::Close(wire::close(&refusal.status(), &[])),
            Some(_) => return Next::Wait(Duration::MAX),
            None if state.is_deleted => return Next::End(Err(Refusal::NoSuchTable.status())),
            None if state.log.has_outrun(&self.bookmark) => {
                return Next::End(Err(past_retention()));
            }
            None if !state.layout.contains(range) => self.close(state),
            None => self.read(state),
        };
        let is_record = !matches!(next, Next::Wait(_));
        let ends = |fault: &Fault| is_record && matches!(fault, Fault::EndWithoutClose { .. });
        if state.faults.strike(ends).is_some() { Next::End(Ok(())) } else { next }
    }

    fn close(&self, state: &State) -> Next {
        let mut children = state.layout.close(&self.bookmark);
        if state.faults.strike(|fault| *fault == Fault::ChildRangeLabels).is_some() {
            children.iter_mut().for_each(|child| child.token.range = child.range.clone());
        }
        Next::Close(wire::close(&Status::out_of_range("the partitions have moved"), &children))
    }

    fn read(&mut self, state: &mut State) -> Next {
        let now = state.log.seal();
        if let Some((place, entry)) = state.log.next(&self.bookmark, self.end) {
            let is_cut = state.faults.strike(|fault| matches!(fault, Fault::CutMidChange { .. }));
            return Next::Change {
                place,
                entry,
                chunking: state.chunking,
                is_cut: is_cut.is_some(),
            };
        }
        self.bookmark.advance_to(now.min(self.end));
        let until_heartbeat = self.heartbeat.saturating_sub(self.last_heartbeat.elapsed());
        if now >= self.end {
            match state.faults.strike(|fault| *fault == Fault::FinishWithoutClose) {
                Some(_) => Next::End(Ok(())),
                None => Next::Close(wire::close(&Status::ok(""), &[])),
            }
        } else if until_heartbeat.is_zero() {
            Next::Heartbeat
        } else {
            Next::Wait(until_heartbeat.min(Duration::from_micros(self.end - now)))
        }
    }

    fn send_change(&mut self, place: u64, entry: &Entry, chunking: Chunking, is_cut: bool) {
        self.bookmark.advance_to(place + 1);
        let mut messages = chunking.cut(entry);
        if is_cut {
            messages.truncate(messages.len().div_ceil(2));
            self.ending = Some(Err(Refusal::Unavailable.status()));
        }
        let last = messages.len() - 1;
        for (index, mut message) in messages.into_iter().enumerate() {
            message.done = index == last && !is_cut;
            if message.done || is_cut {
                message.token = self.bookmark.to_string();
                message.estimated_low_watermark = Some(wire::time(time_at(place)));
            }
            self.outbox.push_back(StreamRecord::DataChange(message));
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.table.state().streams.remove(&(self.bookmark.range().clone(), self.call));
    }
}

fn past_retention() -> Status {
    Status::invalid_argument("the start time or token is past the change stream's retention")
}
