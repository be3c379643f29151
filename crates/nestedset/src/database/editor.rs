//! Edits of a source table, one at a time.

use std::fmt;

use super::{Access, Connection, Database, SqlTable, Writer, transaction};
use crate::message::ColumnType;
use crate::sink::note_edit;
use crate::{Columns, Edit, Error, Id, Place, Repair, Row, Table, Tree, Value};

/// Timestamp polling sees only the rows whose stamp changes, so every shifted row gets one.
const UPDATED: [&str; 2] = ["updated", "updated_at"];
const CREATED: [&str; 2] = ["created", "created_at"];

/// Edits a table. Each edit is one transaction, which locks out other writers before it reads.
///
/// A table that a sink is writing is refused. So is one that does not hold a valid tree, except by
/// [`repair`](Self::repair).
pub struct Editor {
    connection: Box<dyn Connection>,
    table: String,
    columns: Columns,
}

impl Editor {
    /// Connects to edit an existing table.
    pub fn open(database: &Database, table: &str, columns: &Columns) -> Result<Self, Error> {
        let mut connection = database.connect(Access::Write)?;
        SqlTable::require(&mut *connection, table)?;
        Ok(Self { connection, table: table.to_owned(), columns: columns.clone() })
    }

    /// Like [`open`](Self::open), but makes a missing table, with `id`, `parent_id`, `label`, `lft`
    /// and `rgt`.
    pub fn create(database: &Database, table: &str, columns: &Columns) -> Result<Self, Error> {
        let mut connection = database.connect(Access::Create)?;
        SqlTable::describe(&mut *connection, table)?;
        let table_sql = (connection.dialect().quote_table)(table);
        connection.execute(&format!(
            "CREATE TABLE IF NOT EXISTS {table_sql} (id BIGINT PRIMARY KEY, parent_id BIGINT, \
             label TEXT, lft BIGINT NOT NULL, rgt BIGINT NOT NULL)"
        ))?;
        Ok(Self { connection, table: table.to_owned(), columns: columns.clone() })
    }

    /// Adds a node with the values of `row` and with `label`, and gives its id.
    ///
    /// A row without an id gets the table's default, or else the next whole number.
    pub fn add(&mut self, label: Option<&str>, row: &Row, place: &Place) -> Result<Id, Error> {
        self.edit(|connection, table, tree| {
            let layout = tree.layout();
            let mut new = Row::default();
            for (name, value) in row.iter() {
                let unknown = || {
                    Error::Setup(format!("there is no column {name:?} among {:?}", table.names()))
                };
                let column = table.column(name).ok_or_else(unknown)?;
                // SQLite would keep "true" as text.
                let is_flag = column.column_type == Some(ColumnType::Boolean);
                let flag = value.to_string().parse().ok().filter(|_| is_flag);
                new.set(&column.name, flag.map_or_else(|| value.clone(), Value::Bool));
            }
            if let Some(label) = label {
                let unknown = || Error::Setup("the table has no label column".into());
                new.set(layout.label.as_ref().ok_or_else(unknown)?, label);
            }
            if new.get(&layout.id).is_none() {
                let default = connection.next_key(&table.name, &layout.id)?;
                new.set(&layout.id, default.map_or_else(|| next_number(tree), Ok)?);
            }
            Ok((layout.id_of(&new)?, tree.add(new, place)?))
        })
    }

    /// Moves a node with its descendants, and gives the places of the rows that changed.
    pub fn move_to(&mut self, id: &Id, place: &Place) -> Result<Edit, Error> {
        self.edit(|_, _, tree| Ok(tree.move_to(id, place).map(|edit| (edit.clone(), edit))?))
    }

    /// Removes a node with its descendants, and gives the places of the rows that changed.
    pub fn remove(&mut self, id: &Id) -> Result<Edit, Error> {
        self.edit(|_, _, tree| Ok(tree.remove(id).map(|edit| (edit.clone(), edit))?))
    }

    /// Numbers the table again from its parent column, as [`Table::repair`] describes.
    pub fn repair(&mut self) -> Result<Repair, Error> {
        self.change(|_, _, rows| rows.repair().map(|repair| (repair.clone(), repair.edit)))
    }

    fn edit<T>(
        &mut self,
        decide: impl FnOnce(&mut dyn Connection, &SqlTable, &Tree) -> Result<(T, Edit), Error>,
    ) -> Result<T, Error> {
        self.change(|connection, table, rows| decide(connection, table, &rows.into_tree()?))
    }

    fn change<T>(
        &mut self,
        decide: impl FnOnce(&mut dyn Connection, &SqlTable, Table) -> Result<(T, Edit), Error>,
    ) -> Result<T, Error> {
        transaction(&mut *self.connection, Access::Write, |connection| {
            connection.lock_writers(&self.table)?;
            note_edit(connection, &self.table)?;
            let table = SqlTable::require(connection, &self.table)?;
            let layout = table.layout(&self.columns)?;
            let rows = table.read_structure(connection, &layout)?;
            let (outcome, mut edit) = decide(connection, &table, rows)?;
            stamp(&table, &[CREATED, UPDATED].concat(), &mut edit.inserted);
            stamp(&table, &UPDATED, &mut edit.updated);
            Writer { connection, table: &table, layout: &layout }.edit(edit)?;
            connection.notify(&self.table)?;
            Ok(outcome)
        })
    }
}

fn next_number(tree: &Tree) -> Result<Value, Error> {
    let next = match tree.nodes().iter().map(|node| &node.id).max() {
        None => Some(1),
        Some(Id::Int(highest)) => highest.checked_add(1),
        Some(_) => None,
    };
    next.map(Value::Int)
        .ok_or_else(|| Error::Setup("the table makes no ids, so the node needs one".into()))
}

fn stamp(table: &SqlTable, names: &[&str], rows: &mut [Row]) {
    let now = jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S%.6f").to_string();
    for column in names.iter().filter_map(|name| table.column(name)) {
        let now = match column.column_type {
            Some(ColumnType::Timestamp) => now.clone(),
            Some(ColumnType::ZonedTimestamp) => format!("{now}+00"),
            _ => continue,
        };
        for row in rows.iter_mut().filter(|row| row.get(&column.name).is_none()) {
            row.set(&column.name, now.as_str());
        }
    }
}

impl fmt::Debug for Editor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Editor").field("table", &self.table).finish_non_exhaustive()
    }
}
