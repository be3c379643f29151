//! What can go wrong, and whether trying again can help.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use tokio_postgres::error::SqlState;

/// A failure to reach a database. No message holds the password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URL cannot be used.
    #[error("invalid Postgres URL: {reason}")]
    #[non_exhaustive]
    Url {
        /// What is wrong with it.
        reason: String,
    },
    /// The certificates to trust could not be loaded.
    #[error("cannot set up TLS for Postgres: {reason}")]
    #[non_exhaustive]
    Tls {
        /// What is wrong with them.
        reason: String,
    },
    /// The server could not be reached, or refused us.
    #[error("cannot connect to {database}")]
    #[non_exhaustive]
    Connect {
        /// The URL without its password.
        database: String,
        /// The client's error.
        source: tokio_postgres::Error,
    },
    /// The server did not let us in before `connect_timeout`.
    #[error(
        "{database} did not answer within {limit:?}; check the address, or raise connect_timeout"
    )]
    #[non_exhaustive]
    Timeout {
        /// The URL without its password.
        database: String,
        /// How long we waited.
        limit: Duration,
    },
    /// The server is a standby, whose reads may be stale. It may be promoted.
    #[error("{database} is a standby; name the primary too")]
    #[non_exhaustive]
    Standby {
        /// The URL without its password.
        database: String,
    },
    /// No server is of the kind that `target_session_attrs` asks for. A failover may change that.
    #[error("{database} has no server of the kind that target_session_attrs asks for")]
    #[non_exhaustive]
    Unwanted {
        /// The URL without its password.
        database: String,
    },
}

impl Error {
    pub(crate) fn url(reason: impl Into<String>) -> Self {
        Self::Url { reason: reason.into() }
    }

    /// Whether connecting again later may succeed.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Connect { source, .. } => is_transient(source),
            Self::Timeout { .. } | Self::Standby { .. } | Self::Unwanted { .. } => true,
            Self::Url { .. } | Self::Tls { .. } => false,
        }
    }
}

/// Whether the same work may succeed later, on a new connection if this one is closed.
///
/// A write whose connection was lost may or may not have happened.
pub fn is_transient(error: &tokio_postgres::Error) -> bool {
    if let Some(state) = error.code() {
        return is_transient_state(state);
    }
    // A rejected certificate or an unreadable message also arrives as an I/O error.
    let is_network = |cause: &io::Error| {
        !matches!(cause.kind(), io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput)
    };
    error.is_closed()
        || error.source().and_then(|cause| cause.downcast_ref()).is_some_and(is_network)
}

fn is_transient_state(state: &SqlState) -> bool {
    const CONNECTION_EXCEPTION: &str = "08";
    const INSUFFICIENT_RESOURCES: &str = "53";
    const PASSING: [SqlState; 12] = [
        SqlState::T_R_SERIALIZATION_FAILURE,
        SqlState::T_R_DEADLOCK_DETECTED,
        SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN,
        SqlState::LOCK_NOT_AVAILABLE,
        SqlState::QUERY_CANCELED,
        SqlState::ADMIN_SHUTDOWN,
        SqlState::CRASH_SHUTDOWN,
        SqlState::CANNOT_CONNECT_NOW,
        SqlState::IDLE_SESSION_TIMEOUT,
        SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
        // A primary that has just been demoted.
        SqlState::READ_ONLY_SQL_TRANSACTION,
        SqlState::IO_ERROR,
    ];
    let class = state.code().get(..2);
    matches!(class, Some(CONNECTION_EXCEPTION | INSUFFICIENT_RESOURCES)) || PASSING.contains(state)
}
