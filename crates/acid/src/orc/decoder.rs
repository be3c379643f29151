//! One column of a stripe, decoded value by value as the type that the table has now.

use orc_rust::proto::column_encoding::Kind as Stored;
use orc_rust::proto::stream::Kind as Stream;

use super::calendar::Calendar;
use super::input::{Input, Positions};
use super::integers::{Booleans, Encoding, Integers};
use super::runs::Sign;
use super::stripe_reader::StripeReader;
use super::zone::Zone;
use super::{Fault, Field};
use crate::rules::evolution::{self, rescale};
use crate::rules::value::NANOS_PER_SECOND;
use crate::{Type, Value};

/// Of an array or a map. Items that are all null take no room in a file, but do in memory.
const MAX_ITEMS: u64 = 1 << 24;

pub(super) struct Decoder {
    id: usize,
    present: Option<Booleans>,
    values: Values,
    /// The type in the file and that in the table, if values must be converted.
    conversion: Option<(Type, Type)>,
}

enum Values {
    Booleans(Booleans),
    Integers(Integers),
    Dates(Integers, Calendar),
    Floats(Input),
    Doubles(Input),
    Decimals {
        digits: Input,
        scales: Integers,
        scale: u8,
    },
    Times {
        seconds: Integers,
        nanos: Integers,
        zone: Zone,
        calendar: Calendar,
    },
    Bytes {
        bytes: Input,
        lengths: Integers,
        form: Form,
    },
    Dictionary {
        indexes: Integers,
        bytes: Vec<u8>,
        edges: Vec<usize>,
        form: Form,
    },
    Array(Integers, Box<Decoder>),
    Map(Integers, Box<[Decoder; 2]>),
    /// A field that the file lacks has no decoder.
    Struct(Vec<Option<Decoder>>),
    /// A struct of which just one field is wanted.
    Within(Box<Decoder>),
}

#[derive(Clone, Copy)]
enum Form {
    Binary,
    Text,
    Padded,
}

impl Form {
    /// A text that is not UTF-8 stays bytes, so that it equals no other.
    fn value(self, mut bytes: Vec<u8>) -> Value {
        match self {
            Self::Binary => return Value::Binary(bytes),
            Self::Text => {}
            Self::Padded => {
                bytes.truncate(bytes.iter().rposition(|c| *c != b' ').map_or(0, |c| c + 1))
            }
        }
        String::from_utf8(bytes).map_or_else(|bad| Value::Binary(bad.into_bytes()), Value::Text)
    }
}

impl Decoder {
    pub(super) fn new(
        stripe: &StripeReader,
        field: Field<'_>,
        wanted: &Type,
    ) -> Result<Self, Fault> {
        let Field { id, kind: stored } = field;
        let is_kept = evolution::keeps(stored, wanted);
        if !is_kept && !evolution::converts(stored, wanted) {
            let reason =
                format!("it has {stored} where the table has {wanted}; change the type back");
            return Err(reason.into());
        }
        let conversion =
            (!is_kept && stored.is_primitive()).then(|| (stored.clone(), wanted.clone()));
        let present = stripe.stream(id, Stream::Present).map(Booleans::new);
        Ok(Self { id, present, values: Values::new(stripe, field, wanted)?, conversion })
    }

    /// Makes a decoder of a struct's field give one value for each of the struct's, null or not.
    pub(super) fn within(self, stripe: &StripeReader, id: usize) -> Self {
        match stripe.stream(id, Stream::Present).map(Booleans::new) {
            None => self,
            present => Self { id, present, values: Values::Within(self.into()), conversion: None },
        }
    }

    pub(super) fn next(&mut self) -> Result<Value, Fault> {
        if let Some(present) = &mut self.present
            && !present.next()?
        {
            return Ok(Value::Null);
        }
        let value = self.values.next()?;
        match &self.conversion {
            None => Ok(value),
            Some((stored, wanted)) => Ok(evolution::convert(value, stored, wanted)?),
        }
    }

    pub(super) fn skip(&mut self, slots: u64) -> Result<(), Fault> {
        let count = self.present.as_mut().map_or(Ok(slots), |present| present.skip(slots))?;
        match &mut self.values {
            Values::Booleans(truths) => truths.skip(count).map(drop),
            Values::Integers(numbers)
            | Values::Dates(numbers, _)
            | Values::Dictionary { indexes: numbers, .. } => numbers.skip(count).map(drop),
            Values::Floats(bytes) => bytes.skip(count.saturating_mul(4)),
            Values::Doubles(bytes) => bytes.skip(count.saturating_mul(8)),
            Values::Decimals { digits, scales, .. } => {
                scales.skip(count)?;
                (0..count).try_for_each(|_| digits.varint().map(drop))
            }
            Values::Times { seconds, nanos, .. } => {
                seconds.skip(count).and(nanos.skip(count)).map(drop)
            }
            Values::Bytes { bytes, lengths, .. } => bytes.skip(lengths.skip(count)?),
            Values::Array(lengths, items) => items.skip(lengths.skip(count)?),
            Values::Map(lengths, halves) => {
                let entries = lengths.skip(count)?;
                halves.iter_mut().try_for_each(|half| half.skip(entries))
            }
            Values::Struct(fields) => fields.iter_mut().flatten().try_for_each(|f| f.skip(count)),
            Values::Within(field) => field.skip(count),
        }
    }

    /// Moves to the start of a group of rows.
    pub(super) fn seek(&mut self, stripe: &mut StripeReader, group: u64) -> Result<(), Fault> {
        let positions = stripe.index_entry(self.id, group)?.positions;
        let at = &mut Positions(positions.iter());
        self.present.iter_mut().try_for_each(|present| present.seek(at))?;
        match &mut self.values {
            Values::Booleans(truths) => truths.seek(at),
            Values::Integers(numbers)
            | Values::Dates(numbers, _)
            | Values::Dictionary { indexes: numbers, .. } => numbers.seek(at),
            Values::Floats(bytes) | Values::Doubles(bytes) => bytes.seek(at),
            Values::Decimals { digits: bytes, scales: numbers, .. }
            | Values::Bytes { bytes, lengths: numbers, .. } => bytes.seek(at).and(numbers.seek(at)),
            Values::Times { seconds, nanos, .. } => seconds.seek(at).and(nanos.seek(at)),
            Values::Array(lengths, items) => lengths.seek(at).and(items.seek(stripe, group)),
            Values::Map(lengths, halves) => {
                lengths.seek(at)?;
                halves.iter_mut().try_for_each(|half| half.seek(stripe, group))
            }
            Values::Struct(fields) => {
                fields.iter_mut().flatten().try_for_each(|field| field.seek(stripe, group))
            }
            Values::Within(field) => field.seek(stripe, group),
        }
    }
}

impl Values {
    fn new(stripe: &StripeReader, field: Field<'_>, wanted: &Type) -> Result<Self, Fault> {
        let (encoding, calendar) = (stripe.encoding(field.id)?, stripe.calendar);
        // A writer may leave out a stream that is empty.
        let input = |kind| stripe.stream(field.id, kind).unwrap_or_else(|| stripe.empty_stream());
        let integers = |kind, sign| match encoding.kind() {
            Stored::Direct | Stored::Dictionary => {
                Integers::new(input(kind), Encoding::Version1(sign))
            }
            _ => Integers::new(input(kind), Encoding::Version2(sign)),
        };
        let signed = |kind| integers(kind, Sign::Signed);
        let lengths = || integers(Stream::Length, Sign::Unsigned);
        let children: Vec<_> = field.children().collect();
        let child = |place: usize, wanted| Decoder::new(stripe, children[place], wanted);

        Ok(match (field.kind, wanted) {
            (Type::Boolean, _) => Self::Booleans(Booleans::new(input(Stream::Data))),
            (Type::TinyInt, _) => {
                Self::Integers(Integers::new(input(Stream::Data), Encoding::Bytes))
            }
            (Type::SmallInt | Type::Int | Type::BigInt, _) => Self::Integers(signed(Stream::Data)),
            (Type::Date, _) => Self::Dates(signed(Stream::Data), calendar),
            (Type::Float, _) => Self::Floats(input(Stream::Data)),
            (Type::Double, _) => Self::Doubles(input(Stream::Data)),
            (Type::Decimal(_, scale), _) => Self::Decimals {
                digits: input(Stream::Data),
                scales: signed(Stream::Secondary),
                scale: *scale,
            },
            (Type::Timestamp | Type::Instant, _) => Self::Times {
                seconds: signed(Stream::Data),
                nanos: integers(Stream::Secondary, Sign::Unsigned),
                zone: if *field.kind == Type::Instant { Zone::UTC } else { stripe.zone()? },
                calendar,
            },
            (Type::Binary | Type::String | Type::Varchar(_) | Type::Char(_), _) => {
                let form = match field.kind {
                    Type::Binary => Form::Binary,
                    Type::Char(_) => Form::Padded,
                    _ => Form::Text,
                };
                if matches!(encoding.kind(), Stored::Direct | Stored::DirectV2) {
                    return Ok(Self::Bytes {
                        bytes: input(Stream::Data),
                        lengths: lengths(),
                        form,
                    });
                }
                let (mut source, mut lengths) = (input(Stream::DictionaryData), lengths());
                let (mut bytes, mut edges) = (Vec::new(), vec![0]);
                for _ in 0..encoding.dictionary_size() {
                    source.append(lengths.next()? as u64, &mut bytes)?;
                    edges.push(bytes.len());
                }
                Self::Dictionary {
                    indexes: integers(Stream::Data, Sign::Unsigned),
                    bytes,
                    edges,
                    form,
                }
            }
            (Type::Array(_), Type::Array(item)) => Self::Array(lengths(), child(0, item)?.into()),
            (Type::Map(..), Type::Map(key, value)) => {
                Self::Map(lengths(), [child(0, key)?, child(1, value)?].into())
            }
            // Hive matches a struct's fields by name, though it matches columns by place.
            (Type::Struct(stored), Type::Struct(fields)) => {
                let decoders = fields.iter().map(|field| {
                    let place = stored.iter().position(|other| other.name == field.name);
                    place.map(|place| child(place, &field.kind)).transpose()
                });
                Self::Struct(decoders.collect::<Result<_, _>>()?)
            }
            (stored, _) => return Err(format!("it has {stored} for {wanted}").into()),
        })
    }

    fn next(&mut self) -> Result<Value, Fault> {
        Ok(match self {
            Self::Booleans(truths) => Value::Boolean(truths.next()?),
            Self::Integers(numbers) => Value::Integer(numbers.next()?),
            Self::Dates(days, calendar) => Value::Date(calendar.day(days.next()?.try_into()?)),
            Self::Floats(bytes) => Value::Float(f32::from_le_bytes(bytes.array()?).into()),
            Self::Doubles(bytes) => Value::Float(f64::from_le_bytes(bytes.array()?)),
            Self::Decimals { digits, scales, scale } => {
                let bits = digits.varint()?;
                let digits = (bits >> 1 ^ (bits & 1).wrapping_neg()) as i128;
                let digits = rescale(digits, scales.next()?, *scale);
                Value::Decimal(digits.ok_or("a decimal has more than 38 digits")?)
            }
            Self::Times { seconds, nanos, zone, calendar } => {
                Value::Timestamp(calendar.time(wall_clock(seconds.next()?, nanos.next()?, zone)?))
            }
            Self::Bytes { bytes, lengths, form } => {
                let mut value = Vec::new();
                bytes.append(lengths.next()? as u64, &mut value)?;
                form.value(value)
            }
            Self::Dictionary { indexes, bytes, edges, form } => {
                let entry = edges.get(indexes.next()? as usize..).and_then(<[_]>::first_chunk);
                let [start, end] = entry.ok_or("a text is not in its dictionary")?;
                form.value(bytes[*start..*end].to_vec())
            }
            Self::Array(lengths, items) => Value::Array(repeat(lengths, || items.next())?),
            Self::Map(lengths, halves) => {
                Value::Map(repeat(lengths, || Ok((halves[0].next()?, halves[1].next()?)))?)
            }
            Self::Struct(fields) => {
                let values =
                    fields.iter_mut().map(|f| f.as_mut().map_or(Ok(Value::Null), Decoder::next));
                Value::Struct(values.collect::<Result<_, _>>()?)
            }
            Self::Within(field) => field.next()?,
        })
    }
}

fn repeat<T>(
    lengths: &mut Integers,
    mut item: impl FnMut() -> Result<T, Fault>,
) -> Result<Vec<T>, Fault> {
    match lengths.next()? as u64 {
        length @ ..=MAX_ITEMS => (0..length).map(|_| item()).collect(),
        _ => Err(format!("an array or map has more than {MAX_ITEMS} items").into()),
    }
}

/// What the writer's clock showed, in nanoseconds since it showed 1970.
fn wall_clock(seconds: i64, packed: i64, zone: &Zone) -> Result<i128, Fault> {
    // The low three bits count the trailing zeros that were dropped, less one.
    let zeros = (packed & 7) as u32;
    let nanos = i128::from(packed >> 3) * if zeros == 0 { 1 } else { 10_i128.pow(zeros + 1) };
    let second = seconds.checked_add(zone.epoch).filter(|_| nanos.abs() < NANOS_PER_SECOND);
    let second = second.ok_or("a timestamp is damaged")?;
    // Java's writer divides milliseconds toward zero.
    let second = second.saturating_sub((second < 0 && nanos > 999_999).into());
    Ok((i128::from(second) + i128::from(zone.offset_at(second))) * NANOS_PER_SECOND + nanos)
}
