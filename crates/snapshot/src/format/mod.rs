//! The stored formats, all JSON. Their types stand apart from the public ones, so that
//! refactoring cannot change what is stored.

#[cfg(feature = "store")]
pub(crate) mod dense;
pub(crate) mod document;
#[cfg(feature = "store")]
pub(crate) mod list;
#[cfg(feature = "store")]
pub(crate) mod node;
#[cfg(feature = "store")]
pub(crate) mod target;
#[cfg(feature = "store")]
pub(crate) mod value;

use serde::{Deserialize, Serialize};

/// Why some bytes are not what they should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// A newer program wrote them.
    #[error("it has the unknown version {0}; a newer release may read it")]
    UnknownVersion(i64),
    /// They are cut, changed or wrongly written.
    #[error("{0}")]
    Invalid(String),
}

impl FormatError {
    pub(crate) fn invalid(reason: impl ToString) -> Self {
        Self::Invalid(reason.to_string())
    }
}

/// Parses a version-1 format. Another version is reported as such, whatever its shape.
pub(crate) fn parse_version_1<'a, T: Deserialize<'a>>(
    json: &'a [u8],
    version_of: impl FnOnce(&T) -> i64,
) -> Result<T, FormatError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: i64,
    }

    let parsed = serde_json::from_slice(json);
    let version = match &parsed {
        Ok(parsed) => version_of(parsed),
        Err(_) => serde_json::from_slice(json).map_or(1, |Versioned { version }| version),
    };
    if version != 1 {
        return Err(FormatError::UnknownVersion(version));
    }
    parsed.map_err(FormatError::invalid)
}

/// For our own stored types, which hold only numbers, strings and lists.
pub(crate) fn to_json(stored: &impl Serialize) -> String {
    serde_json::to_string(stored).expect("plain structs always have a JSON form")
}
