//! SQLite, Postgres and MySQL behind one small blocking interface.

mod editor;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
mod table;
mod writes;

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

pub use editor::Editor;
pub(crate) use table::SqlTable;
pub(crate) use writes::{Writer, Writes};

use crate::message::ColumnType;
use crate::{Columns, Error, Table, Value};

/// Where tables are: `sqlite:PATH`, `postgres://...` or `mysql://...`, where no sink can write.
/// `Display` and `Debug` hide the password.
#[derive(Clone, Debug)]
pub struct Database(Kind);

#[derive(Clone, Debug)]
enum Kind {
    #[cfg(feature = "sqlite")]
    Sqlite(std::path::PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(braidstream_postgres::Database),
    #[cfg(feature = "mysql")]
    Mysql(mysql::Address),
}

/// What a connection may do to a SQLite file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    Create,
}

impl Database {
    /// The SQLite database in this file.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(path: impl Into<std::path::PathBuf>) -> Self {
        Self(Kind::Sqlite(path.into()))
    }

    /// Reads a whole table as it is at one moment.
    pub fn read(&self, table: &str, columns: &Columns) -> Result<Table, Error> {
        let mut connection = self.connect(Access::Read)?;
        transaction(&mut *connection, Access::Read, |connection| {
            SqlTable::require(connection, table)?.read(connection, columns)
        })
    }

    /// The name of the one table that has a left and a right column.
    pub fn only_tree(&self, columns: &Columns) -> Result<String, Error> {
        let connection = &mut *self.connect(Access::Read)?;
        let mut trees = Vec::new();
        for name in connection.tables()? {
            let table = SqlTable::describe(connection, &name)?;
            trees.extend(columns.has_numbers(&table.names()).then_some(name));
        }
        match <[_; 1]>::try_from(trees) {
            Ok([only]) => Ok(only),
            Err(trees) => Err(Error::Setup(format!(
                "{self} has {} tables with a left and a right column {trees:?}; name the table",
                trees.len()
            ))),
        }
    }

    #[cfg_attr(not(feature = "sqlite"), allow(unused_variables))]
    pub(crate) fn connect(&self, access: Access) -> Result<Box<dyn Connection>, Error> {
        match self.0 {
            #[cfg(feature = "sqlite")]
            Kind::Sqlite(ref path) => Ok(Box::new(sqlite::Sqlite::open(path, access)?)),
            #[cfg(feature = "postgres")]
            Kind::Postgres(ref url) => Ok(Box::new(postgres::Postgres::connect(url)?)),
            #[cfg(feature = "mysql")]
            Kind::Mysql(ref address) => Ok(Box::new(mysql::Mysql::connect(address)?)),
        }
    }
}

impl FromStr for Database {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self, Error> {
        #[cfg(feature = "sqlite")]
        if let Some(path) = url.strip_prefix("sqlite:") {
            let path = path.strip_prefix("//").unwrap_or(path);
            if !["", ":memory:"].contains(&path) {
                return Ok(Self::sqlite(path));
            }
        }
        #[cfg(feature = "postgres")]
        if braidstream_postgres::Database::is_url(url) {
            let parsed = url.parse().map(|url| Self(Kind::Postgres(url)));
            return parsed.map_err(|error| Error::Setup(error.to_string()));
        }
        #[cfg(feature = "mysql")]
        if url.starts_with("mysql://") {
            return url.parse().map(|address| Self(Kind::Mysql(address)));
        }
        let forms = "sqlite:PATH, postgres://USER@HOST/NAME or mysql://USER@HOST/NAME";
        Err(Error::Setup(format!("write the database as {forms}")))
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            #[cfg(feature = "sqlite")]
            Kind::Sqlite(ref path) => write!(f, "sqlite:{}", path.display()),
            #[cfg(feature = "postgres")]
            Kind::Postgres(ref url) => url.fmt(f),
            #[cfg(feature = "mysql")]
            Kind::Mysql(ref address) => address.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Column {
    pub(crate) name: String,
    /// `None` for a type that only the database knows.
    pub(crate) column_type: Option<ColumnType>,
    /// Whether it is the whole primary key.
    pub(crate) is_key: bool,
    pub(crate) is_nullable: bool,
}

/// The SQL that the databases share is written once, against this. Tables are given by their
/// names, not quoted.
pub(crate) trait Connection: Send {
    fn execute(&mut self, sql: &str) -> Result<(), Error>;
    /// Runs a statement once for each list of parameters, and counts the rows that changed.
    fn execute_each(&mut self, sql: &str, runs: &[Vec<&Value>]) -> Result<u64, Error>;
    /// Reads columns of the rows that `filter`, the SQL after the table's name, selects.
    fn scan(
        &mut self,
        table: &str,
        columns: &[Column],
        filter: &str,
        parameters: &[&Value],
        each: &mut dyn FnMut(Vec<Value>),
    ) -> Result<(), Error>;
    /// A reading transaction sees one moment throughout.
    fn begin(&mut self, access: Access) -> Result<(), Error>;

    fn tables(&mut self) -> Result<Vec<String>, Error>;
    /// None, if there is no such table.
    fn columns(&mut self, table: &str) -> Result<Vec<Column>, Error>;
    /// The columns that a unique index may depend on.
    fn unique_columns(&mut self, table: &str) -> Result<Vec<String>, Error>;
    /// The key that the table would give a new row, where it has a rule for that.
    fn next_key(&mut self, table: &str, column: &str) -> Result<Option<Value>, Error>;
    fn dialect(&self) -> Dialect;

    /// Keeps other writers out of the table until the transaction ends.
    fn lock_writers(&mut self, table: &str) -> Result<(), Error>;
    /// Takes the table's sink lock for as long as this connection lives, unless another has it.
    fn try_lock_sink(&mut self, table: &str) -> Result<bool, Error>;
    fn unlock_sink(&mut self, table: &str) -> Result<(), Error>;

    /// Tells listeners of a change when the transaction commits.
    fn notify(&mut self, table: &str) -> Result<(), Error>;
    fn listen(&mut self, table: &str) -> Result<(), Error>;
    /// Waits at most this long, and says whether the table may have changed.
    fn wait(&mut self, limit: Duration) -> Result<bool, Error>;
}

/// Where the databases' SQL differs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    pub(crate) quote_table: fn(&str) -> String,
    pub(crate) type_name: fn(ColumnType) -> &'static str,
    /// The parameter with this number. They start at 1, and come in order.
    pub(crate) slot: fn(usize) -> String,
    /// What lets an insert give the value of a generated key.
    pub(crate) overriding: &'static str,
    /// Whether a column takes only values of its type, and text cannot hold a NUL.
    pub(crate) is_strict: bool,
}

pub(crate) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `SCHEMA.NAME`, or a name with an empty schema.
#[cfg(any(feature = "postgres", feature = "mysql"))]
fn split_schema(table: &str) -> (&str, &str) {
    table.split_once('.').unwrap_or(("", table))
}

#[cfg(any(feature = "postgres", feature = "mysql"))]
fn quote_in_schema(table: &str) -> String {
    table.splitn(2, '.').map(quote).collect::<Vec<_>>().join(".")
}

/// Postgres silently cuts longer names, and SQLite is held to the same.
pub(crate) fn is_name(name: &str) -> bool {
    (1..=63).contains(&name.len()) && !name.contains('\0')
}

pub(crate) fn transaction<T>(
    connection: &mut dyn Connection,
    access: Access,
    work: impl FnOnce(&mut dyn Connection) -> Result<T, Error>,
) -> Result<T, Error> {
    let outcome = connection.begin(access).and_then(|()| work(connection));
    let outcome = outcome.and_then(|value| connection.execute("COMMIT").map(|()| value));
    if outcome.is_err() {
        // If this fails too, the transaction has ended with its connection.
        let _ = connection.execute("ROLLBACK");
    }
    outcome
}
