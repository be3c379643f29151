//! A table with one row for each of Bigtable's, and a column for each mapping.

mod reading;
mod values;

use std::collections::{BTreeMap, HashMap};

use braidstream_sink::columns::Columns;
use braidstream_sink::{Batch, Change, Error, SinkError};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Transaction};

pub use self::reading::ReplicaTable;
use self::values::{sql_type, to_text};
use crate::name::TableName;
use crate::work::{Work, Working};
use crate::{Postgres, receipts};

/// An entry of a B-tree has up to 2,704 bytes, with twelve of its own.
const SAFE_KEY_BYTES: usize = 2_692;
const TYPES: &str = "SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute \
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped";

impl Postgres {
    /// Keeps the newest cell of each column in `table`, which is `TABLE` or `SCHEMA.TABLE`. The table
    /// and its columns are created if they are absent, and the receipts go in the same schema.
    ///
    /// Its primary key is `row_key`, and a row with no mapped cell is absent. The consumer must be
    /// given the same `Builder::columns`.
    pub fn replica(url: &str, table: &str, columns: Columns) -> Result<Self, Error> {
        let replica = Replica::new(table, columns)?;
        Self::new(url, replica.table.sibling(receipts::DEFAULT_NAME), replica)
    }
}

#[derive(Debug)]
struct Replica {
    table: TableName,
    columns: Columns,
    /// The key's, and then each mapping's.
    fields: Vec<Field>,
}

#[derive(Debug)]
struct Field {
    name: String,
    quoted: String,
    sql_type: String,
}

impl Replica {
    fn new(table: &str, columns: Columns) -> Result<Self, Error> {
        let mapped = columns.mappings().iter().map(|it| (it.name(), it.kind()));
        let field = |(name, kind): (&str, _)| match name.len() {
            // Postgres would cut it short.
            64.. => Err(Error::Invalid(format!("the name {name:?} has more than 63 bytes"))),
            _ => Ok(Field {
                name: name.to_owned(),
                quoted: format!("\"{}\"", name.replace('"', "\"\"")),
                sql_type: sql_type(kind),
            }),
        };
        let fields = [("row_key", columns.key_kind())].into_iter().chain(mapped).map(field);
        let (table, fields) = (TableName::parse(table)?, fields.collect::<Result<_, _>>()?);
        Ok(Self { table, fields, columns: columns.limited_by(values::limit) })
    }

    fn label(&self) -> String {
        format!("replica={} ", self.table)
    }

    fn list(&self, skipped: usize, item: impl Fn(usize, &Field) -> String) -> String {
        let fields = self.fields.iter().enumerate().skip(skipped);
        Vec::from_iter(fields.map(|(place, field)| item(place, field))).join(", ")
    }

    /// Keys sort by their bytes, as in Bigtable.
    fn collation(&self) -> &'static str {
        if self.fields[0].sql_type == "text" { " COLLATE \"C\"" } else { "" }
    }

    /// The columns that the table lacks. One of another type is an error, since Postgres would
    /// round or cut what goes into it.
    async fn absent(&self, client: &Client) -> Result<Vec<&Field>, SinkError> {
        let rows = client.query_typed(TYPES, &[(&self.table.to_string(), Type::TEXT)]).await?;
        let found: HashMap<&str, &str> = rows.iter().map(|it| (it.get(0), it.get(1))).collect();
        if !found.contains_key("row_key") {
            return Err(format!("there is no table {} with a column row_key", self.table).into());
        }
        let mut absent = Vec::new();
        for field @ Field { name, sql_type, .. } in &self.fields {
            match found.get(name.as_str()) {
                None => absent.push(field),
                Some(found) if found == sql_type => {}
                Some(found) => {
                    let table = &self.table;
                    let wrong = format!("column {name} of {table} has the type {found}");
                    let remedy = match name.as_str() {
                        "row_key" => "drop the table, or name another",
                        _ => "map that, or drop it",
                    };
                    return Err(format!("{wrong}, not {sql_type}; {remedy}").into());
                }
            }
        }
        Ok(absent)
    }

    async fn write(
        &self,
        rows: impl Iterator<Item = &Change>,
        transaction: &Transaction<'_>,
    ) -> Result<(), SinkError> {
        // A later row of a key replaces an earlier one.
        let rows = BTreeMap::from_iter(rows.map(|row| (&row.row_key, row)));
        let (mut gone, mut present) = (Vec::new(), vec![Vec::new(); self.fields.len()]);
        let mut longest_key = &[][..];
        for row in rows.into_values() {
            let key = self.columns.key(&row.row_key).map(|it| to_text(self.columns.key_kind(), it));
            let Some(values) = self.columns.values(row)? else {
                // A key that the table cannot hold is not in it.
                gone.extend(key.ok());
                continue;
            };
            present[0].push(key?);
            longest_key = std::cmp::max_by_key(longest_key, &row.row_key, |key| key.len());
            for ((texts, value), mapping) in
                present[1..].iter_mut().zip(values).zip(self.columns.mappings())
            {
                texts.push(to_text(mapping.kind(), value));
            }
        }

        let (table, key_type) = (&self.table, &self.fields[0].sql_type);
        if !gone.is_empty() {
            let delete = format!("DELETE FROM {table} WHERE row_key = ANY ($1::{key_type}[])");
            transaction.query_typed(&delete, &[(&gone, Type::TEXT_ARRAY)]).await?;
        }
        if !present[0].is_empty() {
            let upsert = format!(
                "INSERT INTO {table} ({}) SELECT {} ON CONFLICT (row_key) DO UPDATE SET {}",
                self.list(0, |_, it| it.quoted.clone()),
                self.list(0, |place, it| format!("unnest(${})::{}", place + 1, it.sql_type)),
                self.list(1, |_, it| format!("{0} = excluded.{0}", it.quoted)),
            );
            let arrays = present.iter().map(|it| (it as &(dyn ToSql + Sync), Type::TEXT_ARRAY));
            let written = transaction.query_typed(&upsert, &Vec::from_iter(arrays)).await;
            written.map_err(|error| blame(longest_key, error))?;
        }
        Ok(())
    }
}

/// Postgres does not say which row is too large for an index. It compresses keys, so a long one may fit.
fn blame(longest_key: &[u8], error: tokio_postgres::Error) -> SinkError {
    match error.as_db_error().filter(|it| *it.code() == SqlState::PROGRAM_LIMIT_EXCEEDED) {
        Some(refusal) if longest_key.len() > SAFE_KEY_BYTES => format!(
            "the key of row \"{}\" has {} bytes, and Postgres's index may refuse more than \
             {SAFE_KEY_BYTES} ({}); give the row a shorter key in Bigtable",
            longest_key.escape_ascii(),
            longest_key.len(),
            refusal.message(),
        )
        .into(),
        _ => error.into(),
    }
}

impl Work for Replica {
    fn prepare<'a>(&'a self, client: &'a Client) -> Working<'a> {
        Box::pin(async move {
            let (table, key_type, collation) =
                (&self.table, &self.fields[0].sql_type, self.collation());
            let mapped = self.list(1, |_, it| format!("{} {}", it.quoted, it.sql_type));
            let definition = format!("row_key {key_type}{collation} PRIMARY KEY, {mapped}");
            table.create_if_absent(client, &definition).await?;
            for Field { quoted, sql_type, .. } in self.absent(client).await? {
                // While it waits for its lock, every reader of the table waits behind it.
                let add =
                    format!("ALTER TABLE {table} ADD COLUMN IF NOT EXISTS {quoted} {sql_type}");
                client.batch_execute(&format!("SET LOCAL lock_timeout = '2s'; {add}")).await?;
            }
            Ok(())
        })
    }

    fn apply<'a>(&'a self, batch: &'a Batch, transaction: &'a Transaction<'a>) -> Working<'a> {
        Box::pin(self.write(batch.changes(), transaction))
    }

    fn describe(&self) -> String {
        format!("{}({})", self.label(), self.columns)
    }
}
