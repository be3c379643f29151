//! A table's name as the user gave it, and as SQL spells it.

use std::fmt;

use braidstream_sink::Error;
use tokio_postgres::Client;

/// Postgres would cut a longer name short, and say so only in a notice.
const LONGEST: usize = 63;
/// Two sessions that create one table at once can both find it absent.
const CREATION_LOCK: i64 = i64::from_be_bytes(*b"braidddl");

/// It displays quoted, for use in a query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TableName {
    schema: Option<String>,
    table: String,
}

impl TableName {
    /// `TABLE` or `SCHEMA.TABLE`. Every other character is a part of the name, in its own case.
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let (schema, table) = text.split_once('.').map_or((None, text), |(s, t)| (Some(s), t));
        let is_name = |part: &str| (1..=LONGEST).contains(&part.len()) && !part.contains('\0');
        if !is_name(table) || !schema.is_none_or(is_name) {
            return Err(Error::Invalid(format!(
                "{text:?} cannot name a table; write TABLE or SCHEMA.TABLE, with 1 to {LONGEST} \
                 bytes in each"
            )));
        }
        Ok(Self { schema: schema.map(str::to_owned), table: table.to_owned() })
    }

    /// Another table of the same schema.
    pub(crate) fn sibling(&self, table: &str) -> Self {
        Self { schema: self.schema.clone(), table: table.to_owned() }
    }

    /// It looks first, since even `IF NOT EXISTS` needs the right to create. The lock and the
    /// creation go in one message, so a process that is paused cannot be holding the lock.
    pub(crate) async fn create_if_absent(
        &self,
        client: &Client,
        columns: &str,
    ) -> Result<(), tokio_postgres::Error> {
        let look = "SELECT WHERE to_regclass($1) IS NULL";
        if client.query_opt(look, &[&self.to_string()]).await?.is_some() {
            let lock = format!("SELECT pg_advisory_xact_lock({CREATION_LOCK})");
            let create = format!("{lock}; CREATE TABLE IF NOT EXISTS {self} ({columns})");
            client.batch_execute(&create).await?;
        }
        Ok(())
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "\"{}\".", schema.replace('"', "\"\""))?;
        }
        write!(f, "\"{}\"", self.table.replace('"', "\"\""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_quoted_whole_or_refused() {
        let quoted = |text: &str| TableName::parse(text).ok().map(|name| name.to_string());
        assert_eq!(quoted("Orders").unwrap(), r#""Orders""#);
        assert_eq!(quoted(r#"a"b.c"; --.d"#).unwrap(), r#""a""b"."c""; --.d""#);
        assert!(quoted(&"x".repeat(63)).is_some());
        for bad in ["", ".a", "a.", "a\0", &"é".repeat(32)] {
            assert_eq!(quoted(bad), None, "{bad:?}");
        }
    }
}
