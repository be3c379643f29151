//! Reading a table from a file that it was exported to.

mod csv;
mod json;

use std::sync::Arc;

use braidstream_tabular::Text;

use crate::{Columns, Error, Row, RowError, Table, Value};

type Fault = Box<dyn std::error::Error>;

/// Column names, and rows that need not have them all.
struct Export {
    names: Vec<Arc<str>>,
    rows: Vec<Row>,
}

impl Table {
    /// The largest export that is read: 1 GiB. Its rows are all held in memory.
    pub const MAX_EXPORT_BYTES: u64 = 1 << 30;

    /// Reads CSV, JSON, JSON lines, a Django fixture or phpMyAdmin's JSON, and works out which it is.
    ///
    /// `model` chooses among the trees of a fixture that holds several.
    pub fn from_export(
        bytes: &[u8],
        columns: &Columns,
        model: Option<&str>,
    ) -> Result<Self, Error> {
        if bytes.len() as u64 > Self::MAX_EXPORT_BYTES {
            return Err(Error::Export("the file is larger than 1 GiB".into()));
        }
        Export::read(bytes, columns, model)
            .map_err(|fault| Error::Export(fault.to_string()))?
            .into_table(columns)
    }
}

impl Export {
    fn read(bytes: &[u8], columns: &Columns, model: Option<&str>) -> Result<Self, Fault> {
        let mut text = Text::of_bytes(bytes)?;
        let (_, first) = text.first_line()?.ok_or("the file is empty")?;
        if !first.trim_start_matches('\u{feff}').starts_with(['[', '{']) {
            return csv::read(text, columns);
        }
        // A spreadsheet's title may start with a bracket.
        json::read(text, columns, model)
            .or_else(|fault| csv::read(Text::of_bytes(bytes)?, columns).map_err(|_| fault))
    }

    fn into_table(mut self, columns: &Columns) -> Result<Table, Error> {
        if self.names.is_empty() && self.rows.is_empty() {
            return Ok(Table::new(&["id", "lft", "rgt"], &Columns::default(), Vec::new())?);
        }
        let mut names: Vec<&str> = self.names.iter().map(|name| &**name).collect();
        let layout = match columns.resolve(&names, None) {
            Err(error @ RowError::NoColumn { role: "id", .. }) if columns.id.is_none() => {
                let key = names.first().copied().filter(|name| Columns::could_be_key(name));
                names.push("row");
                let layout = columns.resolve(&names, key.or(Some("row")))?;
                if key.is_none() {
                    // Without ids, nodes go by the number of their row, which no parent can name.
                    if layout.parent.is_some() {
                        return Err(error.into());
                    }
                    self.rows.iter_mut().zip(1..).for_each(|(row, n)| row.set(&layout.id, n));
                }
                layout
            }
            layout => layout?,
        };
        for (row, number) in self.rows.iter().zip(1..) {
            if let Err(error @ RowError::NotANumber { .. }) = layout.node(row) {
                let id = row.get(&layout.id).unwrap_or(&Value::Null);
                return Err(Error::Export(format!("row {number} (id {id}): {error}")));
            }
        }
        Ok(Table { layout, rows: self.rows })
    }
}
