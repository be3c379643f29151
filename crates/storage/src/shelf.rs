//! Consumers' rows that are kept under a label and never run. Savepoints are stored so.
//!
//! Each is the row of a consumer whose name starts with a control character, as no real one can. So
//! every adapter holds them as it is, and a release that knows nothing of them never meets one.

use braidstream_core::rows::{ConsumerRow, Row, RowKey, RowKind};

use crate::{Error, MetadataTable, Store};

const PREFIX: &str = "\u{1}savepoint/";

/// A store's labelled rows.
#[derive(Clone, Debug)]
pub struct Shelf(Store);

impl Store {
    #[doc(hidden)]
    pub fn shelf(&self) -> Shelf {
        Shelf(self.clone())
    }
}

impl Shelf {
    fn table(&self, label: &str) -> MetadataTable {
        MetadataTable::new(self.0.clone(), &format!("{PREFIX}{label}"))
    }

    /// Stores `row` unless the label is taken, and says if it did.
    pub async fn put(&self, label: &str, row: ConsumerRow) -> Result<bool, Error> {
        self.table(label).swap(&RowKey::Consumer, None, Some(Row::Consumer(row))).await
    }

    /// The row with this label.
    pub async fn get(&self, label: &str) -> Result<Option<ConsumerRow>, Error> {
        self.table(label).read_detect_new_partitions_state().await
    }

    /// Deletes the row with this label, even a damaged one, and says if there was one.
    pub async fn remove(&self, label: &str) -> Result<bool, Error> {
        let table = self.table(label);
        match table.get_stamped(&RowKey::Consumer).await {
            Ok(Some(old)) => table.swap(&RowKey::Consumer, Some(old.stamp), None).await,
            Ok(None) => Ok(false),
            Err(error) if error.is_damage() => {
                table.discard_damaged(RowKind::Consumer).await.map(|()| true)
            }
            Err(error) => Err(error),
        }
    }

    /// Every label, in order.
    pub async fn labels(&self) -> Result<Vec<String>, Error> {
        let names = self.0.all_names().await?;
        Ok(names.iter().filter_map(|name| name.strip_prefix(PREFIX)).map(str::to_owned).collect())
    }
}
