//! Places in the stream, and what the server says when a partition ends.

use std::fmt;
use std::sync::Arc;

use crate::{KeyRange, Timestamp};

/// The server's name for a place in a stream, with the only range on which it may be used.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token {
    /// The keys that it is for.
    pub range: KeyRange,
    /// The name, which is opaque.
    pub text: Arc<str>,
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.range, self.text)
    }
}

/// Where the reading of a range starts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cursor {
    /// At the first change committed at or after this time.
    Time(Timestamp),
    /// After these tokens, whose ranges tile the range.
    Tokens(Vec<Token>),
}

/// One of the partitions that a closed partition continues in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Child {
    /// The whole new partition, which may have other parents too.
    pub range: KeyRange,
    /// Where the closed partition's share of it continues.
    pub token: Token,
}

/// Why the server closed a partition's stream.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Close {
    /// The stream reached the end time of the request.
    Finished,
    /// The range is no partition now. The tokens are as the server labelled them.
    Moved(Vec<Child>),
}

/// How far a range has been acknowledged.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// Where reading goes on.
    pub cursor: Cursor,
    /// The highest watermark acknowledged so far.
    pub watermark: Timestamp,
}

impl Position {
    /// The position of a range that is read from `time` on.
    pub fn at(time: Timestamp) -> Self {
        Self { cursor: Cursor::Time(time), watermark: time }
    }

    /// The later of this stored position and a receipt for the same partition.
    ///
    /// No change lies between a receipt and a position beyond it. Heartbeats have taken that one
    /// further, and going back would let an idle partition's token age past retention.
    pub(crate) fn or_receipt<'a>(&'a self, receipt: &'a Self) -> &'a Self {
        if self.watermark > receipt.watermark { self } else { receipt }
    }
}
