//! A row's place in a tree.

use super::Id;

/// The part of a row that places it in a tree.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// Its key.
    pub id: Id,
    /// The number given on the way down.
    pub left: i64,
    /// The number given on the way up.
    pub right: i64,
    /// What its parent column says.
    pub parent: Option<Id>,
    /// What its depth column says.
    pub depth: Option<i64>,
    /// What its scope columns say.
    pub scope: Vec<Option<Id>>,
}

impl Node {
    /// A node without a parent, a depth or a scope.
    pub fn new(id: impl Into<Id>, left: i64, right: i64) -> Self {
        Self { id: id.into(), left, right, parent: None, depth: None, scope: Vec::new() }
    }

    /// Joomla's root has the parent 0.
    pub(crate) fn claims_no_parent(&self) -> bool {
        matches!(self.parent, None | Some(Id::Int(0)))
    }

    pub(crate) fn has_root_depth(&self) -> bool {
        matches!(self.depth, None | Some(0 | 1))
    }
}
