//! The lake table's columns, and what a change does to one of its rows.

use braidstream_acid::{Column, Table, Value};
use braidstream_columns::Columns;
use braidstream_sink::{Change, Mutation};

use super::cell::{ALL_TIMESTAMPS, Cell, Order};
use super::{Error, Mapping};

/// The table property that holds the format's version and the mapping.
const PROPERTY: &str = "braidstream.lake";
const VERSION: u32 = 1;
pub(super) const KEY: &str = "row_key";
/// `__cells` has one entry for each column's write, and one for each delete that is remembered.
const BOOKKEEPING: &str = "__deleted boolean, __cells array<struct<name:string,deleted:boolean,\
    first_micros:bigint,last_micros:bigint,commit_nanos:bigint,tiebreaker:int,mutation:int>>";

/// The shape of a lake table: `row_key`, the mapped columns, `__deleted` and `__cells`.
#[derive(Clone, Debug)]
pub struct Layout(Result<Columns, String>);

impl Layout {
    /// A table with these columns, whose row keys are text.
    pub fn new(mappings: impl IntoIterator<Item = Mapping>) -> Self {
        Self(Columns::new(mappings.into_iter().map(|it| it.0)).map_err(|error| error.to_string()))
    }

    /// Stores row keys as `binary`, for keys that are not UTF-8.
    #[must_use]
    pub fn binary_keys(self, binary: bool) -> Self {
        Self(self.0.map(|columns| columns.binary_keys(binary)))
    }

    /// Stores a cell that is not of its column's type as null, with a warning. By default it stops
    /// the consumer.
    #[must_use]
    pub fn bad_values_as_null(self, as_null: bool) -> Self {
        Self(self.0.map(|columns| columns.bad_values_as_null(as_null)))
    }

    pub(super) fn checked(self) -> Result<Shape, Error> {
        self.0.map(Shape).map_err(Error::Mapping)
    }
}

impl From<Columns> for Layout {
    fn from(columns: Columns) -> Self {
        Self(Ok(columns))
    }
}

/// A layout that can be used.
#[derive(Debug)]
pub(super) struct Shape(pub(super) Columns);

impl Shape {
    pub(super) fn table(&self) -> Result<Table, Error> {
        let mut columns = vec![Column::new(KEY, self.0.key_kind().clone())];
        columns
            .extend(self.0.mappings().iter().map(|it| Column::new(it.name(), it.kind().clone())));
        columns.extend(Column::parse_list(BOOKKEEPING)?);
        Ok(Table::new(columns).with_property(PROPERTY, &format!("{VERSION}; {}", self.0)))
    }

    pub(super) fn check(&self, found: &Table) -> Result<(), Error> {
        let (wanted, made) = (self.table()?, found.property(PROPERTY));
        let parts = made.and_then(|made| made.split_once("; "));
        Err(Error::Mapping(match parts {
            _ if made == wanted.property(PROPERTY) && found.columns() == wanted.columns() => {
                return Ok(());
            }
            _ if made == wanted.property(PROPERTY) => "the table's columns were altered".into(),
            Some((version, _)) if version.parse() != Ok(VERSION) => {
                format!("the table has lake format {version}; upgrade braidstream")
            }
            Some((_, made)) => {
                format!("the table was made for {made:?}; map that, or use a new table")
            }
            None => "the table was not made by a lake sink; name a new table".into(),
        }))
    }

    pub(super) fn key_of(&self, change: &Change) -> Result<Value, Error> {
        Ok(self.0.key(&change.row_key)?)
    }

    pub(super) fn concerns(&self, change: &Change) -> bool {
        let mapped = |family| self.0.mappings().iter().any(|mapping| mapping.family() == family);
        change.mutations.iter().any(|mutation| mutation.family().is_none_or(mapped))
    }

    pub(super) fn empty_row(&self) -> Vec<Cell> {
        vec![Cell::default(); self.0.mappings().len()]
    }

    pub(super) fn apply(&self, change: &Change, cells: &mut [Cell]) -> Result<(), Error> {
        if change.kind.is_whole_row() {
            return self.replace(change, cells);
        }
        let (commit_nanos, tiebreaker) =
            (change.commit_timestamp.as_nanos(), change.tiebreaker.into());
        for (place, mutation) in (0..).zip(&change.mutations) {
            let order = Order { commit_nanos, tiebreaker, mutation: place };
            for (mapping, cell) in self.0.mappings().iter().zip(&mut *cells) {
                if mutation.family().is_some_and(|family| family != mapping.family()) {
                    continue;
                }
                match mutation {
                    Mutation::SetCell { qualifier, .. }
                    | Mutation::DeleteFromColumn { qualifier, .. }
                        if *qualifier != mapping.qualifier() => {}
                    Mutation::SetCell { timestamp_micros, value, .. } => {
                        if cell.accepts(*timestamp_micros, order) {
                            cell.value = self.0.value(&change.row_key, mapping, value)?;
                            cell.written = Some((*timestamp_micros, order));
                        }
                    }
                    Mutation::DeleteFromColumn {
                        start_timestamp_micros,
                        end_timestamp_micros,
                        ..
                    } => {
                        let last =
                            end_timestamp_micros.map_or(i64::MAX, |end| end.saturating_sub(1));
                        cell.delete(*start_timestamp_micros..=last, order);
                    }
                    Mutation::DeleteFromFamily { .. } | Mutation::DeleteFromRow => {
                        cell.delete(ALL_TIMESTAMPS, order);
                    }
                    _ => return Err(Error::Aggregate(mapping.family().to_owned())),
                }
            }
        }
        Ok(())
    }

    /// A whole row replaces what was known, whatever its time. A cell that is as it was keeps its
    /// bookkeeping, so that a repeat rewrites nothing.
    fn replace(&self, row: &Change, cells: &mut [Cell]) -> Result<(), Error> {
        let order =
            Order { commit_nanos: row.commit_timestamp.as_nanos(), tiebreaker: 0, mutation: 0 };
        for (mapping, cell) in self.0.mappings().iter().zip(cells) {
            let Some((timestamp, bytes)) = mapping.newest_in(row) else {
                (cell.value, cell.written) = (Value::Null, None);
                continue;
            };
            let value = self.0.value(&row.row_key, mapping, bytes)?;
            if cell.value != value || cell.written.is_none_or(|(known, _)| known != timestamp) {
                (cell.value, cell.written) = (value, Some((timestamp, order)));
            }
        }
        Ok(())
    }

    pub(super) fn encode(&self, key: Value, cells: Vec<Cell>) -> Vec<Value> {
        let deleted = cells.iter().all(|cell| cell.written.is_none());
        let (mut row, mut entries) = (vec![key], Vec::new());
        for (mapping, cell) in self.0.mappings().iter().zip(cells) {
            let written =
                cell.written.map(|(timestamp, order)| (false, (order, timestamp..=timestamp)));
            for (deleted, (order, span)) in
                written.into_iter().chain(cell.deletes.into_iter().map(|d| (true, d)))
            {
                let mut entry = vec![mapping.name().into(), Value::Boolean(deleted)];
                let numbers = [
                    *span.start(),
                    *span.end(),
                    order.commit_nanos,
                    order.tiebreaker,
                    order.mutation,
                ];
                entry.extend(numbers.map(Value::Integer));
                entries.push(Value::Struct(entry));
            }
            row.push(cell.value);
        }
        row.extend([Value::Boolean(deleted), Value::Array(entries)]);
        row
    }

    /// `None` if someone else has written to `__cells`.
    pub(super) fn decode(&self, row: &[Value]) -> Option<Vec<Cell>> {
        use Value::{Array, Boolean, Integer as N, Struct, Text};
        let [_, values @ .., _, Array(entries)] = row else { return None };
        let mut cells: Vec<_> =
            values.iter().map(|v| Cell { value: v.clone(), ..Cell::default() }).collect();
        for entry in entries {
            let Struct(fields) = entry else { return None };
            let [
                Text(ref name),
                Boolean(deleted),
                N(first),
                N(last),
                N(commit_nanos),
                N(tiebreaker),
                N(mutation),
            ] = fields[..]
            else {
                return None;
            };
            let cell = cells.get_mut(self.0.mappings().iter().position(|m| m.name() == name)?)?;
            let order = Order { commit_nanos, tiebreaker, mutation };
            match deleted {
                true => cell.deletes.push((order, first..=last)),
                false => cell.written = Some((first, order)),
            }
        }
        Some(cells)
    }
}

pub(super) fn printable(change: &Change) -> String {
    change.row_key.escape_ascii().to_string()
}
