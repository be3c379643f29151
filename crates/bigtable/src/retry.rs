//! Which failures are tried again, and how soon.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::Instant;
use tonic::{Code, Status};

use crate::pool::lock;
use crate::protobuf::{Field, Fields};
use crate::{Error, ErrorKind, ReassemblyError};

/// The jitter adds up to as much again.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(10))
    .with_max_delay(Duration::from_millis(2_500))
    .with_jitter()
    .without_max_times();
const LONGEST_DOUBT: Duration = Duration::from_secs(600);
/// A server cannot silence a stream for longer than this at a time.
const LONGEST_DELAY: Duration = Duration::from_secs(600);
/// How often credentials that the server has never accepted are tried again.
const FEW: u32 = 4;
const WARN_EVERY: Duration = Duration::from_secs(10);

/// Why one call failed, in words.
#[derive(Clone, Debug)]
pub enum Failure {
    /// Tried again for ever.
    Transient(String),
    /// Tried again after as long as the server has asked for, whatever the status.
    Delayed(Duration, String),
    /// Tried again for ten minutes.
    Doubtful(ErrorKind, String),
    /// Not tried again.
    Fatal(ErrorKind, String),
}

impl Failure {
    /// Judges the status with which the server ended a call.
    pub fn of_status(code: Code, message: &str, table_name: &str, has_cursor: bool) -> Self {
        let cause = format!("{code:?}: {message:?}");
        let kind = ErrorKind::of_status(code, message, table_name, has_cursor);
        match code {
            Code::Unavailable
            | Code::DeadlineExceeded
            | Code::Aborted
            | Code::Cancelled
            | Code::ResourceExhausted => Self::Transient(cause),
            Code::Internal if is_relayed_reset(message) => Self::Transient(cause),
            Code::Unauthenticated | Code::Internal | Code::Unknown => Self::Doubtful(kind, cause),
            _ => Self::Fatal(kind, cause),
        }
    }
}

/// The delay in the `RetryInfo` among the details of an encoded `google.rpc.Status`.
pub(crate) fn asked_delay(status: &[u8]) -> Option<Duration> {
    fn fields(message: &[u8], wanted: u64) -> impl Iterator<Item = Field<'_>> {
        let mut fields = Fields(message);
        let all = std::iter::from_fn(move || fields.next().ok()?);
        all.filter_map(move |(number, field)| (number == wanted).then_some(field))
    }
    fields(status, 3).find_map(|detail| {
        let detail = detail.bytes().ok()?;
        fields(detail, 1).next()?.text().ok()?.strip_suffix("/google.rpc.RetryInfo")?;
        let info = fields(detail, 2).next()?.bytes().ok()?;
        let nanos = fields(info, 1).next()?.timestamp().ok()?.as_nanos();
        Some(Duration::from_nanos(nanos.try_into().ok()?).min(LONGEST_DELAY))
    })
}

/// A proxy reports a broken connection behind it as `INTERNAL`, and so does Google's front end when
/// it cannot reach its authentication service.
fn is_relayed_reset(message: &str) -> bool {
    let message = message.to_lowercase();
    ["rst_stream", "rst stream", "goaway", "unexpected eos", "authentication backend"]
        .iter()
        .any(|phrase| message.contains(phrase))
}

impl From<ReassemblyError> for Failure {
    fn from(error: ReassemblyError) -> Self {
        let (kind, cause) = (ErrorKind::of_reassembly(&error), error.to_string());
        let ReassemblyError::UnexpectedClose { code, message } = &error else {
            return Self::Fatal(kind, cause);
        };
        // A status may pass, whether it ends the call or comes in a close.
        match Self::of_status((*code).into(), message, "", true) {
            Self::Transient(_) | Self::Delayed(..) => Self::Transient(cause),
            Self::Doubtful(..) => Self::Doubtful(kind, cause),
            Self::Fatal(..) => Self::Fatal(kind, cause),
        }
    }
}

/// For failures before a call reaches the server: the network's, or the credentials'.
impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Transient(cause) | Failure::Delayed(_, cause) => Self::unavailable(cause),
            Failure::Doubtful(_, cause) | Failure::Fatal(_, cause) => Self::unauthenticated(cause),
        }
    }
}

/// The failures since the last progress.
#[derive(Debug, Default)]
pub(crate) struct Retries {
    pauses: Option<Box<ExponentialBackoff>>,
    doubts: u32,
    /// The pauses after those. An outage or an idle stream between two doubts does not count.
    doubted: Duration,
}

impl Retries {
    /// How long to wait before the next call, or the error to give up with.
    pub(crate) fn after(
        &mut self,
        failure: Failure,
        table_name: &str,
        history: &History,
    ) -> Result<Duration, Error> {
        let pause = self.pauses.get_or_insert_with(|| PAUSES.build().into()).next();
        let mut pause = pause.unwrap_or_default();
        let cause = match failure {
            Failure::Transient(cause) => cause,
            Failure::Delayed(delay, cause) => {
                // A server that asks for no pause at all still gets the usual one.
                pause = if delay.is_zero() { pause } else { delay };
                cause
            }
            Failure::Doubtful(kind, cause) if self.tolerates(kind, history) => {
                self.doubted += pause;
                cause
            }
            Failure::Doubtful(kind, cause) | Failure::Fatal(kind, cause) => {
                return Err(Error::reading(table_name, kind, &cause));
            }
        };
        history.warn(table_name, &cause);
        Ok(pause)
    }

    fn tolerates(&mut self, kind: ErrorKind, history: &History) -> bool {
        self.doubts = self.doubts.saturating_add(1);
        if kind == ErrorKind::Credentials && !history.has_worked.load(Relaxed) {
            return self.doubts <= FEW;
        }
        self.doubted < LONGEST_DOUBT
    }
}

/// What the calls of one client have in common.
#[derive(Debug, Default)]
pub struct History {
    has_worked: AtomicBool,
    /// When a failure was last warned of, and how many there have been since.
    warned: Mutex<(Option<Instant>, u64)>,
}

impl History {
    pub(crate) fn note_answer(&self) {
        // Every stream gets here for every record, and a write would take the line from the others.
        if !self.has_worked.load(Relaxed) {
            self.has_worked.store(true, Relaxed);
        }
    }

    /// Keeps an outage of thousands of streams to a line now and then.
    fn warn(&self, table: &str, cause: &str) {
        let (last, unlogged) = &mut *lock(&self.warned);
        if last.is_some_and(|last| last.elapsed() < WARN_EVERY) {
            *unlogged += 1;
            tracing::debug!(table, cause, "a call to Bigtable failed; trying again");
        } else {
            *last = Some(Instant::now());
            let others = std::mem::take(unlogged);
            tracing::warn!(table, cause, others, "a call to Bigtable failed; trying again");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn two_doubts_an_hour_apart_are_both_waited_out() {
        let (mut retries, history) = (Retries::default(), History::default());
        for _ in 0..2 {
            let doubt = Failure::Doubtful(ErrorKind::Credentials, "no".into());
            history.note_answer();
            assert!(retries.after(doubt, "t", &history).is_ok());
            tokio::time::sleep(Duration::from_secs(3_600)).await;
        }
    }

    #[test]
    fn delays_double_up_to_the_cap_and_never_end() {
        let (mut retries, history) = (Retries::default(), History::default());
        let mut delay = || retries.after(Failure::Transient("down".into()), "t", &history).unwrap();
        let delays: Vec<_> = (0..100).map(|_| delay().as_millis()).collect();
        assert!((10..=20).contains(&delays[0]) && (79..=160).contains(&delays[3]));
        assert!(delays[8..].iter().all(|delay| (2_500..=5_000).contains(delay)));
    }

    /// For how long a call that always ends with `code` is tried.
    async fn patience(code: Code, history: &History) -> Duration {
        let (mut retries, began) = (Retries::default(), Instant::now());
        while let Ok(delay) = retries.after(Failure::of_status(code, "no", "t", true), "t", history)
        {
            tokio::time::sleep(delay).await;
        }
        began.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn a_doubtful_status_is_waited_out_for_ten_minutes() {
        let history = History::default();
        assert!(patience(Code::Unauthenticated, &history).await < Duration::from_secs(1));
        assert_eq!(patience(Code::Internal, &history).await.as_secs() / 60, 10);
        history.note_answer();
        for code in [Code::Unauthenticated, Code::Unknown] {
            assert_eq!(patience(code, &history).await.as_secs() / 60, 10);
        }
    }
}
