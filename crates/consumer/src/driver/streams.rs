//! The open streams, and what they have brought that the core has not heard of yet.
//!
//! Changes wait here until the sink has room, so a stream that is cancelled has little to wait
//! for. A heartbeat or a close waits only for the earlier changes of its own stream.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use braidstream_core::{Close, Event, Progress};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::pump::{Buffer, Message, Opening, Payload, Pump};
use super::turn::Turns;
use crate::ports::{Environment, Request, Source};
use crate::setup::Limits;
use crate::{KeyRange, Partition, StreamError};

/// How many messages may be on their way, and so how many the driver takes before it looks up.
const MESSAGES: usize = 256;
/// How long changes linger before a close. Others that come meanwhile then share their batch.
const LINGER_AT_CLOSE: Duration = Duration::from_secs(1);

pub(super) struct Streams {
    buffer: Buffer,
    messages: mpsc::Receiver<(Opening, Message)>,
    tasks: JoinSet<Result<(), StreamError>>,
    open: HashMap<KeyRange, Stream>,
    openings: u64,
    /// Oldest first, each with the time until which it may linger.
    waiting: VecDeque<(Opening, Payload, Progress, Instant)>,
    waiting_bytes: usize,
    /// When the waiting changes are due because a close is behind some of them.
    close_due: Option<Instant>,
    linger: Duration,
    /// So many bytes fill a batch in each lane.
    enough_bytes: usize,
    /// The heartbeats and closes that no change is ahead of.
    control: Vec<Event>,
}

struct Stream {
    partition: Partition,
    serial: u64,
    task: AbortHandle,
    /// How many of the waiting payloads are its own, and what came after the last of them.
    waiting: usize,
    heartbeat: Option<Progress>,
    close: Option<Close>,
    /// When it began to wait for the server; `None` while it waits for room instead.
    listening_since: Option<Instant>,
}

impl Streams {
    pub(super) fn new(limits: Limits, lanes: usize) -> Self {
        let (sender, messages) = mpsc::channel(MESSAGES);
        let chunk_bytes = limits.chunk_bytes();
        let buffer = Buffer {
            capacity: limits.buffer_bytes,
            chunk_bytes,
            turns: Turns::new(limits.turns, 2 * chunk_bytes),
            room: Arc::new(Semaphore::new(limits.buffer_bytes)),
            messages: sender,
        };
        Self {
            buffer,
            messages,
            tasks: JoinSet::new(),
            open: HashMap::new(),
            openings: 0,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            close_due: None,
            linger: limits.linger,
            enough_bytes: limits.batch_bytes.saturating_mul(lanes),
            control: Vec::new(),
        }
    }

    pub(super) fn open(
        &mut self,
        partition: Partition,
        source: &impl Source,
        request: Request,
        environment: &impl Environment,
    ) {
        self.openings += 1;
        let (range, serial) = (partition.range.clone(), self.openings);
        let pump = Pump::new(Opening { range: range.clone(), serial }, self.buffer.clone());
        let stream = Stream {
            partition,
            serial,
            task: environment.spawn(&mut self.tasks, pump.run(source.clone(), request)),
            waiting: 0,
            heartbeat: None,
            close: None,
            listening_since: Some(Instant::now()),
        };
        self.open.insert(range, stream);
    }

    pub(super) fn cancel(&mut self, partition: &Partition) {
        if let Some(stream) = self.open.remove(&partition.range) {
            stream.task.abort();
        }
    }

    /// Waits until some stream has brought something, or has failed.
    pub(super) async fn receive(&mut self) -> Result<(), StreamError> {
        let mut received = Vec::new();
        tokio::select! {
            biased;
            outcome = super::tasks::joined(&mut self.tasks) => outcome?,
            _ = self.messages.recv_many(&mut received, MESSAGES) => {}
        }
        let now = Instant::now();
        for (opening, message) in received {
            let Some(stream) = current(&mut self.open, &opening) else { continue };
            stream.listening_since = Some(now);
            match message {
                Message::Changes(payload, progress) => {
                    (stream.waiting, stream.heartbeat) = (stream.waiting + 1, None);
                    self.waiting_bytes += payload.room.num_permits();
                    self.waiting.push_back((opening, payload, progress, now + self.linger));
                    continue;
                }
                Message::Heartbeat(progress) => stream.heartbeat = Some(progress),
                Message::Close(close) => {
                    (stream.close, stream.listening_since) = (Some(close), None);
                    if stream.waiting > 0 {
                        self.close_due.get_or_insert(now + LINGER_AT_CLOSE);
                    }
                }
                Message::Full => stream.listening_since = None,
                Message::Reopened => {}
            }
            self.free_control(&opening.range);
        }
        Ok(())
    }

    /// Until when the waiting changes are to wait for more, if they are.
    pub(super) fn lingers_until(&self) -> Option<Instant> {
        let (.., oldest_due) = self.waiting.front().filter(|_| !self.linger.is_zero())?;
        let due = self.close_due.into_iter().fold(*oldest_due, Instant::min);
        let may_grow =
            self.waiting_bytes < self.enough_bytes && self.buffer.room.available_permits() > 0;
        (may_grow && Instant::now() < due).then_some(due)
    }

    /// The changes that have waited longest, and the event that tells of them.
    pub(super) fn take_changes(&mut self) -> Option<(Event, Payload)> {
        loop {
            let (opening, payload, progress, _) = self.waiting.pop_front()?;
            self.waiting_bytes -= payload.room.num_permits();
            self.close_due.take_if(|_| self.waiting.is_empty());
            let Some(stream) = current(&mut self.open, &opening) else { continue };
            stream.waiting -= 1;
            let event = Event::Read(stream.partition.clone(), progress);
            self.free_control(&opening.range);
            return Some((event, payload));
        }
    }

    /// The heartbeats and closes that are due, after all changes that have been taken.
    pub(super) fn take_control(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.control)
    }

    fn free_control(&mut self, range: &KeyRange) {
        let Some(stream) = self.open.get_mut(range).filter(|it| it.waiting == 0) else { return };
        if let Some(progress) = stream.heartbeat.take() {
            self.control.push(Event::Heartbeat(stream.partition.clone(), progress));
        }
        if let Some(close) = stream.close.take() {
            self.control.push(Event::Closed(stream.partition.clone(), close));
            self.open.remove(range);
        }
    }

    /// Whether the stream of `range` has changes that the sink has not been given yet.
    pub(super) fn has_changes(&self, range: &KeyRange) -> bool {
        self.open.get(range).is_some_and(|it| it.waiting > 0 || it.listening_since.is_none())
    }

    /// Whether there are streams, and every one has waited for the server for `span`.
    pub(super) fn are_silent(&self, span: Duration) -> bool {
        let is_silent = |it: &Stream| it.listening_since.is_some_and(|at| at.elapsed() >= span);
        !self.open.is_empty() && self.open.values().all(is_silent)
    }

    pub(super) fn count(&self) -> usize {
        self.open.len()
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.buffer.capacity - self.buffer.room.available_permits()
    }
}

fn current<'a>(open: &'a mut HashMap<KeyRange, Stream>, by: &Opening) -> Option<&'a mut Stream> {
    open.get_mut(&by.range).filter(|stream| stream.serial == by.serial)
}
