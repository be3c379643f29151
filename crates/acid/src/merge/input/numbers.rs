//! Numbers as spreadsheets show them: `1,234.5`, `1.234,5` or `1 234,5`.

use std::borrow::Cow;

use crate::error::{Result, excerpt, refuse};

const SPACES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];

/// The number with a decimal point and no grouping. What is no such number comes back unchanged.
///
/// If it is not known which mark is the decimal one, a number that reads both ways is refused.
pub(super) fn plain(text: &str, decimal_comma: Option<bool>) -> Result<Cow<'_, str>> {
    let reading = match decimal_comma {
        Some(false) if !text.contains(|c| c == ',' || SPACES.contains(&c)) => None,
        Some(false) => read(text, '.', ','),
        Some(true) => match read(text, ',', '.') {
            None if text.contains('.') => refuse!("{} has no decimal comma", excerpt(text)),
            reading => reading,
        },
        None => match (read(text, '.', ','), read(text, ',', '.')) {
            (Some(point), Some(comma)) if point != comma => refuse!(
                "{} could be {point} or {comma}; say which decimal mark the file has",
                excerpt(text)
            ),
            (point, comma) => point.or(comma),
        },
    };
    Ok(reading.map_or(text.into(), Cow::Owned))
}

fn read(text: &str, mark: char, grouping: char) -> Option<String> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let sign = &text[..text.len() - unsigned.len()];
    let (whole, fraction) = unsigned.split_once(mark).unwrap_or((unsigned, ""));
    let groups: Vec<_> = whole.split(|c| c == grouping || SPACES.contains(&c)).collect();
    let is_thousands =
        |group: &&str| group.len() == 3 && group.bytes().all(|it| it.is_ascii_digit());
    let well_grouped = groups.len() == 1
        || ((1..=3).contains(&groups[0].len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(is_thousands));
    let point = if fraction.is_empty() { "" } else { "." };
    (well_grouped && !fraction.contains([mark, grouping]))
        .then(|| format!("{sign}{}{point}{fraction}", groups.concat()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_only_if_it_has_one_reading() {
        for (text, decimal_comma, expected) in [
            ("-1,234,567.5", None, Some("-1234567.5")),
            ("1.234,5", None, Some("1234.5")),
            ("1\u{a0}234,5", None, Some("1234.5")),
            ("0,125", None, Some("0.125")),
            ("12.5", None, Some("12.5")),
            ("1,5E-3", None, Some("1.5E-3")),
            ("1.5E3", None, Some("1.5E3")),
            ("1.5e3", Some(true), None),
            ("1,234", None, None),
            ("1.234", None, None),
            ("1,234", Some(false), Some("1234")),
            ("1,5", Some(false), Some("1,5")),
            ("1.234", Some(true), Some("1234")),
            ("1.5", Some(true), None),
        ] {
            assert_eq!(plain(text, decimal_comma).ok().as_deref(), expected, "{text}");
        }
    }
}
