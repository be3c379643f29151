//! A replica as a copy to check.

use braidstream_postgres::Database;
use braidstream_sink::columns::{Columns, Value};
use braidstream_sink::{Bytes, SinkError};
use braidstream_verify::{FreshRows, Row};
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::Replica;
use super::values::{from_text, to_text};

const PAGE: usize = 2_000;
/// Values are read as text, whose form these settle.
const FORMS: &str = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET extra_float_digits = 3; SET bytea_output = 'hex'";
/// The workers wait for a repair, so it must not take long even if its process is paused.
const LIMITS: &str =
    "SET LOCAL lock_timeout = '30s'; SET LOCAL idle_in_transaction_session_timeout = '30s'";

/// The table of a [`Postgres::replica`](crate::Postgres::replica), for a
/// [`Verifier`](braidstream_verify::Verifier).
#[derive(Debug)]
pub struct ReplicaTable {
    client: Client,
    replica: Replica,
    /// The last key of the last page, as text.
    after: Option<String>,
}

impl ReplicaTable {
    /// Connects, and checks that the table has these columns. It creates nothing.
    ///
    /// The table may have more. Give all that its consumer maps, or a row that has only the others
    /// counts as extra, and a repair deletes it.
    pub async fn open(url: &str, table: &str, columns: Columns) -> Result<Self, SinkError> {
        let replica = Replica::new(table, columns)?;
        let client = url.parse::<Database>()?.connect_to_primary().await?;
        client.batch_execute(FORMS).await?;
        if let Some(field) = replica.absent(&client).await?.first() {
            let (table, name) = (&replica.table, &field.name);
            return Err(
                format!("{table} has no column {name}; a worker that maps it adds it").into()
            );
        }
        Ok(Self { client, replica, after: None })
    }

    async fn select(
        &self,
        rest: &str,
        key: (&(dyn ToSql + Sync), Type),
    ) -> Result<Vec<Row>, SinkError> {
        let Replica { table, columns, .. } = &self.replica;
        // With its own name, the text of the key would be what `ORDER BY` means.
        let texts = self.replica.list(0, |place, it| format!("{}::text AS _{place}", it.quoted));
        let query = format!("SELECT {texts} FROM {table} WHERE {rest}");
        let row = |row: tokio_postgres::Row| {
            let key = match from_text(columns.key_kind(), row.get(0)) {
                Value::Binary(key) => key.into(),
                Value::Text(key) => key.into(),
                _ => Bytes::new(),
            };
            let values = columns.mappings().iter().zip(1..);
            (
                key,
                values
                    .map(|(it, place): (_, usize)| from_text(it.kind(), row.get(place)))
                    .collect(),
            )
        };
        Ok(self.client.query_typed(&query, &[key]).await?.into_iter().map(row).collect())
    }

    fn text_of(&self, key: &[u8]) -> Option<String> {
        let columns = &self.replica.columns;
        to_text(columns.key_kind(), columns.key(key).ok()?)
    }
}

impl braidstream_verify::Replica for ReplicaTable {
    fn columns(&self) -> &Columns {
        &self.replica.columns
    }

    fn label(&self) -> String {
        self.replica.label()
    }

    /// Each page is a query of its own, so that no transaction lasts as long as the check.
    async fn next_rows(&mut self) -> Result<Vec<Row>, SinkError> {
        let key = format!("row_key{}", self.replica.collation());
        let (sign, bound) = self.after.as_deref().map_or((">=", ""), |after| (">", after));
        let key_type = &self.replica.fields[0].sql_type;
        let rest = format!("{key} {sign} $1::{key_type} ORDER BY {key} LIMIT {PAGE}");
        let rows = self.select(&rest, (&bound, Type::TEXT)).await?;
        if let Some((last, _)) = rows.last() {
            self.after = self.text_of(last);
        }
        Ok(rows)
    }

    async fn find(&mut self, keys: &[Bytes]) -> Result<Vec<Row>, SinkError> {
        let keys = Vec::from_iter(keys.iter().filter_map(|key| self.text_of(key)));
        let rest = format!("row_key = ANY ($1::{}[])", self.replica.fields[0].sql_type);
        self.select(&rest, (&keys, Type::TEXT_ARRAY)).await
    }

    async fn mend(&mut self, rows: FreshRows) -> Result<(), SinkError> {
        let transaction = self.client.transaction().await?;
        let lock = format!("LOCK TABLE {} IN SHARE ROW EXCLUSIVE MODE", self.replica.table);
        transaction.batch_execute(&format!("{LIMITS}; {lock}")).await?;
        self.replica.write(rows.await?.iter(), &transaction).await?;
        Ok(transaction.commit().await?)
    }
}
