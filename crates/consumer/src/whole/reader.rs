//! Reading the table itself, as a check of a copy does.

use braidstream_bigtable::Client;
use braidstream_bigtable::rows::{self, Found, Keys, Query, failed};

use super::settings::Settings;
use crate::{Bytes, Change, Error, KeyRange, StreamError, StreamErrorKind};

/// Reads rows as they are now, from [`Builder::row_reader`](crate::Builder::row_reader).
#[derive(Clone, Debug)]
pub struct RowReader {
    pub(crate) client: Client,
    pub(crate) table: String,
    pub(crate) settings: Settings,
}

/// Whole rows in key order. Each is read atomically, but they are no snapshot. Outages are waited
/// out.
#[derive(Debug)]
pub struct Rows {
    rows: rows::Rows<Client>,
    settings: Settings,
    unpacked: std::vec::IntoIter<Change>,
}

impl RowReader {
    /// `projects/PROJECT/instances/INSTANCE/tables/TABLE`.
    pub fn table_name(&self) -> Result<String, Error> {
        Ok(self.client.table_name(&self.table)?)
    }

    /// The rows of a range.
    pub fn scan(&self, range: KeyRange) -> Result<Rows, Error> {
        self.read(Keys::Range(range))
    }

    /// The rows with these keys, of those that exist. The keys may have 512 KiB in all.
    pub fn look_up(&self, keys: impl IntoIterator<Item = Bytes>) -> Result<Rows, Error> {
        self.read(Keys::Listed(keys.into_iter().collect()))
    }

    fn read(&self, keys: Keys) -> Result<Rows, Error> {
        let query = Query { keys, after: None, newest_of: self.settings.cells() };
        let rows = rows::Rows::new(self.client.clone(), &self.table, query)?;
        Ok(Rows { rows, settings: self.settings.clone(), unpacked: Default::default() })
    }
}

impl Rows {
    /// The next row, as a change of the kind [`Row`](crate::ChangeKind::Row) with no commit time.
    pub async fn next(&mut self) -> Result<Option<Change>, Error> {
        loop {
            if let Some(row) = self.unpacked.next() {
                return Ok(Some(row));
            }
            match self.rows.next().await? {
                None => return Ok(None),
                Some(Found::Rows(pack)) => {
                    self.unpacked = Vec::from_iter(pack.changes()).into_iter()
                }
                Some(Found::TooLarge(key)) => set_aside(&key, &self.settings).await?,
                Some(Found::Passed(_)) => {}
            }
        }
    }
}

/// Names a row that is too large among the dead letters, or fails if there are none.
pub(super) async fn set_aside(key: &Bytes, settings: &Settings) -> Result<(), StreamError> {
    let refusal = format!("row \"{}\" is too large for Bigtable to send", key.escape_ascii());
    let trouble = match &settings.dead_letters {
        None => "shrink it, or keep dead letters to go on without it".to_owned(),
        Some(dead_letters) => match dead_letters.unreadable_row(key).await {
            Ok(()) => {
                tracing::warn!("{refusal}; it is named among the dead letters");
                return Ok(());
            }
            Err(error) => format!("the dead letters cannot take its name: {error}"),
        },
    };
    Err(failed(StreamErrorKind::RowTooLarge, format!("{refusal}; {trouble}")))
}
