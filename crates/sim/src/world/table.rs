//! The modelled store. It applies the core's own writes, unless a safeguard has been removed.

use std::collections::BTreeMap;

use braidstream_core::rows::{
    ConsumerRow, Holder, Row, RowKey, RowKind, ShareState, ShareWrite, StreamRow, StreamState,
    StreamWrite, Write,
};
use braidstream_core::{KeyRange, WorkerId};

use crate::safeguard::Safeguard;
use crate::shared::Shared;

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Table {
    rows: Shared<BTreeMap<RowKey, Shared<Row>>>,
}

/// Where a scan that is no snapshot pauses: it reads up to this row, and the rest later.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Tear {
    pub(crate) last: RowKey,
    /// Stores order their rows differently, so both directions are tried.
    pub(crate) descending: bool,
}

impl Tear {
    pub(crate) fn is_early(&self, key: &RowKey) -> bool {
        let turn = |key: &RowKey| RowKind::SCAN_ORDER.iter().position(|kind| *kind == key.kind());
        let within_kind = if self.descending { self.last.cmp(key) } else { key.cmp(&self.last) };
        turn(key).cmp(&turn(&self.last)).then(within_kind).is_le()
    }
}

impl Table {
    pub(crate) fn rows(&self) -> impl Iterator<Item = (&RowKey, &Row)> {
        self.rows.iter().map(|(key, row)| (key, &**row))
    }

    pub(crate) fn read(&self, wanted: impl Fn(&RowKey) -> bool) -> Vec<(RowKey, Row)> {
        let rows = self.rows().filter(|(key, _)| wanted(key));
        rows.map(|(key, row)| (key.clone(), row.clone())).collect()
    }

    pub(crate) fn get(&self, key: &RowKey) -> Option<&Row> {
        self.rows.get(key).map(|row| &**row)
    }

    pub(crate) fn consumer(&self) -> Option<&ConsumerRow> {
        if let Row::Consumer(row) = self.get(&RowKey::Consumer)? { Some(row) } else { None }
    }

    pub(crate) fn stream(&self, range: &KeyRange) -> Option<&StreamRow> {
        if let Row::Stream(row) = self.get(&RowKey::Stream(range.clone()))? {
            Some(row)
        } else {
            None
        }
    }

    pub(crate) fn streams(&self) -> impl Iterator<Item = (&KeyRange, &StreamRow)> {
        self.rows().filter_map(|row| match row {
            (RowKey::Stream(range), Row::Stream(row)) => Some((range, row)),
            _ => None,
        })
    }

    /// Each parked share, as its child and its own range.
    pub(crate) fn parked(&self) -> impl Iterator<Item = (&KeyRange, &KeyRange)> {
        let children = self.rows().filter_map(|row| match row {
            (RowKey::New(child), Row::New(row)) => Some((child, row)),
            _ => None,
        });
        children.flat_map(|(child, row)| row.parked().map(move |(share, ..)| (child, share)))
    }

    pub(crate) fn workers(&self) -> impl Iterator<Item = (WorkerId, &Row)> {
        let rows = self.rows.range(RowKey::Worker(WorkerId(0))..);
        rows.filter_map(
            |(key, row)| if let RowKey::Worker(id) = key { Some((*id, &**row)) } else { None },
        )
    }

    /// Applies `write`, and gives the answer, and whether the row changed.
    pub(crate) fn apply(
        &mut self,
        write: &Write,
        without: Option<Safeguard>,
    ) -> (Option<Row>, bool) {
        if let (Some(Safeguard::Reclaim), Write::Stream(_, StreamWrite::Reclaim { .. })) =
            (without, write)
        {
            return (None, false);
        }
        let key = write.key();
        let old = self.get(&key);
        let answer = match without.and_then(|safeguard| careless(write, old, safeguard)) {
            Some(careless) => careless.apply(old.cloned()),
            None => write.apply(old.cloned()),
        };
        let stored = match without {
            Some(safeguard) => answer.clone().and_then(|row| forgetful(row, safeguard)),
            None => answer.clone(),
        };
        let changed = stored.as_ref() != old;
        match stored {
            Some(row) if changed => drop(self.rows.edit().insert(key, Shared::new(row))),
            None if changed => drop(self.rows.edit().remove(&key)),
            _ => {}
        }
        (answer, changed)
    }
}

/// The write as it would be with less care: mostly, with its condition made to match the row.
fn careless(write: &Write, row: Option<&Row>, without: Safeguard) -> Option<Write> {
    let (Write::Stream(range, write), Some(Row::Stream(row))) = (write, row) else { return None };
    let generation = row.generation;
    let write = match (without, write, &row.state) {
        (Safeguard::DeletionBit, StreamWrite::Bury { .. }, _) => {
            StreamWrite::Supersede { generation }
        }
        (
            Safeguard::Fencing,
            StreamWrite::Store { position, owner: writer, .. },
            &StreamState::Held { holder: holder @ Holder::Worker(owner), .. },
        ) if owner != *writer => {
            StreamWrite::Store { generation, owner, position: position.clone(), holder }
        }
        (
            Safeguard::SettleRelease | Safeguard::ReceiptWatermark,
            &StreamWrite::Settle { generation, owner, ref position },
            _,
        ) => {
            let is_kept = without == Safeguard::SettleRelease;
            let holder = if is_kept { Holder::Worker(owner) } else { Holder::Released };
            StreamWrite::Store { generation, owner, position: position.clone(), holder }
        }
        _ => return None,
    };
    Some(Write::Stream(range.clone(), write))
}

/// The row as a store would keep it that deletes in one phase, or keeps no tombstones.
fn forgetful(row: Row, without: Safeguard) -> Option<Row> {
    match (without, row) {
        (
            Safeguard::TwoPhaseParentDelete,
            Row::Stream(StreamRow { generation, state: StreamState::Leaving { .. } }),
        ) => Some(Row::Stream(StreamRow { generation, state: StreamState::Gone })),
        (Safeguard::TwoPhaseChildDelete, Row::New(mut row)) => {
            for share in row.shares.values_mut() {
                if matches!(share.state, ShareState::Leaving { .. }) {
                    share.state = ShareState::Gone;
                }
            }
            Some(Row::New(row))
        }
        (Safeguard::LateWriteGuard, Row::Stream(StreamRow { state: StreamState::Gone, .. })) => {
            None
        }
        (Safeguard::LateWriteGuard, Row::New(mut row)) => {
            row.shares.retain(|_, share| share.state != ShareState::Gone);
            (!row.shares.is_empty()).then_some(Row::New(row))
        }
        (_, row) => Some(row),
    }
}

/// The keys whose records `write` may change.
pub(crate) fn reach(write: &Write) -> Option<&KeyRange> {
    static ALL: KeyRange = KeyRange::ALL;
    match write {
        Write::New(_, ShareWrite::Park { share, .. }) => Some(share),
        Write::Stream(range, _) | Write::New(range, _) => Some(range),
        Write::Consumer(_) => Some(&ALL),
        Write::Worker(..) => None,
    }
}
