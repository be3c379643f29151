//! Walks the fields of an encoded protobuf message in place.
//!
//! Changes are read this way because the generated types would be built only to be taken apart,
//! and each mutation in them has room for three recursive `Value`s.

use braidstream_core::Timestamp;

use crate::ReassemblyError;

pub(crate) type Decoded<T> = Result<T, ReassemblyError>;

pub(crate) const MALFORMED: ReassemblyError =
    ReassemblyError::Violation("a message is not valid protobuf");

const VARINT: u64 = 0;
const DELIMITED: u64 = 2;

/// The fields of a message that are still to be read.
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

/// The value of one field.
#[derive(Clone, Copy)]
pub(crate) enum Field<'a> {
    Varint(u64),
    Delimited(&'a [u8]),
    /// No field that we read has a fixed width.
    Fixed,
}

impl<'a> Fields<'a> {
    /// The next field, with its number. As a call, it would hand that back through memory.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Decoded<Option<(u64, Field<'a>)>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let key = self.varint()?;
        let field = match key & 7 {
            VARINT => Field::Varint(self.varint()?),
            DELIMITED => Field::Delimited(self.delimited()?),
            other => self.take(fixed_width(other)?).map(|_| Field::Fixed)?,
        };
        Ok(Some((key >> 3, field)))
    }

    /// The next field if it has this number, which is below 16, and holds bytes or a message.
    ///
    /// Asking for fields in the order in which servers write them is quicker than [`next`](Self::next).
    #[inline(always)]
    pub(crate) fn bytes_if(&mut self, number: u8) -> Decoded<Option<&'a [u8]>> {
        if self.take_key(number, DELIMITED) { self.delimited().map(Some) } else { Ok(None) }
    }

    /// Like [`bytes_if`](Self::bytes_if), for what [`Field::int`] reads.
    #[inline(always)]
    pub(crate) fn int_if(&mut self, number: u8) -> Decoded<Option<i64>> {
        Ok(if self.take_key(number, VARINT) { Some(self.varint()?.cast_signed()) } else { None })
    }

    #[inline(always)]
    fn take_key(&mut self, number: u8, kind: u64) -> bool {
        let key = [number << 3 | kind as u8];
        self.0.strip_prefix(&key).map(|rest| self.0 = rest).is_some()
    }

    #[inline(always)]
    fn delimited(&mut self) -> Decoded<&'a [u8]> {
        self.varint().and_then(|length| self.take(length))
    }

    #[inline(always)]
    fn varint(&mut self) -> Decoded<u64> {
        // Nearly every tag and length.
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok((*byte).into());
        }
        // A time in microseconds has eight bytes. Their groups of seven bits are joined in pairs.
        if let Some((word, rest)) = self.0.split_first_chunk()
            && let word = u64::from_le_bytes(*word)
            && word & 0x8080_8080_8080_8080 == 0x0080_8080_8080_8080
        {
            self.0 = rest;
            let word = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
            let word = word & 0x0000_3fff_0000_3fff | (word & 0x3fff_0000_3fff_0000) >> 2;
            return Ok(word & 0x0fff_ffff | (word >> 32) << 28);
        }
        let mut value = 0;
        for (index, byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if *byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return Ok(value);
            }
        }
        Err(MALFORMED)
    }

    #[inline]
    fn take(&mut self, length: u64) -> Decoded<&'a [u8]> {
        let taken = usize::try_from(length).ok().and_then(|length| self.0.split_off(..length));
        taken.ok_or(MALFORMED)
    }
}

/// Kept apart, so that the two usual kinds of field are told by a comparison and not by a jump table.
#[cold]
#[inline(never)]
fn fixed_width(kind: u64) -> Decoded<u64> {
    match kind {
        1 => Ok(8),
        5 => Ok(4),
        _ => Err(MALFORMED),
    }
}

impl<'a> Field<'a> {
    /// An `int32`, an `int64`, an enum or a `bool`.
    #[inline]
    pub(crate) fn int(self) -> Decoded<i64> {
        let Self::Varint(value) = self else { return Err(MALFORMED) };
        Ok(value.cast_signed())
    }

    #[inline]
    pub(crate) fn bytes(self) -> Decoded<&'a [u8]> {
        let Self::Delimited(bytes) = self else { return Err(MALFORMED) };
        Ok(bytes)
    }

    #[inline]
    pub(crate) fn text(self) -> Decoded<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| MALFORMED)
    }

    #[inline]
    pub(crate) fn message(self) -> Decoded<Fields<'a>> {
        self.bytes().map(Fields)
    }

    /// A message whose fields 1 to `N` are integers.
    #[inline]
    pub(crate) fn ints<const N: usize>(self) -> Decoded<[i64; N]> {
        let (mut fields, mut ints) = (self.message()?, [0; N]);
        while let Some((number, field)) = fields.next()? {
            if (1..=N as u64).contains(&number) {
                ints[number as usize - 1] = field.int()?;
            }
        }
        Ok(ints)
    }

    #[inline]
    pub(crate) fn timestamp(self) -> Decoded<Timestamp> {
        let [seconds, nanos] = self.ints()?;
        Ok(Timestamp::from_nanos(seconds.saturating_mul(1_000_000_000).saturating_add(nanos)))
    }
}
