//! Changes from a CSV, as programs and spreadsheets save them.

use braidstream_tabular::{Cell, Likeness, Text};

use super::{Field, Reading, Record, at_column, at_line, numbers, unreadable};
use crate::error::Result;
use crate::{InputOptions, Type, Value, json};

/// What MySQL, Postgres and Hive write for null.
const USUAL_NULL_MARKER: &str = "\\N";

/// The header: each cell's name and what it stands for, unless it is empty.
struct Header {
    fields: Vec<Option<(String, Field)>>,
    decimal_comma: Option<bool>,
}

impl Reading<'_> {
    /// `None` if there is no header.
    pub(super) fn csv(&mut self, text: Text<'_>) -> Result<Option<()>> {
        let weigh = |names: &[&str]| {
            let known = || names.iter().filter_map(|name| self.find_field(name));
            Likeness::new(known().filter(|field| self.is_key(*field)).count(), known().count())
        };
        let Some(mut csv) = text.csv(weigh).map_err(unreadable)? else { return Ok(None) };
        let mut earlier = Vec::new();
        let fields = csv.names().iter().map(|name| match name.as_str() {
            "" => Ok(None),
            _ => Ok(Some((name.clone(), self.next_field(csv.header_line(), name, &mut earlier)?))),
        });
        // Where commas separate cells, they do not also mark decimals.
        let decimal_comma =
            self.options.decimal_comma.or((csv.delimiter() == ',').then_some(false));
        let header = Header { fields: fields.collect::<Result<_>>()?, decimal_comma };
        let has_key = self.merge.keys.places.iter().all(|it| earlier.contains(&Field::Column(*it)));

        let mut may_warn = self.options.null_marker.is_none();
        while let Some(row) = csv.next_record().map_err(unreadable)? {
            if may_warn && row.cells().any(|cell| !cell.quoted && cell.text == USUAL_NULL_MARKER) {
                tracing::warn!(
                    "line {}: \\N is taken for text, as no null marker is named",
                    row.line()
                );
                may_warn = false;
            }
            let record = self.csv_record(&header, row);
            match has_key {
                true => self.add(record, || row.raw().into())?,
                // The fault is the header's, so no row is set aside for it.
                false => self.add_record(record?)?,
            }
        }
        if csv.guessed_encoding() {
            tracing::warn!("the input is not UTF-8, and was read as windows-1252");
        }
        Ok(Some(()))
    }

    fn csv_record(&self, header: &Header, row: &braidstream_tabular::Record) -> Result<Record> {
        let mut record = self.record(row.line());
        for (place, cell) in row.cells().enumerate() {
            let is_blank = || cell.text.trim().is_empty();
            match header.fields.get(place).and_then(Option::as_ref) {
                // Some programs quote every cell, so quotes do not make a blank into a key.
                Some((_, field)) if self.is_key(*field) && is_blank() => {}
                Some((_, field)) => self.set(&mut record, *field, |kind| {
                    value(kind, cell, header.decimal_comma, self.options)
                })?,
                None if is_blank() => {}
                None => {
                    let reason =
                        format!("cell {} is under no column's name; check the quotes", place + 1);
                    return Err(at_line(row.line(), reason));
                }
            }
        }
        // This is how a file that was cut off looks, and null would overwrite what the table has.
        if let Some((name, _)) = header.fields.iter().skip(row.cells().len()).flatten().next() {
            return Err(at_column(
                row.line(),
                name,
                "the row ends before this column; add an empty cell",
            ));
        }
        Ok(record)
    }
}

fn value(
    kind: &Type,
    cell: Cell<'_>,
    decimal_comma: Option<bool>,
    options: &InputOptions,
) -> Result<Value> {
    use Type::*;
    let (Cell { text, quoted, .. }, marker) = (cell, options.null_marker.as_deref());
    let word = text.trim();
    match (kind, options.epoch_unit) {
        (String | Varchar(_) | Char(_), _)
            if quoted || !(text.is_empty() || marker == Some(text)) =>
        {
            kind.parse_value(text)
        }
        (Binary, _) if quoted && text.is_empty() => kind.parse_value(text),
        _ if word.is_empty() || marker == Some(text) || marker == Some(word) => Ok(Value::Null),
        (TinyInt | SmallInt | Int | BigInt | Float | Double | Decimal(..), _) => {
            kind.parse_value(&numbers::plain(word, decimal_comma)?)
        }
        (Date | Timestamp | Instant, Some(unit)) if word.parse::<i64>().is_ok() => {
            json::since_1970(kind, word, unit)
        }
        (Array(_) | Map(..) | Struct(_), unit) => json::parse_text(kind, text, unit),
        _ => kind.parse_value(text),
    }
}
