//! The table's columns as the messages shape them. Nothing here has a side effect.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::fit;
use crate::database::{Column, Dialect, SqlTable, is_name, quote};
use crate::gate::Partial;
use crate::message::{Cell, ColumnType, Refusal};
use crate::model::Layout;
use crate::{Columns, Error, Id, Node, Row, Value};

const MAX_COLUMNS: usize = 1000;

/// A column that the stream has carried, and how far its type is settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Typing {
    /// It was made for nulls without a schema.
    Open,
    /// It was made for a whole number without a schema, and widens for a fraction.
    Whole,
    /// It was made for a type in a schema, and widens when the schema's type does.
    Following,
    Settled,
}

pub(super) type Carried = BTreeMap<Arc<str>, Typing>;

#[derive(Clone, Debug)]
pub(super) struct Catalog {
    /// The table as it will be after `statements`.
    pub(super) table: SqlTable,
    pub(super) statements: Vec<String>,
    pub(super) carried: Carried,
    /// Of the carried columns: a `depth` that only the sink's table has says nothing of the tree.
    pub(super) layout: Option<Layout>,
    columns: Columns,
    dialect: Dialect,
}

impl Catalog {
    pub(super) fn new(
        table: SqlTable,
        mut carried: Carried,
        columns: &Columns,
        dialect: Dialect,
    ) -> Result<Self, crate::RowError> {
        carried.retain(|name, _| table.column(name).is_some());
        let names: Vec<_> = carried.keys().map(|name| &**name).collect();
        let layout = match (table.exists(), names.is_empty()) {
            (false, _) => None,
            (true, true) => Some(table.layout(columns)?),
            (true, false) => Some(columns.resolve(&names, table.key())?),
        };
        Ok(Self {
            table,
            statements: Vec::new(),
            carried,
            layout,
            columns: columns.clone(),
            dialect,
        })
    }

    /// Takes in the columns that the user has added to the table or altered, as `stored` has them.
    /// Says whether there were any.
    pub(super) fn refresh(&mut self, stored: SqlTable) -> bool {
        let before = self.table.columns.clone();
        for column in stored.columns {
            let typing = self.carried.get(&*column.name).copied().unwrap_or(Typing::Settled);
            match self.table.columns.iter_mut().find(|known| known.name == column.name) {
                None => self.table.columns.push(column),
                Some(known) if typing == Typing::Settled && self.statements.is_empty() => {
                    *known = column;
                }
                Some(_) => {}
            }
        }
        self.table.columns != before
    }

    /// Whether it can take these cells as it is.
    pub(super) fn takes(&self, cells: &[Cell]) -> bool {
        !cells.iter().any(|cell| self.needs_change(cell))
    }

    /// The catalog that can take these cells.
    pub(super) fn evolved(&self, cells: &[Cell]) -> Result<Self, Refusal> {
        let mut next = self.clone();
        let own_name =
            |cell: &Cell| self.table.column(&cell.name).map_or(&cell.name, |c| &c.name).clone();
        let own_names: Vec<_> = cells.iter().map(own_name).collect();
        let mut names: Vec<&str> = self.carried.keys().map(|name| &**name).collect();
        names.extend(
            own_names.iter().map(String::as_str).filter(|name| !self.carried.contains_key(*name)),
        );
        if names.len() > MAX_COLUMNS {
            return Err(format!("it would give the table more than {MAX_COLUMNS} columns").into());
        }
        let layout = self.columns.resolve(&names, self.table.key()).map_err(|error| {
            // If the first row of a tree lacks a column, so will all the others.
            if self.carried.is_empty() && self.columns.has_numbers(&names) {
                Refusal::Failed(Error::Setup(error.to_string()))
            } else {
                Refusal::Malformed(error.to_string())
            }
        })?;

        if let Some(old) = self.layout.as_ref().filter(|_| !self.carried.is_empty()) {
            let numbers = [("left", &old.left, &layout.left), ("right", &old.right, &layout.right)];
            // The rows that are stored have nothing in the new column.
            if let Some((role, old, new)) = numbers.into_iter().find(|(_, old, new)| old != new) {
                return Err(format!(
                    "its column {new:?} would replace {old:?}; name the {role} column"
                )
                .into());
            }
        }

        // The key goes first.
        let (key, others) = cells.iter().partition::<Vec<_>, _>(|cell| own_name(cell) == layout.id);
        for cell in key.into_iter().chain(others).filter(|cell| self.needs_change(cell)) {
            next.adapt(cell, &layout)?;
        }
        next.layout = Some(layout);
        Ok(next)
    }

    /// The row that the cells make, and its node.
    pub(super) fn row(&self, cells: Vec<Cell>) -> Result<(Node, Partial), String> {
        let layout = self.layout.as_ref().ok_or("it has no columns")?;
        let (mut row, mut unavailable) = (Row(Vec::with_capacity(cells.len())), Vec::new());
        for Cell { name, value, column_type: sent, .. } in cells {
            let Some((column, name, _)) = self.find(&name) else { continue };
            let value = match (value, sent, column.column_type) {
                (None, ..) => {
                    unavailable.push(name.clone());
                    continue;
                }
                (
                    Some(Value::Int(count)),
                    Some(ColumnType::Microseconds),
                    Some(ColumnType::Interval),
                ) => Value::Text(format!("{count} microseconds")),
                (Some(value), ..) => value,
            };
            if row.get(name).is_some() {
                return Err(format!("it has column {name:?} twice"));
            }
            if !layout.is_number(name) {
                fit::check_kept(column, &value, sent)?;
            }
            fit::check_taken(column, &value, self.dialect)?;
            row.0.push((name.clone(), value));
        }
        let node = layout.node(&row).map_err(|error| error.to_string())?;
        // What is stored must be what was checked, also where a null was left out.
        layout.place(&node, &mut row);
        Ok((node, Partial { row, unavailable }))
    }

    /// The id among the cells of a key, or of a deleted row.
    pub(super) fn id(&self, cells: &[Cell]) -> Result<Id, String> {
        let name = self.layout.as_ref().map(|layout| &layout.id).or(self.columns.id.as_ref());
        let name = name.map_or("id", String::as_str);
        let is_id = |cell: &&Cell| cell.name.is_empty() || cell.name.eq_ignore_ascii_case(name);
        // Before the first row there is nothing to delete, whatever the key is called.
        let cell = cells.iter().find(is_id).or(cells.first().filter(|_| self.layout.is_none()));
        let value = cell.and_then(|cell| cell.value.as_ref());
        if let Some((column, value)) = self.table.column(name).zip(value) {
            fit::check_taken(column, value, self.dialect)?;
        }
        value.and_then(Id::of).ok_or_else(|| format!("it deletes a row without giving its {name}"))
    }

    fn find(&self, name: &str) -> Option<(&Column, &Arc<str>, Typing)> {
        let column = self.table.column(name)?;
        self.carried.get_key_value(&*column.name).map(|(name, typing)| (column, name, *typing))
    }

    fn needs_change(&self, cell: &Cell) -> bool {
        match self.find(&cell.name) {
            None => true,
            Some((.., Typing::Open)) => cell.column_type.is_some(),
            Some((.., Typing::Whole)) => {
                matches!(cell.column_type, Some(ColumnType::Double | ColumnType::Decimal))
            }
            Some((column, _, Typing::Following)) => self.widened(column, cell).is_some(),
            Some((.., Typing::Settled)) => false,
        }
    }

    /// The numbers of the tree stay whole ones, and SQLite cannot give the key another type.
    fn widened(&self, column: &Column, cell: &Cell) -> Option<ColumnType> {
        let sent = cell.column_type.filter(|_| !cell.guessed)?;
        if sent.range().is_none() && self.layout.as_ref()?.is_number(&column.name) {
            return None;
        }
        fit::widened(column.column_type?, sent).filter(|_| self.dialect.is_strict || !column.is_key)
    }

    fn adapt(&mut self, cell: &Cell, layout: &Layout) -> Result<(), String> {
        if !is_name(&cell.name) {
            return Err("it has a column whose name is empty, over 63 bytes or holds a NUL".into());
        }
        let existing = self.table.column(&cell.name).map(|column| column.name.clone());
        let name = existing.clone().unwrap_or_else(|| cell.name.clone());
        let (column_type, typing) = self.type_for(&name, cell, layout);
        let (table, column) = ((self.dialect.quote_table)(&self.table.name), quote(&name));
        let definition = format!("{column} {}", (self.dialect.type_name)(column_type));

        let (statements, column_type, typing) = match self.carried.get(name.as_str()) {
            None if existing.is_some() => {
                self.carried.insert(name.into(), Typing::Settled);
                return Ok(());
            }
            None if self.table.exists() => {
                (vec![format!("ALTER TABLE {table} ADD COLUMN {definition}")], column_type, typing)
            }
            None => (
                vec![format!("CREATE TABLE {table} ({definition} PRIMARY KEY)")],
                column_type,
                typing,
            ),
            Some(Typing::Open) => {
                (self.retype(&name, ColumnType::Text, column_type), column_type, typing)
            }
            Some(Typing::Following) => {
                let column = self.table.column(&name);
                let types = column.and_then(|it| it.column_type.zip(self.widened(it, cell)));
                let Some((old, new)) = types else { return Ok(()) };
                (self.retype(&name, old, new), new, Typing::Following)
            }
            Some(_) => {
                let widen = format!("ALTER TABLE {table} ALTER COLUMN {column} TYPE numeric");
                (
                    Vec::from_iter(self.dialect.is_strict.then_some(widen)),
                    ColumnType::Decimal,
                    Typing::Settled,
                )
            }
        };
        self.statements.extend(statements);
        let old = self.table.column(&name);
        let is_key = old.map_or(!self.table.exists(), |old| old.is_key);
        let is_nullable = old.map_or(!is_key, |old| old.is_nullable);
        self.table.columns.retain(|column| column.name != name);
        self.carried.insert(name.as_str().into(), typing);
        self.table.columns.push(Column {
            name,
            column_type: Some(column_type),
            is_key,
            is_nullable,
        });
        Ok(())
    }

    /// What gives a column another type. Its values are cast, also those that others put there.
    fn retype(&self, name: &str, from: ColumnType, to: ColumnType) -> Vec<String> {
        let (table, column) = ((self.dialect.quote_table)(&self.table.name), quote(name));
        let new = (self.dialect.type_name)(to);
        if new == (self.dialect.type_name)(from) {
            Vec::new()
        } else if self.dialect.is_strict {
            vec![format!(
                "ALTER TABLE {table} ALTER COLUMN {column} TYPE {new} USING {column}::{new}"
            )]
        } else {
            vec![
                format!("ALTER TABLE {table} RENAME COLUMN {column} TO braidstream_untyped"),
                format!("ALTER TABLE {table} ADD COLUMN {column} {new}"),
                format!(
                    "UPDATE {table} SET {column} = braidstream_untyped WHERE braidstream_untyped NOTNULL"
                ),
                format!("ALTER TABLE {table} DROP COLUMN braidstream_untyped"),
            ]
        }
    }

    fn type_for(&self, name: &str, cell: &Cell, layout: &Layout) -> (ColumnType, Typing) {
        let settled = |column_type| {
            (column_type, if cell.guessed { Typing::Settled } else { Typing::Following })
        };
        match cell.column_type {
            given if layout.is_number(name) => {
                settled(given.filter(|given| given.range().is_some()).unwrap_or(ColumnType::BigInt))
            }
            None if let Some(key) =
                self.table.column(&layout.id).and_then(|key| key.column_type)
                && layout.parent.as_deref() == Some(name) =>
            {
                settled(key)
            }
            None => (ColumnType::Text, Typing::Open),
            Some(ColumnType::BigInt) if cell.guessed && layout.structure().all(|c| c != name) => {
                (ColumnType::BigInt, Typing::Whole)
            }
            Some(given) => settled(given),
        }
    }
}
