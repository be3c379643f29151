//! An hour of commit time, and its folder.

use std::fmt;

use braidstream::Timestamp;

/// The names that readers of Hive's folders add as columns. `date` is a keyword in most SQL.
pub(crate) const FOLDER_COLUMNS: [&str; 2] = ["dt", "hr"];
const NANOS: i64 = 3_600_000_000_000;

/// Counted from 1970, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hour(i64);

impl Hour {
    pub(crate) fn of(time: Timestamp) -> Self {
        Self(time.as_nanos().div_euclid(NANOS))
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let nanos = text.parse::<jiff::Timestamp>().ok()?.as_nanosecond();
        Some(Self::of(Timestamp::from_nanos(nanos.try_into().ok()?)))
    }

    pub(crate) fn plus(self, hours: i64) -> Self {
        Self(self.0 + hours)
    }

    pub(crate) fn folder(self) -> String {
        let [date, hour] = FOLDER_COLUMNS;
        let start = self.start();
        format!("{date}={}/{hour}={}", start.strftime("%F"), start.strftime("%H"))
    }

    fn start(self) -> jiff::Timestamp {
        jiff::Timestamp::from_second(self.0 * 3600).expect("jiff spans more years than a Timestamp")
    }
}

/// Its start, in RFC 3339.
impl fmt::Display for Hour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.start().fmt(f)
    }
}
