//! The task that moves one stream's records to the driver.
//!
//! Changes take room in a buffer that all streams share. When that is full the task stops polling
//! its stream, and HTTP/2 flow control then stops the server. Heartbeats and closes take none.
//! Without a [turn](super::turn) to wait in, it hangs up, and later calls again from its last token.

use std::sync::Arc;

use braidstream_core::{Close, Cursor, Progress, Token};
use futures::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::report::{CLOSES, HANG_UPS, HEARTBEATS};
use super::turn::{Turn, Turns};
use crate::ports::{Arrival, Record, Records, Request, Source};
use crate::sinks::kit::Run;
use crate::{Change, KeyRange, StreamError, Timestamp};

/// Names one opening of a range. What an earlier one sent may still be on its way.
#[derive(Clone, Debug)]
pub(super) struct Opening {
    pub(super) range: KeyRange,
    pub(super) serial: u64,
}

pub(super) enum Message {
    /// What the stream brought without waiting.
    Changes(Payload, Progress),
    Heartbeat(Progress),
    Close(Close),
    /// It has a change for which there is no room, and says no more until there is.
    Full,
    /// It had hung up, and now waits for the server again.
    Reopened,
}

/// Why a stream is read no further.
#[derive(PartialEq)]
enum Outcome {
    Closed,
    HungUp,
}

pub(super) struct Payload {
    pub(super) changes: Run,
    pub(super) room: Room,
}

/// Bytes of the buffer, which are free again when this is dropped.
pub(super) type Room = OwnedSemaphorePermit;

#[derive(Clone)]
pub(super) struct Buffer {
    pub(super) capacity: usize,
    pub(super) chunk_bytes: usize,
    pub(super) room: Arc<Semaphore>,
    pub(super) turns: Turns,
    pub(super) messages: mpsc::Sender<(Opening, Message)>,
}

pub(super) struct Pump {
    opening: Opening,
    buffer: Buffer,
    /// The changes so far, their room, and the token and watermark of the last.
    held: Option<(Vec<Change>, Room, String, Timestamp)>,
    /// The token of the last record that has been passed on.
    passed: Option<Arc<str>>,
    turn: Turn,
}

impl Pump {
    pub(super) fn new(opening: Opening, buffer: Buffer) -> Self {
        let turn = Turn::among(buffer.turns.clone());
        Self { opening, buffer, held: None, passed: None, turn }
    }

    pub(super) async fn run(
        mut self,
        source: impl Source,
        mut request: Request,
    ) -> Result<(), StreamError> {
        while self.read(source.open(request.clone())).await? == Outcome::HungUp {
            metrics::counter!(HANG_UPS).increment(1);
            self.flush().await;
            self.send(Message::Full).await;
            self.turn.take().await;
            self.send(Message::Reopened).await;
            if let Some(text) = self.passed.take() {
                request.cursor = Cursor::Tokens(vec![Token { range: request.range.clone(), text }]);
            }
        }
        Ok(())
    }

    async fn read(&mut self, mut records: impl Records) -> Result<Outcome, StreamError> {
        let heartbeats = metrics::counter!(HEARTBEATS);
        loop {
            let arrival = match records.next().now_or_never() {
                Some(arrival) => arrival,
                None => {
                    self.flush().await;
                    self.turn.listen(records.next()).await
                }
            };
            match arrival? {
                Arrival::Record(Record::Change { change, token, watermark }) => {
                    let Some(room) = self.room(change.size()).await else {
                        return Ok(Outcome::HungUp);
                    };
                    if self.hold(change, room, token, watermark) >= self.buffer.chunk_bytes {
                        self.flush().await;
                        tokio::task::yield_now().await;
                    }
                }
                Arrival::Rows(pack, token) => {
                    self.flush().await;
                    let Some(room) = self.room(pack.size()).await else {
                        return Ok(Outcome::HungUp);
                    };
                    let progress = self.pass(token, Timestamp::default());
                    self.send(Message::Changes(Payload { changes: pack.into(), room }, progress))
                        .await;
                    tokio::task::yield_now().await;
                }
                Arrival::Record(Record::Heartbeat { token, watermark }) => {
                    heartbeats.increment(1);
                    self.turn.hear_heartbeat();
                    self.flush().await;
                    let progress = self.pass(token, watermark);
                    self.send(Message::Heartbeat(progress)).await;
                }
                Arrival::Record(Record::Close(close)) => {
                    metrics::counter!(CLOSES).increment(1);
                    self.flush().await;
                    self.send(Message::Close(close)).await;
                    return Ok(Outcome::Closed);
                }
            }
        }
    }

    /// Room for so many bytes, unless that needs a turn and none is free.
    async fn room(&mut self, bytes: usize) -> Option<Room> {
        // The builder keeps the capacity far below `u32::MAX`.
        let bytes = bytes.min(self.buffer.capacity) as u32;
        let room = match self.buffer.room.clone().try_acquire_many_owned(bytes) {
            Ok(room) => room,
            Err(_) if self.turn.try_take() => self.await_room(bytes).await,
            Err(_) => return None,
        };
        self.turn.spend(bytes as usize);
        Some(room)
    }

    async fn await_room(&mut self, bytes: u32) -> Room {
        // Waiting while holding room could leave every stream waiting for the others.
        self.flush().await;
        self.send(Message::Full).await;
        let room = self.buffer.room.clone().acquire_many_owned(bytes).await;
        room.expect("the semaphore is never closed")
    }

    /// Says how many bytes it holds now.
    fn hold(&mut self, change: Change, room: Room, token: String, watermark: Timestamp) -> usize {
        let (mut changes, room) = match self.held.take() {
            Some((changes, mut held, ..)) => {
                held.merge(room);
                (changes, held)
            }
            None => (Vec::new(), room),
        };
        changes.push(change);
        self.held.insert((changes, room, token, watermark)).1.num_permits()
    }

    async fn flush(&mut self) {
        let Some((mut changes, room, token, watermark)) = self.held.take() else { return };
        // Spare capacity is memory that the buffer has not counted.
        changes.shrink_to_fit();
        let progress = self.pass(token, watermark);
        self.send(Message::Changes(Payload { changes: Run::Loose(changes), room }, progress)).await;
    }

    fn pass(&mut self, token: String, watermark: Timestamp) -> Progress {
        Progress { token: self.passed.insert(token.into()).clone(), watermark }
    }

    async fn send(&self, message: Message) {
        // The receiver is gone only when the driver is, and this task is then being aborted.
        let _ = self.buffer.messages.send((self.opening.clone(), message)).await;
    }
}
