//! ORC's run-length encodings of bytes, booleans and integers (version 2).

const MAX_RUN: usize = 512;
/// Shorter progressions cost more in headers than they save, once the stream is compressed.
const MIN_RUN: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sign {
    Signed,
    Unsigned,
}

impl Sign {
    fn encode(self, value: i64) -> u64 {
        (if self == Self::Signed { value << 1 ^ value >> 63 } else { value }) as u64
    }

    pub(super) fn decode(self, bits: u64) -> i64 {
        (if self == Self::Signed { bits >> 1 ^ (bits & 1).wrapping_neg() } else { bits }) as i64
    }
}

pub(super) fn bytes(mut values: &[u8], out: &mut Vec<u8>) {
    while let Some(&first) = values.first() {
        let repeats = values.iter().take(130).take_while(|value| **value == first).count();
        if repeats >= 3 {
            out.extend([repeats as u8 - 3, first]);
            values = &values[repeats..];
        } else {
            let next_run = values.windows(3).take(128).position(|w| w[0] == w[1] && w[1] == w[2]);
            let (literals, rest) = values.split_at(next_run.unwrap_or(values.len().min(128)));
            out.push((literals.len() as u8).wrapping_neg());
            out.extend(literals);
            values = rest;
        }
    }
}

pub(super) fn varint(mut value: u128, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(super) fn integers(mut values: &[i64], sign: Sign, out: &mut Vec<u8>) {
    while !values.is_empty() {
        let window = &values[..values.len().min(MAX_RUN)];
        let taken = match progression(window) {
            Some((length, step)) if length >= MIN_RUN.min(window.len()) => {
                header(DELTA, 0, length, out);
                varint(sign.encode(window[0]).into(), out);
                varint(Sign::Signed.encode(step).into(), out);
                length
            }
            _ => {
                let literals = &window[..next_progression(window)];
                if !monotonic(literals, sign, out) {
                    direct(literals, sign, out);
                }
                literals.len()
            }
        };
        values = &values[taken..];
    }
}

const DIRECT: u8 = 1;
const DELTA: u8 = 3;

fn header(encoding: u8, width_code: u8, length: usize, out: &mut Vec<u8>) {
    let length = length - 1;
    out.extend([encoding << 6 | width_code << 1 | (length >> 8) as u8, length as u8]);
}

/// A difference that every reader can add and negate.
fn step(pair: &[i64]) -> Option<i64> {
    pair[1].checked_sub(pair[0]).filter(|step| step.unsigned_abs() < 1 << 56)
}

/// How many values at the start, if three or more, are a constant step apart.
fn progression(values: &[i64]) -> Option<(usize, i64)> {
    let first = step(values.get(..2)?)?;
    let steps = values.windows(2).take_while(|pair| pair[1].checked_sub(pair[0]) == Some(first));
    Some((steps.count() + 1, first)).filter(|(length, _)| *length >= 3)
}

/// Where, after the first value, a progression worth a run of its own starts.
fn next_progression(values: &[i64]) -> usize {
    let (mut last, mut equal_steps) = (0, 0);
    for (index, pair) in values.windows(2).enumerate().skip(1) {
        let step = pair[1].wrapping_sub(pair[0]);
        equal_steps = if step == last { equal_steps + 1 } else { 1 };
        last = step;
        if equal_steps == MIN_RUN - 1 {
            return index + 2 - MIN_RUN;
        }
    }
    values.len()
}

/// Writes values that only rise or only fall as their differences, if they are such values.
fn monotonic(values: &[i64], sign: Sign, out: &mut Vec<u8>) -> bool {
    // The sign of the first step is the sign of them all.
    let Some(first) = values.get(..3).and_then(step).filter(|step| *step != 0) else {
        return false;
    };
    let sizes = values[1..].windows(2).map(|pair| {
        step(pair).filter(|step| step.signum() != -first.signum()).map(i64::unsigned_abs)
    });
    let Some(all_bits) = sizes.clone().try_fold(0, |bits, size| Some(bits | size?)) else {
        return false;
    };
    // The code of a one-bit width means "a constant step" here.
    let (width, code) = width_of(all_bits | 2);
    header(DELTA, code, values.len(), out);
    varint(sign.encode(values[0]).into(), out);
    varint(Sign::Signed.encode(first).into(), out);
    pack(sizes.flatten(), width, out);
    true
}

fn direct(values: &[i64], sign: Sign, out: &mut Vec<u8>) {
    let encoded = values.iter().map(|value| sign.encode(*value));
    let (width, code) = width_of(encoded.clone().fold(0, |bits, value| bits | value));
    header(DIRECT, code, values.len(), out);
    pack(encoded, width, out);
}

/// A width and its code. Values never straddle bytes, which would hide patterns from the codec.
fn width_of(bits: u64) -> (u32, u8) {
    match 64 - bits.leading_zeros() {
        0..=1 => (1, 0),
        2 => (2, 1),
        3..=4 => (4, 3),
        needed => {
            let bytes = needed.div_ceil(8);
            (bytes * 8, [7, 15, 23, 27, 28, 29, 30, 31][bytes as usize - 1])
        }
    }
}

fn pack(values: impl Iterator<Item = u64>, width: u32, out: &mut Vec<u8>) {
    if width >= 8 {
        // Copying a fixed eight bytes is much faster than copying a variable few.
        let (mut packed, mut end) = ([0; 8 * MAX_RUN], 0);
        for value in values {
            packed[end..end + 8].copy_from_slice(&(value << (64 - width)).to_be_bytes());
            end += width as usize / 8;
        }
        out.extend_from_slice(&packed[..end]);
        return;
    }
    let (mut byte, mut free) = (0, 8);
    for value in values {
        free -= width;
        byte |= (value as u8) << free;
        if free == 0 {
            out.push(byte);
            (byte, free) = (0, 8);
        }
    }
    if free < 8 {
        out.push(byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_examples_of_the_orc_specification_encode_alike() {
        let encode = |values: &[i64]| {
            let mut out = Vec::new();
            integers(values, Sign::Unsigned, &mut out);
            out
        };
        assert_eq!(
            encode(&[23713, 43806, 57005, 48879]),
            [0x5e, 0x03, 0x5c, 0xa1, 0xab, 0x1e, 0xde, 0xad, 0xbe, 0xef]
        );
        assert_eq!(
            encode(&[2, 3, 5, 7, 11, 13, 17, 19, 23, 29]),
            [0xc6, 0x09, 0x02, 0x02, 0x22, 0x42, 0x42, 0x46]
        );
    }
}
