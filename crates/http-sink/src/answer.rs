//! What a server's answer, or the lack of one, means for a request.

use std::time::{Duration, SystemTime};

use ureq::http::Response;

/// A server cannot silence a worker for longer than this at a time.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);

/// The texts follow the destination in a sentence. They quote neither the body nor `Location`,
/// which often repeat the URL.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Accepted,
    TooLarge,
    Later(String, Duration),
    /// A status that may be about one of the lines.
    Rejected(u16, String),
    Refused(String),
}

impl Answer {
    pub(super) fn of_response<Body>(response: &Response<Body>, now: SystemTime) -> Self {
        let status = response.status();
        let answered = format!("answered {status}").replace(" <unknown status code>", "");
        let refused = |remedy| Self::Refused(format!("{answered}; {remedy}"));
        match status.as_u16() {
            200..=299 => Self::Accepted,
            300..=399 => refused("redirects are not followed, so give the final URL"),
            401 | 403 | 407 => refused("check the credentials"),
            413 => Self::TooLarge,
            408 | 425 | 429 | 500 | 502..=504 | 506.. => {
                let header = response.headers().get("retry-after");
                let wait = header.and_then(|header| retry_after(header.to_str().ok()?, now));
                Self::Later(answered, wait.unwrap_or_default().min(LONGEST_RETRY_AFTER))
            }
            status if may_blame_a_line(status) => Self::Rejected(
                status,
                format!("{answered}; it objects to a line, or to JSON lines"),
            ),
            _ => refused("check the URL, and that it takes a POST of JSON lines"),
        }
    }

    pub(super) fn trouble(&self) -> &str {
        match self {
            Self::Accepted | Self::TooLarge => "",
            Self::Later(text, _) | Self::Rejected(_, text) | Self::Refused(text) => text,
        }
    }

    pub(super) fn of_error(error: &ureq::Error) -> Self {
        // rustls's errors come wrapped in I/O errors, where their text tells them apart.
        let cause = error.to_string();
        let cause = cause.trim_start_matches("io: ");
        if matches!(error, ureq::Error::BadUri(_) | ureq::Error::Http(_)) {
            Self::Refused("cannot be put into a request; check the URL".to_owned())
        } else if cause.contains("invalid peer certificate") {
            let remedy = "name a private authority's file in SSL_CERT_FILE";
            Self::Refused(format!("is not trusted: {cause}; {remedy}"))
        } else if cause.contains("corrupt message of type InvalidContentType") {
            Self::Refused("does not speak TLS; check the scheme and the port".to_owned())
        } else {
            Self::Later(format!("gave no answer ({cause})"), Duration::ZERO)
        }
    }
}

/// The other client errors are about the login, the URL, the request's form or the moment.
pub(super) fn may_blame_a_line(status: u16) -> bool {
    const OTHERS: [u16; 14] =
        [401, 403, 404, 405, 407, 408, 410, 411, 413, 414, 415, 425, 429, 431];
    (400..500).contains(&status) && !OTHERS.contains(&status)
}

fn retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        SystemTime::from(date).duration_since(now).ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(status: u16, retry_after: &str) -> Option<u64> {
        let response = Response::builder().status(status).header("Retry-After", retry_after);
        match Answer::of_response(&response.body(()).unwrap(), SystemTime::UNIX_EPOCH) {
            Answer::Later(_, wait) => Some(wait.as_secs()),
            _ => None,
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_has_a_limit() {
        assert_eq!(wait(429, "7"), Some(7));
        assert_eq!(wait(503, "Thu, 01 Jan 1970 00:01:00 GMT"), Some(60));
        assert_eq!(wait(503, "Wed, 31 Dec 1969 00:00:00 GMT"), Some(0));
        assert_eq!(wait(503, "999999999999"), Some(600));
        assert_eq!(wait(500, "soon"), Some(0));
        assert_eq!([302, 400, 404, 501].map(|status| wait(status, "7")), [None; 4]);
    }
}
