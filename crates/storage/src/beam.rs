//! Reads what a Beam pipeline has left in its metadata table. Nothing here writes.

use braidstream_core::rows::RowKind;
use braidstream_core::{Cursor, KeyRange, Position, Timestamp, Token};

use crate::adapters::bigtable::layout::{
    self, INITIAL_TOKEN, LATEST, LOCK, OURS, PARENT_WATERMARKS, TOKEN, VERSION, WATERMARK,
};
use crate::adapters::bigtable::remote::{Remote, Rows};
use crate::adapters::bigtable::{Cell, Cells};
use crate::{Error, deadline, keys};

/// The rows of one pipeline, which Beam tells apart by their change stream name.
#[derive(Debug)]
pub struct Pipeline {
    remote: Remote,
    name: String,
}

/// One reading of a [`Pipeline`]. Two are equal only if no cell was written between them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// The low watermark of the whole stream, once Beam has stored one.
    pub watermark: Option<Timestamp>,
    /// Every position in any row. They may overlap, and leave keys out.
    pub positions: Vec<Saved>,
    rows: Vec<Cells>,
}

/// A position that Beam saved.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Saved {
    /// The keys that it is for.
    pub range: KeyRange,
    /// One token, or a time if its row has no token.
    ///
    /// A row keeps old tokens beside a new watermark, so a token's watermark is here no later
    /// than the time at which the token was written.
    pub position: Position,
    /// Where it was.
    pub origin: Origin,
}

/// Where a position was. Of two with one watermark, the greater has come further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Origin {
    /// Among the initial tokens of a StreamPartition row that has a checkpoint too.
    Overtaken,
    /// In a StreamPartition row without a lock: a closed partition's, or a late write's.
    Unlocked,
    /// In a NewPartition row, marked for deletion or not.
    Parked,
    /// In a locked StreamPartition row.
    Locked,
}

impl Pipeline {
    /// The pipeline `name` in the table `bigtable://PROJECT/INSTANCE/TABLE[?...]`.
    ///
    /// It needs a tokio runtime. Nothing connects before the first reading.
    pub fn at(url: &str, name: &str) -> Result<Self, Error> {
        Ok(Self { remote: Remote::at(url)?, name: name.to_owned() })
    }

    /// Its change stream name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where its table is.
    pub fn location(&self) -> &str {
        &self.remote.location
    }

    /// Reads every row. A cell that is not as Beam writes it is an error, and never passed over.
    pub async fn read(&self) -> Result<Reading, Error> {
        let prefix = format!("{}#", self.name).into_bytes();
        let mut reading = Reading { watermark: None, positions: Vec::new(), rows: Vec::new() };
        for kind in [RowKind::Consumer, RowKind::Stream, RowKind::New] {
            let rows = self.remote.read(Rows::of_kind(&prefix, kind));
            for row in deadline::within(self.location(), deadline::SCAN_DEADLINE, rows).await? {
                if row.has_family(OURS) {
                    return Err(self.remote.refused(format!(
                        "{:?} is a braidstream consumer, not a Beam pipeline",
                        self.name
                    )));
                }
                let range = row.key.get(prefix.len() + keys::kind_prefix(kind).len()..);
                let understood = match (kind, range.and_then(keys::decode_range)) {
                    (RowKind::Consumer, _) => reading.add_coordinator(&row),
                    (RowKind::Stream, Some(range)) => reading.add_stream(&row, range),
                    (RowKind::New, Some(_)) => reading.add_parked(&row),
                    _ => None,
                };
                understood.ok_or_else(|| {
                    self.remote.refused(format!(
                        "row \"{}\" is not in version 1 of Beam's layout; check the table and the \
                         change stream name",
                        row.key.escape_ascii()
                    ))
                })?;
                reading.rows.push(row);
            }
        }
        Ok(reading)
    }
}

/// Each `add_` gives `None` for a row that is not as Beam writes it.
impl Reading {
    fn add_coordinator(&mut self, row: &Cells) -> Option<()> {
        if let Some(cell) = row.cell(WATERMARK, LATEST) {
            self.watermark = Some(layout::decode_millis(&cell.value)?);
        }
        let version = row.cell(VERSION, LATEST);
        version.is_none_or(|cell| layout::decode_number(&cell.value) == Some(1)).then_some(())
    }

    fn add_stream(&mut self, row: &Cells, range: KeyRange) -> Option<()> {
        // Beam too passes over a row without a watermark, which only a late release leaves.
        let Some(watermark) = row.cell(WATERMARK, LATEST) else { return Some(()) };
        let watermark = layout::decode_millis(&watermark.value)?;
        let mut origin = if row.has_family(LOCK) { Origin::Locked } else { Origin::Unlocked };
        if let Some(cell) = row.cell(TOKEN, LATEST) {
            let text = str::from_utf8(&cell.value).ok().filter(|text| !text.is_empty())?.into();
            self.add_token(Token { range, text }, cell, watermark, origin);
            origin = Origin::Overtaken;
        } else if !row.has_family(INITIAL_TOKEN) {
            self.positions.push(Saved { range, position: Position::at(watermark), origin });
        }
        for cell in row.cells.iter().filter(|cell| cell.family == INITIAL_TOKEN) {
            self.add_token(layout::decode_token(&cell.value)?, cell, watermark, origin);
        }
        Some(())
    }

    fn add_parked(&mut self, row: &Cells) -> Option<()> {
        for cell in row.cells.iter().filter(|cell| cell.family == INITIAL_TOKEN) {
            let watermark =
                layout::decode_millis(&row.cell(PARENT_WATERMARKS, &cell.qualifier)?.value)?;
            self.add_token(layout::decode_token(&cell.value)?, cell, watermark, Origin::Parked);
        }
        Some(())
    }

    fn add_token(&mut self, token: Token, cell: &Cell, watermark: Timestamp, origin: Origin) {
        let (range, watermark) =
            (token.range.clone(), watermark.min(Timestamp::from_micros(cell.micros)));
        let position = Position { cursor: Cursor::Tokens(vec![token]), watermark };
        self.positions.push(Saved { range, position, origin });
    }
}
