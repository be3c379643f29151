//! Changes to a consumer that need its workers to be stopped.
//!
//! The row of a worker that crashed looks like any other, so each of these watches the rows that
//! it finds for as long as their leases.

use std::time::{Duration, SystemTime};

use braidstream_core::Position;
use braidstream_core::rows::{
    ConsumerRow, ConsumerStage, ConsumerWrite, Identity, Row, RowKey, RowKind, Scan, Seed,
    WorkerRow, WorkerWrite, Write,
};
use braidstream_reconcile::Survey;
use braidstream_storage::MetadataTable;

use crate::import::clock;
use crate::workers::await_no_workers;
use crate::{Bytes, Error, Failure, Generation, KeyRange, Store, StoreError, Timestamp, WorkerId};

/// Far more than a worker that starts during a rewind can make before it notices.
const UNSEEN_MOVES: u64 = 1_000_000;
const LONGEST_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// Removes the consumer `name` with all its positions. The name can then be started anew.
///
/// Its rows may be damaged. A reset that was interrupted leaves the consumer unusable until it is
/// run again.
///
/// The crashed workers of an exactly-once consumer keep their rows. One may only be paused in a
/// transaction, and the name's next consumer then fences it and deletes its receipts.
pub async fn reset(store: &Store, name: &str) -> Result<(), Error> {
    let table = store.table(name)?;
    let first_generation = match unless_damaged(table.get(&RowKey::Consumer).await)? {
        Some(Some(Row::Consumer(row))) if row.stage != ConsumerStage::Removed => {
            Some(row.first_generation)
        }
        // A damaged consumer may have positions but no row of its own.
        Some(None) if unless_damaged(table.scan().await)? != Some(Scan::default()) => None,
        Some(Some(_)) if is_damaged(&table).await? => {
            return discard_damaged_rows(&table).await.map(drop);
        }
        None => None,
        _ => return Err(Error::no_such_consumer(&table)),
    };
    let crashed = discard_damaged_rows(&table).await?;
    let first_generation = match first_generation {
        Some(known) => known,
        None => store_stand_in(&table).await?,
    };
    let marked = table.apply(&Write::Consumer(ConsumerWrite::Reset { first_generation })).await?;
    // Otherwise another reset has finished meanwhile, and the rows may be a new consumer's.
    if let Some(Row::Consumer(row)) = marked
        && row.stage == ConsumerStage::Resetting
    {
        table.clear().await?;
        let destination = &*row.identity.destination;
        let may_need_fencing = row.identity.is_exactly_once() || destination == Identity::UNCLAIMED;
        for (id, lease) in crashed.into_iter().filter(|_| may_need_fencing) {
            table.apply(&Write::Worker(id, WorkerWrite::Join(lease))).await?;
        }
        table.apply(&Write::Consumer(ConsumerWrite::Remove { first_generation })).await?;
    }
    Ok(())
}

/// Replaces a consumer's own row that is damaged or gone, so that the name's generations go on
/// rising. The new row names no table, so every worker refuses it. Gives its generation.
async fn store_stand_in(table: &MetadataTable) -> Result<Generation, Error> {
    table.discard_damaged(RowKind::Consumer).await?;
    let (founder, start_time) = (WorkerId(fastrand::u64(..)), Timestamp::default());
    let start = ConsumerWrite::StartAt {
        identity: Identity { source: "".into(), destination: Identity::UNCLAIMED.into() },
        founder,
        start_time,
        seeds: vec![Seed { range: KeyRange::ALL, position: Position::at(start_time) }],
        generation: generation_above(&table.scan().await?, 0),
    };
    match table.apply(&Write::Consumer(start)).await? {
        Some(Row::Consumer(row)) if row.founder == founder => Ok(row.first_generation),
        _ => Err(Error::of(table, Failure::Reset)),
    }
}

/// Moves every key of the consumer `name` to `time`, back or forward. Its destination stays.
///
/// It takes effect in one write, so a rewind that was interrupted has happened wholly or not at
/// all, except that damaged rows are deleted first. Its generations are above all earlier ones.
/// Crashed workers are left as by [`reset`], so that an exactly-once consumer fences them, and
/// their receipts no longer move any position.
///
/// Nothing here asks the server, so `time` must be within the stream's retention. If it is not, the
/// workers say so, and the consumer can be rewound again.
pub async fn rewind(store: &Store, name: &str, time: impl Into<Timestamp>) -> Result<(), Error> {
    let (table, time, now) = (store.table(name)?, time.into(), Timestamp::from(SystemTime::now()));
    if time > now {
        return Err(Error::Invalid(format!("{time} is in the future, which Bigtable refuses")));
    } else if now.since(time) > LONGEST_RETENTION {
        return Err(Error::Invalid(format!("{time} is over 7 days ago, beyond any retention")));
    }
    let consumer = match table.get(&RowKey::Consumer).await? {
        Some(Row::Consumer(row)) if row.is_live() => row,
        Some(Row::Consumer(row)) if row.stage == ConsumerStage::Resetting => {
            return Err(Error::of(&table, Failure::Reset));
        }
        _ => return Err(Error::no_such_consumer(&table)),
    };
    let seeds = |scan: &Scan| {
        let ranges = last_known_partitions(&Survey::of(scan)).into_iter();
        ranges.map(|range| Seed { range, position: Position::at(time) }).collect()
    };
    restart(&table, &consumer, time, 0, seeds).await
}

/// Moves a damaged consumer to `positions` as a rewind would, if its own row allows that.
/// Otherwise it resets the consumer, and gives false.
#[cfg(feature = "savepoint")]
pub(crate) async fn mend(
    store: &Store,
    name: &str,
    positions: &crate::import::Positions,
) -> Result<bool, Error> {
    let table = store.table(name)?;
    match unless_damaged(table.get(&RowKey::Consumer).await)? {
        Some(Some(Row::Consumer(row))) if row.is_live() => {
            if row.identity.source != positions.source {
                let (stored, asked) = (row.identity.source, positions.source.clone());
                return Err(Error::of(&table, Failure::OtherSource { stored, asked }));
            }
            let seeds = |_: &Scan| positions.seeds.clone();
            restart(&table, &row, positions.start_time(), positions.lead, seeds).await?;
            Ok(true)
        }
        _ => reset(store, name).await.map(|()| false),
    }
}

/// Replaces all of a stopped consumer's positions in one write.
async fn restart(
    table: &MetadataTable,
    consumer: &ConsumerRow,
    start_time: Timestamp,
    lead: u64,
    seeds: impl FnOnce(&Scan) -> Vec<Seed>,
) -> Result<(), Error> {
    let crashed = discard_damaged_rows(table).await?;
    let scan = table.scan().await?;
    let founder = WorkerId(fastrand::u64(..));
    let restart = Write::Consumer(ConsumerWrite::Restart {
        first_generation: consumer.first_generation,
        founder,
        start_time,
        seeds: seeds(&scan),
        generation: generation_above(&scan, lead),
    });
    let is_ours = |row| matches!(row, Some(Row::Consumer(row)) if row.founder == founder);
    if !table.supersede(&restart, is_ours).await? {
        return Err(Error::of(table, Failure::Reset));
    }
    for (id, row) in crashed.into_iter().filter(|_| !consumer.identity.is_exactly_once()) {
        table.apply(&Write::Worker(id, WorkerWrite::Expire(row.beat))).await?;
    }
    Ok(())
}

/// Above every generation in the scan, and at least `lead` ahead of the clock.
///
/// The clock outranks what damage has hidden, unless a reset has put the consumer ahead of it.
fn generation_above(scan: &Scan, lead: u64) -> Generation {
    let own = scan.consumer.as_ref().map_or(0, |row| row.generation.0);
    let highest = Survey::of(scan).records().iter().map(|it| it.generation.0).fold(own, Ord::max);
    Generation(highest.saturating_add(UNSEEN_MOVES).max(clock().saturating_add(lead)))
}

/// They tile the key space, whatever is missing from the scan.
fn last_known_partitions(survey: &Survey) -> Vec<KeyRange> {
    let inner = survey.current().map(|it| it.range.start().clone()).filter(|it| !it.is_empty());
    let bounds: Vec<_> = [Bytes::new()].into_iter().chain(inner).chain([Bytes::new()]).collect();
    bounds.windows(2).flat_map(|pair| KeyRange::new(pair[0].clone(), pair[1].clone())).collect()
}

/// Deletes the rows of the crashed workers of the consumer `name` without settling them. What
/// they had committed since their last checkpoints is delivered again.
pub async fn abandon(store: &Store, name: &str) -> Result<(), Error> {
    let table = store.table(name)?;
    table
        .read_detect_new_partitions_state()
        .await?
        .ok_or_else(|| Error::no_such_consumer(&table))?;
    for (id, row) in await_no_workers(&table).await? {
        table.apply(&Write::Worker(id, WorkerWrite::Expire(row.beat))).await?;
    }
    Ok(())
}

pub(crate) async fn is_damaged(table: &MetadataTable) -> Result<bool, StoreError> {
    Ok(unless_damaged(table.scan().await)?.is_none())
}

fn unless_damaged<T>(outcome: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
    match outcome {
        Err(StoreError::Damaged { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Makes every row but the consumer's own readable, once no worker runs. Gives the crashed workers.
async fn discard_damaged_rows(table: &MetadataTable) -> Result<Vec<(WorkerId, WorkerRow)>, Error> {
    // No worker outlives the sight of a damaged row for long.
    table.discard_damaged(RowKind::Worker).await?;
    let crashed = await_no_workers(table).await?;
    for kind in [RowKind::Stream, RowKind::New] {
        table.discard_damaged(kind).await?;
    }
    Ok(crashed)
}
