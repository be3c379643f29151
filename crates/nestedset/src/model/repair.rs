//! Numbering a damaged table again, from its parent column.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use super::layout::Scope;
use super::spacing::keep_numbers;
use super::{Edit, Fault, Id, Layout, Node, Report, Row, Table, Value};
use crate::Error;

/// The rows that a repair changes. `Display` gives a line for each, with its old and new values.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Repair {
    /// The changed rows, as they become.
    pub edit: Edit,
    before: Vec<(Id, Row)>,
}

/// What a row says of its place. Only its id and its parent are believed.
struct Claim<'a> {
    row: &'a Row,
    id: Id,
    parent: Option<Id>,
    numbers: [Option<i64>; 2],
    depth: Option<i64>,
    scope: Scope,
    children: Vec<usize>,
}

impl Table {
    /// Works out the numbers and depths that the parent column implies.
    ///
    /// Siblings keep the order of their left numbers, and those without one come last. Each scope
    /// keeps its first number and the depth of its roots. Rows that are right are left alone. Cycles,
    /// orphans and repeated ids are [`Error::Invalid`], with a fault for each.
    pub fn repair(&self) -> Result<Repair, Error> {
        let layout = &self.layout;
        if layout.parent.is_none() {
            let problem = "a repair needs the parent column";
            return Err(Error::Setup(problem.into()));
        }
        let mut faults = Vec::new();
        let mut claims = self.claims(&mut faults);
        let scopes = link(&mut claims, layout, &mut faults);
        if !faults.is_empty() {
            let roots = scopes.values().map(Vec::len).sum();
            return Err(Report { nodes: self.rows.len(), roots, faults }.into());
        }

        let mut repair = Repair { edit: Edit::default(), before: Vec::new() };
        for roots in scopes.values() {
            let outline = outline(&claims, roots);
            for (node, (claim, _)) in number(&outline, layout).into_iter().zip(outline) {
                if layout.node(claim.row).as_ref() != Ok(&node) {
                    let mut row = claim.row.clone();
                    layout.place(&node, &mut row);
                    repair.edit.updated.push(row);
                    repair.before.push((node.id, claim.row.clone()));
                }
            }
        }
        Ok(repair)
    }

    /// In the order that siblings get.
    fn claims(&self, faults: &mut Vec<Fault>) -> Vec<Claim<'_>> {
        let layout = &self.layout;
        let mut claims = Vec::with_capacity(self.rows.len());
        for (row, position) in self.rows.iter().zip(1..) {
            let number = |column: &String| row.get(column).and_then(Value::as_integer);
            let numbers = [&layout.left, &layout.right].map(number);
            match layout.id_of(row) {
                Ok(id) => claims.push(Claim {
                    row,
                    id,
                    parent: layout.parent_of(row),
                    // Several libraries first insert a row as (0, 0).
                    numbers: if numbers == [Some(0); 2] { [None; 2] } else { numbers },
                    depth: layout.depth.as_ref().and_then(number),
                    scope: layout.scope_of(row),
                    children: Vec::new(),
                }),
                Err(error) => faults.push(Fault::missing(None, format!("row {position}: {error}"))),
            }
        }
        claims.sort_by_cached_key(|it| (it.numbers[0].is_none(), it.numbers, it.id.clone()));
        claims
    }
}

/// Gives each claim its children, and each scope its roots.
fn link(
    claims: &mut [Claim<'_>],
    layout: &Layout,
    faults: &mut Vec<Fault>,
) -> BTreeMap<Scope, Vec<usize>> {
    let mut index = HashMap::with_capacity(claims.len());
    for (at, Claim { id, .. }) in claims.iter().enumerate() {
        if index.insert(id.clone(), at).is_some() {
            let message = format!("node {id} has the id of another node");
            faults.push(Fault::new("duplicate-id", vec![id.clone()], message));
        }
    }
    // The number of a tree follows from its root. Any other scope, such as a tenant, is data.
    let is_derived = layout.numbers_its_trees() || layout.may_name_trees_after_roots();
    let mut scopes: BTreeMap<Scope, Vec<usize>> = BTreeMap::new();
    let mut parents = vec![None; claims.len()];
    for at in 0..claims.len() {
        let Claim { id, parent, scope, .. } = &claims[at];
        let orphan = |parent, why| {
            Fault::new("orphan", vec![id.clone()], format!("node {id} has parent {parent}, {why}"))
        };
        match (parent, parent.as_ref().and_then(|parent| index.get(parent).copied())) {
            (Some(parent), Some(found)) if !is_derived && claims[found].scope != *scope => {
                faults.push(orphan(parent, "which is in another scope"));
            }
            (_, Some(found)) => {
                parents[at] = Some(found);
                claims[found].children.push(at);
            }
            (None | Some(Id::Int(0)), None) => scopes.entry(scope.clone()).or_default().push(at),
            (Some(parent), None) => faults.push(orphan(parent, "which does not exist")),
        }
    }
    faults.extend(cycles(&parents).into_iter().map(|cycle| {
        let ids: Vec<Id> = cycle.into_iter().map(|at| claims[at].id.clone()).collect();
        let path: Vec<_> = ids.iter().chain(ids.first()).map(Id::to_string).collect();
        Fault::new("cycle", ids, format!("the parents form a cycle: {}", path.join(" -> ")))
    }));
    scopes
}

fn cycles(parents: &[Option<usize>]) -> Vec<Vec<usize>> {
    let mut is_visited = vec![false; parents.len()];
    let mut cycles = Vec::new();
    for start in 0..parents.len() {
        let mut path = Vec::new();
        let mut next = Some(start);
        while let Some(at) = next.filter(|&at| !is_visited[at]) {
            is_visited[at] = true;
            path.push(at);
            next = parents[at];
        }
        let entrance = path.iter().position(|&at| Some(at) == next);
        cycles.extend(entrance.map(|entrance| path.split_off(entrance)));
    }
    cycles
}

/// The claims below `roots` in preorder, each with its level.
fn outline<'a>(claims: &'a [Claim<'a>], roots: &[usize]) -> Vec<(&'a Claim<'a>, usize)> {
    let mut lines = Vec::new();
    let mut rest: Vec<_> = roots.iter().rev().map(|&root| (root, 0)).collect();
    while let Some((at, level)) = rest.pop() {
        lines.push((&claims[at], level));
        rest.extend(claims[at].children.iter().rev().map(|&child| (child, level + 1)));
    }
    lines
}

fn number(outline: &[(&Claim<'_>, usize)], layout: &Layout) -> Vec<Node> {
    let first = outline[0].0;
    let count = |is_so: &dyn Fn(&Claim<'_>, usize) -> bool| {
        outline.iter().filter(|(claim, level)| is_so(claim, *level)).count()
    };
    let counting_from = |root| count(&|claim, level| claim.depth == Some(root + level as i64));
    let marked = |mark: Option<Id>| count(&|claim, level| level == 0 && claim.parent == mark);
    let root = Node {
        parent: (marked(Some(Id::Int(0))) > marked(None)).then_some(Id::Int(0)),
        depth: Some((counting_from(1) > counting_from(0)).into()),
        scope: first.scope.clone(),
        ..Node::new(0, (first.numbers[0] != Some(0)).into(), 0)
    };
    let mut nodes = layout.number(outline.iter().map(|(claim, level)| (&claim.id, *level)), &root);
    if layout.allow_gaps {
        keep_numbers(&mut nodes, &Vec::from_iter(outline.iter().map(|(claim, _)| claim.numbers)));
    }
    nodes
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ((id, before), after) in self.before.iter().zip(&self.edit.updated) {
            let changes = after.iter().filter_map(|(name, new)| {
                let old = before.get(name).unwrap_or(&Value::Null).to_string();
                (old != new.to_string()).then(|| format!("{name} {old} -> {new}"))
            });
            let line = format!("node {id}: {}", changes.collect::<Vec<_>>().join(", "));
            writeln!(f, "{}", line.replace(char::is_control, " "))?;
        }
        Ok(())
    }
}
