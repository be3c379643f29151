//! The tables of one emulator, each made when it is first named.

use std::collections::HashMap;
use std::sync::Mutex;

use super::{Churning, Config, Table, lock};

#[derive(Debug)]
pub(super) struct Tables {
    config: Config,
    by_name: Mutex<HashMap<String, (Table, Option<Churning>)>>,
    runtime: tokio::runtime::Handle,
}

impl Tables {
    pub(super) fn new(config: Config) -> Self {
        Self { config, by_name: Mutex::default(), runtime: tokio::runtime::Handle::current() }
    }

    pub(super) fn existing(&self, name: &str) -> Option<Table> {
        Some(lock(&self.by_name).get(name)?.0.clone())
    }

    pub(super) fn table(&self, name: &str) -> Table {
        let create = || {
            let (table, _runtime) = (Table::new(&self.config), self.runtime.enter());
            (table.clone(), self.config.churn.clone().map(|churn| table.churn(churn)))
        };
        lock(&self.by_name).entry(name.into()).or_insert_with(create).0.clone()
    }

    pub(super) fn delete_table(&self, name: &str) {
        if let Some((table, _)) = lock(&self.by_name).remove(name) {
            table.change(|state| state.is_deleted = true);
        }
    }
}
