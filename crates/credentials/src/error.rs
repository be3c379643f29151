//! Why there is no token, in words that hold no secret.

use google_cloud_auth::errors::CredentialsError;
use serde_json::Value;

/// Why there is no token. The message holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("no access token: {cause}")]
pub struct Error {
    pub(crate) cause: String,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The token server is in trouble, or the way to it.
    Outage,
    /// Nothing is configured, and no metadata server answers: not yet, or never on this machine.
    Absent,
    Refused,
}

impl Error {
    /// Whether asking again later may succeed.
    pub fn is_transient(&self) -> bool {
        self.kind != Kind::Refused
    }

    pub(crate) fn outage(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), kind: Kind::Outage }
    }

    pub(crate) fn refused(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), kind: Kind::Refused }
    }

    pub(crate) fn of_google(error: &CredentialsError) -> Self {
        // The outer errors only say that a retry loop has ended.
        let inner = chain(error).filter_map(|it| it.downcast_ref::<CredentialsError>()).last();
        let kind = if error.is_transient() { Kind::Outage } else { Kind::Refused };
        Self { cause: describe(inner.unwrap_or(error)), kind }
    }
}

type Cause<'a> = &'a (dyn std::error::Error + 'static);

pub(crate) fn chain(error: Cause<'_>) -> impl Iterator<Item = Cause<'_>> {
    std::iter::successors(Some(error), |error| error.source())
}

/// An error and its sources, each once.
pub(crate) fn describe(error: Cause<'_>) -> String {
    let mut parts = Vec::<String>::new();
    for part in chain(error).map(|it| without_body(&it.to_string())) {
        if !parts.iter().any(|earlier| earlier.contains(&part)) {
            parts.push(part);
        }
    }
    parts.join(": ")
}

/// Google's crate quotes whatever it could not use, and that may be a file with a token in it.
fn without_body(message: &str) -> String {
    if let Some((before, body)) = message.split_once("] error: ") {
        return format!("{before}] error{}", stated_reason(body.as_bytes()));
    }
    let Some((before, rest)) = message.split_once(", body=<") else { return message.to_owned() };
    let body = rest.rsplit_once('>').map_or(rest, |(body, _)| body);
    format!("{before}{}", stated_reason(body.as_bytes()))
}

/// What an OAuth error's body says, in brackets, or nothing.
pub(crate) fn stated_reason(body: &[u8]) -> String {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let said = [&body["error"], &body["error"]["message"], &body["error_description"]];
    let said: Vec<_> = said.into_iter().filter_map(Value::as_str).collect();
    if said.is_empty() { String::new() } else { format!(" ({})", said.join(": ").escape_debug()) }
}

#[cfg(test)]
mod tests {
    use super::without_body;

    #[test]
    fn only_the_stated_reason_of_a_body_is_kept() {
        assert_eq!(
            without_body(r#"no field, body=<{"id_token":"hunter2"}> and so on"#),
            "no field"
        );
        let refusal = r#"failed, body=<{"error":"invalid_grant","error_description":"a > b"}>"#;
        assert_eq!(without_body(refusal), "failed (invalid_grant: a > b)");
    }
}
