//! Whole rows, from the chunks in which `ReadRows` sends them.

use std::collections::VecDeque;

use super::Found;
use crate::ReassemblyError::Violation;
use crate::protobuf::{Decoded, Field, Fields};
use crate::{Bytes, Change, Mutation, Timestamp};

/// Twice what Bigtable will send of one row.
const MAX_ROW_BYTES: usize = 512 << 20;

/// Turns the messages of one call into rows. Their bytes are slices of those messages.
#[derive(Debug, Default)]
pub struct Assembler {
    found: VecDeque<Found>,
    /// The key of the open row, and its mutations so far.
    key: Option<Bytes>,
    mutations: Vec<Mutation>,
    bytes: usize,
    /// The pieces so far of the last cell's value, if it goes on.
    pieces: Option<Vec<u8>>,
    last_key: Bytes,
    last_width: usize,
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
    /// Takes a `ReadRowsResponse`. After an error it must not be used again.
    pub fn push(&mut self, message: &Bytes) -> Decoded<()> {
        let (mut fields, mut passed) = (Fields(message), &[][..]);
        while let Some((number, field)) = fields.next()? {
            match number {
                1 => self.add(message, &Chunk::decode(field)?)?,
                2 => passed = field.bytes()?,
                _ => {}
            }
        }
        // Resuming after it would skip the open row.
        if !passed.is_empty() && self.key.is_none() {
            self.found.push_back(Found::Passed(message.slice_ref(passed)));
        }
        Ok(())
    }

    /// The next of the rows that are complete.
    pub fn pop(&mut self) -> Option<Found> {
        self.found.pop_front()
    }

    /// Whether a row has begun and is not complete.
    pub fn is_mid_row(&self) -> bool {
        self.key.is_some()
    }

    fn add(&mut self, message: &Bytes, chunk: &Chunk<'_>) -> Decoded<()> {
        if chunk.resets {
            if self.key.take().is_none() || chunk.names_a_cell() || !chunk.value.is_empty() {
                return Err(Violation("a reset has no row to discard, or holds a cell"));
            }
            (self.mutations, self.pieces) = Default::default();
            return Ok(());
        }
        match &self.key {
            None if *chunk.key <= *self.last_key => {
                return Err(Violation("a row has no key, or is out of order"));
            }
            None => {
                (self.key, self.bytes) = (Some(message.slice_ref(chunk.key)), 0);
                self.mutations.reserve_exact(self.last_width);
                self.mutations.push(Mutation::DeleteFromRow);
            }
            Some(key) if !chunk.key.is_empty() && chunk.key != key => {
                return Err(Violation("a row begins inside another"));
            }
            Some(_) => {}
        }
        self.bytes += chunk.value.len() + 1;
        if self.bytes > MAX_ROW_BYTES {
            return Err(Violation("a row is larger than 512 MiB"));
        }
        match &mut self.pieces {
            None => self.begin_cell(message, chunk)?,
            Some(_) if chunk.names_a_cell() => {
                return Err(Violation("a cell begins inside another"));
            }
            Some(pieces) => pieces.extend_from_slice(chunk.value),
        }
        if let Some(pieces) = self.pieces.take_if(|_| !chunk.goes_on)
            && let Some(Mutation::SetCell { value, .. }) = self.mutations.last_mut()
        {
            *value = pieces.into();
        }
        if chunk.commits { self.commit() } else { Ok(()) }
    }

    fn begin_cell(&mut self, message: &Bytes, chunk: &Chunk<'_>) -> Decoded<()> {
        let last = self.mutations.last().and_then(|it| Some((it.family()?, it.qualifier()?)));
        let (family, qualifier) = match (chunk.family, chunk.qualifier, last) {
            (Some(family), Some(qualifier), _) | (None, Some(qualifier), Some((family, _))) => {
                (family.to_owned(), message.slice_ref(qualifier))
            }
            (None, None, Some((family, qualifier))) => (family.to_owned(), qualifier.clone()),
            _ => return Err(Violation("a cell has no family or no qualifier")),
        };
        self.pieces = chunk.goes_on.then(|| chunk.value.to_vec());
        let (timestamp_micros, value) = (chunk.timestamp_micros, message.slice_ref(chunk.value));
        self.mutations.push(Mutation::SetCell { family, qualifier, timestamp_micros, value });
        Ok(())
    }

    fn commit(&mut self) -> Decoded<()> {
        let key = self.key.take().filter(|_| self.pieces.is_none());
        self.last_key = key.ok_or(Violation("a row ends inside a cell"))?;
        // Neighbouring rows tend to be alike, but one wide row must not cost the next its room.
        self.last_width = self.mutations.len().min(32);
        let mutations = std::mem::take(&mut self.mutations);
        let row = Change::new(self.last_key.clone(), Timestamp::default(), mutations);
        self.found.push_back(Found::Row(row));
        Ok(())
    }
}

impl<'a> Chunk<'a> {
    fn decode(chunk: Field<'a>) -> Decoded<Self> {
        let (mut fields, mut chunk) = (chunk.message()?, Self::default());
        while let Some((number, field)) = fields.next()? {
            match number {
                1 => chunk.key = field.bytes()?,
                2 => chunk.family = Some(unwrapped(field)?.text()?),
                3 => chunk.qualifier = Some(unwrapped(field)?.bytes()?),
                4 => chunk.timestamp_micros = field.int()?,
                6 => chunk.value = field.bytes()?,
                7 => chunk.goes_on = field.int()? > 0,
                8 => chunk.resets = field.int()? != 0,
                9 => chunk.commits = field.int()? != 0,
                _ => {}
            }
        }
        Ok(chunk)
    }

    fn names_a_cell(&self) -> bool {
        self.family.is_some() || self.qualifier.is_some() || self.timestamp_micros != 0
    }
}

/// What a `StringValue` or a `BytesValue` holds.
fn unwrapped(wrapper: Field<'_>) -> Decoded<Field<'_>> {
    let (mut fields, mut value) = (wrapper.message()?, Field::Delimited(&[]));
    while let Some((number, field)) = fields.next()? {
        if number == 1 {
            value = field;
        }
    }
    Ok(value)
}
