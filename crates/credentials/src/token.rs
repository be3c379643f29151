//! An access token.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// An access token. `Debug` does not show it.
#[derive(Clone)]
pub struct Token {
    pub(crate) secret: Arc<str>,
    pub(crate) expires: SystemTime,
    pub(crate) quota_project: Option<Arc<str>>,
}

impl Token {
    pub(crate) fn new(secret: &str, life: Duration) -> Self {
        const DAY: Duration = Duration::from_secs(24 * 3600);
        Self {
            secret: secret.into(),
            expires: SystemTime::now() + life.min(DAY),
            quota_project: None,
        }
    }

    /// What follows `Bearer`.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// When to have another. It may last longer.
    pub fn expires(&self) -> SystemTime {
        self.expires
    }

    /// The project that pays for calls, for the header `x-goog-user-project`.
    pub fn quota_project(&self) -> Option<&str> {
        self.quota_project.as_deref()
    }

    pub(crate) fn outlasts(&self, span: Duration) -> bool {
        SystemTime::now() + span < self.expires
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("expires", &self.expires).finish_non_exhaustive()
    }
}
