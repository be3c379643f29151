//! Trees, their rules and their edits. Nothing here has a side effect.

mod check;
mod crossings;
mod dense;
mod edit;
mod handles;
mod layout;
mod node;
mod repair;
mod row;
mod spacing;
mod sparse;
mod tree;
mod validator;

pub(crate) use check::Rules;
pub use check::{Fault, Report};
pub use edit::{Edit, EditError, Place};
pub use layout::{Columns, Pick, RowError};
pub(crate) use layout::{Layout, Scope};
pub use node::Node;
pub use repair::Repair;
pub use row::{Id, Row, Value};
pub use tree::{Table, Tree};
pub use validator::Validator;
