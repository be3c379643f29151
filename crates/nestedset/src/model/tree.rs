//! Rows as they were read, and rows that are known to form a forest.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use super::{Columns, Fault, Id, Layout, Node, Report, Row, RowError, Value};

/// The rows of a nested-set table, which may or may not form a tree.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) layout: Layout,
    pub(crate) rows: Vec<Row>,
}

impl Table {
    /// A table with columns of these `names`, among which `columns` finds those of the tree.
    pub fn new(names: &[&str], columns: &Columns, rows: Vec<Row>) -> Result<Self, RowError> {
        Ok(Self { layout: columns.resolve(names, None)?, rows })
    }

    /// Checks every rule, and names the nodes that break one.
    pub fn check(&self) -> Report {
        self.nodes().1
    }

    /// The tree, if the rows form one.
    pub fn into_tree(self) -> Result<Tree, Report> {
        let (nodes, report) = self.nodes();
        if !report.is_valid() {
            return Err(report);
        }
        let mut entries: Vec<_> = nodes.into_iter().zip(self.rows).collect();
        entries.sort_by(|(a, _), (b, _)| (&a.scope, a.left).cmp(&(&b.scope, b.left)));
        let (nodes, rows): (Vec<_>, _) = entries.into_iter().unzip();
        let mut tree = Tree {
            layout: self.layout,
            index: nodes.iter().enumerate().map(|(at, node)| (node.id.clone(), at)).collect(),
            ends: vec![nodes.len(); nodes.len()],
            parents: Vec::with_capacity(nodes.len()),
            nodes,
            rows,
        };
        let mut open: Vec<usize> = Vec::new();
        for at in 0..tree.len() {
            let node = &tree.nodes[at];
            let is_past = |outer: &Node| outer.scope != node.scope || outer.right < node.left;
            while let Some(closed) = open.pop_if(|outer| is_past(&tree.nodes[*outer])) {
                tree.ends[closed] = at;
            }
            tree.parents.push(open.last().copied());
            open.push(at);
        }
        Ok(tree)
    }

    fn nodes(&self) -> (Vec<Node>, Report) {
        let (mut nodes, mut missing) = (Vec::with_capacity(self.rows.len()), Vec::new());
        for (row, number) in self.rows.iter().zip(1..) {
            match self.layout.node(row) {
                Ok(node) => nodes.push(node),
                Err(error) => {
                    let id = self.layout.id_of(row).ok();
                    let name =
                        id.as_ref().map_or(format!("row {number}"), |id| format!("node {id}"));
                    missing.push(Fault::missing(id, format!("{name}: {error}")));
                }
            }
        }
        let mut report = Report::by_rules(&nodes, self.layout.rules());
        report.nodes = self.rows.len();
        report.faults.splice(..0, missing);
        (nodes, report)
    }
}

/// An immutable forest that keeps every rule. `Display` draws it.
#[derive(Clone, Debug)]
pub struct Tree {
    pub(super) layout: Layout,
    /// In preorder, scope after scope, so that a subtree is a range. So are `rows` and `parents`.
    pub(super) nodes: Vec<Node>,
    pub(super) rows: Vec<Row>,
    pub(super) parents: Vec<Option<usize>>,
    /// Where each node's subtree ends.
    ends: Vec<usize>,
    pub(super) index: HashMap<Id, usize>,
}

impl Tree {
    /// How many nodes it has.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Whether it has no nodes.
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// All nodes, each before its descendants.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The row of each node, in the same order.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The node with this id.
    pub fn node(&self, id: &Id) -> Option<&Node> {
        self.index.get(id).map(|&at| &self.nodes[at])
    }

    /// The row with this id.
    pub fn row(&self, id: &Id) -> Option<&Row> {
        self.index.get(id).map(|&at| &self.rows[at])
    }

    /// The nodes that lie inside no other, in order.
    pub fn roots(&self) -> impl Iterator<Item = &Node> {
        self.outermost(0..self.len()).map(|at| &self.nodes[at])
    }

    /// A node's children, in order. An unknown id has none.
    pub fn children(&self, id: &Id) -> impl Iterator<Item = &Node> {
        self.outermost(self.below(id)).map(|at| &self.nodes[at])
    }

    /// Everything below a node, in preorder. An unknown id has nothing.
    pub fn descendants(&self, id: &Id) -> &[Node] {
        &self.nodes[self.below(id)]
    }

    /// A node's parent, then its grandparent, and so on. An unknown id has none.
    pub fn ancestors(&self, id: &Id) -> impl Iterator<Item = &Node> {
        let parent = self.index.get(id).and_then(|&at| self.parents[at]);
        std::iter::successors(parent, |&at| self.parents[at]).map(|at| &self.nodes[at])
    }

    /// The drawing of one node and its descendants.
    pub fn draw(&self, id: &Id) -> Option<impl fmt::Display> {
        let range = self.subtree(*self.index.get(id)?);
        Some(fmt::from_fn(move |f| self.draw_range(range.clone(), f)))
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(super) fn subtree(&self, at: usize) -> Range<usize> {
        at..self.ends[at]
    }

    fn below(&self, id: &Id) -> Range<usize> {
        self.index.get(id).map_or(0..0, |&at| at + 1..self.subtree(at).end)
    }

    fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let within = move |at: usize| (at < range.end).then_some(at);
        std::iter::successors(within(range.start), move |&at| within(self.subtree(at).end))
    }

    fn draw_range(&self, range: Range<usize>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // For each open node: where its subtree ends, and what stands before its children's lines.
        let mut open: Vec<(usize, usize)> = Vec::new();
        let mut margin = String::new();
        for at in range {
            while open.pop_if(|(end, _)| *end <= at).is_some() {}
            margin.truncate(open.last().map_or(0, |&(_, width)| width));
            let (node, end) = (&self.nodes[at], self.subtree(at).end);
            let (branch, below) = match open.last() {
                None => ("", "    "),
                Some(&(parent_end, _)) if parent_end == end => ("└── ", "        "),
                Some(_) => ("├── ", "│       "),
            };
            let label = self.layout.label.as_ref().and_then(|column| self.rows[at].get(column));
            let label = label.filter(|label| **label != Value::Null);
            let label = label.map_or_else(|| node.id.to_string(), Value::to_string);
            // A label must not break the line, or talk to the terminal.
            let label = label.replace(char::is_control, " ");
            writeln!(f, "{margin}{branch}|{}| {label} |{}|", node.left, node.right)?;
            margin.push_str(below);
            open.push((end, margin.len()));
        }
        Ok(())
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.draw_range(0..self.len(), f)
    }
}
