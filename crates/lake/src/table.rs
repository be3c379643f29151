//! Reading and writing the rows of a lake table. Every call blocks.

use std::collections::BTreeMap;

use braidstream_acid::{Catalog, Merge, Row, Spill, TableName, Transaction, Value};
use braidstream_columns::Columns;
use braidstream_sink::{Bytes, Change, SinkError};

use super::layout::{KEY, Shape, printable};
use super::{Error, Layout};

/// A table that a lake sink has made.
#[derive(Debug)]
pub struct LakeTable {
    pub(super) catalog: Catalog,
    pub(super) name: TableName,
    pub(super) layout: Shape,
}

impl LakeTable {
    /// Checks that the table exists, and was made for this layout.
    pub fn open(catalog: Catalog, name: TableName, layout: Layout) -> Result<Self, Error> {
        Self::with(catalog, name, layout.checked()?)
    }

    pub(super) fn with(catalog: Catalog, name: TableName, layout: Shape) -> Result<Self, Error> {
        layout.check(&catalog.table(&name)?)?;
        Ok(Self { catalog, name, layout })
    }

    /// Its mapped columns.
    pub fn columns(&self) -> &Columns {
        &self.layout.0
    }

    /// Visits the key and the values of each row that is not deleted, in no order.
    pub fn scan(
        &self,
        mut visit: impl FnMut(Bytes, Vec<Value>) -> Result<(), SinkError>,
    ) -> Result<(), SinkError> {
        let snapshot = self.catalog.read(&self.name)?;
        let names = self.columns().mappings().iter().map(|mapping| mapping.name());
        let names = Vec::from_iter([KEY].into_iter().chain(names).chain(["__deleted"]));
        for row in snapshot.select(&names)? {
            self.live(row?).map_or(Ok(()), |(key, values)| visit(key, values))?;
        }
        Ok(())
    }

    /// The rows with these keys that are not deleted.
    pub fn find(&self, keys: &[Bytes]) -> Result<Vec<(Bytes, Vec<Value>)>, Error> {
        let keys = self.searched(keys.iter().map(|key| &key[..]));
        let found = self.catalog.read(&self.name)?.find(&[KEY], &keys)?;
        Ok(found.into_iter().filter_map(|row| self.live(row)).collect())
    }

    /// Locks the table, and only then asks for the whole rows to write over what it holds.
    pub fn overwrite(
        &self,
        read: impl FnOnce() -> Result<Vec<Change>, SinkError>,
    ) -> Result<(), SinkError> {
        let transaction = self.catalog.begin(&self.name)?;
        Ok(self.write(transaction, &read()?, true)?)
    }

    /// Reads and writes under one lock, so that no other worker comes between. Whole rows are given
    /// up if they are not wanted once it is held: a successor may have written newer ones.
    pub(super) fn commit_if(
        &self,
        changes: &[Change],
        is_wanted: impl FnOnce() -> bool,
    ) -> Result<bool, Error> {
        let transaction = self.catalog.begin(&self.name)?;
        if changes.iter().any(|change| change.kind.is_whole_row()) && !is_wanted() {
            return Ok(false);
        }
        self.write(transaction, changes, false).map(|()| true)
    }

    /// A repair trusts nothing that is stored.
    fn write(
        &self,
        mut transaction: Transaction,
        changes: &[Change],
        is_repair: bool,
    ) -> Result<(), Error> {
        let layout = &self.layout;
        let mut rows = BTreeMap::new();
        for change in changes {
            rows.entry(&change.row_key[..])
                .or_insert_with(|| (Vec::new(), layout.empty_row()))
                .0
                .push(change);
        }

        layout.check(transaction.table())?;
        let keys = self.searched(rows.keys().copied().filter(|_| !is_repair));
        for Row { values, .. } in transaction.snapshot().find(&[KEY], &keys)? {
            if let Some((changes, cells)) = rows.get_mut(key_bytes(&values[0])) {
                let tampered = || Error::Tampered(printable(changes[0]));
                *cells = layout.decode(&values).ok_or_else(tampered)?;
            }
        }

        let mut merge = Merge::new(transaction.table(), &[KEY], Spill::default())?;
        for (changes, before) in rows.into_values() {
            let mut cells = before.clone();
            changes.iter().try_for_each(|change| layout.apply(change, &mut cells))?;
            if is_repair || cells != before {
                merge.upsert(&layout.encode(layout.key_of(changes[0])?, cells))?;
            }
        }
        if !merge.is_empty() {
            merge.apply(&mut transaction, |_| ())?;
        }
        Ok(transaction.commit()?)
    }

    /// A key that the table cannot hold is refused later, if its changes have any effect.
    fn searched<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) -> Vec<Vec<Value>> {
        keys.filter_map(|key| Some(vec![self.columns().key(key).ok()?])).collect()
    }

    fn live(&self, Row { mut values, .. }: Row) -> Option<(Bytes, Vec<Value>)> {
        let bookkeeping = values.split_off(1 + self.columns().mappings().len());
        let key = Bytes::copy_from_slice(key_bytes(&values.remove(0)));
        (bookkeeping[0] != Value::Boolean(true)).then_some((key, values))
    }
}

fn key_bytes(key: &Value) -> &[u8] {
    match key {
        Value::Text(key) => key.as_bytes(),
        Value::Binary(key) => key,
        _ => &[],
    }
}
