//! Sizes on the command line.

pub(crate) fn parse(text: &str) -> Result<usize, &'static str> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let units = ["", "k", "m", "g"];
    let power =
        units.iter().position(|u| *u == unit.trim().to_lowercase().trim_end_matches(['i', 'b']));
    let bytes =
        power.zip(number.parse().ok()).and_then(|(p, n): (_, usize)| n.checked_mul(1 << (10 * p)));
    bytes.filter(|bytes| *bytes >= 64 << 10).ok_or("write a size of at least 64KiB, such as 256MiB")
}
