//! Puts the messages of one `ReadChangeStream` call together into whole records.

use braidstream_core::{Bytes, Change, ChangeKind, Close, Mutation, Timestamp};

use crate::ReassemblyError::{self, TooLarge, Violation};
use crate::protobuf::{Decoded, Fields};
use crate::{mutation, partition};

/// One whole item of a partition's stream.
///
/// A `token` resumes the stream just after its record, on the range that was requested. A
/// `watermark` is the server's estimate that no older change will follow; 1970 if it gave none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    /// A write to one row.
    Change {
        /// What was written.
        change: Change,
        /// Where to resume.
        token: String,
        /// How far the stream has come.
        watermark: Timestamp,
    },
    /// Progress without a change.
    Heartbeat {
        /// Where to resume.
        token: String,
        /// How far the stream has come.
        watermark: Timestamp,
    },
    /// The end of the stream.
    Close(Close),
}

/// Turns the messages of one call into [`Record`]s. It does no I/O.
///
/// The work is linear in the input. Keys, qualifiers and whole values are slices of their message;
/// a value that comes in pieces is copied once.
///
/// ```
/// use braidstream_bigtable::{Bytes, Reassembler, Record};
///
/// let heartbeat = Bytes::from_static(b"\x12\x07\x0a\x05\x12\x03tok");
/// let record = Reassembler::default().push(&heartbeat)?;
/// assert!(matches!(record, Some(Record::Heartbeat { token, .. }) if token == "tok"));
/// # Ok::<(), braidstream_bigtable::ReassemblyError>(())
/// ```
#[derive(Debug, Default)]
pub struct Reassembler {
    unfinished: Option<Draft>,
}

/// A change, as far as it has arrived.
#[derive(Debug)]
struct Draft {
    change: Change,
    /// The latest that any of its messages had. It is worth nothing until the change is done.
    token: String,
    watermark: Timestamp,
    /// The value of the last mutation, while pieces of it are missing.
    value: Option<PartialValue>,
    size: usize,
}

#[derive(Debug)]
struct PartialValue {
    bytes: Vec<u8>,
    size: usize,
}

/// `DataChange.Type`.
const USER: i64 = 1;
const GARBAGE_COLLECTION: i64 = 2;
const CONTINUATION: i64 = 3;

impl Reassembler {
    /// The largest value that may come in pieces. Bigtable's own limit is 100 MiB.
    pub const MAX_VALUE_BYTES: usize = 256 << 20;
    /// The most memory that one change may take, counting its messages and its list of mutations.
    pub const MAX_CHANGE_BYTES: usize = 1 << 30;

    /// Takes one encoded `ReadChangeStreamResponse`, and gives the record that it completes.
    ///
    /// An error drops the unfinished change. Nothing later in that call can be trusted.
    pub fn push(&mut self, message: &Bytes) -> Result<Option<Record>, ReassemblyError> {
        let unfinished = self.unfinished.take();
        let (mut fields, mut record) = (Fields(message), None);
        while let Some((number, field)) = fields.next()? {
            if (1..=3).contains(&number) && record.replace((number, field.bytes()?)).is_some() {
                return Err(Violation("a message holds several records"));
            }
        }
        match record {
            Some((1, data)) => self.data_change(unfinished, message, Fields(data)),
            Some(_) if unfinished.is_some() => {
                Err(Violation("a heartbeat or close came in the middle of a change"))
            }
            Some((2, data)) => heartbeat(Fields(data)).map(Some),
            Some((_, data)) => partition::decode_close(data).map(Record::Close).map(Some),
            None => Err(Violation("a message is of an unknown kind")),
        }
    }

    /// Whether a change has begun and is not done. A call that ends now has not delivered it.
    pub fn is_mid_change(&self) -> bool {
        self.unfinished.is_some()
    }

    fn data_change(
        &mut self,
        unfinished: Option<Draft>,
        message: &Bytes,
        mut fields: Fields<'_>,
    ) -> Decoded<Option<Record>> {
        let is_first = unfinished.is_none();
        let mut draft = unfinished.unwrap_or_else(Draft::new);
        draft.grow(message.len())?;
        let (mut kind, mut cluster, mut row_key, mut commit, mut tiebreaker, mut done) =
            Default::default();
        while let Some((number, field)) = fields.next()? {
            match number {
                1 => kind = field.int()?,
                2 => cluster = field.text()?,
                3 => row_key = field.bytes()?,
                4 => commit = Some(field.timestamp()?),
                5 => tiebreaker = field.int()? as i32,
                6 => draft.add_chunk(message, field.message()?)?,
                8 => done = field.int()? != 0,
                9 if !field.bytes()?.is_empty() => draft.token = field.text()?.into(),
                10 => draft.watermark = field.timestamp()?,
                _ => {}
            }
        }

        let change = &mut draft.change;
        if is_first {
            change.kind = match kind {
                USER => ChangeKind::User,
                GARBAGE_COLLECTION => ChangeKind::GarbageCollection,
                CONTINUATION => return Err(Violation("a change continues that never began")),
                _ => return Err(Violation("a change is of an unknown type")),
            };
            if row_key.is_empty() {
                return Err(Violation("a change has no row key"));
            }
            change.row_key = message.slice_ref(row_key);
            change.commit_timestamp = commit.ok_or(Violation("a change has no commit time"))?;
            change.source_cluster_id = cluster.into();
            change.tiebreaker = tiebreaker;
        } else if !row_key.is_empty() && (kind != CONTINUATION || change.row_key != row_key) {
            return Err(Violation("a change began before the last one was done"));
        }
        if done {
            return draft.finish().map(Some);
        }
        self.unfinished = Some(draft);
        Ok(None)
    }
}

impl Draft {
    fn new() -> Self {
        // Most changes have one mutation, and an empty vector would grow straight to four.
        let change = Change::new(Bytes::new(), Timestamp::default(), Vec::with_capacity(1));
        Self { change, token: String::new(), watermark: Timestamp::default(), value: None, size: 0 }
    }

    fn grow(&mut self, bytes: usize) -> Decoded<()> {
        self.size = self.size.saturating_add(bytes);
        if self.size > Reassembler::MAX_CHANGE_BYTES { Err(TooLarge) } else { Ok(()) }
    }

    fn add_chunk(&mut self, message: &Bytes, mut fields: Fields<'_>) -> Decoded<()> {
        let (mut chunk_info, mut encoded) = (None, Fields(&[]));
        while let Some((number, field)) = fields.next()? {
            match number {
                1 => chunk_info = Some(field.ints()?),
                2 => encoded = field.message()?,
                _ => {}
            }
        }
        self.grow(size_of::<Mutation>())?;
        let mutation = mutation::decode(message, encoded)?;
        match chunk_info {
            Some([size, offset, last]) => self.add_piece(mutation, size, offset, last != 0),
            None if self.value.is_some() => Err(Violation("a value stops before its last piece")),
            None => {
                self.change.mutations.push(mutation);
                Ok(())
            }
        }
    }

    fn add_piece(&mut self, mutation: Mutation, size: i64, offset: i64, last: bool) -> Decoded<()> {
        const MISFIT: ReassemblyError = Violation("the pieces of a value do not add up");
        let Mutation::SetCell { value: piece, .. } = &mutation else {
            return Err(Violation("a mutation other than SetCell comes in pieces"));
        };
        let size = usize::try_from(size).map_err(|_| MISFIT)?;
        if size > Reassembler::MAX_VALUE_BYTES {
            return Err(TooLarge);
        }
        let is_first = self.value.is_none();
        let value = self.value.get_or_insert(PartialValue { bytes: Vec::new(), size });
        let end = value.bytes.len() + piece.len();
        let follows = size == value.size && usize::try_from(offset) == Ok(value.bytes.len());
        if !follows || end > size || (last && end < size) {
            return Err(MISFIT);
        }
        value.bytes.reserve_exact(size - value.bytes.len());
        value.bytes.extend_from_slice(piece);
        if is_first {
            self.change.mutations.push(mutation);
        }
        if let Some(whole) = self.value.take_if(|_| last)
            && let Some(Mutation::SetCell { value, .. }) = self.change.mutations.last_mut()
        {
            *value = whole.bytes.into();
        }
        Ok(())
    }

    fn finish(self) -> Decoded<Record> {
        let Self { change, token, watermark, value, .. } = self;
        if value.is_some() {
            Err(Violation("a change is done before the last piece of a value"))
        } else if token.is_empty() {
            Err(Violation("a change has no token"))
        } else {
            Ok(Record::Change { change, token, watermark })
        }
    }
}

fn heartbeat(mut fields: Fields<'_>) -> Decoded<Record> {
    let (mut continuation, mut watermark, mut token) = (Fields(&[]), Timestamp::default(), "");
    while let Some((number, field)) = fields.next()? {
        match number {
            1 => continuation = field.message()?,
            2 => watermark = field.timestamp()?,
            _ => {}
        }
    }
    while let Some((number, field)) = continuation.next()? {
        if number == 2 {
            token = field.text()?;
        }
    }
    if token.is_empty() {
        return Err(Violation("a heartbeat has no token"));
    }
    Ok(Record::Heartbeat { token: token.into(), watermark })
}
