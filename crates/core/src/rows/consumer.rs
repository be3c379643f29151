//! The consumer's own row: what it reads, where it started, and its low watermark.

use std::sync::Arc;
use std::time::Duration;

use crate::{Generation, KeyRange, Position, Timestamp, WorkerId};

/// How far above its predecessor a consumer of the same name starts. A key that moved ten times
/// a second would take over a century to climb that far.
const LIFETIME_OF_GENERATIONS: u64 = 1 << 35;

/// The one row whose presence means that a consumer exists.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ConsumerRow {
    /// What its workers must agree on.
    pub identity: Identity,
    /// Who stored the row. It tells the winner of a race to start from the losers.
    pub founder: WorkerId,
    /// A rewind goes no further back than this.
    pub start_time: Timestamp,
    /// The low watermark of the whole stream. It never goes back.
    pub watermark: Timestamp,
    /// The generation that it started at, which tells it from earlier consumers of its name.
    pub first_generation: Generation,
    /// The generation of the latest start record: the first, or that of a rewind.
    pub generation: Generation,
    /// Where it is in its life.
    pub stage: ConsumerStage,
    /// The gaps under repair, so that a new worker does not start their timers afresh.
    pub missing: Vec<MissingPartition>,
}

/// What a consumer reads, and where it delivers.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    /// The table's full name.
    pub source: Arc<str>,
    /// The sink and its filters, in words. It holds no secret.
    pub destination: Arc<str>,
}

impl Identity {
    /// The destination of a consumer that was imported or restored, and has not run yet.
    pub const UNCLAIMED: &str = "(set by the first worker)";

    /// What follows a sink's own destination if it is reached exactly once. A release that knows
    /// nothing of receipts therefore takes the consumer for another, and refuses it.
    #[doc(hidden)]
    pub const EXACTLY_ONCE: &str = " exactly-once";

    #[doc(hidden)]
    pub fn is_exactly_once(&self) -> bool {
        self.destination.ends_with(Self::EXACTLY_ONCE)
    }
}

/// The life of a [`ConsumerRow`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ConsumerStage {
    /// The start record: these positions are leaving for StreamPartition rows.
    Starting(Vec<Seed>),
    /// Every position is in a row of its own.
    Running,
    /// A reset is deleting the other rows.
    Resetting,
    /// The name is free. The row stays, to keep the generations of its next user apart.
    Removed,
}

/// A range, and the position to start it from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seed {
    /// The range.
    pub range: KeyRange,
    /// The position.
    pub position: Position,
}

/// Keys that nobody streams.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MissingPartition {
    /// The keys.
    pub range: KeyRange,
    /// For how long they had been missing when this was written.
    pub age: Duration,
}

/// A change to the [`ConsumerRow`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum ConsumerWrite {
    /// Creates the consumer, unless one exists. The seeds must tile the key space.
    Start { identity: Identity, founder: WorkerId, start_time: Timestamp, seeds: Vec<Seed> },
    /// Like `Start`, but at `generation` if that is above the name's last consumer's. It must then
    /// also be above every generation that that consumer's keys have reached.
    StartAt {
        identity: Identity,
        founder: WorkerId,
        start_time: Timestamp,
        seeds: Vec<Seed>,
        generation: Generation,
    },
    /// Replaces the live consumer that began at `first_generation` by one of the same identity that
    /// starts from the seeds, as a `Remove` and a `StartAt` would, but in one write.
    Restart {
        first_generation: Generation,
        founder: WorkerId,
        start_time: Timestamp,
        seeds: Vec<Seed>,
        generation: Generation,
    },
    /// Stores a new start record, at `generation`, for keys whose position is lost, if the
    /// latest one is still `after`. So of two workers that see the loss, only one rewinds.
    Rewind { after: Generation, generation: Generation, seeds: Vec<Seed> },
    /// Step 3 of a move: clears the start record at `generation`.
    Started { generation: Generation },
    /// Raises the watermark of the consumer that began at `first_generation`.
    Advance { first_generation: Generation, watermark: Timestamp },
    /// Replaces the gaps under repair.
    RecordMissing(Vec<MissingPartition>),
    /// Sets the destination, if it is [`Identity::UNCLAIMED`].
    Adopt { destination: Arc<str> },
    /// Changes the destination.
    Reconfigure { destination: Arc<str> },
    /// Begins the reset of the consumer that began at `first_generation`.
    Reset { first_generation: Generation },
    /// Ends that reset.
    Remove { first_generation: Generation },
}

impl ConsumerRow {
    /// A running consumer, whose watermark is its start time.
    pub fn new(
        identity: Identity,
        founder: WorkerId,
        start_time: Timestamp,
        generation: Generation,
    ) -> Self {
        Self {
            identity,
            founder,
            start_time,
            watermark: start_time,
            first_generation: generation,
            generation,
            stage: ConsumerStage::Running,
            missing: Vec::new(),
        }
    }

    /// Whether no reset has touched it.
    pub fn is_live(&self) -> bool {
        matches!(self.stage, ConsumerStage::Starting(_) | ConsumerStage::Running)
    }
}

impl ConsumerWrite {
    pub(super) fn apply(&self, row: Option<ConsumerRow>) -> Option<ConsumerRow> {
        use ConsumerStage::{Removed, Resetting, Running, Starting};

        if let Self::Start { identity, founder, start_time, seeds }
        | Self::StartAt { identity, founder, start_time, seeds, .. } = self
        {
            let asked = match self {
                Self::StartAt { generation, .. } => *generation,
                _ => Generation(0),
            };
            let generation = match &row {
                Some(old) if old.stage != Removed => return row,
                Some(old) if asked <= old.generation => {
                    Generation(old.generation.0.saturating_add(LIFETIME_OF_GENERATIONS))
                }
                _ => asked,
            };
            let lowest = seeds.iter().map(|seed| seed.position.watermark).min();
            return Some(ConsumerRow {
                watermark: lowest.unwrap_or(*start_time),
                stage: Starting(seeds.clone()),
                ..ConsumerRow::new(identity.clone(), *founder, *start_time, generation)
            });
        }

        let mut row = row?;
        match (self, &row.stage) {
            (
                Self::Restart { first_generation, founder, start_time, seeds, generation },
                Starting(_) | Running,
            ) if row.first_generation == *first_generation => {
                let start = Self::StartAt {
                    identity: row.identity.clone(),
                    founder: *founder,
                    start_time: *start_time,
                    seeds: seeds.clone(),
                    generation: *generation,
                };
                return start.apply(Some(ConsumerRow { stage: Removed, ..row }));
            }
            (Self::Rewind { after, generation, seeds }, Running) if row.generation == *after => {
                row.generation = after.next().max(*generation);
                row.stage = Starting(seeds.clone());
            }
            (Self::Started { generation }, Starting(_)) if row.generation == *generation => {
                row.stage = Running;
            }
            (Self::Advance { first_generation, watermark }, Starting(_) | Running)
                if row.first_generation == *first_generation =>
            {
                row.watermark = row.watermark.max(*watermark);
            }
            (Self::RecordMissing(missing), Starting(_) | Running) => row.missing = missing.clone(),
            (Self::Adopt { destination }, Starting(_) | Running)
                if *row.identity.destination == *Identity::UNCLAIMED =>
            {
                row.identity.destination = destination.clone();
            }
            (Self::Reconfigure { destination }, Starting(_) | Running) => {
                row.identity.destination = destination.clone();
            }
            (Self::Reset { first_generation }, Starting(_) | Running)
                if row.first_generation == *first_generation =>
            {
                row.stage = Resetting;
            }
            (Self::Remove { first_generation }, Resetting)
                if row.first_generation == *first_generation =>
            {
                row.stage = Removed;
            }
            _ => {}
        }
        Some(row)
    }
}
