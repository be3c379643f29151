//! Why an attempt failed, by what can be done about it.

use braidstream_sink::{Lapsed, SinkError};

/// Each text is a whole message, which names the table.
#[derive(Debug)]
pub(crate) enum Trouble {
    /// Tried again for ever.
    Passing(String),
    /// There is no token, or it was refused.
    Login(String),
    Final(SinkError),
}

impl Trouble {
    pub(crate) fn refusal(message: String) -> Self {
        Self::Final(message.into())
    }

    pub(crate) fn into_error(self) -> SinkError {
        match self {
            Self::Passing(message) => message.into(),
            Self::Login(message) => format!("{message}; check the credentials").into(),
            Self::Final(error) => error,
        }
    }
}

impl From<SinkError> for Trouble {
    fn from(error: SinkError) -> Self {
        Self::Final(error)
    }
}

impl From<Lapsed> for Trouble {
    fn from(lapsed: Lapsed) -> Self {
        Self::Final(lapsed.into())
    }
}
