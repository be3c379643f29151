//! Rows in a Bigtable table, under Beam's keys.
//!
//! Our own family holds a row's stamp and its encoded value, which is the truth. Beam's cells
//! mirror it, in the same mutation.

mod admin;
mod cells;
mod channels;
pub(crate) mod layout;
pub(crate) mod remote;

use async_trait::async_trait;
use braidstream_core::Bytes;
use braidstream_core::rows::{RowKey, RowKind};

pub(crate) use self::cells::{Cell, Cells};
use self::layout::{KEY, OURS, STAMP, VALUE};
use self::remote::{Condition, Remote, Rows};
use crate::adapters::IfAbsent;
use crate::{Adapter, Error, Stamp, Stamped, codec, keys};

#[derive(Debug)]
pub(crate) struct Bigtable(Remote);

impl Bigtable {
    pub(crate) async fn open(url: &str, if_absent: IfAbsent) -> Result<Self, Error> {
        let remote = Remote::at(url)?;
        crate::deadline::opening(&remote.location, admin::prepare(&remote, if_absent)).await?;
        Ok(Self(remote))
    }

    async fn read(
        &self,
        name: &str,
        kind: RowKind,
        rows: Rows,
    ) -> Result<Vec<(RowKey, Stamped)>, Error> {
        self.0.read(rows).await?.iter().map(|row| self.decode(name, kind, row)).collect()
    }

    fn decode(&self, name: &str, kind: RowKind, row: &Cells) -> Result<(RowKey, Stamped), Error> {
        if !row.has_family(OURS) {
            return Err(self
                .0
                .refused(format!("the name {name:?} belongs to a Beam pipeline in this table")));
        }
        let ours = |qualifier| row.cell(OURS, qualifier).map(|cell| &cell.value[..]);
        let key = ours(KEY).or_else(|| row.key.strip_prefix(&*keys::name_prefix(name)));
        let stamp = ours(STAMP).and_then(|stamp| stamp.try_into().ok());
        let (Some(key), Some(stamp), Some(value)) = (key, stamp, ours(VALUE)) else {
            return Err(Error::Damaged {
                store: self.0.location.clone(),
                cause: format!("row \"{}\" has lost a cell", row.key.escape_ascii()),
            });
        };
        let (key, row) = codec::decode(&self.0.location, kind, key, value)?;
        Ok((key, Stamped { row, stamp: Stamp(u64::from_be_bytes(stamp)) }))
    }
}

fn stamp_bytes(stamp: Stamp) -> Bytes {
    Bytes::copy_from_slice(&stamp.0.to_be_bytes())
}

fn has_stamp(stamp: Stamp) -> Condition {
    Condition::Holds(STAMP, stamp_bytes(stamp))
}

#[async_trait]
impl Adapter for Bigtable {
    fn location(&self) -> &str {
        &self.0.location
    }

    fn concurrency(&self) -> usize {
        256
    }

    async fn get(&self, name: &str, key: &RowKey) -> Result<Option<Stamped>, Error> {
        let row = Rows::One(layout::row_key(name, key));
        Ok(self.read(name, key.kind(), row).await?.pop().map(|(_, row)| row))
    }

    async fn scan(&self, name: &str, kind: RowKind) -> Result<Vec<(RowKey, Stamped)>, Error> {
        self.read(name, kind, Rows::of_kind(&keys::name_prefix(name), kind)).await
    }

    async fn put(
        &self,
        name: &str,
        key: &RowKey,
        expected: Option<Stamp>,
        new: &Stamped,
    ) -> Result<bool, Error> {
        let (row_key, (whole_key, value)) =
            (layout::row_key(name, key), codec::encode(key, &new.row)?);
        let mut cells = layout::mirror(key, &new.row);
        cells.push(Cell::new(OURS, STAMP, stamp_bytes(new.stamp)));
        cells.push(Cell::new(OURS, VALUE, value));
        if !row_key.ends_with(&whole_key) {
            cells.push(Cell::new(OURS, KEY, whole_key));
        }
        self.0.replace(row_key, expected.map_or(Condition::Absent, has_stamp), cells).await
    }

    async fn delete(&self, name: &str, key: &RowKey, expected: Stamp) -> Result<bool, Error> {
        self.0.replace(layout::row_key(name, key), has_stamp(expected), Vec::new()).await
    }

    async fn names(&self) -> Result<Vec<String>, Error> {
        let rows = self.0.read(Rows::OfConsumers).await?;
        let ours = rows.iter().filter(|row| row.has_family(OURS));
        Ok(ours.filter_map(|row| keys::consumer_of(&row.key)).collect())
    }

    async fn discard_damaged(&self, name: &str, kind: RowKind) -> Result<(), Error> {
        for row in self.0.read(Rows::of_kind(&keys::name_prefix(name), kind)).await? {
            if self.decode(name, kind, &row).is_err_and(|it| it.is_damage()) {
                let stamp = row.cell(OURS, STAMP).map(|cell| Bytes::copy_from_slice(&cell.value));
                let condition = stamp.map_or(Condition::Present, |it| Condition::Holds(STAMP, it));
                self.0.replace(Bytes::copy_from_slice(&row.key), condition, Vec::new()).await?;
            }
        }
        Ok(())
    }
}
