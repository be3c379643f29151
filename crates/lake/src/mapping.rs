//! The lake's own name for a mapping, which fails with the lake's error.

use std::fmt;
use std::str::FromStr;

use braidstream_columns as columns;

use super::Error;

/// One Bigtable column and its place in the table, written as a [`columns::Mapping`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping(pub(super) columns::Mapping);

impl FromStr for Mapping {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(Self(text.parse()?))
    }
}

impl fmt::Display for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
