//! libpq's `target_session_attrs`: which of several servers will do.

use tokio_postgres::{Client, SimpleQueryMessage};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wanted {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

/// What a server says of a session.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Session {
    pub(crate) is_standby: bool,
    is_read_only: bool,
}

impl Wanted {
    pub(crate) fn named(name: Option<&str>) -> Result<Self, Error> {
        match name.unwrap_or("any") {
            "any" => Ok(Self::Any),
            "read-write" => Ok(Self::ReadWrite),
            "read-only" => Ok(Self::ReadOnly),
            "primary" => Ok(Self::Primary),
            "standby" => Ok(Self::Standby),
            "prefer-standby" => Ok(Self::PreferStandby),
            _ => Err(Error::url(
                "target_session_attrs must be any, read-write, read-only, primary, standby or \
                 prefer-standby",
            )),
        }
    }

    /// What to look for in each round over the servers.
    pub(crate) fn rounds(self) -> Vec<Self> {
        if self == Self::PreferStandby { vec![Self::Standby, Self::Any] } else { vec![self] }
    }

    pub(crate) fn accepts(self, session: Session) -> bool {
        match self {
            Self::Any | Self::PreferStandby => true,
            Self::ReadWrite => !session.is_read_only,
            Self::ReadOnly => session.is_read_only,
            Self::Primary => !session.is_standby,
            Self::Standby => session.is_standby,
        }
    }
}

impl Session {
    pub(crate) async fn of(client: &Client) -> Result<Self, tokio_postgres::Error> {
        let query = "SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::bool";
        let answer = client.simple_query(query).await?;
        let is_set = |column: usize| {
            answer.iter().any(
                |it| matches!(it, SimpleQueryMessage::Row(row) if row.get(column) == Some("t")),
            )
        };
        Ok(Self { is_standby: is_set(0), is_read_only: is_set(1) })
    }
}
