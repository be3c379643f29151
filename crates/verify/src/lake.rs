//! A lake table as a copy to check.

use std::sync::Arc;

use bincode::config::standard;
use braidstream::columns::Columns;
use braidstream::lake::acid::{Catalog, TableName};
use braidstream::lake::{self, LakeTable};
use braidstream::{Bytes, SinkError};
use rusqlite::Connection;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use crate::{FreshRows, Replica, Row};

const PAGE_BYTES: usize = 256 << 10;

type Pages = mpsc::Receiver<Result<Vec<Row>, SinkError>>;

/// A table that a [`LakeSink`](lake::LakeSink) writes. Its rows are in no order, so they are sorted
/// in a temporary file of about their size.
#[derive(Debug)]
pub struct Lake {
    table: Arc<LakeTable>,
    label: String,
    pages: Option<Pages>,
}

impl Lake {
    /// Checks that the table exists, and was made for these columns. This blocks.
    pub fn open(catalog: Catalog, name: TableName, columns: Columns) -> Result<Self, lake::Error> {
        let label = format!("acid:{name} at ");
        let table = LakeTable::open(catalog, name, columns.into())?.into();
        Ok(Self { table, label, pages: None })
    }
}

impl Replica for Lake {
    fn columns(&self) -> &Columns {
        self.table.columns()
    }

    fn label(&self) -> String {
        self.label.clone()
    }

    async fn next_rows(&mut self) -> Result<Vec<Row>, SinkError> {
        let pages = self.pages.get_or_insert_with(|| {
            let ((sender, pages), table) = (mpsc::channel(1), self.table.clone());
            spawn_blocking(move || {
                let last = sort(&table, |page| Ok(sender.blocking_send(Ok(page))?));
                sender.blocking_send(last.map(|()| Vec::new()))
            });
            pages
        });
        pages.recv().await.ok_or("the table's reader has ended early")?
    }

    async fn find(&mut self, keys: &[Bytes]) -> Result<Vec<Row>, SinkError> {
        let (table, keys) = (self.table.clone(), keys.to_vec());
        Ok(spawn_blocking(move || table.find(&keys)).await??)
    }

    async fn mend(&mut self, rows: FreshRows) -> Result<(), SinkError> {
        let (table, runtime) = (self.table.clone(), Handle::current());
        // The consumer's commits wait for this one, and a read waits out any outage.
        let rows = tokio::time::timeout(std::time::Duration::from_secs(60), rows);
        spawn_blocking(move || table.overwrite(|| runtime.block_on(rows)?)).await?
    }
}

/// A database with no name is a temporary file, and SQLite sorts in more of those.
fn sort(
    table: &LakeTable,
    give: impl Fn(Vec<Row>) -> Result<(), SinkError>,
) -> Result<(), SinkError> {
    let database = Connection::open("")?;
    database.execute_batch("PRAGMA journal_mode = OFF; CREATE TABLE copy (key, row); BEGIN")?;
    let mut insert = database.prepare("INSERT INTO copy VALUES (?, ?)")?;
    table.scan(|key, values| {
        insert.execute((&key[..], bincode::serde::encode_to_vec(values, standard())?))?;
        Ok(())
    })?;

    let mut select = database.prepare("SELECT key, row FROM copy ORDER BY key")?;
    let (mut rows, mut page, mut bytes) = (select.query([])?, Vec::new(), 0);
    while let Some(row) = rows.next()? {
        let (key, encoded): (Vec<u8>, _) = (row.get(0)?, row.get_ref(1)?.as_blob()?);
        bytes += key.len() + encoded.len();
        page.push((key.into(), bincode::serde::decode_from_slice(encoded, standard())?.0));
        if bytes >= PAGE_BYTES {
            give(std::mem::take(&mut page))?;
            bytes = 0;
        }
    }
    if page.is_empty() { Ok(()) } else { give(page) }
}
