//! One consumer's rows: the core's writes and scans, carried out on an adapter.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use braidstream_core::WorkerId;
use braidstream_core::rows::{
    Holder, Row, RowKey, RowKind, Scan, StreamRow, StreamState, WorkerRow, Write,
};

use crate::deadline::{ROW_DEADLINE, SCAN_DEADLINE, within};
use crate::{Error, Stamp, Stamped, Store};

/// The longest name of a consumer, in bytes.
const MAX_NAME_BYTES: usize = 200;

/// The rows of one consumer.
///
/// Every request has a deadline. After a [transient](Error::is_transient) error the outcome of a
/// write is unknown: apply it again.
#[derive(Clone, Debug)]
pub struct MetadataTable {
    store: Store,
    name: Arc<str>,
    /// The held partitions and leases that were last written from here. Their owner knows their
    /// stamps, so a checkpoint or a renewal is one round trip.
    owned: Arc<Mutex<HashMap<RowKey, Stamped>>>,
}

impl Store {
    /// The rows of the consumer `name`: 1 to 200 bytes of any text but control characters.
    pub fn table(&self, name: &str) -> Result<MetadataTable, Error> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            return Err(Error::Invalid(format!(
                "a consumer's name must be 1 to {MAX_NAME_BYTES} bytes long, with no control \
                 characters"
            )));
        }
        Ok(MetadataTable::new(self.clone(), name))
    }
}

impl MetadataTable {
    pub(crate) fn new(store: Store, name: &str) -> Self {
        Self { store, name: name.into(), owned: Arc::default() }
    }

    /// The consumer's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The store that holds the rows.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Applies a write atomically, and returns the row afterwards, whether or not it changed.
    pub async fn apply(&self, write: &Write) -> Result<Option<Row>, Error> {
        let (key, epoch) = (write.key(), self.store.adapter().epoch());
        let mut remembered = self.owned().remove(&key);
        loop {
            let is_fresh = remembered.is_none();
            let old = match remembered.take() {
                Some(row) => Some(row),
                None => self.get_stamped(&key).await?,
            };
            let new = write.apply(old.as_ref().map(|old| old.row.clone()));
            if new.as_ref() == old.as_ref().map(|old| &old.row) {
                // Only a fresh read proves that there is nothing to do.
                if is_fresh {
                    return Ok(new);
                }
            } else if self.store.adapter().epoch() != epoch {
                return Err(Error::replaced(self.store.location()));
            } else if self.swap(&key, old.map(|old| old.stamp), new.clone()).await? {
                return Ok(new);
            }
        }
    }

    /// Reads one row.
    pub async fn get(&self, key: &RowKey) -> Result<Option<Row>, Error> {
        Ok(self.get_stamped(key).await?.map(|stamped| stamped.row))
    }

    /// Reads every row, in the order that the protocol needs.
    pub async fn scan(&self) -> Result<Scan, Error> {
        self.scan_kinds(&RowKind::SCAN_ORDER).await
    }

    /// Reads the workers' rows.
    pub async fn read_workers(&self) -> Result<Vec<(WorkerId, WorkerRow)>, Error> {
        Ok(self.scan_kinds(&[RowKind::Worker]).await?.workers)
    }

    /// Deletes every row but the consumer's own. Only a reset may do this.
    pub async fn clear(&self) -> Result<(), Error> {
        for kind in [RowKind::Worker, RowKind::Stream, RowKind::New] {
            for (key, old) in self.scan_stamped(kind).await? {
                // A row that a paused worker writes meanwhile stays, and the cleaner of the next
                // consumer buries it.
                self.swap(&key, Some(old.stamp), None).await?;
            }
        }
        Ok(())
    }

    /// Deletes the rows of one kind that cannot be read. Only a reset or a rewind may do this.
    pub async fn discard_damaged(&self, kind: RowKind) -> Result<(), Error> {
        self.within(SCAN_DEADLINE, self.store.adapter().discard_damaged(&self.name, kind)).await
    }

    /// Applies a write that outranks every position, and then deletes the rows that held those.
    ///
    /// A row that has been written meanwhile stays, as do all if `took_effect` says no.
    #[doc(hidden)]
    pub async fn supersede(
        &self,
        write: &Write,
        took_effect: impl Fn(Option<Row>) -> bool,
    ) -> Result<bool, Error> {
        let mut old = self.scan_stamped(RowKind::Stream).await?;
        old.extend(self.scan_stamped(RowKind::New).await?);
        if !took_effect(self.apply(write).await?) {
            return Ok(false);
        }
        for (key, old) in old {
            self.swap(&key, Some(old.stamp), None).await?;
        }
        Ok(true)
    }

    pub(crate) async fn scan_kinds(&self, kinds: &[RowKind]) -> Result<Scan, Error> {
        let mut scan = Scan::default();
        for kind in kinds {
            scan.extend(self.scan_stamped(*kind).await?.into_iter().map(|(key, it)| (key, it.row)));
        }
        Ok(scan)
    }

    async fn scan_stamped(&self, kind: RowKind) -> Result<Vec<(RowKey, Stamped)>, Error> {
        self.within(SCAN_DEADLINE, self.store.adapter().scan(&self.name, kind)).await
    }

    pub(crate) async fn get_stamped(&self, key: &RowKey) -> Result<Option<Stamped>, Error> {
        self.within(ROW_DEADLINE, self.store.adapter().get(&self.name, key)).await
    }

    pub(crate) async fn swap(
        &self,
        key: &RowKey,
        expected: Option<Stamp>,
        new: Option<Row>,
    ) -> Result<bool, Error> {
        let adapter = self.store.adapter();
        let Some(row) = new else {
            let Some(expected) = expected else { return Ok(true) };
            return self.within(ROW_DEADLINE, adapter.delete(&self.name, key, expected)).await;
        };
        let new = Stamped { row, stamp: Stamp(fastrand::u64(..)) };
        let stored =
            self.within(ROW_DEADLINE, adapter.put(&self.name, key, expected, &new)).await?;
        if stored && has_owner(&new.row) {
            self.owned().insert(key.clone(), new);
        }
        Ok(stored)
    }

    async fn within<T>(
        &self,
        deadline: Duration,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        within(self.store.location(), deadline, request).await
    }

    fn owned(&self) -> MutexGuard<'_, HashMap<RowKey, Stamped>> {
        self.owned.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn has_owner(row: &Row) -> bool {
    matches!(
        row,
        Row::Worker(_)
            | Row::Stream(StreamRow {
                state: StreamState::Held { holder: Holder::Worker(_), .. },
                ..
            })
    )
}
