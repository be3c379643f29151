//! The sink, the cache and the editor on real databases.
#![cfg(feature = "sqlite")]

mod boundaries;
mod differences;
mod forms;
mod histories;
mod inputs;
mod readers;
mod replays;
mod scopes;
mod storage;
mod values;

use std::sync::Arc;

use braidstream_nestedset::{Database, Error, Message, Row, Sink, SinkOptions, Tree};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

/// A table of its own.
#[derive(Clone)]
struct Target {
    database: Database,
    table: String,
    folder: Arc<TempDir>,
    options: SinkOptions,
}

impl Target {
    fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            database: Database::sqlite(folder.path().join("tree.db")),
            table: "tree".into(),
            folder: folder.into(),
            options: SinkOptions::default(),
        }
    }

    #[cfg(feature = "postgres")]
    fn postgres() -> Self {
        let database = std::env::var("BRAIDSTREAM_TEST_POSTGRES").unwrap().parse().unwrap();
        // The quote and the capital must survive in every statement.
        Self { database, table: format!("Tree\"{}", fastrand::u64(..)), ..Self::sqlite() }
    }

    fn open(&self) -> Result<Sink, Error> {
        Sink::open(&self.database, &self.table, self.options.clone())
    }

    /// The same table, for sinks with other options.
    fn with(&self, change: impl FnOnce(&mut SinkOptions)) -> Self {
        let mut other = self.clone();
        change(&mut other.options);
        other
    }

    fn is_postgres(&self) -> bool {
        self.database.to_string().starts_with("postgres")
    }

    fn tree(&self) -> Tree {
        self.database.read(&self.table, &self.options.columns).unwrap().into_tree().unwrap()
    }

    /// The tree as `ID(LEFT,RIGHT) ...`.
    fn shape(&self) -> String {
        shape(&self.tree())
    }

    fn row(&self, id: i64) -> Row {
        self.tree().row(&id.into()).unwrap().clone()
    }

    /// Runs SQL in which `{}` is the table's name within quotes, and gives the first column.
    fn sql(&self, sql: &str) -> Vec<String> {
        let sql = sql.replace("{}", &self.table.replace('"', "\"\""));
        #[cfg(feature = "postgres")]
        if self.is_postgres() {
            use braidstream_postgres::tokio_postgres::SimpleQueryMessage;

            let url = std::env::var("BRAIDSTREAM_TEST_POSTGRES").unwrap();
            let database: braidstream_postgres::Database = url.parse().unwrap();
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let answer = runtime
                .block_on(async { database.connect().await.unwrap().simple_query(&sql).await });
            let first = |message| match message {
                SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
                _ => None,
            };
            return answer.unwrap().into_iter().filter_map(first).collect();
        }
        let connection = rusqlite::Connection::open(self.folder.path().join("tree.db")).unwrap();
        let mut statement = connection.prepare(&sql).unwrap();
        statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    /// Commits after every message in a new sink, and gives each shape that readers could see.
    fn feed(&self, messages: impl IntoIterator<Item = Json>) -> Vec<String> {
        let mut sink = self.open().unwrap();
        let mut seen = Vec::new();
        for message in messages {
            push(&mut sink, &message).unwrap();
            if sink.commit().unwrap() {
                seen.push(self.shape());
            }
        }
        seen
    }
}

/// Defines a test on SQLite, and its twin on Postgres, from each function of a [`Target`].
macro_rules! on_each_database {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test]
            fn $test() {
                super::$test(&crate::Target::sqlite());
            })*
        }
        #[cfg(feature = "postgres")]
        mod postgres {
            $(#[test]
            #[ignore = "needs Postgres"]
            fn $test() {
                super::$test(&crate::Target::postgres());
            })*
        }
    };
}
use on_each_database;

fn shape(tree: &Tree) -> String {
    let nodes =
        tree.nodes().iter().map(|node| format!("{}({},{})", node.id, node.left, node.right));
    nodes.collect::<Vec<_>>().join(" ")
}

/// `{"tombstone": KEY}` stands for a tombstone.
fn push(sink: &mut Sink, value: &Json) -> Result<bool, Error> {
    let offset = sink.next_offset("rows").unwrap_or(0);
    sink.push(&match value.get("tombstone") {
        Some(key) => Message::tombstone("rows", offset, key.to_string()),
        None => Message::new("rows", offset, value.to_string()),
    })
}

fn row(id: i64, left: i64, right: i64) -> Json {
    json!({ "id": id, "lft": left, "rgt": right })
}

fn tombstone(id: i64) -> Json {
    json!({ "tombstone": { "id": id } })
}

/// `base` with the fields of `more`.
fn with(mut base: Json, more: Json) -> Json {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn source(transaction: u64, lsn: u64) -> Json {
    json!({ "schema": "public", "table": "cat", "txId": transaction, "lsn": lsn, "snapshot": "false" })
}

fn update(transaction: u64, lsn: u64, row: Json) -> Json {
    json!({ "op": "u", "before": null, "after": row, "source": source(transaction, lsn) })
}

fn delete(transaction: u64, lsn: u64, id: i64) -> Json {
    json!({ "op": "d", "before": row(id, 0, 0), "after": null, "source": source(transaction, lsn) })
}

fn snapshot(marker: &str, lsn: u64, row: Json) -> Json {
    json!({ "op": "r", "after": row, "source": with(source(1, lsn), json!({ "snapshot": marker })) })
}

/// The transaction also changed five rows of another table.
fn end(transaction: u64, rows: usize) -> Json {
    json!({ "status": "END", "id": format!("{transaction}:99999"), "event_count": rows + 5, "data_collections": [
        { "data_collection": "public.other", "event_count": 5 },
        { "data_collection": "public.cat", "event_count": rows },
    ] })
}
