//! Repairs, and numbers with gaps.

use braidstream_nestedset::{Columns, Error, Pick, Place, Row, Table, Tree, Value};

fn columns(allow_gaps: bool) -> Columns {
    let mut columns = Columns::default();
    columns.allow_gaps = allow_gaps;
    columns
}

/// The changes, or the faults, for a table whose lines end in `|`.
fn repair(csv: &str, columns: &Columns) -> String {
    let table = Table::from_export(csv.replace('|', "\n").as_bytes(), columns, None).unwrap();
    match table.repair() {
        Ok(repair) => repair.to_string().trim_end().replace('\n', "|"),
        Err(Error::Invalid(report)) => report.to_string(),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn a_repair_believes_the_parents_and_keeps_the_conventions() {
    for (csv, outcome) in [
        // Two inserts at once took the same numbers.
        (
            "id,parent,lft,rgt|1,,1,4|3,1,2,3|2,1,2,3",
            "node 1: rgt 4 -> 6|node 3: lft 2 -> 4, rgt 3 -> 5",
        ),
        // Rows that were never numbered come last.
        (
            "id,parent,lft,rgt|1,,0,0|2,,1,2|3,,,",
            "node 1: lft 0 -> 3, rgt 0 -> 4|node 3: lft NULL -> 5, rgt NULL -> 6",
        ),
        ("id,parent,lft,rgt,level|1,0,0,9,0|2,1,1,2,5", "node 1: rgt 9 -> 3|node 2: level 5 -> 1"),
        ("id,parent,lft,rgt,depth|1,,1,6,1|2,1,2,3,2|3,1,4,5,1", "node 3: depth 1 -> 2"),
        ("id,parent,lft,rgt,tree_id|1,,1,4,1|2,1,2,3,7", "node 2: tree_id 7 -> 1"),
        ("id,parent,lft,rgt|1,1,1,2|2,1,3,4", "the parents form a cycle: 1 -> 1"),
        ("id,parent,lft,rgt|1,,1,2|1,,3,4", "node 1 has the id of another node"),
    ] {
        assert_eq!(repair(csv, &columns(false)), outcome, "{csv}");
    }
    let mut by_shop = columns(false);
    by_shop.scope = Pick::Named(vec!["shop".into()]);
    let strayed = repair("id,parent,lft,rgt,shop|1,,1,4,1|2,1,2,3,7", &by_shop);
    assert_eq!(strayed, "node 2 has parent 1, which is in another scope");
}

#[test]
fn with_gaps_a_repair_moves_only_what_is_in_the_way() {
    let csv = "id,parent,lft,rgt|1,,10,90|2,1,20,30|3,1,25,40|4,1,50,60|5,4,,";
    assert_eq!(
        repair(csv, &columns(true)),
        "node 2: rgt 30 -> 21|node 5: lft NULL -> 51, rgt NULL -> 52"
    );
}

const NAMES: [&str; 5] = ["id", "parent_id", "lft", "rgt", "depth"];

fn random_tree(random: &mut fastrand::Rng, columns: &Columns) -> Tree {
    let mut tree = Table::new(&NAMES, columns, Vec::new()).unwrap().into_tree().unwrap();
    for id in 1..40 {
        let [a, b] = [(); 2].map(|()| random.choice(tree.nodes()).map(|node| node.id.clone()));
        let place = b.map_or(Place::Root, [Place::Under, Place::Before][random.usize(..2)]);
        let edit = match (a, random.u8(..8)) {
            (Some(node), 0) => tree.remove(&node),
            (Some(node), 1..3) => tree.move_to(&node, &place),
            _ => tree.add(Row::default().with("id", id), &place),
        };
        tree = tree.apply(&edit.unwrap_or_default()).unwrap();
    }
    tree
}

fn outline(tree: &Tree) -> Vec<String> {
    let below = |id| (tree.children(id).count(), tree.descendants(id).len());
    let lines =
        tree.nodes().iter().map(|it| format!("{} {:?} {:?}", it.id, it.parent, below(&it.id)));
    lines.collect()
}

#[test]
fn edits_give_the_same_tree_with_gaps_as_without() {
    for seed in 0..50 {
        let [dense, sparse] = [false, true]
            .map(|gaps| random_tree(&mut fastrand::Rng::with_seed(seed), &columns(gaps)));
        assert_eq!(outline(&dense), outline(&sparse), "seed {seed}");
    }
}

#[test]
fn a_repair_restores_a_tree_whose_left_numbers_are_still_in_order() {
    for (seed, gaps) in (0..100).zip([false, true].into_iter().cycle()) {
        let (mut random, columns) = (fastrand::Rng::with_seed(seed), columns(gaps));
        let tree = random_tree(&mut random, &columns);
        let (mut rows, mut damaged) = (tree.rows().to_vec(), 0);
        for row in rows.iter_mut().filter(|_| random.u8(..4) == 0) {
            row.set("rgt", Value::Null);
            row.set("depth", 99);
            damaged += 1;
        }
        random.shuffle(&mut rows);
        let repair = Table::new(&NAMES, &columns, rows).unwrap().repair().unwrap();
        assert_eq!(repair.edit.updated.len(), damaged, "seed {seed}");
        assert_eq!(outline(&tree.apply(&repair.edit).unwrap()), outline(&tree), "seed {seed}");
    }
}
