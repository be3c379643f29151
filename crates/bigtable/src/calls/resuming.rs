//! The stream of one range, across as many calls as it takes.
//!
//! A call that reaches its end time says little. It brings no token, so an idle range would stay
//! where it was. And it may end with a bare OK, just as a call does that was cut short. Both are
//! settled by one more call, without an end time, which is read only as far as that time.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use braidstream_core::{Close, Cursor, Timestamp, Token};
use tokio::task::JoinHandle;

use super::{Call, Calls};
use crate::retry::{Failure, Retries};
use crate::{Error, ErrorKind, Record, Request};

/// The call beyond the end time waits for one heartbeat. Beam asks for them this often.
const LAST_HEARTBEAT: Duration = Duration::from_secs(1);
/// How far ahead this machine's clock may be, if the server does not say why it refuses a time.
const UNSPOKEN_SKEW: Duration = Duration::from_secs(30);

/// The records of one range. [`ChangeStream`](crate::ChangeStream) says what it waits out.
#[derive(Debug)]
pub struct Resuming<C: Calls> {
    calls: C,
    request: Request,
    table_name: Arc<str>,
    /// The token of the last record given, which is empty before the first, and its watermark.
    token: String,
    watermark: Timestamp,
    wants_last_token: bool,
    end: End,
    retries: Retries,
    state: State<C::Call>,
}

/// What the server has said of the end time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum End {
    Ahead,
    /// A call has ended with OK, and no close.
    Suspected,
    /// A call was closed at the end time.
    Reached,
}

#[derive(Debug)]
enum State<C> {
    New,
    Opening(Opening<C>),
    Reading(C),
    Ended(Result<Close, Error>),
}

/// The backoff and the start of a call. They run as a task, because they queue for things that
/// other streams need too, and this stream may not be polled.
#[derive(Debug)]
struct Opening<C>(JoinHandle<Result<C, Failure>>);

impl<C> Drop for Opening<C> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl<C: Calls> Resuming<C> {
    /// The first call starts when the stream is first polled.
    pub fn new(calls: C, request: Request) -> Self {
        let (table_name, state) = match calls.name_of(&request.table) {
            Ok(name) => (name.into(), State::New),
            Err(error) => (Arc::default(), State::Ended(Err(error))),
        };
        let (token, watermark, wants_last_token, retries) = Default::default();
        let end = End::Ahead;
        Self { calls, request, table_name, token, watermark, wants_last_token, end, retries, state }
    }

    /// Before it finishes, the stream waits for a heartbeat, unless a later change comes first.
    #[must_use]
    pub fn with_last_token(self) -> Self {
        Self { wants_last_token: true, ..self }
    }

    /// The next record. After a close or an error, it gives the same again.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Record, Error>> {
        loop {
            let failure = match &mut self.state {
                State::New => {
                    self.state = self.open(Duration::ZERO);
                    continue;
                }
                State::Opening(Opening(task)) => match ready!(Pin::new(task).poll(cx)) {
                    Ok(Ok(call)) => {
                        self.state = State::Reading(call);
                        continue;
                    }
                    Ok(Err(failure)) => failure,
                    Err(lost) if lost.is_panic() => std::panic::resume_unwind(lost.into_panic()),
                    // The runtime is shutting down, and another task would be cancelled as well.
                    Err(_) => {
                        self.state = State::New;
                        cx.waker().wake_by_ref();
                        return Poll::Pending;
                    }
                },
                State::Reading(call) => match ready!(call.poll_record(cx)) {
                    Ok(came) => match (self.admit(came.as_ref()), came) {
                        (Ok(true), Some(record)) => {
                            self.note(&record);
                            return Poll::Ready(Ok(record));
                        }
                        (Ok(_), _) => continue,
                        (Err(failure), _) => failure,
                    },
                    Err(failure) => failure,
                },
                State::Ended(end) => return Poll::Ready(end.clone().map(Record::Close)),
            };
            let failure = self.allow_for_skew(failure);
            let delay = self.retries.after(failure, &self.table_name, self.calls.history());
            self.state =
                delay.map_or_else(|error| State::Ended(Err(error)), |delay| self.open(delay));
        }
    }

    /// A start time from a clock that is ahead lies in the server's future, but not for long.
    fn allow_for_skew(&self, failure: Failure) -> Failure {
        let (Failure::Fatal(kind @ ErrorKind::PositionRefused, cause), Cursor::Time(start), "") =
            (&failure, &self.request.cursor, &*self.token)
        else {
            return failure;
        };
        let now = Timestamp::from(SystemTime::now());
        let is_recent = (now.saturating_sub(UNSPOKEN_SKEW)..=now).contains(start);
        let said = cause.to_lowercase();
        if *start <= now && said.contains("future") || is_recent && !said.contains("retention") {
            return Failure::Doubtful(*kind, format!("this machine's clock may be ahead: {cause}"));
        }
        failure
    }

    /// Says whether what a call has brought is for the reader. If not, the state has changed.
    fn admit(&mut self, came: Option<&Record>) -> Result<bool, Failure> {
        let has_end = self.request.end_time.is_some() && self.end == End::Ahead;
        let is_late = |time: Timestamp| self.request.end_time.is_some_and(|end| time > end);
        let finished = State::Ended(Ok(Close::Finished));
        let (is_given, next) = match (came, self.end) {
            // Taking its word would leave these keys unread from now on.
            (Some(Record::Close(Close::Finished)), _) if !has_end => {
                return Err(Failure::Transient("the server finished an endless stream".into()));
            }
            (None, _) if !has_end => {
                return Err(Failure::Transient("the call ended without a close".into()));
            }
            (None | Some(Record::Close(Close::Finished)), _) if is_late(self.watermark) => {
                (false, finished)
            }
            (None, _) => {
                self.end = End::Suspected;
                (false, State::New)
            }
            (Some(Record::Close(Close::Finished)), _) if self.wants_last_token => {
                self.end = End::Reached;
                (false, State::New)
            }
            (_, End::Ahead) => return Ok(true),
            (Some(Record::Change { change, .. }), _) if is_late(change.commit_timestamp) => {
                (false, finished)
            }
            (Some(Record::Heartbeat { watermark, .. }), end)
                if end == End::Reached || is_late(*watermark) =>
            {
                (true, finished)
            }
            (Some(Record::Close(_)), End::Reached) => (false, finished),
            _ => return Ok(true),
        };
        self.state = next;
        Ok(is_given)
    }

    fn note(&mut self, record: &Record) {
        self.calls.history().note_answer();
        self.retries = Retries::default();
        match record {
            Record::Change { token, watermark, .. } | Record::Heartbeat { token, watermark } => {
                self.token.clone_from(token);
                self.watermark = *watermark;
            }
            Record::Close(close) => self.state = State::Ended(Ok(close.clone())),
        }
    }

    fn open(&self, delay: Duration) -> State<C::Call> {
        let mut request = self.request.clone();
        if !self.token.is_empty() {
            let token = Token { range: request.range.clone(), text: self.token.as_str().into() };
            request.cursor = Cursor::Tokens(vec![token]);
        }
        if self.end != End::Ahead {
            (request.end_time, request.heartbeat) = (None, request.heartbeat.min(LAST_HEARTBEAT));
        }
        let (calls, table_name) = (self.calls.clone(), self.table_name.clone());
        State::Opening(Opening(tokio::spawn(async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            calls.open(table_name, request).await
        })))
    }
}
