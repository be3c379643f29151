//! A whole row as one flat object of typed columns.

use crate::columns::{Columns, Value};
use crate::{Change, SinkError};

/// A row that is gone has null in every column.
pub(super) fn line(columns: &Columns, row: &Change, out: &mut Vec<u8>) -> Result<(), SinkError> {
    let values = columns.values(row)?;
    out.extend_from_slice(b"{\"row_key\":");
    columns.key_kind().write_json(&columns.key(&row.row_key)?, out)?;
    for (place, mapping) in columns.mappings().iter().enumerate() {
        name(mapping.name(), out)?;
        mapping.kind().write_json(values.as_ref().map_or(&Value::Null, |it| &it[place]), out)?;
    }
    out.extend_from_slice(match values {
        Some(_) => b",\"__deleted\":false}\n",
        None => b",\"__deleted\":true}\n",
    });
    Ok(())
}

/// What comes before the value of a member that is not its object's first.
pub(super) fn name(name: &str, out: &mut Vec<u8>) -> Result<(), SinkError> {
    out.push(b',');
    serde_json::to_writer(&mut *out, name)?;
    out.push(b':');
    Ok(())
}
