//! Failures that trying again cannot mend.

use tonic::Code;

/// A failure that trying again cannot mend. Its message names the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What kind of [`Error`] it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name or the endpoint cannot be used.
    InvalidOptions,
    /// There are no credentials, or the server keeps refusing them.
    Credentials,
    /// The account may not read the change stream.
    PermissionDenied,
    /// The table, its instance or the app profile does not exist.
    NoSuchTable,
    /// The table has no change stream.
    NotEnabled,
    /// The server will not start from this token or time, usually because it is past retention.
    PositionRefused,
    /// The server closed the stream, neither at its end time nor for new partitions.
    UnexpectedClose,
    /// The server's answer breaks the protocol, or a size limit.
    Protocol,
    /// The server refused the call for another reason.
    Other,
    /// A row is too large for the server to send.
    RowTooLarge,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn reading(table_name: &str, kind: ErrorKind, detail: &str) -> Self {
        let (cause, way_out) = kind.explain();
        let message =
            format!("cannot read the change stream of {table_name}: {cause} ({detail}); {way_out}");
        Self { kind, message }
    }
}

impl ErrorKind {
    /// Judges a status that is not retried.
    ///
    /// Google documents no code for an expired token or a disabled stream, so the server's words
    /// decide where they can. Those that are names are left out: a table may be called `expired`.
    pub(crate) fn of_status(code: Code, message: &str, table_name: &str, has_cursor: bool) -> Self {
        let is_name = |word: &str| {
            let word = word.trim_matches(|c: char| c.is_ascii_punctuation());
            word.contains('/') || table_name.split('/').skip(1).step_by(2).any(|id| id == word)
        };
        let words: Vec<_> = message.split_whitespace().filter(|word| !is_name(word)).collect();
        let text = words.join(" ").to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        match code {
            Code::PermissionDenied => Self::PermissionDenied,
            Code::Unauthenticated => Self::Credentials,
            Code::NotFound
            | Code::InvalidArgument
            | Code::FailedPrecondition
            | Code::OutOfRange => {
                if says(&["not enabled", "be enabled", "disabled"]) {
                    Self::NotEnabled
                } else if has_cursor && says(&["retention", "expired", "too old", "token"]) {
                    Self::PositionRefused
                } else if code == Code::NotFound {
                    Self::NoSuchTable
                } else if says(&["profile", "routing"]) {
                    Self::Other
                } else if code == Code::FailedPrecondition {
                    Self::NotEnabled
                } else if has_cursor {
                    Self::PositionRefused
                } else {
                    Self::Other
                }
            }
            _ => Self::Other,
        }
    }

    pub(crate) fn of_reassembly(error: &ReassemblyError) -> Self {
        match error {
            ReassemblyError::UnexpectedClose { .. } => Self::UnexpectedClose,
            ReassemblyError::Violation(_) | ReassemblyError::TooLarge => Self::Protocol,
        }
    }

    fn explain(self) -> (&'static str, &'static str) {
        match self {
            Self::InvalidOptions => ("the request is invalid", "correct it"),
            Self::Credentials => (
                "authentication failed",
                "set GOOGLE_APPLICATION_CREDENTIALS to a valid file of credentials, or unset \
                 it and run `gcloud auth application-default login`",
            ),
            Self::PermissionDenied => {
                ("permission denied", "grant the account roles/bigtable.admin on the instance")
            }
            Self::NoSuchTable => (
                "no such table",
                "check the names of the project, the instance, the table and the app profile",
            ),
            Self::NotEnabled => (
                "the change stream is not enabled",
                "enable it with `gcloud bigtable tables update --change-stream-retention-period`",
            ),
            Self::PositionRefused => (
                "the server refused the position",
                "a position must be within retention, after the stream was enabled, and not in the \
                 server's future",
            ),
            Self::UnexpectedClose => (
                "the server gave up on a partition",
                "mend what it names, and start again from the same position",
            ),
            Self::Protocol => (
                "the server broke the protocol",
                "check that the endpoint is Bigtable, or try a newer version of braidstream",
            ),
            Self::Other | Self::RowTooLarge => (
                "the server refused the call",
                "check the endpoint, and that the app profile routes to a single cluster",
            ),
        }
    }
}

/// Why a call's messages make no record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReassemblyError {
    /// The messages break the protocol.
    #[error("{0}")]
    Violation(&'static str),
    /// A change is beyond the limits of [`Reassembler`](crate::Reassembler).
    #[error("a value is larger than 256 MiB, or a change larger than 1 GiB")]
    TooLarge,
    /// The server closed the stream, neither at its end time nor for new partitions.
    #[error("the stream was closed with {:?}: {message:?}", tonic::Code::from(*.code))]
    #[non_exhaustive]
    UnexpectedClose {
        /// The gRPC status code.
        code: i32,
        /// The server's words.
        message: String,
    },
}

/// An error and its sources, each once.
pub(crate) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()) {
        let source = source.to_string();
        if !text.contains(&source) {
            text = format!("{text}: {source}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::ErrorKind::*;
    use super::*;

    #[test]
    fn words_decide_where_codes_are_undocumented() {
        for (code, message, kind) in [
            (Code::NotFound, "table `expired` not found", NoSuchTable),
            (Code::NotFound, "Not found: projects/tokens/instances/i/tables/expired", NoSuchTable),
            (Code::NotFound, "The continuation token has expired", PositionRefused),
            (Code::FailedPrecondition, "start_time is outside retention", PositionRefused),
            (Code::FailedPrecondition, "no change stream on expired", NotEnabled),
            (Code::FailedPrecondition, "needs single-cluster routing", Other),
            (Code::InvalidArgument, "Change streaming must be enabled", NotEnabled),
            (Code::InvalidArgument, "no", PositionRefused),
            (Code::DataLoss, "token", Other),
        ] {
            let table = "projects/tokens/instances/i/tables/expired";
            assert_eq!(ErrorKind::of_status(code, message, table, true), kind, "{message}");
        }
    }
}
