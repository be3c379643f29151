//! Rows that last as long as the process.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use braidstream_core::rows::{RowKey, RowKind};

use crate::{Adapter, Error, Stamp, Stamped};

type Rows = BTreeMap<RowKey, Stamped>;

#[derive(Debug, Default)]
pub(crate) struct Memory {
    tables: Mutex<BTreeMap<(String, RowKind), Rows>>,
}

impl Memory {
    fn with<T>(&self, name: &str, kind: RowKind, action: impl FnOnce(&mut Rows) -> T) -> T {
        let mut tables = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        action(tables.entry((name.to_owned(), kind)).or_default())
    }

    fn swap(
        &self,
        name: &str,
        key: &RowKey,
        expected: Option<Stamp>,
        new: Option<Stamped>,
    ) -> bool {
        self.with(name, key.kind(), |rows| {
            let matches = rows.get(key).map(|old| old.stamp) == expected;
            match new {
                Some(new) if matches => drop(rows.insert(key.clone(), new)),
                None if matches => drop(rows.remove(key)),
                _ => {}
            }
            matches
        })
    }
}

#[async_trait]
impl Adapter for Memory {
    fn location(&self) -> &str {
        "memory"
    }

    async fn names(&self) -> Result<Vec<String>, Error> {
        let tables = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        let own = tables
            .iter()
            .filter(|((_, kind), rows)| *kind == RowKind::Consumer && !rows.is_empty());
        Ok(own.map(|((name, _), _)| name.clone()).collect())
    }

    async fn get(&self, name: &str, key: &RowKey) -> Result<Option<Stamped>, Error> {
        Ok(self.with(name, key.kind(), |rows| rows.get(key).cloned()))
    }

    async fn scan(&self, name: &str, kind: RowKind) -> Result<Vec<(RowKey, Stamped)>, Error> {
        Ok(self.with(name, kind, |rows| rows.clone().into_iter().collect()))
    }

    async fn put(
        &self,
        name: &str,
        key: &RowKey,
        expected: Option<Stamp>,
        new: &Stamped,
    ) -> Result<bool, Error> {
        Ok(self.swap(name, key, expected, Some(new.clone())))
    }

    async fn delete(&self, name: &str, key: &RowKey, expected: Stamp) -> Result<bool, Error> {
        Ok(self.swap(name, key, Some(expected), None))
    }
}
