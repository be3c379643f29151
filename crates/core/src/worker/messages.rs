//! What goes into a worker, and what comes out.

use std::sync::Arc;

use crate::rows::{Row, RowKey, Scan, WorkerRow, Write};
use crate::{Close, Cursor, KeyRange, Partition, Position, Timer, Timestamp, WorkerId};

/// How far a stream has been read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Progress {
    /// The token of the last complete change or heartbeat.
    pub token: Arc<str>,
    /// The server's low watermark at that point.
    pub watermark: Timestamp,
}

/// How far a partition has been committed. The destination keeps the latest of each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Receipt {
    /// The partition.
    pub partition: Partition,
    /// Just after its last committed change, with the highest watermark up to there.
    pub position: Position,
}

/// Something that happened to a worker. One that no longer concerns it is ignored.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Event {
    /// A timer from [`Worker::timers`](crate::Worker::timers) is due.
    Timer(Timer),
    /// The answer to [`Command::ListPartitions`].
    Listed(Vec<KeyRange>),
    /// The answer to [`Command::Write`]: the row afterwards, whether or not it changed.
    Written(RowKey, Option<Row>),
    /// The answer to [`Command::Scan`].
    Scanned(Scan),
    /// The answer to [`Command::Watch`].
    Watched(Vec<(WorkerId, WorkerRow)>),
    /// A stream brought changes. Drop them, unless the answer is [`Command::Deliver`].
    Read(Partition, Progress),
    /// A stream brought heartbeats only.
    Heartbeat(Partition, Progress),
    /// The server closed a stream.
    Closed(Partition, Close),
    /// The sink acknowledged the oldest delivery of this partition.
    Acknowledged(Partition),
    /// The sink will acknowledge nothing more. The worker stops.
    SinkFailed,
    /// The worker is asked to stop.
    Stop,
    /// The sink has given up on every delivery that it held, because the lease has lapsed.
    Withheld,
    /// Another server has taken the store's place, and may lack its latest writes. Send this before
    /// any earlier [`Command::Write`] can reach that server.
    StoreReplaced,
    /// The answer to [`Output::Register`]: whether it is known to have succeeded.
    Registered(bool),
    /// The answer to [`Output::Fence`]: that worker's receipts.
    Fenced(WorkerId, Vec<Receipt>),
    /// A commit has failed, or its answer was lost. Nothing that the sink holds will be acknowledged.
    InDoubt,
}

/// What comes out of [`Worker::step`](crate::Worker::step).
///
/// A driver meets a variant only if it has asked for it in the worker's [`Config`](crate::Config).
/// [`Command::Abandon`] concerns none of the requests to the destination.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Output {
    /// What every driver does.
    Command(Command),
    /// Try once to make this id known to the destination, and pause before reporting a failure.
    Register(WorkerId),
    /// Commit this together with the changes of the [`Command::Deliver`] just before it.
    Receipt(Receipt),
    /// See that nothing more of this worker commits, and then read its receipts.
    Fence(WorkerId),
    /// Delete this worker's receipts. It has no answer, and may fail.
    Forget(WorkerId),
}

/// How things stand with a range that a worker holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holding {
    /// The highest watermark that has been acknowledged.
    pub watermark: Timestamp,
    /// Whether the sink has changes of it that it has not acknowledged.
    pub is_in_sink: bool,
    /// Whether a write to its row is unanswered.
    pub is_writing: bool,
}

/// Something for a worker's driver to do.
///
/// A driver must carry out every one, so this list is closed. Requests may be carried out in any
/// order, and are retried until they are answered.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Command {
    /// Ask the server for its partitions.
    ListPartitions,
    /// Apply a write atomically. There is never more than one under way for a row.
    Write(Write),
    /// Read every row.
    Scan,
    /// Read the workers' rows.
    Watch,
    /// Forget every unanswered write, scan and watch: stop retrying, and pass on no answer.
    Abandon,
    /// Open a stream.
    Open(Partition, Cursor),
    /// Hand the changes that were just read to the sink, behind all earlier ones.
    Deliver(Partition),
    /// Drop a stream.
    Cancel(Partition),
    /// Tell the operator.
    Report(Notice),
    /// The worker is done, and takes no more events.
    Exit(Result<Ending, Failure>),
}

/// News for logs and metrics.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Notice {
    /// No consumer was stored, so this worker started one at this time.
    StartedAnew(Timestamp),
    /// The worker has joined a consumer.
    #[non_exhaustive]
    Joined {
        /// Its id.
        id: WorkerId,
        /// How many other workers have a lease.
        others: usize,
    },
    /// The stream's stored low watermark.
    Watermark(Timestamp),
    /// A child was opened from this many shares.
    Opened(KeyRange, usize),
    /// The worker took a partition whose owner had lost its lease.
    TookOver(KeyRange, WorkerId),
    /// Another worker took this partition.
    Deposed(KeyRange),
    /// The worker could not renew its lease in time, so it gives up everything and joins again.
    Lapsed,
    /// Another worker's lease has run out.
    Expiring(WorkerId),
    /// The worker is mending this gap with parked tokens.
    Repairing(KeyRange),
    /// The worker is restarting these keys without a token.
    Rewinding(Vec<KeyRange>),
    /// A record whose keys all have higher generations is being buried.
    Cleaning(KeyRange),
    /// The store has another server, so the worker gives up everything and joins again.
    StoreReplaced,
    /// The store had forgotten that the worker gave up this partition, so it is read again.
    Reclaimed(KeyRange),
    /// A commit is in doubt, so the worker settles itself and joins again.
    Doubting,
}

/// Why a worker ended well.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// It was asked to.
    Stopped,
    /// Every key has reached the end time.
    Finished,
}

/// Why a worker cannot go on. Each message reads as a sentence after the consumer's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each has its message")]
pub enum Failure {
    #[error("does not exist in this store, and was only to be resumed")]
    DoesNotExist,
    #[error("already exists, and was only to be started anew")]
    AlreadyExists,
    #[error("was started on table {stored:?}, not {asked:?}")]
    OtherSource { stored: Arc<str>, asked: Arc<str> },
    #[error(
        "delivers to {stored:?}, not {asked:?}, and a worker that differs would take a share of \
         its keys"
    )]
    OtherDestination { stored: Arc<str>, asked: Arc<str> },
    #[error("would end at {end}, before its start at {start}")]
    EndsBeforeStart { start: Timestamp, end: Timestamp },
    #[error("has been reset, or is being reset or rewound")]
    Reset,
    #[error("is damaged: its own row is missing")]
    RowMissing,
    #[error("is damaged: the store holds no position for {}", name_a_few(.0))]
    LostPosition(Vec<KeyRange>),
    #[error("cannot start: the server's partitions leave out keys, or overlap; try again")]
    BadPartitions,
    #[error(
        "cannot follow partition {0}: the server closed it with tokens that leave out keys, or \
         overlap; its position is kept, so try again"
    )]
    BadClose(KeyRange),
    #[error(
        "cannot follow partition {0}: the server finished it although no end time was given; its \
         position is kept, so try again"
    )]
    EarlyFinish(KeyRange),
    #[error("is to deliver exactly once, which needs a driver that calls `Worker::step`")]
    NeedsStep,
}

fn name_a_few(ranges: &[KeyRange]) -> String {
    let (named, rest) = ranges.split_at(ranges.len().min(5));
    let named = named.iter().map(KeyRange::to_string).collect::<Vec<_>>().join(", ");
    if rest.is_empty() { named } else { format!("{named} and {} more ranges", rest.len()) }
}
