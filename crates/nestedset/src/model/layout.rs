//! Which columns hold the tree, and the node that a row describes.

use super::{Id, Node, Row, Rules, Value};

const ID: &[&str] = &["id", "pk", "node_id", "uuid", "_id"];
const LEFT: &[&str] = &["lft", "_lft", "left"];
const RIGHT: &[&str] = &["rgt", "rght", "_rgt", "right"];
const PARENT: &[&str] = &["parent_id", "parent"];
const DEPTH: &[&str] = &["depth", "level", "lvl"];
const LABEL: &[&str] = &["label", "name", "title"];
/// django-mptt and treebeard number their trees.
const TREE_NUMBER: &str = "tree_id";
/// Gedmo names each tree after its root.
const TREE_ROOT: &str = "tree_root";

/// The values of a row's scope columns.
pub(crate) type Scope = Vec<Option<Id>>;

/// How to find a column that a table need not have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Pick<T = String> {
    /// By the names that the common libraries use.
    #[default]
    Detect,
    /// By this name.
    Named(T),
    /// There is none, whatever the names suggest.
    Absent,
}

/// The columns that hold the tree. Those not named here are recognised, in any letter case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Columns {
    /// The key: the table's primary key, `id`, `pk`, `node_id`, `uuid` or `_id`.
    pub id: Option<String>,
    /// The left number: `lft`, `_lft` or `left`.
    pub left: Option<String>,
    /// The right number: `rgt`, `rght`, `_rgt` or `right`.
    pub right: Option<String>,
    /// The parent's key: `parent_id` or `parent`.
    pub parent: Pick,
    /// The depth: `depth`, `level` or `lvl`.
    pub depth: Pick,
    /// The columns whose values each have a numbering of their own: `tree_id` or `tree_root`.
    pub scope: Pick<Vec<String>>,
    /// What a drawing shows: `label`, `name` or `title`.
    pub label: Option<String>,
    /// Whether the numbers may have holes, and start anywhere from 0 up. Edits then close no gap.
    pub allow_gaps: bool,
}

const NOT_A_DEPTH: &str = " (if it is no depth, say that there is no depth column)";

/// Rows that do not describe nodes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RowError {
    /// No column has the name.
    #[error("there is no column {wanted} among {found:?}; name the {role} column")]
    #[non_exhaustive]
    NoColumn {
        /// `id`, `left`, `right`, `parent`, `depth`, `scope` or `label`.
        role: &'static str,
        /// The names that were tried.
        wanted: String,
        /// The columns that there are.
        found: Vec<String>,
    },
    /// The id or a number is missing.
    #[error("{column} has no value")]
    #[non_exhaustive]
    Empty {
        /// The column.
        column: String,
    },
    /// A number is something else.
    #[error("{column} is {value:?}, not a whole number{}", if *is_depth { NOT_A_DEPTH } else { "" })]
    #[non_exhaustive]
    NotANumber {
        /// The column.
        column: String,
        /// The start of its value.
        value: String,
        /// Whether the column was taken for the depth, which a table need not have.
        is_depth: bool,
    },
}

/// [`Columns`], resolved against the names that a table has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub(crate) id: String,
    pub(crate) left: String,
    pub(crate) right: String,
    pub(crate) parent: Option<String>,
    pub(crate) depth: Option<String>,
    pub(crate) scope: Vec<String>,
    pub(crate) label: Option<String>,
    pub(crate) allow_gaps: bool,
}

/// `Parent ID`, `parentId` and `parent_id` are one name to a person.
fn folded(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn find(names: &[&str], wanted: &[&str]) -> Option<String> {
    let spelled = |wanted: &&str| {
        let exact = names.iter().find(|name| name == &wanted);
        exact.or_else(|| names.iter().find(|name| folded(name) == folded(wanted)))
    };
    wanted.iter().find_map(spelled).map(|&name| name.to_owned())
}

fn require(names: &[&str], role: &'static str, wanted: &[&str]) -> Result<String, RowError> {
    find(names, wanted).ok_or_else(|| RowError::NoColumn {
        role,
        wanted: wanted.join(" or "),
        found: names.iter().take(30).map(|name| name.chars().take(40).collect()).collect(),
    })
}

impl Columns {
    fn numbers(&self, names: &[&str]) -> Result<(String, String), RowError> {
        let pick = |role, given: &Option<String>, usual| match given {
            Some(name) => require(names, role, &[name]),
            None => require(names, role, usual),
        };
        Ok((pick("left", &self.left, LEFT)?, pick("right", &self.right, RIGHT)?))
    }

    pub(crate) fn has_numbers(&self, names: &[&str]) -> bool {
        self.numbers(names).is_ok()
    }

    /// `key` is the primary key, where one is known.
    pub(crate) fn resolve(&self, names: &[&str], key: Option<&str>) -> Result<Layout, RowError> {
        let optional = |role, pick: &Pick, usual| match pick {
            Pick::Detect => Ok(find(names, usual)),
            Pick::Named(name) => require(names, role, &[name]).map(Some),
            Pick::Absent => Ok(None),
        };
        let (left, right) = self.numbers(names)?;
        let parent = optional("parent", &self.parent, PARENT)?;
        let scope = match &self.scope {
            Pick::Detect => Vec::from_iter(find(names, &[TREE_NUMBER, TREE_ROOT])),
            Pick::Named(given) => {
                let each = given.iter().map(|name| require(names, "scope", &[name]));
                each.collect::<Result<_, _>>()?
            }
            Pick::Absent => Vec::new(),
        };
        let id = match &self.id {
            Some(name) => require(names, "id", &[name])?,
            None => require(names, "id", &[key.as_slice(), ID].concat())?,
        };
        let label = match &self.label {
            Some(name) => Some(require(names, "label", &[name])?),
            None => find(names, LABEL),
        };
        let depth = optional("depth", &self.depth, DEPTH)?;
        Ok(Layout { id, left, right, parent, depth, scope, label, allow_gaps: self.allow_gaps })
    }

    /// Whether a name such as `category_id` could be a table's own key.
    pub(crate) fn could_be_key(name: &str) -> bool {
        ["_id", " id", "Id", "ID"].iter().any(|suffix| name.ends_with(suffix))
            && find(&[name], &[PARENT, &[TREE_NUMBER]].concat()).is_none()
    }
}

impl Layout {
    /// The columns that a [`Node`] comes from.
    pub(crate) fn structure(&self) -> impl Iterator<Item = &str> {
        let required = [&self.id, &self.left, &self.right].into_iter();
        required.chain(&self.parent).chain(&self.depth).chain(&self.scope).map(String::as_str)
    }

    /// Whether the column is the left number, the right number or the depth.
    pub(crate) fn is_number(&self, column: &str) -> bool {
        column == self.left || column == self.right || self.depth.as_deref() == Some(column)
    }

    pub(crate) fn id_of(&self, row: &Row) -> Result<Id, RowError> {
        key(row, &self.id).ok_or_else(|| RowError::Empty { column: self.id.clone() })
    }

    pub(crate) fn parent_of(&self, row: &Row) -> Option<Id> {
        key(row, self.parent.as_ref()?)
    }

    pub(crate) fn rules(&self) -> Rules {
        Rules { check_parents: self.parent.is_some(), allow_gaps: self.allow_gaps }
    }

    pub(crate) fn node(&self, row: &Row) -> Result<Node, RowError> {
        let required = |column: &String| {
            number(row, column, false)?.ok_or_else(|| RowError::Empty { column: column.clone() })
        };
        Ok(Node {
            left: required(&self.left)?,
            right: required(&self.right)?,
            id: self.id_of(row)?,
            parent: self.parent_of(row),
            depth: self.depth.as_ref().map_or(Ok(None), |column| number(row, column, true))?,
            scope: self.scope_of(row),
        })
    }

    /// A stored row without numbers keeps its tree invalid until a change replaces it.
    pub(crate) fn node_or_invalid(layout: Option<&Self>, id: Id, row: &Row) -> Node {
        layout.and_then(|layout| layout.node(row).ok()).unwrap_or_else(|| Node::new(id, 0, 0))
    }

    pub(crate) fn scope_of(&self, row: &Row) -> Scope {
        self.scope.iter().map(|column| key(row, column)).collect()
    }

    /// Numbers an outline of ids and their levels, without gaps. `root` gives the scope, the first
    /// number, and the parent and the depth that roots have.
    pub(super) fn number<'a>(
        &self,
        outline: impl Iterator<Item = (&'a Id, usize)>,
        root: &Node,
    ) -> Vec<Node> {
        let mut nodes: Vec<Node> = Vec::new();
        let mut open: Vec<usize> = Vec::new();
        let mut next = root.left;
        let mut number = || (next, next += 1).0;
        for (id, level) in outline {
            open.drain(level..).rev().for_each(|closed| nodes[closed].right = number());
            let parent = open.last().map(|&parent| &nodes[parent].id).or(root.parent.as_ref());
            let node = Node {
                parent: self.parent.as_ref().and(parent).cloned(),
                depth: self.depth.as_ref().and(root.depth).map(|depth| depth + level as i64),
                scope: root.scope.clone(),
                ..Node::new(id.clone(), number(), 0)
            };
            open.push(nodes.len());
            nodes.push(node);
        }
        open.into_iter().rev().for_each(|closed| nodes[closed].right = number());
        nodes
    }

    /// Writes a node's place into its row.
    pub(crate) fn place(&self, node: &Node, row: &mut Row) {
        row.set(&self.left, node.left);
        row.set(&self.right, node.right);
        if let Some(column) = &self.depth {
            row.set(column, node.depth.map_or(Value::Null, Value::Int));
        }
        let parent = self.parent.iter().zip([&node.parent]);
        for (column, id) in parent.chain(self.scope.iter().zip(&node.scope)) {
            // An equal id keeps its spelling.
            if row.get(column).is_none() || key(row, column) != *id {
                row.set(column, id.as_ref());
            }
        }
    }

    pub(crate) fn numbers_its_trees(&self) -> bool {
        matches!(self.scope.as_slice(), [only] if folded(only) == folded(TREE_NUMBER))
    }

    /// Gedmo's `tree_root` does, and so may a `root_id` or a `root`.
    pub(crate) fn may_name_trees_after_roots(&self) -> bool {
        let is_root = |name: String| name.ends_with("root") || name.ends_with("rootid");
        matches!(self.scope.as_slice(), [only] if is_root(folded(only)))
    }
}

fn key(row: &Row, column: &str) -> Option<Id> {
    row.get(column).and_then(Id::of)
}

fn number(row: &Row, column: &str, is_depth: bool) -> Result<Option<i64>, RowError> {
    match row.get(column) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::Text(text)) if text.is_empty() => Ok(None),
        Some(value) => value.as_integer().map(Some).ok_or_else(|| RowError::NotANumber {
            column: column.to_owned(),
            value: value.to_string().chars().take(40).collect(),
            is_depth,
        }),
    }
}
