//! Reading the rows of a tree's table.

use std::sync::Arc;

use super::{Column, Connection, is_name, quote};
use crate::model::Layout;
use crate::{Columns, Error, Id, Row, RowError, Table, Value};

#[derive(Clone, Debug)]
pub(crate) struct SqlTable {
    pub(crate) name: String,
    /// None, if the table does not exist.
    pub(crate) columns: Vec<Column>,
}

impl SqlTable {
    pub(crate) fn describe(connection: &mut dyn Connection, name: &str) -> Result<Self, Error> {
        if !name.splitn(2, '.').all(is_name) {
            return Err(Error::Setup(format!("{name:?} cannot name a table; use 1 to 63 bytes")));
        }
        Ok(Self { name: name.to_owned(), columns: connection.columns(name)? })
    }

    pub(crate) fn require(connection: &mut dyn Connection, name: &str) -> Result<Self, Error> {
        let table = Self::describe(connection, name)?;
        if !table.exists() {
            let found: Vec<_> = connection.tables()?.into_iter().take(30).collect();
            return Err(Error::Setup(format!("there is no table {name:?} among {found:?}")));
        }
        Ok(table)
    }

    pub(crate) fn exists(&self) -> bool {
        !self.columns.is_empty()
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        self.columns.iter().map(|column| column.name.as_str()).collect()
    }

    pub(crate) fn key(&self) -> Option<&str> {
        self.columns.iter().find(|column| column.is_key).map(|column| column.name.as_str())
    }

    /// By its name, or else by its name in another letter case.
    pub(crate) fn column(&self, name: &str) -> Option<&Column> {
        let exact = self.columns.iter().find(|column| column.name == name);
        exact.or_else(|| self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)))
    }

    pub(crate) fn layout(&self, columns: &Columns) -> Result<Layout, RowError> {
        columns.resolve(&self.names(), self.key())
    }

    pub(crate) fn read(
        &self,
        connection: &mut dyn Connection,
        columns: &Columns,
    ) -> Result<Table, Error> {
        Ok(Table { layout: self.layout(columns)?, rows: self.rows(connection, |_| true)? })
    }

    /// Only the columns that place the nodes.
    pub(crate) fn read_structure(
        &self,
        connection: &mut dyn Connection,
        layout: &Layout,
    ) -> Result<Table, Error> {
        let rows = self.rows(connection, |name| layout.structure().any(|column| column == name))?;
        Ok(Table { layout: layout.clone(), rows })
    }

    fn rows(
        &self,
        connection: &mut dyn Connection,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Row>, Error> {
        let mut rows = Vec::new();
        self.scan(connection, wanted, |row| rows.push(row))?;
        Ok(rows)
    }

    /// Gives each row, with the `wanted` columns, and holds none of them.
    pub(crate) fn scan(
        &self,
        connection: &mut dyn Connection,
        wanted: impl Fn(&str) -> bool,
        each: impl FnMut(Row),
    ) -> Result<(), Error> {
        self.select(connection, wanted, "", &[], each)
    }

    /// The row that has `id` in the column `key`.
    pub(crate) fn row(
        &self,
        connection: &mut dyn Connection,
        key: &str,
        id: &Id,
    ) -> Result<Option<Row>, Error> {
        let filter = format!("WHERE {} = {}", quote(key), (connection.dialect().slot)(1));
        let mut found = None;
        self.select(connection, |_| true, &filter, &[&Some(id).into()], |row| found = Some(row))?;
        Ok(found)
    }

    fn select(
        &self,
        connection: &mut dyn Connection,
        wanted: impl Fn(&str) -> bool,
        filter: &str,
        parameters: &[&Value],
        mut each: impl FnMut(Row),
    ) -> Result<(), Error> {
        let columns: Vec<_> = self.columns.iter().filter(|c| wanted(&c.name)).cloned().collect();
        if columns.is_empty() {
            return Ok(());
        }
        let names: Vec<Arc<str>> = columns.iter().map(|c| c.name.as_str().into()).collect();
        let mut named = |values: Vec<Value>| each(names.iter().cloned().zip(values).collect());
        connection.scan(&self.name, &columns, filter, parameters, &mut named)
    }
}
