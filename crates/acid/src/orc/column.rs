//! One column of a stripe: gathered from Arrow arrays, then encoded as streams.

use arrow::array::{Array, AsArray, BooleanArray, BooleanBufferBuilder, GenericByteArray};
use arrow::datatypes::*;
use arrow::error::ArrowError;
use foldhash::HashMap;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind as Stream;

use super::ORC_EPOCH;
use super::runs::{self, Sign};
use super::statistics::Statistics;
use super::stripe::Stripe;
use crate::rules::value::NANOS_PER_SECOND;
use crate::{Type, arrays};

/// After this many texts, a dictionary is given up as soon as most of them are distinct.
const DICTIONARY_TRIAL: usize = 10_000;

pub(super) struct ColumnWriter {
    kind: Type,
    present: BooleanBufferBuilder,
    truths: BooleanBufferBuilder,
    /// Integers, days, seconds or lengths.
    integers: Vec<i64>,
    nanos: Vec<i64>,
    bytes: Vec<u8>,
    children: Vec<ColumnWriter>,
    /// Where each group of rows starts, and the last one ends: among the slots, which nulls have
    /// too, among the values, and in `bytes`.
    slot_edges: Vec<usize>,
    value_edges: Vec<usize>,
    byte_edges: Vec<usize>,
    in_group: Statistics,
    in_groups: Vec<Statistics>,
    in_file: Statistics,
}

impl ColumnWriter {
    pub(super) fn new(kind: &Type) -> Self {
        Self {
            kind: kind.clone(),
            present: BooleanBufferBuilder::new(0),
            truths: BooleanBufferBuilder::new(0),
            integers: Vec::new(),
            nanos: Vec::new(),
            bytes: Vec::new(),
            children: kind.children().into_iter().map(Self::new).collect(),
            slot_edges: vec![0],
            value_edges: vec![0],
            byte_edges: vec![0],
            in_group: Statistics::default(),
            in_groups: Vec::new(),
            in_file: Statistics::default(),
        }
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        let own = (self.integers.len() + self.nanos.len()) * 8 + self.bytes.len();
        own + self.present.len() / 8 + self.children.iter().map(Self::buffered_bytes).sum::<usize>()
    }

    /// Appends an array that fits the column's type, or that holds only nulls.
    pub(super) fn append(&mut self, array: &dyn Array) -> Result<(), ArrowError> {
        let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
            self.present.append_n(array.len(), true);
            return self.append_values(array);
        };
        self.present.append_buffer(nulls.inner());
        self.in_group.has_null = true;
        if nulls.null_count() == array.len() {
            return Ok(());
        }
        // A null has no slot in any other stream of the column, nor in the columns within it.
        let valid = BooleanArray::new(nulls.into_inner(), None);
        self.append_values(&arrow::compute::filter(array, &valid)?)
    }

    fn append_values(&mut self, array: &dyn Array) -> Result<(), ArrowError> {
        if array.is_empty() {
            return Ok(());
        }
        self.in_group.count += array.len() as u64;
        match self.kind {
            Type::Boolean => {
                let truths = array.as_boolean().values();
                self.truths.append_buffer(truths);
                self.in_group.add_to_sum(truths.count_set_bits() as i128);
            }
            Type::TinyInt => self.append_integers::<Int8Type>(array),
            Type::SmallInt => self.append_integers::<Int16Type>(array),
            Type::Int => self.append_integers::<Int32Type>(array),
            Type::BigInt => self.append_integers::<Int64Type>(array),
            Type::Date => self.append_integers::<Date32Type>(array),
            Type::Float => {
                for &x in array.as_primitive::<Float32Type>().values() {
                    self.bytes.extend_from_slice(&x.to_le_bytes());
                    self.in_group.add_float(x.into());
                }
            }
            Type::Double => {
                for &x in array.as_primitive::<Float64Type>().values() {
                    self.bytes.extend_from_slice(&x.to_le_bytes());
                    self.in_group.add_float(x);
                }
            }
            Type::Decimal(..) => {
                let all = array.as_primitive::<Decimal128Type>().values();
                for digits in all {
                    runs::varint((digits << 1 ^ digits >> 127) as u128, &mut self.bytes);
                }
                self.in_group.add_wholes(all);
            }
            Type::String | Type::Varchar(_) => self.append_bytes(array.as_string::<i32>()),
            Type::Binary => self.append_bytes(array.as_binary::<i32>()),
            Type::Char(width) => {
                for text in array.as_string::<i32>().iter().flatten() {
                    let padded = format!("{:1$}", text.trim_end_matches(' '), width as usize);
                    self.integers.push(padded.len() as i64);
                    self.bytes.extend_from_slice(padded.as_bytes());
                }
            }
            Type::Timestamp | Type::Instant => {
                let all = arrays::nanos(array);
                all.iter().for_each(|nanos| self.append_timestamp(*nanos));
                self.in_group.add_wholes(&all);
            }
            Type::Array(_) => {
                let lists = array.as_list::<i32>();
                self.append_collections(lists.value_offsets(), &[lists.values()])?;
            }
            Type::Map(..) => {
                let maps = array.as_map();
                self.append_collections(maps.value_offsets(), &[maps.keys(), maps.values()])?;
            }
            Type::Struct(_) => {
                for (child, array) in self.children.iter_mut().zip(array.as_struct().columns()) {
                    child.append(array)?;
                }
            }
        }
        Ok(())
    }

    fn append_integers<T: ArrowPrimitiveType<Native: Into<i64>>>(&mut self, array: &dyn Array) {
        self.integers.extend(array.as_primitive::<T>().values().iter().map(|n| (*n).into()));
    }

    /// Appends the lengths, and returns the range that they span.
    fn append_lengths(&mut self, offsets: &[i32]) -> std::ops::Range<usize> {
        self.integers.extend(offsets.windows(2).map(|pair| i64::from(pair[1] - pair[0])));
        offsets[0] as usize..offsets[offsets.len() - 1] as usize
    }

    fn append_bytes<T: ByteArrayType<Offset = i32>>(&mut self, array: &GenericByteArray<T>) {
        let span = self.append_lengths(array.value_offsets());
        self.bytes.extend_from_slice(&array.value_data()[span]);
    }

    fn append_collections(
        &mut self,
        offsets: &[i32],
        elements: &[&dyn Array],
    ) -> Result<(), ArrowError> {
        let span = self.append_lengths(offsets);
        let mut children = self.children.iter_mut().zip(elements);
        children.try_for_each(|(child, array)| child.append(&array.slice(span.start, span.len())))
    }

    fn append_timestamp(&mut self, since_1970: i128) {
        // Dividing 64 bits is many times quicker, and does for the years 1678 to 2261.
        let seconds = match i64::try_from(since_1970) {
            Ok(narrow) => narrow.div_euclid(NANOS_PER_SECOND as i64).into(),
            Err(_) => since_1970.div_euclid(NANOS_PER_SECOND),
        };
        let mut nanos = (since_1970 - seconds * NANOS_PER_SECOND) as u32;
        // Java divides milliseconds toward zero, and every reader undoes that.
        let carry = i64::from(seconds < 0 && nanos > 999_999);
        self.integers.push(seconds as i64 + carry - ORC_EPOCH);
        // The low three bits count the trailing zeros that were dropped, less one.
        let mut zeros = 0;
        if nanos != 0 && nanos.is_multiple_of(100) {
            (nanos, zeros) = (nanos / 100, 1);
            for (unit, digits) in [(10_000, 4), (100, 2), (10, 1)] {
                if nanos.is_multiple_of(unit) {
                    (nanos, zeros) = (nanos / unit, zeros + digits);
                }
            }
        }
        self.nanos.push(i64::from(nanos) << 3 | zeros);
    }

    /// Ends a group of rows, to which the row index will lead.
    pub(super) fn end_group(&mut self) {
        let mut statistics = std::mem::take(&mut self.in_group);
        let first = self.value_edges[self.in_groups.len()];
        if !matches!(self.kind, Type::Timestamp | Type::Instant) {
            statistics.add_integers(self.integers.get(first..).unwrap_or_default());
        }
        self.slot_edges.push(self.present.len());
        self.value_edges.push(first + statistics.count as usize);
        self.byte_edges.push(self.bytes.len());
        self.in_groups.push(statistics);
        self.children.iter_mut().for_each(Self::end_group);
    }

    /// Moves the ended groups, here and in the columns within, to the stripe.
    pub(super) fn encode(&mut self, stripe: &mut Stripe<'_>) {
        if self.in_groups.iter().any(|group| group.has_null) {
            stripe.booleans(Stream::Present, self.present.as_slice(), &self.slot_edges);
        }
        let (encoding, dictionary_size) = self.encode_values(stripe);
        let groups = self.in_groups.iter().map(|group| group.to_proto(&self.kind)).collect();
        let mut in_stripe = Statistics::default();
        self.in_groups.drain(..).for_each(|group| in_stripe.merge(group));
        stripe.end_column(encoding, dictionary_size, groups, in_stripe.to_proto(&self.kind));

        self.in_file.merge(in_stripe);
        self.present.truncate(0);
        self.truths.truncate(0);
        self.integers.clear();
        self.nanos.clear();
        self.bytes.clear();
        for edges in [&mut self.slot_edges, &mut self.value_edges, &mut self.byte_edges] {
            edges.truncate(1);
        }
        self.children.iter_mut().for_each(|child| child.encode(stripe));
    }

    fn encode_values(&mut self, stripe: &mut Stripe<'_>) -> (Encoding, Option<u32>) {
        let edges = &self.value_edges[..];
        match self.kind {
            Type::Struct(_) => {}
            Type::Boolean => stripe.booleans(Stream::Data, self.truths.as_slice(), edges),
            Type::TinyInt => {
                let bytes: Vec<_> = self.integers.iter().map(|n| *n as u8).collect();
                stripe.runs(Stream::Data, edges, |group, out| runs::bytes(&bytes[group], out));
            }
            Type::Float | Type::Double => stripe.bytes(Stream::Data, &self.bytes, &self.byte_edges),
            Type::SmallInt | Type::Int | Type::BigInt | Type::Date => {
                stripe.integers(Stream::Data, &self.integers, Sign::Signed, edges);
            }
            Type::Timestamp | Type::Instant => {
                stripe.integers(Stream::Data, &self.integers, Sign::Signed, edges);
                stripe.integers(Stream::Secondary, &self.nanos, Sign::Unsigned, edges);
            }
            Type::Decimal(_, scale) => {
                stripe.bytes(Stream::Data, &self.bytes, &self.byte_edges);
                let scales = vec![scale.into(); edges[edges.len() - 1]];
                stripe.integers(Stream::Secondary, &scales, Sign::Signed, edges);
            }
            Type::Array(_) | Type::Map(..) => {
                stripe.integers(Stream::Length, &self.integers, Sign::Unsigned, edges);
            }
            Type::Binary | Type::String | Type::Varchar(_) | Type::Char(_) => {
                if self.kind != Type::Binary {
                    let mut texts = texts(&self.bytes, &self.integers);
                    if let Some((entries, indexes)) = dictionary(texts.clone()) {
                        for (statistics, edge) in self.in_groups.iter_mut().zip(edges.windows(2)) {
                            // The entries are in order.
                            let group = indexes[edge[0]..edge[1]].iter();
                            let extremes = group.clone().min().into_iter().chain(group.max());
                            statistics.add_texts(extremes.map(|index| entries[*index as usize]));
                        }
                        stripe.integers(Stream::Data, &indexes, Sign::Unsigned, edges);
                        stripe.dictionary(&entries);
                        return (Encoding::DictionaryV2, Some(entries.len() as u32));
                    }
                    for statistics in &mut self.in_groups {
                        statistics.add_texts(texts.by_ref().take(statistics.count as usize));
                    }
                }
                stripe.bytes(Stream::Data, &self.bytes, &self.byte_edges);
                stripe.integers(Stream::Length, &self.integers, Sign::Unsigned, edges);
            }
        }
        match self.kind {
            Type::Struct(_) | Type::Boolean | Type::TinyInt | Type::Float | Type::Double => {
                (Encoding::Direct, None)
            }
            _ => (Encoding::DirectV2, None),
        }
    }

    /// Appends the statistics of the whole file, in the order of the columns' numbers.
    pub(super) fn file_statistics(&self, out: &mut Vec<orc_rust::proto::ColumnStatistics>) {
        out.push(self.in_file.to_proto(&self.kind));
        self.children.iter().for_each(|child| child.file_statistics(out));
    }
}

fn texts<'a>(mut bytes: &'a [u8], lengths: &'a [i64]) -> impl Iterator<Item = &'a [u8]> + Clone {
    lengths.iter().map(move |length| {
        let (text, rest) = bytes.split_at(*length as usize);
        bytes = rest;
        text
    })
}

/// The distinct texts in order, and each text's place among them, unless few texts repeat.
fn dictionary<'a>(texts: impl Iterator<Item = &'a [u8]>) -> Option<(Vec<&'a [u8]>, Vec<i64>)> {
    let pays = |distinct: usize, all: usize| distinct * 5 < all * 4;
    let mut numbers = HashMap::default();
    let mut indexes = Vec::new();
    for text in texts {
        let next = numbers.len() as i64;
        indexes.push(*numbers.entry(text).or_insert(next));
        if indexes.len() >= DICTIONARY_TRIAL && !pays(numbers.len(), indexes.len()) {
            return None;
        }
    }
    if !pays(numbers.len(), indexes.len()) {
        return None;
    }
    let mut entries: Vec<_> = numbers.into_iter().collect();
    entries.sort_unstable();
    let mut places = vec![0; entries.len()];
    for (place, (_, number)) in entries.iter().enumerate() {
        places[*number as usize] = place as i64;
    }
    indexes.iter_mut().for_each(|index| *index = places[*index as usize]);
    Some((entries.into_iter().map(|(text, _)| text).collect(), indexes))
}
