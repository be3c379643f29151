//! MySQL and MariaDB, as sources: their trees can be read and edited, but no sink writes there.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use mysql::consts::CapabilityFlags;
use mysql::prelude::Queryable;
use mysql::{Conn, DriverError, Opts, OptsBuilder, SslOpts};
use url::Url;

use super::{Access, Column, Connection, Dialect, quote_in_schema, split_schema};
use crate::message::ColumnType;
use crate::{Error, Value};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Of a table in `information_schema`, given its schema, if any, and its name.
const OF_TABLE: &str = "table_schema = coalesce(nullif(?, ''), database()) AND table_name = ?";

/// `mysql://USER[:PASSWORD]@HOST[:PORT]/DATABASE`, with the client's `ssl-mode` and `ssl-ca`.
#[derive(Clone)]
pub(super) struct Address {
    options: Opts,
    tls: Option<SslOpts>,
    is_tls_optional: bool,
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // The text may hold a password, so no error repeats any of it.
        let malformed = || {
            let form = "mysql://USER[:PASSWORD]@HOST[:PORT]/DATABASE[?ssl-mode=MODE&ssl-ca=PATH]";
            Error::Setup(format!("write the database as {form}"))
        };
        let mut url = Url::parse(text).map_err(|_| malformed())?;
        let (mut mode, mut authority) = (None, None);
        for (name, value) in url.query_pairs() {
            match &*name {
                "ssl-mode" => mode = Some(value.to_uppercase()),
                "ssl-ca" => authority = Some(PathBuf::from(&*value)),
                _ => return Err(malformed()),
            }
        }
        let mode = mode.as_deref().or(authority.as_ref().map(|_| "VERIFY_CA"));
        let verifying = SslOpts::default().with_root_cert_path(authority);
        let any_host = verifying.clone().with_danger_skip_domain_validation(true);
        let tls = match mode {
            Some("DISABLED") => None,
            None | Some("PREFERRED" | "REQUIRED") => {
                Some(any_host.with_danger_accept_invalid_certs(true))
            }
            Some("VERIFY_CA") => Some(any_host),
            Some("VERIFY_IDENTITY") => Some(verifying),
            Some(_) => {
                let modes = "DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY";
                return Err(Error::Setup(format!("ssl-mode must be {modes}")));
            }
        };
        url.set_query(None);
        let options = Opts::from_url(url.as_str()).map_err(|_| malformed())?;
        // A slash or a hash in a password would make its other parts pass for host and database.
        if options.get_db_name().is_none() || url.path().contains('@') || url.fragment().is_some() {
            return Err(malformed());
        }
        Ok(Self { options, tls, is_tls_optional: matches!(mode, None | Some("PREFERRED")) })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = &self.options;
        let user = options.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        let (host, port) = (options.get_ip_or_hostname(), options.get_tcp_port());
        write!(f, "mysql://{user}{host}:{port}/{}", options.get_db_name().unwrap_or_default())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(super) struct Mysql {
    connection: Conn,
    place: String,
    /// The table that is listened to, and its checksum.
    watched: (String, Option<String>),
}

impl Mysql {
    pub(super) fn connect(address: &Address) -> Result<Self, Error> {
        let given = address.options.get_pass().map(str::to_owned);
        let options = OptsBuilder::from_opts(address.options.clone())
            .pass(given.or_else(|| std::env::var("MYSQL_PWD").ok()))
            .prefer_socket(false)
            .tcp_connect_timeout(Some(CONNECT_TIMEOUT))
            .additional_capabilities(CapabilityFlags::CLIENT_FOUND_ROWS)
            .init(vec![
                "SET NAMES utf8mb4",
                "SET sql_mode = concat(@@sql_mode, ',ANSI_QUOTES'), time_zone = '+00:00'",
                "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
                // Else MySQL, but not MariaDB, gives yesterday's AUTO_INCREMENT.
                "/*!80003 SET information_schema_stats_expiry = 0 */",
            ]);
        let connected = match Conn::new(options.clone().ssl_opts(address.tls.clone())) {
            Err(mysql::Error::DriverError(DriverError::TlsNotSupported))
                if address.is_tls_optional =>
            {
                Conn::new(options)
            }
            outcome => outcome,
        };
        let place = address.to_string();
        let connection = connected.map_err(|error| failure(&place, error))?;
        Ok(Self { connection, place, watched: Default::default() })
    }

    fn run<T>(&mut self, work: impl FnOnce(&mut Conn) -> mysql::Result<T>) -> Result<T, Error> {
        work(&mut self.connection).map_err(|error| failure(&self.place, error))
    }

    fn has_changed(&mut self) -> Result<bool, Error> {
        let sql = format!("CHECKSUM TABLE {}", quote_in_schema(&self.watched.0));
        let row: Option<(String, Option<String>)> = self.run(|db| db.query_first(sql))?;
        let checksum = row.and_then(|(_, checksum)| checksum);
        Ok(std::mem::replace(&mut self.watched.1, checksum) != self.watched.1)
    }
}

fn failure(place: &str, error: mysql::Error) -> Error {
    const LOCK_TIMEOUT_AND_DEADLOCK: [u16; 2] = [1205, 1213];
    let (transient, source) = match error {
        mysql::Error::MySqlError(error) => {
            (LOCK_TIMEOUT_AND_DEADLOCK.contains(&error.code), error.message)
        }
        mysql::Error::DriverError(error) => (true, error.to_string()),
        mysql::Error::IoError(error) => (true, error.to_string()),
        other => (other.is_connectivity_error(), other.to_string()),
    };
    Error::Service { what: format!("MySQL failed at {place}"), transient, source: source.into() }
}

impl Connection for Mysql {
    fn execute(&mut self, sql: &str) -> Result<(), Error> {
        self.run(|db| db.query_drop(sql))
    }

    fn execute_each(&mut self, sql: &str, runs: &[Vec<&Value>]) -> Result<u64, Error> {
        let run = |db: &mut Conn, values: &Vec<&Value>| {
            db.exec_drop(sql, Vec::from_iter(values.iter().map(|value| parameter(value))))?;
            Ok(db.affected_rows())
        };
        self.run(|db| runs.iter().map(|values| run(db, values)).sum())
    }

    fn scan(
        &mut self,
        table: &str,
        columns: &[Column],
        filter: &str,
        parameters: &[&Value],
        each: &mut dyn FnMut(Vec<Value>),
    ) -> Result<(), Error> {
        let names: Vec<_> = columns.iter().map(|column| super::quote(&column.name)).collect();
        let sql = format!("SELECT {} FROM {} {filter}", names.join(", "), quote_in_schema(table));
        debug_assert!(parameters.is_empty(), "only a sink filters by values");
        // Unlike a prepared statement, a plain query gives every value as text.
        self.run(|db| {
            db.query_iter(sql)?.try_for_each(|row| {
                each(row?.unwrap().into_iter().zip(columns).map(value).collect());
                Ok(())
            })
        })
    }

    fn begin(&mut self, access: Access) -> Result<(), Error> {
        self.execute(match access {
            Access::Read => "START TRANSACTION READ ONLY",
            _ => "START TRANSACTION",
        })
    }

    fn tables(&mut self) -> Result<Vec<String>, Error> {
        let sql = "SELECT table_name FROM information_schema.tables \
                   WHERE table_schema = database() AND table_type = 'BASE TABLE' ORDER BY 1";
        self.run(|db| db.query(sql))
    }

    fn columns(&mut self, table: &str) -> Result<Vec<Column>, Error> {
        let sql = format!(
            "SELECT column_name, data_type, column_key = 'PRI', is_nullable = 'YES' \
             FROM information_schema.columns WHERE {OF_TABLE} ORDER BY ordinal_position"
        );
        let rows: Vec<(String, String, bool, bool)> =
            self.run(|db| db.exec(sql, split_schema(table)))?;
        let has_one_key = rows.iter().filter(|row| row.2).count() == 1;
        let column = |(name, kind, is_key, is_nullable): (_, String, bool, _)| {
            let column_type = match kind.as_str() {
                "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Some(ColumnType::BigInt),
                "float" | "double" => Some(ColumnType::Double),
                "datetime" | "timestamp" => Some(ColumnType::Timestamp),
                "binary" | "varbinary" | "bit" => Some(ColumnType::Bytes),
                other => other.ends_with("blob").then_some(ColumnType::Bytes),
            };
            Column { name, column_type, is_key: is_key && has_one_key, is_nullable }
        };
        Ok(rows.into_iter().map(column).collect())
    }

    fn unique_columns(&mut self, table: &str) -> Result<Vec<String>, Error> {
        let sql = format!(
            "SELECT DISTINCT column_name FROM information_schema.statistics \
             WHERE {OF_TABLE} AND non_unique = 0 AND column_name IS NOT NULL"
        );
        self.run(|db| db.exec(sql, split_schema(table)))
    }

    fn next_key(&mut self, table: &str, _column: &str) -> Result<Option<Value>, Error> {
        let sql = format!("SELECT auto_increment FROM information_schema.tables WHERE {OF_TABLE}");
        let next: Option<Option<i64>> = self.run(|db| db.exec_first(sql, split_schema(table)))?;
        Ok(next.flatten().map(Value::Int))
    }

    fn dialect(&self) -> Dialect {
        Dialect {
            quote_table: quote_in_schema,
            // Only a sink makes columns.
            type_name: |_| "TEXT",
            slot: |_| "?".into(),
            overriding: "",
            is_strict: true,
        }
    }

    /// This locks every row, and the gaps between them. `LOCK TABLES` would end the transaction.
    fn lock_writers(&mut self, table: &str) -> Result<(), Error> {
        let table = quote_in_schema(table);
        self.execute(&format!("SELECT count(*) FROM {table} USE INDEX () FOR UPDATE"))
    }

    fn try_lock_sink(&mut self, _table: &str) -> Result<bool, Error> {
        Err(Error::Setup("a sink cannot write to MySQL; give sqlite:PATH or postgres://...".into()))
    }

    fn unlock_sink(&mut self, _table: &str) -> Result<(), Error> {
        Ok(())
    }

    fn notify(&mut self, _table: &str) -> Result<(), Error> {
        Ok(())
    }

    fn listen(&mut self, table: &str) -> Result<(), Error> {
        table.clone_into(&mut self.watched.0);
        self.has_changed().map(drop)
    }

    fn wait(&mut self, limit: Duration) -> Result<bool, Error> {
        std::thread::sleep(limit);
        self.has_changed()
    }
}

fn parameter(value: &Value) -> mysql::Value {
    match value {
        Value::Null => mysql::Value::NULL,
        Value::Bool(value) => (*value).into(),
        Value::Float(number) => (*number).into(),
        Value::Bytes(bytes) => bytes.clone().into(),
        // As a number, the id 7 would also match the text "07", and "7 dwarfs".
        Value::Int(_) | Value::Text(_) => value.to_string().into(),
    }
}

fn value((stored, column): (mysql::Value, &Column)) -> Value {
    let mysql::Value::Bytes(bytes) = stored else { return Value::Null };
    if column.column_type == Some(ColumnType::Bytes) {
        return Value::Bytes(bytes);
    }
    let text = String::from_utf8_lossy(&bytes);
    let typed = match column.column_type {
        Some(ColumnType::BigInt) => text.parse().ok().map(Value::Int),
        Some(ColumnType::Double) => text.parse().ok().map(Value::Float),
        _ => None,
    };
    typed.unwrap_or_else(|| Value::Text(text.into_owned()))
}
