//! Random histories, with crashes of the sink and replays by the source.

use braidstream_nestedset::{Columns, Place, Row, Table, Tree};
use serde_json::Value as Json;

use crate::{Target, delete, end, on_each_database, push, row, shape, tombstone, update};

on_each_database!(
    readers_see_the_trees_of_the_source_in_order,
    without_boundaries_every_tree_is_valid,
    unique_numbers_hold_through_a_history,
);

enum Change {
    Upsert(Json),
    Delete(i64),
}

/// Each transaction's changes in a random order, and the tree after it.
fn history(random: &mut fastrand::Rng) -> Vec<(Vec<Change>, Tree)> {
    let empty = Table::new(&["id", "lft", "rgt"], &Columns::default(), Vec::new()).unwrap();
    let mut tree = empty.into_tree().unwrap();
    let mut history = Vec::new();
    for id in 1..60 {
        let [a, b] = [(); 2].map(|()| random.choice(tree.nodes()).map(|node| node.id.clone()));
        let place = b.filter(|_| random.u8(..8) > 0).map_or(Place::Root, Place::Under);
        let edit = match (a, random.u8(..10)) {
            (Some(node), 0) => tree.remove(&node),
            (Some(node), 1..=4) => tree.move_to(&node, &place),
            _ => tree.add(Row::default().with("id", id), &place),
        };
        let edit = edit.unwrap_or_default();
        let upserts = edit.inserted.iter().chain(&edit.updated).map(|changed| {
            let number = |name| changed.get(name).unwrap().as_integer().unwrap();
            Change::Upsert(row(number("id"), number("lft"), number("rgt")))
        });
        let deletes = edit.deleted.iter().map(|id| Change::Delete(id.to_string().parse().unwrap()));
        let mut changes: Vec<_> = upserts.chain(deletes).collect();
        random.shuffle(&mut changes);
        tree = tree.apply(&edit).unwrap();
        history.push((changes, tree.clone()));
    }
    history
}

/// Reads the stream as Kafka would give it, and gives the shape after each commit.
fn consume(target: &Target, stream: &[Json], random: &mut fastrand::Rng) -> Vec<String> {
    let mut seen = Vec::new();
    let mut sink = target.open().unwrap();
    while let Some(message) = stream.get(sink.next_offset("rows").unwrap_or(0) as usize) {
        push(&mut sink, message).unwrap();
        match random.u8(..100) {
            0 => {
                drop(sink);
                sink = target.open().unwrap();
            }
            1..20 if sink.commit().unwrap() => seen.push(target.shape()),
            _ => {}
        }
    }
    sink.commit().unwrap();
    assert_eq!(target.sql(r#"SELECT operation FROM "{}_log""#), [""; 0]);
    seen.push(target.shape());
    seen
}

fn readers_see_the_trees_of_the_source_in_order(target: &Target) {
    let mut random = fastrand::Rng::with_seed(1);
    let history = history(&mut random);
    let mut sent = Vec::new();
    for ((changes, _), id) in history.iter().zip(1..) {
        for (change, lsn) in changes.iter().zip(1000 * id..) {
            match change {
                Change::Upsert(row) => sent.push(vec![update(id, lsn, row.clone())]),
                Change::Delete(node) => sent.push(vec![delete(id, lsn, *node), tombstone(*node)]),
            }
        }
        sent.push(vec![end(id, changes.len())]);
    }
    let mut stream = Vec::new();
    for at in 0..sent.len() {
        let replayed = if random.u8(..40) == 0 { random.usize(..30) } else { 0 };
        stream.extend(sent[at.saturating_sub(replayed)..=at].concat());
    }

    let shapes: Vec<_> = history.iter().map(|(_, tree)| shape(tree)).collect();
    let seen = consume(target, &stream, &mut random);
    let mut rest = &shapes[..];
    for shape in &seen {
        rest = &rest[rest.iter().position(|had| had == shape).expect("the source never had it")..];
    }
    assert!(seen.len() > 15, "only {} trees were seen", seen.len());
    assert_eq!(seen.last(), shapes.last());
}

fn unique_numbers_hold_through_a_history(target: &Target) {
    target.sql(r#"CREATE TABLE "{}" (id int PRIMARY KEY, lft int NOT NULL UNIQUE, rgt int NOT NULL UNIQUE, CHECK (lft < rgt))"#);
    readers_see_the_trees_of_the_source_in_order(target);
}

fn without_boundaries_every_tree_is_valid(target: &Target) {
    let mut random = fastrand::Rng::with_seed(2);
    let history = history(&mut random);
    let message = |change: &Change| match change {
        Change::Upsert(row) => row.clone(),
        Change::Delete(id) => tombstone(*id),
    };
    let stream: Vec<_> = history.iter().flat_map(|(changes, _)| changes).map(message).collect();
    // Reading a shape checks the table.
    let seen = consume(target, &stream, &mut random);
    assert!(seen.len() > 15, "only {} trees were seen", seen.len());
    assert_eq!(seen.last(), Some(&shape(&history.last().unwrap().1)));
}
