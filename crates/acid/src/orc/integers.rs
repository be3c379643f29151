//! Decodes ORC's runs of bytes, booleans and integers.

use super::Fault;
use super::input::{Input, Positions};
use super::runs::Sign;

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Bytes,
    Version1(Sign),
    Version2(Sign),
}

/// A stream of numbers, with one run of it in memory.
pub(super) struct Integers {
    input: Input,
    encoding: Encoding,
    run: Vec<i64>,
    at: usize,
    packed: Vec<u8>,
}

impl Integers {
    pub(super) fn new(input: Input, encoding: Encoding) -> Self {
        Self { input, encoding, run: Vec::new(), at: 0, packed: Vec::new() }
    }

    #[inline]
    pub(super) fn next(&mut self) -> Result<i64, Fault> {
        if self.at == self.run.len() {
            self.read_run()?;
        }
        self.at += 1;
        Ok(self.run[self.at - 1])
    }

    /// Passes over this many numbers, and returns their sum, which for lengths is what they span.
    pub(super) fn skip(&mut self, mut count: u64) -> Result<u64, Fault> {
        let mut sum = 0_u64;
        while count > 0 {
            if self.at == self.run.len() {
                self.read_run()?;
            }
            let here = count.min((self.run.len() - self.at) as u64);
            let passed = &self.run[self.at..][..here as usize];
            sum = passed.iter().fold(sum, |sum, n| sum.wrapping_add(*n as u64));
            self.at += passed.len();
            count -= here;
        }
        Ok(sum)
    }

    pub(super) fn seek(&mut self, positions: &mut Positions<'_>) -> Result<(), Fault> {
        self.input.seek(positions)?;
        self.at = self.run.len();
        self.skip(positions.take()?).map(drop)
    }

    /// Reads at least one number.
    fn read_run(&mut self) -> Result<(), Fault> {
        self.run.clear();
        self.at = 0;
        let header = self.input.byte()?;
        match (self.encoding, header) {
            (Encoding::Bytes, ..0x80) => {
                self.run.resize(usize::from(header) + 3, (self.input.byte()? as i8).into());
            }
            (Encoding::Bytes, _) => {
                for _ in header..=0xff {
                    self.run.push((self.input.byte()? as i8).into());
                }
            }
            (Encoding::Version1(sign), ..0x80) => {
                let step = (self.input.byte()? as i8).into();
                let first = self.varint(sign)?;
                self.progression(first, step, usize::from(header) + 3);
            }
            (Encoding::Version1(sign), _) => {
                for _ in header..=0xff {
                    let literal = self.varint(sign)?;
                    self.run.push(literal);
                }
            }
            (Encoding::Version2(sign), ..0x40) => {
                let value = sign.decode(self.big_endian((header >> 3) + 1)?);
                self.run.resize(usize::from(header & 7) + 3, value);
            }
            (Encoding::Version2(sign), _) => {
                let code = header >> 1 & 0x1f;
                let length = (usize::from(header & 1) << 8 | usize::from(self.input.byte()?)) + 1;
                match header >> 6 {
                    1 => {
                        self.unpack(width_of(code), length)?;
                        self.run.iter_mut().for_each(|n| *n = sign.decode(*n as u64));
                    }
                    2 => self.patched(width_of(code), length)?,
                    _ => self.deltas(code, length, sign)?,
                }
            }
        }
        Ok(())
    }

    fn varint(&mut self, sign: Sign) -> Result<i64, Fault> {
        Ok(sign.decode(self.input.varint()? as u64))
    }

    fn big_endian(&mut self, bytes: u8) -> Result<u64, Fault> {
        (0..bytes).try_fold(0, |value, _| Ok(value << 8 | u64::from(self.input.byte()?)))
    }

    fn progression(&mut self, first: i64, step: i64, length: usize) {
        self.run.extend((0..length as i64).map(|n| first.wrapping_add(n.wrapping_mul(step))));
    }

    /// Appends this many numbers of `width` bits.
    fn unpack(&mut self, width: usize, count: usize) -> Result<(), Fault> {
        self.packed.clear();
        self.input.append((width * count).div_ceil(8) as u64, &mut self.packed)?;
        // With this padding, every number can be cut from one wide word.
        self.packed.extend([0; 16]);
        self.run.extend((0..count).map(|place| {
            let bit = place * width;
            let word = self.packed[bit / 8..].first_chunk().map_or(0, |w| u128::from_be_bytes(*w));
            (word << (bit % 8) >> (128 - width)) as i64
        }));
        Ok(())
    }

    fn deltas(&mut self, code: u8, length: usize, sign: Sign) -> Result<(), Fault> {
        let (first, step) = (self.varint(sign)?, self.varint(Sign::Signed)?);
        if code == 0 {
            self.progression(first, step, length);
            return Ok(());
        }
        self.progression(first, step, 2);
        self.unpack(width_of(code), length.checked_sub(2).ok_or("a run of deltas is too short")?)?;
        // The first step has the sign of them all.
        let (mut last, direction) = (self.run[1], if step < 0 { -1 } else { 1 });
        for number in &mut self.run[2..] {
            last = last.wrapping_add(number.wrapping_mul(direction));
            *number = last;
        }
        Ok(())
    }

    /// Narrow distances from a base, followed by the high bits of the few that did not fit.
    fn patched(&mut self, width: usize, length: usize) -> Result<(), Fault> {
        let [third, fourth] = self.input.array()?;
        let (base_bytes, patch_width) = ((third >> 5) + 1, width_of(third & 0x1f));
        let (base, sign_bit) = (self.big_endian(base_bytes)?, 1 << (base_bytes * 8 - 1));
        let base = (base & !sign_bit) as i64 * if base & sign_bit == 0 { 1 } else { -1 };
        let needed = patch_width + usize::from(fourth >> 5) + 1;
        let entry_width = (0..32).map(width_of).find(|width| *width >= needed);
        self.unpack(width, length)?;
        self.unpack(entry_width.ok_or("a patch is too wide")?, usize::from(fourth & 0x1f))?;

        let (numbers, patches) = self.run.split_at_mut(length);
        let mut place = 0_usize;
        for entry in patches.iter().map(|entry| *entry as u64) {
            place = place.saturating_add((entry >> patch_width) as usize);
            let high = (entry & ((1 << patch_width) - 1)).unbounded_shl(width as u32);
            *numbers.get_mut(place).ok_or("a patch lies beyond its run")? |= high as i64;
        }
        numbers.iter_mut().for_each(|number| *number = number.wrapping_add(base));
        self.run.truncate(length);
        Ok(())
    }
}

fn width_of(code: u8) -> usize {
    match code {
        ..24 => usize::from(code) + 1,
        _ => [26, 28, 30, 32, 40, 48, 56, 64][usize::from(code & 7)],
    }
}

/// A stream of booleans, eight to a byte.
pub(super) struct Booleans {
    bytes: Integers,
    /// The unread bits of the last byte are its highest.
    byte: u8,
    unread: u8,
}

impl Booleans {
    pub(super) fn new(input: Input) -> Self {
        Self { bytes: Integers::new(input, Encoding::Bytes), byte: 0, unread: 0 }
    }

    #[inline]
    pub(super) fn next(&mut self) -> Result<bool, Fault> {
        if self.unread == 0 {
            (self.byte, self.unread) = (self.bytes.next()? as u8, 8);
        }
        let truth = self.byte >= 0x80;
        (self.byte, self.unread) = (self.byte << 1, self.unread - 1);
        Ok(truth)
    }

    /// Passes over this many booleans, and returns how many were true.
    pub(super) fn skip(&mut self, mut count: u64) -> Result<u64, Fault> {
        let mut truths = 0;
        while count > 0 {
            if self.unread == 0 && count >= 8 {
                truths += u64::from((self.bytes.next()? as u8).count_ones());
                count -= 8;
            } else {
                truths += u64::from(self.next()?);
                count -= 1;
            }
        }
        Ok(truths)
    }

    pub(super) fn seek(&mut self, positions: &mut Positions<'_>) -> Result<(), Fault> {
        self.bytes.seek(positions)?;
        self.unread = 0;
        self.skip(positions.take()?).map(drop)
    }
}
