//! Updates that share a commit.
//!
//! A connection waits for the disk after each statement, which allows a few hundred checkpoints a
//! second. So the updates that arrive during one statement go into the next together.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use braidstream_postgres::tokio_postgres::types::Type;
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::lane::{Lane, Values};
use crate::Error;

/// Gives the place of each update that was applied. Every process locks rows in one order, so two
/// of these cannot deadlock. Of two updates to one row, at most one is applied.
const UPDATE: &str = "
    WITH locked AS MATERIALIZED (
        SELECT old.consumer, old.kind, old.key_hash, asked.stamp, asked.value, asked.place
        FROM unnest($1, $2, $3, $4, $5, $6) WITH ORDINALITY
            AS asked (consumer, kind, key, expected, stamp, value, place)
        JOIN braidstream_metadata AS old ON (old.consumer, old.kind, old.key_hash, old.stamp)
            = (asked.consumer, asked.kind, sha256(asked.key), asked.expected)
        ORDER BY old.consumer, old.kind, old.key_hash
        FOR UPDATE OF old
    )
    UPDATE braidstream_metadata AS target SET stamp = locked.stamp, value = locked.value FROM locked
    WHERE (target.consumer, target.kind, target.key_hash)
        = (locked.consumer, locked.kind, locked.key_hash)
    RETURNING locked.place";

#[derive(Debug)]
pub(super) struct Update {
    pub(super) epoch: u64,
    pub(super) name: String,
    pub(super) kind: &'static str,
    pub(super) key: Vec<u8>,
    pub(super) expected: i64,
    pub(super) stamp: i64,
    pub(super) value: Vec<u8>,
}

type Waiting = Vec<(Update, oneshot::Sender<Result<bool, Error>>)>;

#[derive(Debug, Default)]
pub(super) struct Updates {
    waiting: Mutex<Waiting>,
    /// Whoever has it sends every update that waits.
    turn: tokio::sync::Mutex<()>,
}

impl Updates {
    /// Says if the row had the expected stamp. `None` if the call that carried it was dropped.
    pub(super) async fn apply(&self, lane: &Lane, update: Update) -> Option<Result<bool, Error>> {
        let (reply, mut answer) = oneshot::channel();
        self.waiting().push((update, reply));
        let _turn = self.turn.lock().await;
        match answer.try_recv() {
            Err(TryRecvError::Empty) => {}
            answered => return answered.ok(),
        }
        let mut batch = std::mem::take(&mut *self.waiting());
        batch.retain(|(_, reply)| !reply.is_closed());
        let (updates, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let applied = send(lane, &updates).await;
        for (place, reply) in (1..).zip(replies) {
            let _ =
                reply.send(applied.as_ref().map(|it| it.contains(&place)).map_err(Error::clone));
        }
        answer.try_recv().ok()
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Gives the places, from 1, of the updates that were applied.
pub(super) async fn send(lane: &Lane, updates: &[Update]) -> Result<HashSet<i64>, Error> {
    let names: Vec<&str> = updates.iter().map(|it| it.name.as_str()).collect();
    let kinds: Vec<&str> = updates.iter().map(|it| it.kind).collect();
    let keys: Vec<&[u8]> = updates.iter().map(|it| it.key.as_slice()).collect();
    let expected: Vec<i64> = updates.iter().map(|it| it.expected).collect();
    let stamps: Vec<i64> = updates.iter().map(|it| it.stamp).collect();
    let values: Vec<&[u8]> = updates.iter().map(|it| it.value.as_slice()).collect();
    let columns: &Values<'_> = &[
        (&names, Type::TEXT_ARRAY),
        (&kinds, Type::TEXT_ARRAY),
        (&keys, Type::BYTEA_ARRAY),
        (&expected, Type::INT8_ARRAY),
        (&stamps, Type::INT8_ARRAY),
        (&values, Type::BYTEA_ARRAY),
    ];
    let epoch = updates.iter().map(|it| it.epoch).min();
    Ok(lane.query(UPDATE, columns, epoch).await?.iter().map(|row| row.get(0)).collect())
}
