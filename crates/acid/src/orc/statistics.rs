//! A column's statistics. Readers skip stripes, and Hive skips deletes, on the strength of these.

use orc_rust::proto;

use crate::Type;
use crate::rules::text::format_decimal;

/// Longer extremes are stored as bounds.
const MAX_TEXT_BYTES: usize = 1024;

/// The least and the greatest of some values.
#[derive(Clone, Debug, Default)]
struct Extremes<T>(Option<(T, T)>);

impl<T: PartialOrd + Clone> Extremes<T> {
    fn add(&mut self, least: T, greatest: T) {
        let Some((min, max)) = &mut self.0 else { return self.0 = Some((least, greatest)) };
        if least < *min {
            *min = least;
        }
        if greatest > *max {
            *max = greatest;
        }
    }

    fn merge(&mut self, other: Self) {
        if let Some((least, greatest)) = other.0 {
            self.add(least, greatest);
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Statistics {
    pub(super) count: u64,
    pub(super) has_null: bool,
    /// Of whatever is a whole number: values, or else lengths.
    wholes: Extremes<i128>,
    whole_sum: i128,
    overflowed: bool,
    floats: Extremes<f64>,
    float_sum: f64,
    texts: Extremes<Vec<u8>>,
}

impl Statistics {
    pub(super) fn add_integers(&mut self, values: &[i64]) {
        let Some(&first) = values.first() else { return };
        let (min, max, sum) = values.iter().fold((first, first, 0), |(min, max, sum), &value| {
            (min.min(value), max.max(value), sum + i128::from(value))
        });
        self.wholes.add(min.into(), max.into());
        self.add_to_sum(sum);
    }

    pub(super) fn add_wholes(&mut self, values: &[i128]) {
        let Some(&first) = values.first() else { return };
        let (min, max) =
            values.iter().fold((first, first), |(min, max), &n| (min.min(n), max.max(n)));
        self.wholes.add(min, max);
        values.iter().for_each(|value| self.add_to_sum(*value));
    }

    pub(super) fn add_to_sum(&mut self, value: i128) {
        let (sum, overflowed) = self.whole_sum.overflowing_add(value);
        self.whole_sum = sum;
        self.overflowed |= overflowed;
    }

    /// A NaN shows in the sum, which is how readers know not to trust the extremes.
    pub(super) fn add_float(&mut self, value: f64) {
        self.float_sum += value;
        if !value.is_nan() {
            self.floats.add(value, value);
        }
    }

    pub(super) fn add_texts<'a>(&mut self, texts: impl Iterator<Item = &'a [u8]>) {
        // First bytes settle most comparisons without a call.
        let mut extremes = Extremes::default();
        texts.map(|text| (text.first(), text)).for_each(|text| extremes.add(text, text));
        self.texts.merge(Extremes(extremes.0.map(|(min, max)| (min.1.to_vec(), max.1.to_vec()))));
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.has_null |= other.has_null;
        self.wholes.merge(other.wholes);
        self.add_to_sum(other.whole_sum);
        self.overflowed |= other.overflowed;
        self.floats.merge(other.floats);
        self.float_sum += other.float_sum;
        self.texts.merge(other.texts);
    }

    pub(super) fn to_proto(&self, kind: &Type) -> proto::ColumnStatistics {
        let mut out = proto::ColumnStatistics {
            number_of_values: Some(self.count),
            has_null: Some(self.has_null),
            ..Default::default()
        };
        let (min, max) = self.wholes.0.unzip();
        let wide_sum = (!self.overflowed).then_some(self.whole_sum);
        let sum = wide_sum.and_then(|sum| i64::try_from(sum).ok());
        match kind {
            Type::Boolean => {
                let count = vec![self.whole_sum as u64];
                out.bucket_statistics = Some(proto::BucketStatistics { count });
            }
            Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt => {
                let [minimum, maximum] = [min, max].map(|n| n.map(|n| n as i64));
                out.int_statistics = Some(proto::IntegerStatistics { minimum, maximum, sum });
            }
            Type::Float | Type::Double => {
                let only_nans = (self.count > 0).then_some((f64::NAN, f64::NAN));
                let (minimum, maximum) = self.floats.0.or(only_nans).unzip();
                let sum = Some(self.float_sum);
                out.double_statistics = Some(proto::DoubleStatistics { minimum, maximum, sum });
            }
            Type::Decimal(_, scale) => {
                let sum = wide_sum.filter(|sum| sum.unsigned_abs() < 10_u128.pow(38));
                let [minimum, maximum, sum] =
                    [min, max, sum].map(|n| n.map(|n| format_decimal(n, *scale)));
                out.decimal_statistics = Some(proto::DecimalStatistics { minimum, maximum, sum });
            }
            Type::String | Type::Varchar(_) | Type::Char(_) => {
                out.string_statistics = Some(self.of_texts(sum));
            }
            Type::Binary => out.binary_statistics = Some(proto::BinaryStatistics { sum }),
            Type::Date => {
                let [minimum, maximum] = [min, max].map(|n| n.map(|n| n as i32));
                out.date_statistics = Some(proto::DateStatistics { minimum, maximum });
            }
            Type::Timestamp | Type::Instant => {
                let millis = |nanos: i128| nanos.div_euclid(1_000_000) as i64;
                // One is added, so that zero can mean "not known".
                let rest = |nanos: i128| nanos.rem_euclid(1_000_000) as i32 + 1;
                out.timestamp_statistics = Some(proto::TimestampStatistics {
                    minimum_utc: min.map(millis),
                    maximum_utc: max.map(millis),
                    minimum_nanos: min.map(rest),
                    maximum_nanos: max.map(rest),
                    ..Default::default()
                });
            }
            Type::Array(_) | Type::Map(..) => {
                let [min_children, max_children, total_children] =
                    [min, max, wide_sum].map(|n| n.map(|n| n as u64));
                out.collection_statistics = Some(proto::CollectionStatistics {
                    min_children,
                    max_children,
                    total_children,
                });
            }
            Type::Struct(_) => {}
        }
        out
    }

    fn of_texts(&self, sum: Option<i64>) -> proto::StringStatistics {
        let mut out = proto::StringStatistics { sum, ..Default::default() };
        let Some((min, max)) = &self.texts.0 else { return out };
        let (min, max) = (String::from_utf8_lossy(min), String::from_utf8_lossy(max));
        if min.len() <= MAX_TEXT_BYTES {
            out.minimum = Some(min.into());
        } else {
            out.lower_bound = Some(min[..min.floor_char_boundary(MAX_TEXT_BYTES)].into());
        }
        match (max.len() > MAX_TEXT_BYTES).then(|| upper_bound(&max)).flatten() {
            Some(bound) => out.upper_bound = Some(bound),
            None => out.maximum = Some(max.into()),
        }
        out
    }
}

/// A short text that sorts after this one: a prefix, with its last character raised.
fn upper_bound(text: &str) -> Option<String> {
    let prefix = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
    prefix.char_indices().rev().find_map(|(place, last)| {
        char::from_u32(u32::from(last) + 1).map(|raised| format!("{}{raised}", &prefix[..place]))
    })
}
