//! Scopes that are published one by one.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use crate::{Target, end, on_each_database, push, row, snapshot, tombstone, update, with};

on_each_database!(a_row_that_changes_its_scope_ties_the_two, random_damage_holds_up_only_its_scope);

fn by_scope(target: &Target) -> Target {
    target.with(|options| options.independent_scopes = true)
}

fn in_tree(tree: i64, row: Json) -> Json {
    with(row, json!({ "tree_id": tree }))
}

#[test]
fn a_snapshot_replaces_the_scopes_that_are_valid_in_it() {
    let target = by_scope(&Target::sqlite());
    target.feed([1, 2, 3].map(|id| in_tree(id, row(id, 1, 2))));
    let rows = [("first", in_tree(1, row(4, 1, 9))), ("last", in_tree(2, row(5, 1, 2)))];
    assert_eq!(target.feed(rows.map(|(marker, row)| snapshot(marker, 5, row))), ["1(1,2) 5(1,2)"]);
    assert!(target.open().unwrap().reason().unwrap().starts_with("in tree_id 1: no node has 2"));
    assert_eq!(target.feed([update(2, 9, in_tree(1, row(4, 1, 2))), end(2, 1)]), ["4(1,2) 5(1,2)"]);
}

fn a_row_that_changes_its_scope_ties_the_two(target: &Target) {
    let target = by_scope(target);
    target.feed([row(1, 1, 2), row(2, 3, 4), row(3, 5, 6)].map(|row| in_tree(1, row)));
    let leave = [in_tree(1, row(1, 1, 9)), in_tree(2, row(2, 1, 2))];
    let come_back = [tombstone(3), in_tree(3, row(3, 1, 2))];
    assert_eq!(target.feed([leave, come_back].concat()), [""; 0]);
    assert_eq!(target.feed([in_tree(4, row(4, 1, 2))]), ["1(1,2) 2(3,4) 3(5,6) 4(1,2)"]);
    assert_eq!(target.feed([in_tree(1, row(1, 1, 2))]), ["1(1,2) 2(1,2) 3(1,2) 4(1,2)"]);
}

/// Each scope has one node, and is broken while its right number is not 2.
fn random_damage_holds_up_only_its_scope(target: &Target) {
    let (target, mut random) = (by_scope(target), fastrand::Rng::with_seed(5));
    let mut last_valid = BTreeMap::new();
    let mut sink = target.open().unwrap();
    for version in 0..150 {
        let (id, right) = (random.i64(1..5), if version == 0 { 2 } else { random.i64(2..4) });
        push(&mut sink, &with(in_tree(id, row(id, 1, right)), json!({ "version": version })))
            .unwrap();
        last_valid.extend((right == 2).then(|| (id, format!("{id} {version}"))));
        if random.u8(..4) == 0 {
            sink.commit().unwrap();
            let stored = target.sql(r#"SELECT id || ' ' || version FROM "{}" ORDER BY id"#);
            assert_eq!(stored, Vec::from_iter(last_valid.values().cloned()));
            assert_eq!(target.sql(r#"SELECT operation FROM "{}_log""#).len(), sink.pending());
            if random.u8(..4) == 0 {
                drop(sink);
                sink = target.open().unwrap();
            }
        }
    }
}
