//! Validation that follows a stream of changes.

use std::collections::{BTreeMap, HashMap};

use super::dense::Dense;
use super::handles::{Handle, Handles};
use super::sparse::Sparse;
use super::{Id, Node, Report, Rules, Scope};

/// Knows after every change whether its nodes form a forest, by the rules of [`Report`].
///
/// A change takes O(1) with parents and O(log n) without, amortised over the tree's growth.
///
/// ```
/// use braidstream_nestedset::{Node, Validator};
///
/// let mut validator = Validator::new(false);
/// validator.upsert(Node::new("A", 1, 4));
/// assert!(!validator.is_valid());
/// validator.upsert(Node::new("B", 2, 3));
/// assert!(validator.is_valid());
/// ```
#[derive(Debug)]
pub struct Validator {
    rules: Rules,
    handles: Handles,
    nodes: Vec<Node>,
    vacant: Vec<Handle>,
    /// The numbering of nodes without a scope, which most tables have alone.
    unscoped: Numbering,
    scoped: HashMap<Scope, Numbering>,
    invalid_scopes: usize,
}

#[derive(Debug)]
enum Numbering {
    Dense(Dense),
    Sparse(Sparse),
}

impl Numbering {
    fn new(Rules { check_parents, allow_gaps }: Rules) -> Self {
        match allow_gaps {
            false => Self::Dense(Dense::new(check_parents)),
            true => Self::Sparse(Sparse::new(check_parents)),
        }
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Dense(dense) => dense.is_empty(),
            Self::Sparse(sparse) => sparse.is_empty(),
        }
    }

    fn is_valid(&self, nodes: &[Node]) -> bool {
        match self {
            Self::Dense(dense) => dense.is_valid(nodes),
            Self::Sparse(sparse) => sparse.is_valid(nodes),
        }
    }

    fn insert(&mut self, handle: Handle, nodes: &[Node]) {
        match self {
            Self::Dense(dense) => dense.insert(handle, nodes),
            Self::Sparse(sparse) => sparse.count(handle, 1, nodes),
        }
    }

    fn remove(&mut self, handle: Handle, nodes: &[Node]) {
        match self {
            Self::Dense(dense) => dense.remove(handle, nodes),
            Self::Sparse(sparse) => sparse.count(handle, -1, nodes),
        }
    }
}

impl Validator {
    /// An empty forest. `check_parents` says whether its table has a parent column.
    pub fn new(check_parents: bool) -> Self {
        Self::by_rules(Rules { check_parents, allow_gaps: false })
    }

    pub(crate) fn by_rules(rules: Rules) -> Self {
        Self {
            rules,
            handles: Handles::default(),
            nodes: Vec::new(),
            vacant: Vec::new(),
            unscoped: Numbering::new(rules),
            scoped: HashMap::new(),
            invalid_scopes: 0,
        }
    }

    /// Whether the nodes form a forest now.
    pub fn is_valid(&self) -> bool {
        self.invalid_scopes == 0
    }

    /// What is wrong, if anything. This sorts all the nodes.
    pub fn report(&self) -> Report {
        Report::by_rules(self.nodes(), self.rules)
    }

    /// Adds a node or replaces the one with its id. Says whether there was one.
    pub fn upsert(&mut self, node: Node) -> bool {
        let known = self.handles.get(&node.id);
        let handle = known.or_else(|| self.vacant.pop()).unwrap_or(self.nodes.len() as Handle);
        match known {
            Some(_) if self.nodes[handle as usize] == node => return true,
            Some(_) => self.change(handle, Numbering::remove),
            None => self.handles.insert(&node.id, handle),
        }
        match self.nodes.get_mut(handle as usize) {
            Some(old) => *old = node,
            None => self.nodes.push(node),
        }
        self.change(handle, Numbering::insert);
        known.is_some()
    }

    /// Removes a node, but not its descendants. Gives what it was.
    pub fn remove(&mut self, id: &Id) -> Option<Node> {
        let handle = self.handles.remove(id)?;
        self.change(handle, Numbering::remove);
        self.vacant.push(handle);
        Some(std::mem::replace(&mut self.nodes[handle as usize], Node::new(0, 0, 0)))
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::by_rules(self.rules);
    }

    pub(crate) fn len(&self) -> usize {
        self.nodes.len() - self.vacant.len()
    }

    pub(crate) fn node(&self, id: &Id) -> Option<&Node> {
        self.handles.get(id).map(|handle| &self.nodes[handle as usize])
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.handles.iter().map(|handle| &self.nodes[handle as usize])
    }

    pub(crate) fn is_scope_valid(&self, scope: &Scope) -> bool {
        let unscoped = scope.is_empty().then_some(&self.unscoped);
        self.scoped.get(scope).or(unscoped).is_none_or(|numbering| numbering.is_valid(&self.nodes))
    }

    /// What is wrong with each scope that is not valid, in order.
    pub(crate) fn broken_scopes(&self) -> impl ExactSizeIterator<Item = (&Scope, Report)> {
        let mut scopes: BTreeMap<&Scope, Vec<&Node>> = BTreeMap::new();
        for node in self.nodes().filter(|node| !self.is_scope_valid(&node.scope)) {
            scopes.entry(&node.scope).or_default().push(node);
        }
        scopes.into_iter().map(|(scope, nodes)| (scope, Report::by_rules(nodes, self.rules)))
    }

    fn change(&mut self, handle: Handle, change: impl Fn(&mut Numbering, Handle, &[Node])) {
        let scope = &self.nodes[handle as usize].scope;
        let numbering = match self.scoped.get_mut(scope) {
            Some(numbering) => numbering,
            None if scope.is_empty() => &mut self.unscoped,
            None => self.scoped.entry(scope.clone()).or_insert(Numbering::new(self.rules)),
        };
        self.invalid_scopes -= usize::from(!numbering.is_valid(&self.nodes));
        change(numbering, handle, &self.nodes);
        self.invalid_scopes += usize::from(!numbering.is_valid(&self.nodes));
        if numbering.is_empty() {
            self.scoped.remove(scope);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_gaps_it_agrees_with_the_report() {
        let mut random = fastrand::Rng::with_seed(1);
        for (check_parents, unit) in [(false, 1), (true, 1), (false, i64::MAX / 11), (true, 1000)] {
            let mut validator = Validator::by_rules(Rules { check_parents, allow_gaps: true });
            let mut valid_and_nested = 0;
            for _ in 0..30_000 {
                let (id, left) = (random.i64(1..5), random.i64(-1..11));
                if random.u8(..3) == 0 {
                    validator.remove(&id.into());
                } else {
                    let mut node = Node::new(id, unit * left, unit * random.i64(left..12));
                    node.parent = random.bool().then(|| random.i64(0..5).into());
                    validator.upsert(node);
                }
                let report = validator.report();
                assert_eq!(validator.is_valid(), report.is_valid(), "{report}");
                valid_and_nested += usize::from(report.is_valid() && report.nodes > report.roots);
            }
            assert!(valid_and_nested > 20, "{valid_and_nested}");
        }
    }
}
