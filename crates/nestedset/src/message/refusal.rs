//! Why a message is not taken.

use crate::Error;

/// Why a message was not taken.
#[derive(Debug)]
pub(crate) enum Refusal {
    /// The fault is the message's own.
    Malformed(String),
    /// The fault lies elsewhere, so the message must not be set aside.
    Failed(Error),
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Self::Malformed(reason)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}
