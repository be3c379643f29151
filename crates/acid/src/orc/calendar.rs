//! Dates before October 1582, which Hive stores in the Julian calendar unless told otherwise.

use std::sync::Once;

use jiff::civil::Date;

use crate::rules::value::NANOS_PER_DAY;

/// 1582-10-15.
pub(super) const FIRST_GREGORIAN_DAY: i32 = -141_427;

/// How a file numbers its days.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Calendar {
    Gregorian,
    Julian,
    /// The file does not say. Hive 2 meant Julian and Hive 3.1 Gregorian; Hive 4 reads the first.
    PresumedJulian,
}

impl Calendar {
    /// The number that this day's day, month and year have in the Gregorian calendar.
    pub(super) fn day(self, days: i32) -> i32 {
        static DOUBT: Once = Once::new();
        if self == Self::PresumedJulian && days < FIRST_GREGORIAN_DAY {
            DOUBT.call_once(|| {
                tracing::warn!(
                    "a file with dates before 1582 names no calendar, and is read as Julian; \
                     if Hive 3.1 wrote it, set orc.proleptic.gregorian.default"
                );
            });
        }
        if self == Self::Gregorian { days } else { relabel(days) }
    }

    pub(super) fn time(self, nanos: i128) -> i128 {
        if nanos >= i128::from(FIRST_GREGORIAN_DAY) * NANOS_PER_DAY {
            return nanos;
        }
        let days = i32::try_from(nanos.div_euclid(NANOS_PER_DAY));
        nanos + days.map_or(0, |days| i128::from(self.day(days) - days) * NANOS_PER_DAY)
    }
}

fn relabel(days: i32) -> i32 {
    if days >= FIRST_GREGORIAN_DAY {
        return days;
    }
    // Years that start in March have their leap day last.
    let since_march_of_year_0 = i64::from(days) + 719_470;
    let year = (4 * since_march_of_year_0 + 3).div_euclid(1461);
    let day_of_year = since_march_of_year_0 - (1461 * year).div_euclid(4);
    let march = i16::try_from(year).ok().and_then(|year| Date::new(year, 3, 1).ok());
    march.map_or(days, |march| {
        (march.duration_since(Date::constant(1970, 1, 1)).as_hours() / 24 + day_of_year) as i32
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_julian_day_keeps_its_label() {
        assert_eq!(relabel(-719_164), -719_162, "0001-01-01");
        assert_eq!(relabel(-141_428), -141_438, "1582-10-04");
        assert_eq!(relabel(-141_427), -141_427, "1582-10-15");
    }
}
