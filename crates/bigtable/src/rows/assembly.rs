//! Whole rows, from the chunks in which `ReadRows` sends them.

use braidstream_pack::Packer;

use super::Found;
use crate::Bytes;
use crate::ReassemblyError::Violation;
use crate::protobuf::{Decoded, Field, Fields, MALFORMED};

/// Twice what Bigtable will send of one row.
const MAX_ROW_BYTES: usize = 512 << 20;

/// Turns the messages of one call into rows.
#[derive(Debug, Default)]
pub struct Assembler {
    packer: Packer,
    /// How much has been sent of the open row.
    row_bytes: usize,
    /// Whether the last cell's value goes on in the next chunk.
    is_mid_value: bool,
    /// How far the call has come, and whether that is beyond its rows and still to be told.
    last_key: Vec<u8>,
    has_passed: bool,
}

/// A `CellChunk`. It leaves out the key, family and qualifier that it shares with the one before.
#[derive(Default)]
struct Chunk<'a> {
    key: &'a [u8],
    family: Option<&'a str>,
    qualifier: Option<&'a [u8]>,
    timestamp_micros: i64,
    value: &'a [u8],
    goes_on: bool,
    resets: bool,
    commits: bool,
}

impl Assembler {
    /// Takes a `ReadRowsResponse`. After an error it must be given no more.
    pub fn push(&mut self, message: &[u8]) -> Decoded<()> {
        self.packer.reserve(message.len());
        let (mut fields, mut passed) = (Fields(message), &[][..]);
        while let Some((number, field)) = fields.next()? {
            match number {
                1 => self.add(&Chunk::decode(field.message()?)?)?,
                2 => passed = field.bytes()?,
                _ => {}
            }
        }
        // Resuming after it would skip the open row.
        if *passed > *self.last_key && !self.is_mid_row() {
            passed.clone_into(&mut self.last_key);
            self.has_passed = true;
        }
        Ok(())
    }

    /// The rows that are complete, and after them how far the server has come beyond.
    pub fn pop(&mut self) -> Option<Found> {
        self.packer.take().map(Found::Rows).or_else(|| {
            let key = || Found::Passed(Bytes::copy_from_slice(&self.last_key));
            std::mem::take(&mut self.has_passed).then(key)
        })
    }

    /// The size of the rows that are complete.
    pub(super) fn size(&self) -> usize {
        self.packer.size()
    }

    /// Whether a row has begun and is not complete.
    pub fn is_mid_row(&self) -> bool {
        self.packer.open_key().is_some()
    }

    #[inline(always)]
    fn add(&mut self, chunk: &Chunk<'_>) -> Decoded<()> {
        let Chunk { key, family, qualifier, timestamp_micros, value, .. } = *chunk;
        if chunk.resets {
            if !self.is_mid_row() || chunk.names_a_cell() || !value.is_empty() {
                return Err(Violation("a reset has no row to discard, or holds a cell"));
            }
            self.packer.discard_row();
            self.is_mid_value = false;
            return Ok(());
        }
        match self.packer.open_key() {
            None if *key <= *self.last_key => {
                return Err(Violation("a row has no key, or is out of order"));
            }
            None => {
                self.packer.begin_row(key);
                self.row_bytes = 0;
            }
            Some(open) if !key.is_empty() && key != open => {
                return Err(Violation("a row begins inside another"));
            }
            Some(_) => {}
        }
        self.row_bytes += family.map_or(0, str::len) + qualifier.map_or(0, <[u8]>::len);
        self.row_bytes += value.len() + 1;
        if self.row_bytes > MAX_ROW_BYTES {
            return Err(Violation("a row is larger than 512 MiB"));
        }
        if !self.is_mid_value {
            let added = self.packer.add_cell(family, qualifier, timestamp_micros, value);
            added.ok_or(Violation("a cell has no family or no qualifier"))?;
        } else if chunk.names_a_cell() {
            return Err(Violation("a cell begins inside another"));
        } else {
            self.packer.extend_value(value);
        }
        self.is_mid_value = chunk.goes_on;
        if chunk.commits { self.commit() } else { Ok(()) }
    }

    fn commit(&mut self) -> Decoded<()> {
        let key = self.packer.open_key().filter(|_| !self.is_mid_value);
        key.ok_or(Violation("a row ends inside a cell"))?.clone_into(&mut self.last_key);
        self.has_passed = false;
        self.packer.commit_row();
        Ok(())
    }
}

impl<'a> Chunk<'a> {
    /// One round takes all fields if they are in order, as servers write them.
    #[inline(always)]
    fn decode(mut fields: Fields<'a>) -> Decoded<Self> {
        let mut chunk = Self::default();
        while let left @ 1.. = fields.0.len() {
            chunk.key = fields.bytes_if(1)?.unwrap_or(chunk.key);
            if let Some(family) = fields.bytes_if(2)? {
                chunk.family = Some(Field::Delimited(unwrapped(family)?).text()?);
            }
            if let Some(qualifier) = fields.bytes_if(3)? {
                chunk.qualifier = Some(unwrapped(qualifier)?);
            }
            chunk.timestamp_micros = fields.int_if(4)?.unwrap_or(chunk.timestamp_micros);
            chunk.value = fields.bytes_if(6)?.unwrap_or(chunk.value);
            chunk.goes_on = fields.int_if(7)?.map_or(chunk.goes_on, |size| size > 0);
            chunk.resets = fields.int_if(8)?.map_or(chunk.resets, |flag| flag != 0);
            chunk.commits = fields.int_if(9)?.map_or(chunk.commits, |flag| flag != 0);
            if fields.0.len() == left && matches!(fields.next()?, Some((1..=4 | 6..=9, _))) {
                return Err(MALFORMED);
            }
        }
        Ok(chunk)
    }

    fn names_a_cell(&self) -> bool {
        self.family.is_some() || self.qualifier.is_some() || self.timestamp_micros != 0
    }
}

/// What a `StringValue` or a `BytesValue` holds.
#[inline(always)]
fn unwrapped(wrapper: &[u8]) -> Decoded<&[u8]> {
    let mut fields = Fields(wrapper);
    let mut value = fields.bytes_if(1)?.unwrap_or_default();
    while let Some((number, field)) = fields.next()? {
        if number == 1 {
            value = field.bytes()?;
        }
    }
    Ok(value)
}
