//! The tokens of a consumer that has a backfill. They say whether their range has been scanned.
//!
//! | Token | Its range |
//! |---|---|
//! | `braidstream/1/scanning/EDITION/JSON/KEY` | Is scanned up to `KEY`, in base64url, or wholly if that is `.` |
//! | `braidstream/1/scanned/EDITION/TOKEN` | Is scanned, and streams from the server's `TOKEN` |
//! | Any other, or a time | Has yet to be scanned |

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use braidstream_bigtable::rows::failed;
use braidstream_core::{Close, Cursor, Token};
use serde_json::{Value, json};

use crate::ports::Record;
use crate::{Bytes, KeyRange, StreamError, StreamErrorKind, Timestamp};

const OURS: &str = "braidstream/";
const SCANNING: &str = "braidstream/1/scanning/";
const ENDED: &str = ".";
const SCANNED: &str = "braidstream/1/scanned/";

/// Which columns a scan has read. With others, the range is scanned again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Edition([u8; 8]);

impl Edition {
    pub(super) fn of(columns: &str) -> Self {
        let sum = crc32fast::hash(columns.as_bytes());
        Self(std::array::from_fn(|at| b"0123456789abcdef"[(sum >> (28 - 4 * at)) as usize & 15]))
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        text.as_bytes().try_into().ok().map(Self)
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    /// Notes in the server's tokens that their keys have been scanned.
    pub(super) fn stamp(self, mut record: Record) -> Record {
        let stamped = |token: &str| [SCANNED, self.as_str(), "/", token].concat();
        match &mut record {
            Record::Change { token, .. } | Record::Heartbeat { token, .. } => {
                *token = stamped(token)
            }
            Record::Close(Close::Moved(children)) => {
                children.iter_mut().for_each(|it| it.token.text = stamped(&it.token.text).into());
            }
            Record::Close(Close::Finished) => {}
        }
        record
    }
}

impl fmt::Display for Edition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What is left to do for a range.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Start {
    pub(super) scan: Option<Place>,
    /// Where the server's stream is read from afterwards.
    pub(super) stream: Cursor,
}

/// How far a scan has come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) after: Option<Bytes>,
    pub(super) estimate: Option<Estimate>,
}

/// What [`status`](crate::status) knows of a scan. Sizes are the server's guesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Estimate {
    pub(super) began: Timestamp,
    pub(super) bytes_left: u64,
    pub(super) table_bytes: u64,
}

impl Start {
    /// `wanted` is the edition of the consumer's backfill, if it has one.
    pub(super) fn of(cursor: &Cursor, wanted: Option<Edition>) -> Result<Self, StreamError> {
        let refused = |why: &str| failed(StreamErrorKind::InvalidOptions, why.to_owned());
        let unknown = || refused("a stored position is of an unknown format; upgrade braidstream");
        let Cursor::Tokens(tokens) = cursor else {
            return Ok(Self { scan: wanted.map(|_| Place::default()), stream: cursor.clone() });
        };
        if let [only] = &tokens[..]
            && let Some(text) = only.text.strip_prefix(SCANNING)
        {
            let (edition, place, stream) = read_scanning(text).ok_or_else(unknown)?;
            let scan = match wanted {
                None if place.is_some() => {
                    let why = "some keys are in the middle of a backfill; finish it, or start anew";
                    return Err(refused(why));
                }
                Some(wanted) if wanted != edition => Some(Place::default()),
                _ => place,
            };
            return Ok(Self { scan, stream });
        }
        let (mut bare, mut is_scanned) = (tokens.clone(), true);
        for Token { text, .. } in &mut bare {
            match text.strip_prefix(SCANNED).and_then(|rest| rest.split_once('/')) {
                Some((edition, token)) => {
                    is_scanned &= Edition::parse(edition) == wanted;
                    *text = token.into();
                }
                None if text.starts_with(OURS) => return Err(unknown()),
                None => is_scanned = false,
            }
        }
        let scan = wanted.filter(|_| !is_scanned).map(|_| Place::default());
        Ok(Self { scan, stream: Cursor::Tokens(bare) })
    }
}

/// All of a scan's token but its key.
pub(super) struct Head(String);

impl Head {
    pub(super) fn new(edition: Edition, stream: &Cursor, estimate: Estimate) -> Self {
        let token = |Token { range, text }: &Token| {
            json!([BASE64.encode(range.start()), BASE64.encode(range.end_bytes()), &**text])
        };
        let stream = match stream {
            Cursor::Time(time) => time.as_nanos().into(),
            Cursor::Tokens(tokens) => Value::from_iter(tokens.iter().map(token)),
        };
        let Estimate { began, bytes_left, table_bytes } = estimate;
        let fields = json!([stream, began.as_micros(), bytes_left, table_bytes]);
        Self(format!("{SCANNING}{edition}/{fields}/"))
    }

    pub(super) fn ended(self) -> String {
        self.0 + ENDED
    }

    /// No row has the empty key, which therefore stands for the scan's start.
    pub(super) fn after(self, key: &[u8]) -> String {
        self.0 + &BASE64.encode(key)
    }
}

fn read_scanning(text: &str) -> Option<(Edition, Option<Place>, Cursor)> {
    let (edition, rest) = text.split_once('/')?;
    let (fields, key) = rest.rsplit_once('/')?;
    let fields: Value = serde_json::from_str(fields).ok()?;
    let token = |token: &Value| {
        let key = |place: usize| BASE64.decode(token[place].as_str()?).ok();
        Some(Token {
            range: KeyRange::new(key(0)?, key(1)?).ok()?,
            text: token[2].as_str()?.into(),
        })
    };
    let stream = match &fields[0] {
        Value::Array(tokens) => Cursor::Tokens(tokens.iter().map(token).collect::<Option<_>>()?),
        time => Cursor::Time(Timestamp::from_nanos(time.as_i64()?)),
    };
    let estimate = Estimate {
        began: Timestamp::from_micros(fields[1].as_i64()?),
        bytes_left: fields[2].as_u64()?,
        table_bytes: fields[3].as_u64()?,
    };
    let after = match key {
        "" | ENDED => None,
        key => Some(BASE64.decode(key).ok()?.into()),
    };
    let place = (key != ENDED).then_some(Place { after, estimate: Some(estimate) });
    Some((Edition::parse(edition)?, place, stream))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: Edition = Edition(*b"00000000");

    fn cursor(texts: &[&str]) -> Cursor {
        let token = |text: &&str| Token { range: KeyRange::ALL, text: (*text).into() };
        Cursor::Tokens(texts.iter().map(token).collect())
    }

    #[test]
    fn format_1_is_written_and_read() {
        assert_eq!([Edition::of(""), Edition::of("a")], [PLAIN, Edition(*b"e8b7be43")]);
        let estimate = Estimate { began: Timestamp::from_micros(7), bytes_left: 8, table_bytes: 9 };
        let place = Place { after: Some(b"\xff\xff"[..].into()), estimate: Some(estimate) };
        for (stream, text) in [
            (
                Cursor::Time(Timestamp::from_nanos(5)),
                "braidstream/1/scanning/00000000/[5,7,8,9]/__8",
            ),
            (cursor(&["a/b"]), r#"braidstream/1/scanning/00000000/[[["","","a/b"]],7,8,9]/__8"#),
        ] {
            assert_eq!(Head::new(PLAIN, &stream, estimate).after(b"\xff\xff"), text);
            let start = Start { scan: Some(place.clone()), stream };
            assert_eq!(Start::of(&cursor(&[text]), Some(PLAIN)), Ok(start));
        }
        let beat =
            |token: &str| Record::Heartbeat { token: token.into(), watermark: estimate.began };
        assert_eq!(PLAIN.stamp(beat("a/b")), beat("braidstream/1/scanned/00000000/a/b"));
    }

    #[test]
    fn a_range_is_scanned_unless_all_its_keys_have_been_for_these_columns() {
        let (scanned, other) = ("braidstream/1/scanned/00000000/t", Some(Edition::of("other")));
        let scanning = r#"braidstream/1/scanning/00000000/[[["","","t"]],7,8,9]/aw"#;
        let ended = r#"braidstream/1/scanning/00000000/[[["","","t"]],7,8,9]/."#;
        for (texts, wanted, scans) in [
            (&[scanned, scanned][..], Some(PLAIN), false),
            (&[scanned, "t"], Some(PLAIN), true),
            (&[scanned], other, true),
            (&[scanning], other, true),
            (&[ended], other, true),
            (&[ended], Some(PLAIN), false),
            (&[ended], None, false),
            (&[scanned, "t"], None, false),
        ] {
            let (scan, stream) = (scans.then(Place::default), cursor(&vec!["t"; texts.len()]));
            assert_eq!(Start::of(&cursor(texts), wanted), Ok(Start { scan, stream }), "{texts:?}");
        }
        for (text, message) in [(scanning, "middle of a backfill"), ("braidstream/2/x", "upgrade")]
        {
            assert!(Start::of(&cursor(&[text]), None).unwrap_err().to_string().contains(message));
        }
    }
}
