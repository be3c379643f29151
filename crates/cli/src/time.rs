//! Times as people type them.

use std::time::{Duration, SystemTime};

use braidstream::Timestamp;

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// RFC 3339, `now`, or a span from now: `2h ago`, `-2h`, `in 5m`, `+5m`.
pub(crate) fn moment(text: &str) -> Result<Timestamp, String> {
    parse(text.trim(), SystemTime::now()).map(Timestamp::from).ok_or_else(|| {
        "write RFC 3339 with its offset, like 2025-03-01T12:00:00Z, or like '2h ago', 'in 5m' or \
         'now'"
            .to_owned()
    })
}

pub(crate) fn positive_span(text: &str) -> Result<Duration, &'static str> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero());
    duration.ok_or("give a time above zero with its unit, such as 250ms or 2h")
}

pub(crate) fn span(span: Duration) -> String {
    match span.as_secs() {
        ..60 => format!("{:.1}s", span.as_secs_f64()),
        seconds @ ..3_600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h {}m", seconds / 3_600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds / 3_600 % 24),
    }
}

fn parse(text: &str, now: SystemTime) -> Option<SystemTime> {
    let span = |text: &str| humantime::parse_duration(text.trim()).ok();
    let lowercase = text.to_ascii_lowercase();
    if lowercase == "now" {
        Some(now)
    } else if let Some(before) = lowercase.strip_suffix("ago").or(lowercase.strip_prefix('-')) {
        now.checked_sub(span(before)?)
    } else if let Some(after) = lowercase.strip_prefix("in ").or(lowercase.strip_prefix('+')) {
        now.checked_add(span(after)?)
    } else {
        text.parse::<jiff::Timestamp>().ok().map(SystemTime::from)
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    #[test]
    fn times_are_absolute_or_from_now_and_never_guessed() {
        let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
        for (text, expected) in [
            ("now", Some(10_000)),
            ("2h ago", Some(2_800)),
            ("1 hour 30 min AGO", Some(4_600)),
            ("5M ago", Some(9_700)),
            ("-90s", Some(9_910)),
            ("in 5m", Some(10_300)),
            ("1970-01-01T02:00:05+01:00", Some(3_605)),
            ("1970-01-01 00:00:05Z", Some(5)),
            ("1970-01-01T00:00:05", None),
            ("2h", None),
            ("1700000000", None),
        ] {
            assert_eq!(super::parse(text, at(10_000)), expected.map(at), "{text}");
        }
    }
}
