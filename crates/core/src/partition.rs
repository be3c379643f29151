//! A range, as one worker holds it.

use crate::{Generation, KeyRange};

/// One worker's tenure of a range. The same range, held again later, has a higher generation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    /// The keys.
    pub range: KeyRange,
    /// The generation of the range's record.
    pub generation: Generation,
}
