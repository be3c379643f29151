//! The rules of a nested set, checked in one pass over sorted nodes.

use std::collections::HashSet;
use std::fmt;

use super::{Id, Node, Value};

/// One broken rule. `Display` explains it and names the nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The rule: `missing`, `duplicate-id`, `inverted`, `start`, `shared`, `gap`, `crossing`,
    /// `parent` or `depth`. A repair also finds `cycle` and `orphan`.
    pub rule: &'static str,
    /// The nodes at fault.
    pub nodes: Vec<Id>,
    message: String,
}

/// The rules that depend on the table.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rules {
    pub(crate) check_parents: bool,
    pub(crate) allow_gaps: bool,
}

impl Fault {
    pub(super) fn new(rule: &'static str, nodes: Vec<Id>, message: String) -> Self {
        Self { rule, nodes, message }
    }

    pub(crate) fn missing(id: Option<Id>, message: String) -> Self {
        Self { rule: "missing", nodes: Vec::from_iter(id), message }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// What a check found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// How many nodes there are.
    pub nodes: usize,
    /// How many of them lie inside no other.
    pub roots: usize,
    /// The broken rules.
    pub faults: Vec<Fault>,
}

impl Report {
    /// Checks nodes in any order. `check_parents` says whether their table has a parent column.
    pub fn new<'a>(nodes: impl IntoIterator<Item = &'a Node>, check_parents: bool) -> Self {
        Self::by_rules(nodes, Rules { check_parents, allow_gaps: false })
    }

    pub(super) fn by_rules<'a>(nodes: impl IntoIterator<Item = &'a Node>, rules: Rules) -> Self {
        let mut nodes: Vec<_> = nodes.into_iter().collect();
        nodes.sort_by(|a, b| {
            (&a.scope, a.left, b.right, &a.id).cmp(&(&b.scope, b.left, a.right, &b.id))
        });
        let mut report = Self { nodes: nodes.len(), roots: 0, faults: Vec::new() };
        let mut ids = HashSet::with_capacity(nodes.len());
        for node in &nodes {
            if !ids.insert(&node.id) {
                report.add("duplicate-id", &[node], "has the id of another node");
            }
            if node.left >= node.right {
                report.add("inverted", &[node], "must have its left number below its right");
            }
        }
        for scope in nodes.chunk_by(|a, b| a.scope == b.scope) {
            report.check_numbering(scope, rules.allow_gaps);
            report.check_nesting(scope, rules.check_parents);
        }
        report
    }

    /// Whether the nodes form a forest. No nodes do.
    pub fn is_valid(&self) -> bool {
        self.faults.is_empty()
    }

    fn check_numbering(&mut self, scope: &[&Node], allow_gaps: bool) {
        let ends = scope.iter().flat_map(|&node| [(node.left, node), (node.right, node)]);
        let mut ends: Vec<_> = ends.collect();
        ends.sort_by_key(|&(number, _)| number);
        if let Some(&(first, node)) = ends.first()
            && (first < 0 || (first > 1 && !allow_gaps))
        {
            let wanted = if allow_gaps { "0 or more" } else { "0 or 1" };
            self.add(
                "start",
                &[node],
                format_args!("starts the numbering at {first}, not {wanted}"),
            );
        }
        for (&(low, a), &(high, b)) in ends.iter().zip(ends.iter().skip(1)) {
            let both = [a, b];
            let nodes = &both[usize::from(std::ptr::eq(a, b))..];
            match high.abs_diff(low) {
                0 if nodes.len() == 2 => self.add("shared", nodes, format_args!("both use {low}")),
                0 | 1 => {}
                _ if allow_gaps => {}
                2 => self.add("gap", nodes, format_args!("no node has {}", low + 1)),
                _ => {
                    self.add("gap", nodes, format_args!("no node has {} to {}", low + 1, high - 1))
                }
            }
        }
    }

    fn check_nesting(&mut self, scope: &[&Node], check_parents: bool) {
        let upright = || scope.iter().copied().filter(|node| node.left < node.right);
        let Some(first) = upright().next() else { return };
        // The first root shows how this scope marks its roots and counts its depths.
        let no_parent = first.parent.as_ref().filter(|_| first.claims_no_parent());
        let root_depth = first.depth.map(|depth| depth.clamp(0, 1));
        let mut open: Vec<&Node> = Vec::new();
        for node in upright() {
            while open.pop_if(|outer| outer.right <= node.left).is_some() {}
            let outer = open.last().copied();
            self.roots += usize::from(outer.is_none());
            if let Some(outer) = outer.filter(|outer| outer.right < node.right) {
                self.add("crossing", &[outer, node], "cross: neither lies inside the other");
            }
            let parent = outer.map(|outer| &outer.id).or(no_parent);
            if check_parents && node.parent.as_ref() != parent {
                let (has, wanted) = (Value::from(node.parent.as_ref()), Value::from(parent));
                self.add(
                    "parent",
                    &[node],
                    format_args!("has parent {has}, but its numbers say {wanted}"),
                );
            }
            let depth = root_depth.map(|root| root + open.len() as i64);
            if node.depth != depth {
                let [has, wanted] = [node.depth, depth].map(|d| d.map_or(Value::Null, Value::Int));
                self.add(
                    "depth",
                    &[node],
                    format_args!("has depth {has}, but its numbers say {wanted}"),
                );
            }
            open.push(node);
        }
    }

    fn add(&mut self, rule: &'static str, nodes: &[&Node], what: impl fmt::Display) {
        let name = |node: &&Node| format!("node {} ({}, {})", node.id, node.left, node.right);
        let names: Vec<_> = nodes.iter().map(name).collect();
        let message = match rule {
            "gap" => format!("{what}, a gap at {}", names.join(" and ")),
            _ => format!("{} {what}", names.join(" and ")),
        };
        let nodes = nodes.iter().map(|node| node.id.clone()).collect();
        self.faults.push(Fault { rule, nodes, message });
    }
}

/// One line: the first faults, or the counts.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 3;
        if self.is_valid() {
            let plural = |count| if count == 1 { "" } else { "s" };
            let (nodes, roots) = (self.nodes, self.roots);
            return write!(f, "{nodes} node{}, {roots} root{}", plural(nodes), plural(roots));
        }
        let first: Vec<_> = self.faults.iter().take(SHOWN).map(Fault::to_string).collect();
        f.write_str(&first.join("; "))?;
        match self.faults.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}

impl std::error::Error for Report {}
