//! Taking a savepoint of a consumer, and starting one from it.

use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::Instant;

use super::Error;
use super::gathering::Gathering;
use super::trailing::Trailing;
use crate::import::{Positions, clock};
use crate::workers::is_anyone_alive;
use crate::{Store, Timestamp, admin};

const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(20))
    .with_max_delay(Duration::from_secs(1))
    .without_max_times();

/// A position for every key, at or before that key's first unacknowledged change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Savepoint {
    /// The name of the consumer that it was taken of.
    pub consumer: String,
    /// When it was taken.
    pub created: Timestamp,
    /// The positions. [`Positions::start`] restores them, in any store.
    pub positions: Positions,
}

impl Savepoint {
    /// Reads the positions of the consumer `name`, whose workers may be running.
    ///
    /// A reading can miss a position that is moving, so it reads again, for up to `patience`, until
    /// whole positions tile the key space. Of an exactly-once consumer it also waits for positions
    /// that are beyond everything acknowledged before the call, which takes two checkpoints.
    pub async fn take(store: &Store, name: &str, patience: Duration) -> Result<Self, Error> {
        let (table, began) = (store.table(name)?, Instant::now());
        let absent = || Error::NoConsumer { name: name.to_owned() };
        let consumer = table.read_detect_new_partitions_state().await?.ok_or_else(absent)?;
        let (mut gathering, mut pauses) =
            (Gathering::of(consumer.first_generation), PAUSES.build());
        if consumer.identity.is_exactly_once() {
            let mut trailing = Trailing::of(&table.scan().await?);
            while trailing.trails() {
                let is_alive = is_anyone_alive(&table).await?;
                trailing.update(&table.scan().await?);
                if trailing.trails() && !is_alive {
                    return Err(Error::Unsettled { name: name.to_owned() });
                } else if trailing.trails() && began.elapsed() >= patience {
                    return Err(Error::Trailing { name: name.to_owned() });
                }
            }
        }
        let seeds = loop {
            let tiling = gathering.add(&table.scan().await?);
            // After a reset, the rows may have been a successor's.
            let now = table.read_detect_new_partitions_state().await?;
            now.filter(|now| now.first_generation == consumer.first_generation)
                .ok_or_else(absent)?;
            if tiling.lost.is_empty() {
                break tiling.seeds;
            } else if began.elapsed() >= patience {
                return Err(Error::Incomplete { name: name.to_owned(), ranges: tiling.lost });
            }
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
        };
        // The minute allows for the moves so far, and for another machine's clock.
        let lead = consumer.generation.0.saturating_add(60_000_000).saturating_sub(clock());
        let positions = Positions { source: consumer.identity.source, seeds, lead };
        Ok(Self { consumer: name.to_owned(), created: SystemTime::now().into(), positions })
    }

    /// Starts the consumer `name` from it. One of that name is replaced only if it is damaged.
    ///
    /// If that one's own row is whole, it must read the same table, and it keeps its destination.
    pub async fn restore(&self, store: &Store, name: &str) -> Result<(), Error> {
        if admin::is_damaged(&store.table(name)?).await? {
            tracing::warn!("replacing consumer {name:?}, which is damaged");
            let mended = admin::mend(store, name, &self.positions).await;
            if mended.map_err(|error| Error::NotRestored(error.into()))? {
                return Ok(());
            }
        }
        self.positions.start(store, name).await.map_err(|error| Error::NotRestored(error.into()))
    }
}

#[cfg(test)]
mod tests {
    use braidstream_core::Position;
    use braidstream_core::rows::{ConsumerWrite, Seed, Write};

    use super::*;
    use crate::KeyRange;
    use crate::savepoint::format;

    async fn generation(store: &Store) -> u64 {
        store.table("c").unwrap().scan().await.unwrap().consumer.unwrap().generation.0
    }

    #[tokio::test]
    async fn a_restored_consumer_outranks_its_source_whatever_that_has_been_through() {
        let mut source = Store::open("memory").await.unwrap();
        for _ in 0..3 {
            let (identity, founder, start_time) =
                (Default::default(), crate::WorkerId(1), Timestamp::default());
            let seeds = vec![Seed { range: KeyRange::ALL, position: Position::at(start_time) }];
            let start =
                Write::Consumer(ConsumerWrite::Start { identity, founder, start_time, seeds });
            let _ = crate::admin::reset(&source, "c").await;
            source.table("c").unwrap().apply(&start).await.unwrap();

            let taken = Savepoint::take(&source, "c", Duration::ZERO).await.unwrap();
            let stored = serde_json::to_value(format::encode(&taken)).unwrap();
            let target = Store::open("memory").await.unwrap();
            format::decode("s", stored).unwrap().positions.start(&target, "c").await.unwrap();
            assert!(generation(&target).await > generation(&source).await + 1_000_000);
            source = target;
        }
    }
}
