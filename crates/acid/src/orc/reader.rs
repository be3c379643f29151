//! Reads chosen cells of an ORC file, and tells from its indexes which rows are worth reading.

use std::ops::Range;

use bytes::Bytes;
use foldhash::HashMap;
use orc_rust::proto;
use prost::Message;

use super::calendar::Calendar;
use super::decoder::Decoder;
use super::key_index::{self, KeyHash, KeyIndex};
use super::stripe_reader::{StripeReader, blame};
use super::tail::{self, Bounds, JAVA_WRITER, MAX_FOOTER_BYTES, Tail};
use super::writer::WRITER_ID;
use super::{Fault, Field, schema};
use crate::directory::File;
use crate::error::Result;
use crate::{Type, Value};

pub(crate) struct Reader {
    tail: Tail,
    root: Type,
    calendar: Calendar,
    keys: Option<KeyIndex>,
    /// Each stripe's statistics, once they have been needed.
    statistics: Option<Vec<Bytes>>,
}

impl Reader {
    /// With `gregorian`, that is the calendar of a file that names none.
    pub(crate) fn open(file: &File, gregorian: bool) -> Result<Self> {
        let tail = Tail::read(file.open()?).map_err(|fault| blame(file, fault))?;
        let root = schema::parse(&tail.footer.types).map_err(|fault| blame(file, fault))?;
        let calendar = match tail.footer.calendar() {
            proto::CalendarKind::JulianGregorian => Calendar::Julian,
            proto::CalendarKind::UnknownCalendar
                if tail.footer.writer == JAVA_WRITER && !gregorian =>
            {
                Calendar::PresumedJulian
            }
            _ => Calendar::Gregorian,
        };
        // A program that joins files may copy the note, and leave the index behind.
        let keys =
            KeyIndex::find(&tail.footer.metadata).filter(|_| tail.footer.writer == WRITER_ID);
        let keys = keys.filter(|keys| keys.lengths.len() == tail.footer.stripes.len());
        Ok(Self { tail, root, calendar, keys, statistics: None })
    }

    /// The struct that each row is.
    pub(crate) fn root(&self) -> Field<'_> {
        Field { id: 0, kind: &self.root }
    }

    pub(crate) fn rows(&self) -> u64 {
        self.tail.rows
    }

    /// How many rows each stripe has.
    pub(crate) fn stripes(&self) -> Vec<u64> {
        self.tail.footer.stripes.iter().map(|stripe| stripe.number_of_rows()).collect()
    }

    /// The places of the columns by which a merge told this file's rows apart.
    pub(crate) fn key(&self) -> Option<&[usize]> {
        self.keys.as_ref().map(|keys| &keys.places[..])
    }

    /// The number by which to ask for a field's bounds, if they can be trusted.
    pub(crate) fn bounded(&self, field: Field<'_>) -> Option<usize> {
        (self.tail.has_sound_statistics && Bounds::exist_for(field.kind)).then_some(field.id)
    }

    /// The bounds of a column in a stripe, or else in the whole file.
    pub(crate) fn bounds(&mut self, id: usize, stripe: Option<usize>) -> Result<Bounds> {
        let mut find = || {
            let Tail { streams, footer, metadata, .. } = &self.tail;
            let Some(stripe) = stripe.filter(|_| footer.stripes.len() > 1) else {
                return Ok(footer.statistics.get(id).cloned());
            };
            let all = match &self.statistics {
                Some(all) => all,
                None => {
                    let whole = streams.whole(metadata.clone(), MAX_FOOTER_BYTES)?;
                    self.statistics.insert(tail::list(whole)?)
                }
            };
            let columns = all.get(stripe).filter(|_| all.len() == footer.stripes.len());
            Ok(tail::list(columns.cloned().unwrap_or_default())?.into_iter().nth(id))
        };
        let bounds = find().and_then(|found| Bounds::decode(found.unwrap_or_default()));
        bounds.map_err(|fault| blame(&self.tail.streams.file, fault))
    }

    /// The groups of a stripe that may hold these keys, if it has an index of its keys and they
    /// are so few that probing it is quicker than reading every row.
    pub(crate) fn groups_with(&self, stripe: usize, keys: &[KeyHash]) -> Result<Option<Vec<u64>>> {
        let Some(length @ 1..) = self.keys.as_ref().map(|keys| keys.lengths[stripe] as u64) else {
            return Ok(None);
        };
        let (file, place) = (&self.tail.streams.file, &self.tail.footer.stripes[stripe]);
        if keys.len() as u64 > place.number_of_rows() / 8 {
            return Ok(None);
        }
        let start = footer_span(place).end;
        key_index::search(
            file.clone(),
            start..start.saturating_add(length),
            place.number_of_rows(),
            keys,
        )
        .map(Some)
        .map_err(|fault| blame(file, fault))
    }

    /// With `whole`, most of the stripe is expected to be read.
    pub(crate) fn stripe(&self, stripe: usize, whole: bool) -> Result<StripeReader> {
        let (mut streams, place) = (self.tail.streams.clone(), &self.tail.footer.stripes[stripe]);
        if whole {
            streams.file.expect(place.offset()..footer_span(place).end)?;
        }
        let footer = (streams.whole(footer_span(place), MAX_FOOTER_BYTES))
            .and_then(|bytes| Ok(proto::StripeFooter::decode(bytes)?))
            .map_err(|fault| blame(&streams.file, fault))?;
        let (mut spans, mut end) = (HashMap::default(), place.offset());
        for stream in &footer.streams {
            let start = end;
            end = end.saturating_add(stream.length());
            spans.insert((stream.column() as usize, stream.kind.unwrap_or_default()), start..end);
        }
        if end > footer_span(place).start {
            return Err(blame(&streams.file, "a stripe's streams do not fit in it".into()));
        }
        let (rows, stride) = (place.number_of_rows(), u64::from(self.tail.footer.stride));
        let is_indexed = stride > 0 && place.index_length() > 0;
        Ok(StripeReader {
            streams,
            footer,
            spans,
            indexes: HashMap::default(),
            calendar: self.calendar,
            rows,
            stride: if is_indexed { stride } else { rows.max(1) },
        })
    }
}

fn footer_span(stripe: &proto::StripeInformation) -> Range<u64> {
    let start = stripe.offset().saturating_add(stripe.index_length());
    let start = start.saturating_add(stripe.data_length());
    start..start.saturating_add(stripe.footer_length())
}

/// One column of a stripe, and the row at which it stands.
pub(crate) struct Cursor {
    decoder: Decoder,
    row: u64,
}

impl StripeReader {
    /// Reads a field as the wanted type. `around` has the structs that it is in, outermost first.
    pub(crate) fn cursor(
        &self,
        around: &[Field<'_>],
        field: Field<'_>,
        wanted: &Type,
    ) -> Result<Cursor> {
        let decoder =
            Decoder::new(self, field, wanted).map_err(|f| blame(&self.streams.file, f))?;
        let decoder = around.iter().rfold(decoder, |inner, outer| inner.within(self, outer.id));
        Ok(Cursor { decoder, row: 0 })
    }

    /// A cell of the cursor's column. Rows must be asked for in ascending order.
    #[inline]
    pub(crate) fn cell(&mut self, cursor: &mut Cursor, row: u64) -> Result<Value> {
        let value = match cursor.row == row {
            true => cursor.decoder.next(),
            false => self.jump(cursor, row).and_then(|()| cursor.decoder.next()),
        };
        cursor.row = row + 1;
        value.map_err(|fault| blame(&self.streams.file, fault))
    }

    fn jump(&mut self, cursor: &mut Cursor, row: u64) -> Result<(), Fault> {
        let group = row / self.stride;
        if group > cursor.row / self.stride {
            cursor.decoder.seek(self, group)?;
            cursor.row = group * self.stride;
        }
        cursor.decoder.skip(row - cursor.row)
    }
}
