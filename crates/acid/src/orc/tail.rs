//! The end of a file: its footer, and the statistics that tell what to skip.
//!
//! These messages are ORC's, less the fields that are not needed. Statistics stay undecoded until
//! they are asked for, because a search wants those of one column in a few places.

use bytes::Bytes;
use orc_rust::proto;
use prost::Message;

use super::Fault;
use super::input::Streams;
use crate::directory::Opened;
use crate::{Type, Value};

/// A block's header has 23 bits for its length.
const MAX_BLOCK_BYTES: u64 = 1 << 23;
const DEFAULT_BLOCK_BYTES: u64 = 256 << 10;
pub(super) const JAVA_WRITER: u32 = 0;
pub(super) const MAX_FOOTER_BYTES: usize = 256 << 20;

#[derive(Message)]
pub(super) struct Footer {
    #[prost(message, repeated, tag = "3")]
    pub(super) stripes: Vec<proto::StripeInformation>,
    #[prost(message, repeated, tag = "4")]
    pub(super) types: Vec<proto::Type>,
    #[prost(message, repeated, tag = "5")]
    pub(super) metadata: Vec<proto::UserMetadataItem>,
    /// Some writers leave it at 0.
    #[prost(uint64, tag = "6")]
    rows: u64,
    #[prost(bytes = "bytes", repeated, tag = "7")]
    pub(super) statistics: Vec<Bytes>,
    #[prost(uint32, tag = "8")]
    pub(super) stride: u32,
    #[prost(uint32, tag = "9")]
    pub(super) writer: u32,
    #[prost(bytes = "bytes", optional, tag = "10")]
    encryption: Option<Bytes>,
    #[prost(enumeration = "proto::CalendarKind", tag = "11")]
    pub(super) calendar: i32,
}

/// Any of the messages that are one list: a row index, or statistics by stripe or by column.
#[derive(Message)]
struct List {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    items: Vec<Bytes>,
}

pub(super) fn list(message: Bytes) -> Result<Vec<Bytes>, Fault> {
    Ok(List::decode(message)?.items)
}

/// One column in one group of rows.
#[derive(Message)]
pub(super) struct IndexEntry {
    #[prost(uint64, repeated, tag = "1")]
    pub(super) positions: Vec<u64>,
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) statistics: Bytes,
}

pub(super) struct Tail {
    pub(super) streams: Streams,
    pub(super) footer: Footer,
    pub(super) rows: u64,
    /// Where the stripes' statistics are.
    pub(super) metadata: std::ops::Range<u64>,
    /// Hive 0.13 and earlier got the extremes of texts wrong, and Hive itself does not trust the
    /// statistics of its streamed files, which have no row index.
    pub(super) has_sound_statistics: bool,
}

impl Tail {
    pub(super) fn read(mut file: Opened) -> Result<Self, Fault> {
        let before = |end: u64, length: u64| {
            end.checked_sub(length).map(|start| start..end).ok_or("it is cut short")
        };
        let last = before(file.size(), 1)?;
        let postscript = before(last.start, file.read(last, 0)?[0].into())?;
        let script = proto::PostScript::decode(file.read(postscript.clone(), 0)?)?;
        // Hive 0.11 has the magic word only at the start.
        if script.magic() != "ORC" && file.clone().read(0..3.min(file.size()), 0)? != "ORC" {
            return Err("it is damaged, or in another format".into());
        }
        if let [major @ (1..), minor, ..] = script.version[..] {
            return Err(format!("it has the experimental version {major}.{minor}").into());
        }
        let block_bytes = script.compression_block_size.unwrap_or(DEFAULT_BLOCK_BYTES);
        if block_bytes > MAX_BLOCK_BYTES {
            return Err("it claims blocks of more than 8 MiB".into());
        }
        let codec = script.compression.unwrap_or_default().try_into();
        let codec = codec.map_err(|_| "its codec is none of zlib, Snappy, LZO, LZ4 and Zstd")?;
        let streams = Streams { file, codec, block_bytes: block_bytes as usize };

        let place = before(postscript.start, script.footer_length())?;
        let metadata = before(place.start, script.metadata_length())?;
        let footer = Footer::decode(streams.whole(place, MAX_FOOTER_BYTES)?)?;
        if footer.encryption.is_some() {
            return Err("it has encrypted columns, which are not supported".into());
        }
        let mut rows = footer.stripes.iter().map(|stripe| stripe.number_of_rows());
        let rows =
            rows.try_fold(0, u64::checked_add).filter(|rows| [0, *rows].contains(&footer.rows));
        let rows = rows.ok_or("its stripes do not add up to its rows")?;
        let has_sound_statistics =
            script.writer_version() > 0 && (footer.stride > 0 || footer.writer != JAVA_WRITER);
        Ok(Self { streams, footer, rows, metadata, has_sound_statistics })
    }
}

#[derive(Message)]
struct Statistics {
    #[prost(message, optional, tag = "2")]
    integers: Option<proto::IntegerStatistics>,
    #[prost(message, optional, tag = "4")]
    texts: Option<TextStatistics>,
    #[prost(message, optional, tag = "7")]
    dates: Option<proto::DateStatistics>,
}

#[derive(Message)]
struct TextStatistics {
    #[prost(bytes = "bytes", optional, tag = "1")]
    minimum: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    maximum: Option<Bytes>,
}

/// The least and the greatest value of a column in some rows, as far as they are known.
pub(crate) enum Bounds {
    Unknown,
    Numbers(i64, i64),
    Texts(Bytes, Bytes),
}

impl Bounds {
    /// Whether statistics bound the values of this type.
    pub(super) fn exist_for(kind: &Type) -> bool {
        use Type::*;
        matches!(kind, TinyInt | SmallInt | Int | BigInt | Date | String | Varchar(_))
    }

    pub(super) fn decode(statistics: Bytes) -> Result<Self, Fault> {
        let Statistics { integers, texts, dates } = Statistics::decode(statistics)?;
        let integers = integers.and_then(|n| n.minimum.zip(n.maximum));
        // Earlier days may be numbered by another calendar.
        let dates = dates.and_then(|days| days.minimum.zip(days.maximum));
        let dates = dates.filter(|(first, _)| *first >= super::calendar::FIRST_GREGORIAN_DAY);
        if let Some((least, greatest)) = integers.or(dates.map(|(a, b)| (a.into(), b.into()))) {
            return Ok(Self::Numbers(least, greatest));
        }
        // Java puts this character for bytes that are not UTF-8, which changes the order.
        let is_exact = |text: &[u8]| !text.windows(3).any(|c| c == "\u{fffd}".as_bytes());
        Ok(match texts.and_then(|texts| texts.minimum.zip(texts.maximum)) {
            Some((least, greatest)) if is_exact(&least) && is_exact(&greatest) => {
                Self::Texts(least, greatest)
            }
            _ => Self::Unknown,
        })
    }

    /// Whether the rows may have any of these values, which ascend.
    pub(crate) fn admit_any(&self, values: &[Value]) -> bool {
        use std::cmp::Ordering::{Equal, Greater, Less};
        fn place<T: Ord + ?Sized>(value: &T, least: &T, greatest: &T) -> std::cmp::Ordering {
            match (value < least, value > greatest) {
                (true, _) => Less,
                (_, true) => Greater,
                _ => Equal,
            }
        }
        let found = values.binary_search_by(|value| match (self, value) {
            (Self::Numbers(a, b), Value::Integer(number)) => place(number, a, b),
            (Self::Numbers(a, b), Value::Date(days)) => place(&i64::from(*days), a, b),
            (Self::Texts(a, b), Value::Text(text)) => place(text.as_bytes(), a, b),
            _ => Equal,
        });
        found.is_ok()
    }
}
