//! Adding, moving and removing nodes: splice an outline, number it again, and keep what differs.

use std::ops::Range;

use super::spacing::keep_numbers;
use super::{Id, Node, Report, Row, RowError, Scope, Table, Tree};

/// Where a node goes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// After the last root of its scope. If the scope is a `tree_id`, or the id of each tree's
    /// root, into a tree of its own.
    Root,
    /// After the last child of this node.
    Under(Id),
    /// Just before this sibling.
    Before(Id),
    /// Just after this sibling.
    After(Id),
}

/// The rows that an operation changes.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Edit {
    /// New rows, parents first.
    pub inserted: Vec<Row>,
    /// Changed rows, as they become.
    pub updated: Vec<Row>,
    /// Removed rows, children first.
    pub deleted: Vec<Id>,
}

/// An operation that a tree does not allow.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EditError {
    /// No node has the id.
    #[error("there is no node {0}")]
    Unknown(Id),
    /// A node has the new row's id.
    #[error("there is a node {0} already; choose another id")]
    Taken(Id),
    /// The place is the node itself, or below it.
    #[error("node {0} cannot move to a place within its own subtree")]
    IntoItself(Id),
    /// The place is beside a root, in a table where each tree has one root.
    #[error("node {0} is the one root of its tree, and can have no siblings; make a new root")]
    BesideRoot(Id),
    /// The new row has no id.
    #[error("the new row is incomplete: {0}")]
    Row(RowError),
}

/// One line of an outline: a node of the tree or else the new one, and how far it is indented.
#[derive(Clone, Copy)]
struct Line {
    at: Option<usize>,
    level: usize,
}

impl Tree {
    /// Adds `row`, which needs an id, as a root or a child. Its other tree columns are filled in.
    pub fn add(&self, row: Row, place: &Place) -> Result<Edit, EditError> {
        let id = self.layout.id_of(&row).map_err(EditError::Row)?;
        if self.index.contains_key(&id) {
            return Err(EditError::Taken(id));
        }
        let scope = self.scope_at(place, &id, self.layout.scope_of(&row))?;
        let mut outline = self.outline(self.scope_range(&scope));
        self.splice(&mut outline, &[Line { at: None, level: 0 }], place, &id)?;
        let mut edit = Edit::default();
        self.renumber(&scope, &outline, Some((&id, &row)), &mut edit);
        Ok(edit)
    }

    /// Moves a node with its descendants, into another scope too.
    pub fn move_to(&self, id: &Id, place: &Place) -> Result<Edit, EditError> {
        let at = self.find(id)?;
        let from = &self.nodes[at].scope;
        let (mut rest, moved) = self.cut(at);
        // A root that has a tree to itself stays in it.
        let to = match place {
            Place::Root if rest.is_empty() => from.clone(),
            _ => self.scope_at(place, id, from.clone())?,
        };
        let mut edit = Edit::default();
        if to != *from {
            self.renumber(from, &rest, None, &mut edit);
            rest = self.outline(self.scope_range(&to));
        }
        self.splice(&mut rest, &moved, place, id)?;
        self.renumber(&to, &rest, None, &mut edit);
        Ok(edit)
    }

    /// Removes a node with its descendants, and closes the gap unless gaps are allowed.
    pub fn remove(&self, id: &Id) -> Result<Edit, EditError> {
        let at = self.find(id)?;
        let deleted = self.nodes[self.subtree(at)].iter().rev().map(|node| node.id.clone());
        let mut edit = Edit { deleted: deleted.collect(), ..Edit::default() };
        self.renumber(&self.nodes[at].scope, &self.cut(at).0, None, &mut edit);
        Ok(edit)
    }

    /// The tree after an edit. An edit of another tree may not give one.
    pub fn apply(&self, edit: &Edit) -> Result<Self, Report> {
        let mut rows: Vec<_> = self.rows.iter().map(Some).collect();
        let updated = edit.updated.iter().filter_map(|row| self.layout.id_of(row).ok());
        for id in updated.chain(edit.deleted.iter().cloned()) {
            if let Some(&at) = self.index.get(&id) {
                rows[at] = None;
            }
        }
        let rows = rows.into_iter().flatten().chain(&edit.updated).chain(&edit.inserted);
        Table { layout: self.layout.clone(), rows: rows.cloned().collect() }.into_tree()
    }

    fn find(&self, id: &Id) -> Result<usize, EditError> {
        self.index.get(id).copied().ok_or_else(|| EditError::Unknown(id.clone()))
    }

    /// The scope that node `id`, now in `own`, will have at `place`.
    fn scope_at(&self, place: &Place, id: &Id, own: Scope) -> Result<Scope, EditError> {
        if let Place::Under(other) | Place::Before(other) | Place::After(other) = place {
            let at = self.find(other)?;
            let one_root = self.layout.numbers_its_trees() || self.names_trees_after_roots();
            if one_root && self.parents[at].is_none() && !matches!(place, Place::Under(_)) {
                return Err(EditError::BesideRoot(other.clone()));
            }
            return Ok(self.nodes[at].scope.clone());
        }
        if self.names_trees_after_roots() {
            return Ok(vec![Some(id.clone())]);
        }
        if self.layout.numbers_its_trees() && (own == [None] || self.index.contains_key(id)) {
            let numbers = self.roots().filter_map(|root| match root.scope[0] {
                Some(Id::Int(number)) => Some(number),
                _ => None,
            });
            return Ok(vec![Some(Id::Int(numbers.max().unwrap_or(0).saturating_add(1)))]);
        }
        Ok(own)
    }

    fn names_trees_after_roots(&self) -> bool {
        self.layout.may_name_trees_after_roots()
            && self.roots().all(|root| root.scope[0].as_ref().is_none_or(|name| *name == root.id))
    }

    fn scope_range(&self, scope: &Scope) -> Range<usize> {
        let start = self.nodes.partition_point(|node| node.scope < *scope);
        start..self.nodes.partition_point(|node| node.scope <= *scope)
    }

    /// The lines of whole subtrees, with the outermost at level 0.
    fn outline(&self, range: Range<usize>) -> Vec<Line> {
        let mut lines: Vec<Line> = Vec::with_capacity(range.len());
        for at in range.clone() {
            let parent = self.parents[at].and_then(|parent| parent.checked_sub(range.start));
            let level = parent.map_or(0, |parent| lines[parent].level + 1);
            lines.push(Line { at: Some(at), level });
        }
        lines
    }

    /// The outline of a node's scope without its subtree, and that of the subtree.
    fn cut(&self, at: usize) -> (Vec<Line>, Vec<Line>) {
        let (scope, subtree) = (self.scope_range(&self.nodes[at].scope), self.subtree(at));
        let mut rest = self.outline(scope.clone());
        rest.drain(subtree.start - scope.start..subtree.end - scope.start);
        (rest, self.outline(subtree))
    }

    fn splice(
        &self,
        outline: &mut Vec<Line>,
        lines: &[Line],
        place: &Place,
        id: &Id,
    ) -> Result<(), EditError> {
        let locate = |other| {
            let at = Some(self.find(other)?);
            let start = outline.iter().position(|line| line.at == at);
            let start = start.ok_or_else(|| EditError::IntoItself(id.clone()))?;
            let level = outline[start].level;
            let below = outline[start + 1..].iter().take_while(|line| line.level > level).count();
            Ok((start..start + 1 + below, level))
        };
        let (position, level) = match place {
            Place::Root => (outline.len(), 0),
            Place::Under(parent) => locate(parent).map(|(span, level)| (span.end, level + 1))?,
            Place::Before(sibling) => locate(sibling).map(|(span, level)| (span.start, level))?,
            Place::After(sibling) => locate(sibling).map(|(span, level)| (span.end, level))?,
        };
        let indented = lines.iter().map(|line| Line { level: line.level + level, ..*line });
        outline.splice(position..position, indented);
        Ok(())
    }

    fn renumber(&self, scope: &Scope, outline: &[Line], new: Option<(&Id, &Row)>, edit: &mut Edit) {
        // The scope's first root, or else the table's, shows how roots are numbered and marked.
        let usual = Node { depth: Some(0), ..Node::new(0, 1, 2) };
        let own = self.nodes[self.scope_range(scope)].first();
        let model = own.or(self.nodes.first()).unwrap_or(&usual);
        let entry = |line: &Line| line.at.map(|at| (&self.nodes[at].id, &self.rows[at])).or(new);

        let root = Node { left: model.left.min(1), scope: scope.clone(), ..model.clone() };
        let lines = outline.iter().filter_map(|line| Some((entry(line)?.0, line.level)));
        let mut nodes = self.layout.number(lines, &root);
        if self.layout.allow_gaps {
            let numbers = |at: usize| [self.nodes[at].left, self.nodes[at].right].map(Some);
            let old: Vec<_> =
                outline.iter().map(|line| line.at.map_or([None; 2], numbers)).collect();
            keep_numbers(&mut nodes, &old);
        }

        for (line, node) in outline.iter().zip(&nodes) {
            let unchanged = line.at.is_some_and(|at| self.nodes[at] == *node);
            if let Some((_, row)) = entry(line).filter(|_| !unchanged) {
                let mut row = row.clone();
                self.layout.place(node, &mut row);
                if line.at.is_some() { &mut edit.updated } else { &mut edit.inserted }.push(row);
            }
        }
    }
}
