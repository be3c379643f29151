//! Changes from a file: what JSON lines, CSV and Parquet have in common, and JSON lines themselves.

mod csv;
mod numbers;
#[cfg(feature = "parquet")]
mod parquet;

use std::io::{Cursor, Read};

use braidstream_tabular::{Members, Text};

use super::Merge;
use crate::error::{Error, Result, excerpt};
use crate::rules::partition;
use crate::{EpochUnit, Type, Value, json};

const DELETED: &str = "__deleted";
/// The magic word, and the first byte of a page's header or of the footer.
const PARQUET_START: &[u8] = b"PAR1\x15";

/// The form of a merge's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One JSON object on each line.
    JsonLines,
    /// A header, and then rows, separated by commas, semicolons, tabs or bars.
    Csv,
    /// Apache Parquet, with the feature `parquet`. Errors give a row's number as its line.
    Parquet,
}

/// How to read a merge's input. By default, all of it is told from the input itself.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InputOptions {
    /// By default it is Parquet or JSON lines if it starts like them.
    pub format: Option<Format>,
    /// A label such as `windows-1251`. A byte-order mark overrides it.
    pub encoding: Option<String>,
    /// Whether numbers in a CSV are written `1.234,5`, not `1,234.5`.
    pub decimal_comma: Option<bool>,
    /// What a CSV has for null, such as `\N`. In quotes, in a column of text, it is that text.
    pub null_marker: Option<String>,
    /// With this, a timestamp may be a whole number of these units, and a date one of days.
    pub epoch_unit: Option<EpochUnit>,
    /// Columns of the input to pass over.
    pub ignored_columns: Vec<String>,
    /// Whether a column that a row omits keeps its value, and does not become null.
    pub partial: bool,
}

/// What a name in the input stands for.
#[derive(Clone, Copy, PartialEq)]
enum Field {
    Column(usize),
    Deleted,
    Ignored,
}

/// One change, as its fields arrive.
struct Record {
    line: u64,
    row: Vec<Option<Value>>,
    deleted: bool,
}

fn at_line(line: u64, reason: impl ToString) -> Error {
    Error::Input { line, column: None, reason: reason.to_string() }
}

fn at_column(line: u64, column: &str, reason: impl ToString) -> Error {
    Error::Input {
        line,
        column: Some(column.chars().take(128).collect()),
        reason: reason.to_string(),
    }
}

fn unreadable(error: braidstream_tabular::Error) -> Error {
    match error {
        braidstream_tabular::Error::Line { line, reason, .. } => at_line(line, reason),
        braidstream_tabular::Error::Io(error) => Error::storage("the input", error),
        other => Error::Invalid(other.to_string()),
    }
}

impl Merge {
    /// Adds the changes in JSON lines, CSV or Parquet. A row is an upsert, or a delete if its
    /// `__deleted` is true. The columns that it omits become null, unless the options say otherwise.
    ///
    /// # Errors
    ///
    /// [`Error::Input`] names the line and column at fault. The rows before it were added.
    pub fn read(&mut self, input: impl Read, options: &InputOptions) -> Result<()> {
        self.read_rejecting(input, options, |error, _| Err(error))
    }

    /// Like [`read`](Self::read), but hands each bad row to `reject`, as its [`Error::Input`] and
    /// its text, and goes on if that succeeds. A fault that leaves it unclear where the next row
    /// starts, such as an unclosed quote, still ends the reading.
    pub fn read_rejecting(
        &mut self,
        mut input: impl Read,
        options: &InputOptions,
        mut reject: impl FnMut(Error, &str) -> Result<()>,
    ) -> Result<()> {
        let mut start = Vec::new();
        (input.by_ref().take(PARQUET_START.len() as u64).read_to_end(&mut start))
            .map_err(|error| Error::storage("the input", error))?;
        let format = options.format.or((start == PARQUET_START).then_some(Format::Parquet));
        let input = Cursor::new(start).chain(input);
        let mut reading = Reading { merge: self, options, reject: &mut reject, given: None };
        if format == Some(Format::Parquet) {
            reading.parquet(input)?;
        } else {
            let mut text = Text::new(input, options.encoding.as_deref()).map_err(unreadable)?;
            let Some((line, first)) = text.first_line().map_err(unreadable)? else { return Ok(()) };
            if format.map_or_else(|| Text::looks_like_json(first), |f| f == Format::JsonLines) {
                reading.json_lines(text)?;
            } else {
                let choices = reading.merge.table.choices();
                let reason = format!("no header names a column in {}; {choices}", excerpt(first));
                reading.csv(text)?.ok_or_else(|| at_line(line, reason))?;
            }
        }
        reading.warn_of_missing_columns();
        Ok(())
    }
}

/// One input on its way into a merge.
struct Reading<'a> {
    merge: &'a mut Merge,
    options: &'a InputOptions,
    reject: &'a mut dyn FnMut(Error, &str) -> Result<()>,
    /// Which columns any upsert had, once there was an upsert.
    given: Option<Vec<bool>>,
}

impl Reading<'_> {
    fn json_lines(&mut self, text: Text<'_>) -> Result<()> {
        let (mut lines, mut fields) = (text.json_lines().map_err(unreadable)?, Vec::new());
        while let Some((line, text)) = lines.next_line().map_err(unreadable)? {
            fields.clear();
            let record = self.json_record(line, text, &mut fields);
            self.add(record, || text.into())?;
        }
        Ok(())
    }

    fn json_record(&self, line: u64, text: &str, fields: &mut Vec<Field>) -> Result<Record> {
        let mut record = self.record(line);
        for (name, raw) in Members::of_line(line, text).map_err(unreadable)?.0 {
            let field = self.next_field(line, &name, fields)?;
            self.set(&mut record, field, |kind| match (field, raw.get()) {
                // Debezium writes the flag as a string.
                (Field::Deleted, "\"true\"") => Ok(Value::Boolean(true)),
                (Field::Deleted, "\"false\"") => Ok(Value::Boolean(false)),
                _ => json::parse(kind, raw, self.options.epoch_unit),
            })?;
        }
        Ok(record)
    }

    #[cfg(not(feature = "parquet"))]
    fn parquet(&mut self, _: impl Read) -> Result<()> {
        crate::error::refuse!(
            "the input is Parquet, and this build lacks the cargo feature `parquet`"
        )
    }

    fn find_field(&self, name: &str) -> Option<Field> {
        if self.options.ignored_columns.iter().any(|other| other.trim().eq_ignore_ascii_case(name))
        {
            Some(Field::Ignored)
        } else if name.eq_ignore_ascii_case(DELETED) {
            Some(Field::Deleted)
        } else {
            self.merge.table.place_of(name).map(Field::Column)
        }
    }

    fn is_key(&self, field: Field) -> bool {
        matches!(field, Field::Column(place) if self.merge.keys.places.contains(&place))
    }

    /// Adds the field of this name to those that a row or header has had so far.
    fn next_field(&self, line: u64, name: &str, earlier: &mut Vec<Field>) -> Result<Field> {
        let unknown = || {
            format!(
                "unknown column; rename it, or list it to be ignored; {}",
                self.merge.table.choices()
            )
        };
        let field = self.find_field(name).ok_or_else(|| at_column(line, name, unknown()))?;
        if field != Field::Ignored && earlier.contains(&field) {
            return Err(at_column(line, name, "it is given twice"));
        }
        earlier.push(field);
        Ok(field)
    }

    fn record(&self, line: u64) -> Record {
        Record { line, row: vec![None; self.merge.table.columns.len()], deleted: false }
    }

    fn set(
        &self,
        record: &mut Record,
        field: Field,
        parse: impl FnOnce(&Type) -> Result<Value>,
    ) -> Result<()> {
        let table = &self.merge.table;
        match field {
            Field::Ignored => {}
            Field::Deleted => {
                let value =
                    parse(&Type::Boolean).map_err(|e| at_column(record.line, DELETED, e))?;
                record.deleted = value == Value::Boolean(true);
                // The lake sink's tables have a column of this name.
                let own = table.place_of(DELETED);
                if let Some(place) = own.filter(|at| table.columns[*at].kind == Type::Boolean) {
                    record.row[place] = Some(value);
                }
            }
            Field::Column(place) => {
                let column = &table.columns[place];
                let wrong = |error| at_column(record.line, &column.name, error);
                let value = parse(&column.kind).map_err(wrong)?;
                if place >= table.stored {
                    partition::text_of(column, &value).map_err(wrong)?;
                }
                record.row[place] = Some(value);
            }
        }
        Ok(())
    }

    /// Adds a row, or rejects it with its text.
    fn add(&mut self, record: Result<Record>, text: impl FnOnce() -> String) -> Result<()> {
        match record.and_then(|record| self.add_record(record)) {
            Err(error @ Error::Input { .. }) => {
                (self.reject)(error, &text())?;
                self.merge.rejected += 1;
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn add_record(&mut self, Record { line, row, deleted }: Record) -> Result<()> {
        let Merge { table, keys, .. } = &*self.merge;
        let mut key = Vec::new();
        for &place in &keys.places {
            let value = row[place].clone().filter(|value| !table.is_blank(place, value));
            let missing = "the key is missing; every row needs one";
            key.push(value.ok_or_else(|| at_column(line, &table.columns[place].name, missing))?);
        }
        let added = if deleted {
            self.merge.delete(&key)
        } else if self.options.partial && row.contains(&None) {
            self.merge.patch(&key, &row)
        } else {
            let given = self.given.get_or_insert_with(|| vec![false; row.len()]);
            given.iter_mut().zip(&row).for_each(|(given, value)| *given |= value.is_some());
            self.merge.upsert(&row.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>())
        };
        added.map_err(|error| {
            if let Error::Invalid(reason) = error { at_line(line, reason) } else { error }
        })
    }

    fn warn_of_missing_columns(self) {
        let columns = self.merge.table.columns.iter().zip(self.given.unwrap_or_default());
        let missing: Vec<_> =
            columns.filter(|(_, given)| !given).map(|(c, _)| c.name.clone()).collect();
        if !missing.is_empty() {
            let names = missing.join(", ");
            tracing::warn!(
                "the input lacks columns, which its rows set to null unless the merge is partial: {names}"
            );
        }
        self.merge.missing.extend(missing);
    }
}
