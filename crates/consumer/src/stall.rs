//! Keys that do not advance, and how a worker says so in its row.
//!
//! The report follows the worker's label, after a newline. It lasts as long as the lease, and a
//! release that does not know of it takes it for a longer label.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::{KeyRange, Timestamp};

const VERSION: u64 = 1;
/// Every worker reads every other's row four times a second, so a report keeps to about this size.
const LONGEST_REPORT: usize = 8 << 10;

/// Keys whose watermark has not advanced for longer than is normal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stall {
    /// The keys.
    pub range: KeyRange,
    /// What would let them advance.
    pub waits_for: WaitsFor,
    /// When they were last seen to advance.
    pub since: Timestamp,
}

/// What a [`Stall`] waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum WaitsFor {
    /// The sink has not acknowledged their changes.
    Sink,
    /// The store does not answer.
    Store,
    /// Bigtable sends nothing for them, or no higher watermark.
    Server,
    /// They are parked, until the other parents of a merge have closed.
    Merge,
    /// No worker reads them.
    Worker,
}

impl WaitsFor {
    pub(crate) const ALL: [Self; 5] =
        [Self::Sink, Self::Store, Self::Server, Self::Merge, Self::Worker];

    /// One word, as in metrics and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sink => "sink",
            Self::Store => "store",
            Self::Server => "server",
            Self::Merge => "merge",
            Self::Worker => "worker",
        }
    }
}

/// The words that follow "waits for".
impl fmt::Display for WaitsFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let article = if matches!(self, Self::Merge | Self::Worker) { "a" } else { "the" };
        write!(f, "{article} {}", self.name())
    }
}

/// What a worker's row says of it.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Label<'a> {
    pub(crate) host: &'a str,
    pub(crate) stalls: Vec<Stall>,
    /// How many more stalls did not fit.
    pub(crate) unlisted: usize,
}

impl<'a> Label<'a> {
    pub(crate) fn write(host: &str, stalls: &[Stall]) -> String {
        if stalls.is_empty() {
            return host.to_owned();
        }
        let (mut listed, mut size) = (Vec::new(), 0);
        for Stall { range, waits_for, since } in stalls {
            let [start, end] = [range.start(), &range.end_bytes()].map(|it| STANDARD.encode(it));
            let stall = json!([start, end, waits_for.name(), since.as_micros()]);
            size += stall.to_string().len();
            listed.push(stall);
            if size > LONGEST_REPORT {
                break;
            }
        }
        let unlisted = stalls.len() - listed.len();
        format!("{host}\n{}", json!({"version": VERSION, "stalls": listed, "unlisted": unlisted}))
    }

    /// A report of a later version stays in the host's text, where a person can see it.
    pub(crate) fn read(label: &'a str) -> Self {
        Self::with_report(label).unwrap_or(Self { host: label, ..Self::default() })
    }

    fn with_report(label: &'a str) -> Option<Self> {
        let (host, report) = label.rsplit_once('\n')?;
        let report = serde_json::from_str::<Value>(report).ok()?;
        let stall = |stall: &Value| {
            let key = |place: usize| STANDARD.decode(stall[place].as_str()?).ok();
            Some(Stall {
                range: KeyRange::new(key(0)?, key(1)?).ok()?,
                waits_for: WaitsFor::ALL.into_iter().find(|it| stall[2] == it.name())?,
                since: Timestamp::from_micros(stall[3].as_i64()?),
            })
        };
        let stalls = report["stalls"].as_array()?.iter().map(stall).collect::<Option<_>>()?;
        let unlisted = report["unlisted"].as_u64()?.try_into().ok()?;
        (report["version"] == VERSION).then_some(Self { host, stalls, unlisted })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stall(start: impl Into<crate::Bytes>) -> Stall {
        let range = KeyRange::new(start, "").unwrap();
        Stall { range, waits_for: WaitsFor::Merge, since: Timestamp::from_micros(7) }
    }

    #[test]
    fn version_1_is_written_and_read_as_documented() {
        let text = "vm:1\n{\"stalls\":[[\"/w==\",\"\",\"merge\",7]],\"unlisted\":0,\"version\":1}";
        let stalls = vec![stall(&b"\xff"[..])];
        assert_eq!(Label::read(&Label::write("vm:1", &stalls)), Label::read(text));
        assert_eq!(Label::read(text), Label { host: "vm:1", stalls, unlisted: 0 });

        let later = text.replace("\"version\":1", "\"version\":2");
        assert_eq!(Label::read(&later), Label { host: &later, ..Label::default() });
        assert_eq!(Label::write("vm:1", &[]), "vm:1");
    }

    #[test]
    fn a_long_report_is_cut_and_says_by_how_much() {
        let stalls: Vec<_> = (0..10_000).map(|key| stall(format!("{key:05}"))).collect();
        let text = Label::write("vm:1", &stalls);
        let label = Label::read(&text);
        assert!(text.len() < 2 * LONGEST_REPORT && label.stalls.len() > 100);
        assert_eq!(label.stalls.len() + label.unlisted, stalls.len());
    }
}
