//! Copying a few bytes without a call.

/// Does what `extend_from_slice` does, and is quicker for the lengths of most keys, names and numbers.
///
/// A copy of a fixed length is a move or two, and one of any other length a call. So this copies a
/// fixed length from each end, and lets the two overlap.
#[inline(always)]
pub fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    #[inline(always)]
    fn ends<const N: usize>(out: &mut Vec<u8>, bytes: &[u8]) {
        let second = out.len() + bytes.len() - N;
        out.extend_from_slice(&bytes[..N]);
        out.truncate(second);
        out.extend_from_slice(&bytes[bytes.len() - N..]);
    }
    match bytes.len() {
        16..=32 => ends::<16>(out, bytes),
        8..16 => ends::<8>(out, bytes),
        4..8 => ends::<4>(out, bytes),
        _ => out.extend_from_slice(bytes),
    }
}

#[test]
fn every_length_is_appended_whole() {
    for length in 1..70 {
        let (all, mut out) = (Vec::from_iter(0..length), vec![0]);
        append(&mut out, &all[1..]);
        assert_eq!(out, all);
    }
}
