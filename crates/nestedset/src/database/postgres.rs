//! Postgres, with values in their text form, so that a column of any type can be carried.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use braidstream_postgres::tokio_postgres::types::{
    Format, IsNull, Kind, ToSql, Type, to_sql_checked,
};
use braidstream_postgres::tokio_postgres::{self, Client};
use braidstream_postgres::{Database, Notifications, is_transient};
use bytes::BytesMut;
use futures::{StreamExt, TryStreamExt};
use serde_json::Value as Json;
use serde_json::value::RawValue;
use tokio::runtime::Runtime;

use super::{Access, Column, Connection, Dialect, quote, quote_in_schema, split_schema};
use crate::error::Cause;
use crate::message::ColumnType;
use crate::{Error, Value};

/// How many statements are on their way at once.
const PIPELINE: usize = 256;
/// The payload of a notification is the table's name, without its schema.
const CHANNEL: &str = "braidstream_tree";

/// Each type's name in DDL and in the catalogue.
const TYPES: [(ColumnType, &str); 18] = [
    (ColumnType::Boolean, "bool"),
    (ColumnType::SmallInt, "int2"),
    (ColumnType::Integer, "int4"),
    (ColumnType::BigInt, "int8"),
    (ColumnType::Real, "float4"),
    (ColumnType::Double, "float8"),
    (ColumnType::Decimal, "numeric"),
    (ColumnType::Text, "text"),
    (ColumnType::Bytes, "bytea"),
    (ColumnType::Date, "date"),
    (ColumnType::Time, "time"),
    (ColumnType::ZonedTime, "timetz"),
    (ColumnType::Timestamp, "timestamp"),
    (ColumnType::ZonedTimestamp, "timestamptz"),
    (ColumnType::Microseconds, "int8"),
    (ColumnType::Interval, "interval"),
    (ColumnType::Uuid, "uuid"),
    (ColumnType::Json, "jsonb"),
];

pub(super) struct Postgres {
    client: Client,
    notifications: Notifications,
    runtime: Runtime,
    /// The URL without its password.
    place: String,
    listening_to: String,
}

impl Postgres {
    pub(super) fn connect(database: &Database) -> Result<Self, Error> {
        let failed = |transient, source: Cause| Error::Service {
            what: "Postgres is not available".into(),
            transient,
            source,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| failed(false, error.into()))?;
        let connected = runtime.block_on(database.connect_with_notifications());
        let (client, notifications) = connected.map_err(|e| failed(e.is_transient(), e.into()))?;
        let place = database.to_string();
        let mut postgres =
            Self { client, notifications, runtime, place, listening_to: String::new() };
        // The keepalives free the lock of a sink whose machine has vanished.
        postgres.execute(
            "SET DateStyle = ISO; SET TimeZone = UTC; SET bytea_output = hex; \
             SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3",
        )?;
        Ok(postgres)
    }

    fn run<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Error> {
        self.runtime.block_on(work).map_err(|error| Error::Service {
            what: format!("Postgres failed at {}", self.place),
            transient: is_transient(&error),
            source: error.into(),
        })
    }

    /// A query whose parameters and results are all text.
    fn query(&self, sql: &str, parameters: &[&str]) -> Result<Vec<Vec<Option<String>>>, Error> {
        self.run(async {
            let parameters = parameters.iter().map(|text| (text, Type::TEXT));
            let rows = self.client.query_typed_raw(sql, parameters).await?;
            let texts =
                |row: tokio_postgres::Row| (0..row.len()).map(|at| row.try_get(at)).collect();
            rows.map(|row| row.and_then(texts)).try_collect().await
        })
    }

    fn query_one(&self, sql: &str, parameters: &[&str]) -> Result<Option<String>, Error> {
        Ok(self.query(sql, parameters)?.into_iter().flatten().flatten().next())
    }

    /// Calls an advisory-lock function on a key that every spelling of the table's name shares.
    fn sink_lock(&self, function: &str, table: &str) -> Result<bool, Error> {
        let sql = format!(
            "SELECT {function}(hashtextextended('braidstream tree ' || coalesce(\
               (SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
                WHERE c.oid = to_regclass($1)), \
               nullif($2, ''), current_schema(), '') || '.' || $3, 0))::text"
        );
        let (schema, name) = split_schema(table);
        Ok(self.query_one(&sql, &[&quote_in_schema(table), schema, name])?.as_deref()
            == Some("true"))
    }
}

impl Connection for Postgres {
    fn execute(&mut self, sql: &str) -> Result<(), Error> {
        self.run(self.client.batch_execute(sql))
    }

    fn execute_each(&mut self, sql: &str, runs: &[Vec<&Value>]) -> Result<u64, Error> {
        if runs.is_empty() {
            return Ok(0);
        }
        self.run(async {
            let statement = self.client.prepare(sql).await?;
            let sent = runs.iter().map(|values| {
                self.client.execute_raw(&statement, values.iter().map(|value| Parameter(value)))
            });
            let counts = futures::stream::iter(sent).buffered(PIPELINE);
            counts.try_fold(0, async |total, changed| Ok(total + changed)).await
        })
    }

    fn scan(
        &mut self,
        table: &str,
        columns: &[Column],
        filter: &str,
        parameters: &[&Value],
        each: &mut dyn FnMut(Vec<Value>),
    ) -> Result<(), Error> {
        // The alias keeps a filter's names from meaning the text that is selected.
        let texts =
            columns.iter().zip(0..).map(|(c, n)| format!("{}::text AS c{n}", quote(&c.name)));
        let texts = texts.collect::<Vec<_>>().join(", ");
        let sql = format!("SELECT {texts} FROM {} {filter}", quote_in_schema(table));
        self.run(async {
            let parameters = parameters.iter().map(|value| Parameter(value));
            let mut rows = std::pin::pin!(self.client.query_raw(&sql, parameters).await?);
            while let Some(row) = rows.try_next().await? {
                let typed = |(at, column): (usize, &Column)| {
                    row.try_get(at).map(|text| value(text, column.column_type))
                };
                each(columns.iter().enumerate().map(typed).collect::<Result<_, _>>()?);
            }
            Ok(())
        })
    }

    fn begin(&mut self, access: Access) -> Result<(), Error> {
        self.execute(match access {
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            _ => "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL DEFERRED",
        })
    }

    fn tables(&mut self) -> Result<Vec<String>, Error> {
        let sql = "SELECT CASE WHEN pg_table_is_visible(c.oid) THEN '' ELSE nspname || '.' END || relname \
                   FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
                   WHERE relkind IN ('r', 'p') AND nspname !~ '^(pg_|information_schema$)' \
                   AND has_schema_privilege(n.oid, 'USAGE') ORDER BY 1";
        Ok(self.query(sql, &[])?.into_iter().flatten().flatten().collect())
    }

    fn columns(&mut self, table: &str) -> Result<Vec<Column>, Error> {
        let sql = "SELECT attname::text, typname::text, (SELECT 'key' FROM pg_constraint \
                     WHERE conrelid = attrelid AND contype = 'p' AND conkey = ARRAY[attnum]), \
                     attnotnull::text \
                   FROM pg_attribute JOIN pg_type t ON t.oid = atttypid \
                   WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
        let column = |row: Vec<Option<String>>| Column {
            name: row[0].clone().unwrap_or_default(),
            column_type: TYPES
                .iter()
                .find(|known| Some(known.1) == row[1].as_deref())
                .map(|known| known.0),
            is_key: row[2].is_some(),
            is_nullable: row[3].as_deref() == Some("false"),
        };
        Ok(self.query(sql, &[&quote_in_schema(table)])?.into_iter().map(column).collect())
    }

    /// An index depends on the columns in its expressions and its condition too.
    fn unique_columns(&mut self, table: &str) -> Result<Vec<String>, Error> {
        let sql = "SELECT DISTINCT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid \
                   WHERE indrelid = to_regclass($1) AND indisunique AND (attnum = ANY (indkey) OR EXISTS \
                     (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass \
                      AND (objid, refobjid, refobjsubid) = (indexrelid, indrelid, attnum)))";
        Ok(self.query(sql, &[&quote_in_schema(table)])?.into_iter().flatten().flatten().collect())
    }

    fn next_key(&mut self, table: &str, column: &str) -> Result<Option<Value>, Error> {
        let sql = "SELECT coalesce(pg_get_expr(adbin, adrelid), \
                     'nextval(' || quote_literal(pg_get_serial_sequence($1, $2)) || ')') \
                   FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) \
                   WHERE attrelid = to_regclass($1) AND attname = $2";
        let Some(default) = self.query_one(sql, &[&quote_in_schema(table), column])? else {
            return Ok(None);
        };
        Ok(self.query_one(&format!("SELECT ({default})::text"), &[])?.map(Value::Text))
    }

    fn dialect(&self) -> Dialect {
        let type_name =
            |wanted| TYPES.iter().find(|known| known.0 == wanted).map_or("text", |known| known.1);
        Dialect {
            quote_table: quote_in_schema,
            type_name,
            slot: |number| format!("${number}"),
            overriding: "OVERRIDING SYSTEM VALUE",
            is_strict: true,
        }
    }

    fn lock_writers(&mut self, table: &str) -> Result<(), Error> {
        self.execute(&format!("LOCK TABLE {} IN EXCLUSIVE MODE", quote_in_schema(table)))
    }

    fn try_lock_sink(&mut self, table: &str) -> Result<bool, Error> {
        self.sink_lock("pg_try_advisory_lock", table)
    }

    fn unlock_sink(&mut self, table: &str) -> Result<(), Error> {
        self.sink_lock("pg_advisory_unlock", table).map(drop)
    }

    fn notify(&mut self, table: &str) -> Result<(), Error> {
        self.query("SELECT pg_notify($1, $2)::text", &[CHANNEL, split_schema(table).1]).map(drop)
    }

    fn listen(&mut self, table: &str) -> Result<(), Error> {
        split_schema(table).1.clone_into(&mut self.listening_to);
        self.execute(&format!("LISTEN {CHANNEL}"))
    }

    fn wait(&mut self, limit: Duration) -> Result<bool, Error> {
        // A closed connection counts too: the read that follows reports it.
        let ours = async {
            while self.notifications.next().await.is_some_and(|n| n.payload() != self.listening_to)
            {
            }
        };
        Ok(self.runtime.block_on(async { tokio::time::timeout(limit, ours).await.is_ok() }))
    }
}

fn value(text: Option<String>, column_type: Option<ColumnType>) -> Value {
    let Some(text) = text else { return Value::Null };
    let typed = match column_type {
        Some(ColumnType::Boolean) => text.parse().ok().map(Value::Bool),
        Some(ColumnType::Real | ColumnType::Double) => text.parse().ok().map(Value::Float),
        Some(ColumnType::Bytes) => {
            let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
            (2..text.len()).step_by(2).map(byte).collect::<Option<_>>().map(Value::Bytes)
        }
        other => other.and_then(ColumnType::range).and_then(|_| text.parse().ok()).map(Value::Int),
    };
    typed.unwrap_or(Value::Text(text))
}

#[derive(Debug)]
struct Parameter<'a>(&'a Value);

impl ToSql for Parameter<'_> {
    fn to_sql(&self, target: &Type, out: &mut BytesMut) -> Result<IsNull, Cause> {
        match (self.0, target.kind()) {
            (Value::Null, _) => return Ok(IsNull::Yes),
            (Value::Text(text), Kind::Array(_)) if let Some(literal) = array_literal(text) => {
                out.write_str(&literal)?;
            }
            (Value::Text(text), _)
                if target.name() == "hstore"
                    && let Some(literal) = hstore_literal(text) =>
            {
                out.write_str(&literal)?;
            }
            // Text of a schemaless column whose first value was an object.
            (Value::Text(text), _) if *target == Type::JSONB && text.parse::<Json>().is_err() => {
                write!(out, "{}", Json::from(text.as_str()))?;
            }
            (value, _) => write!(out, "{value}")?,
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

/// `None` unless `json` is an array. Its numbers are not parsed, and so keep every digit.
fn array_literal(json: &str) -> Option<String> {
    let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    let item = |item: &RawValue| {
        let text = serde_json::from_str::<Option<String>>(item.get());
        let text = text.map(|text| element(text.as_deref())).ok();
        text.or_else(|| array_literal(item.get())).unwrap_or_else(|| element(Some(item.get())))
    };
    // Only a parse into values limits the nesting.
    serde_json::from_str::<Json>(json).ok()?;
    Some(format!("{{{}}}", items.into_iter().map(item).collect::<Vec<_>>().join(",")))
}

/// `None` unless `json` is an object of texts.
fn hstore_literal(json: &str) -> Option<String> {
    let entries: BTreeMap<String, Option<String>> = serde_json::from_str(json).ok()?;
    let entry = |(key, value): (String, Option<String>)| {
        format!("{}=>{}", element(Some(&key)), element(value.as_deref()))
    };
    Some(entries.into_iter().map(entry).collect::<Vec<_>>().join(","))
}

fn element(text: Option<&str>) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    text.map_or("NULL".into(), quoted)
}
