//! What a commit writes to a table that has the user's own constraints and columns.

use braidstream_nestedset::{Input, Syncer, Value};
use serde_json::{Value as Json, json};

use crate::{Target, delete, end, on_each_database, push, row, snapshot, update, with};

on_each_database!(
    a_snapshot_writes_only_the_rows_that_differ,
    a_rebuild_deletes_no_row_that_is_there_at_its_end,
    rows_may_swap_their_unique_values,
    a_parent_is_replaced_without_losing_its_children,
    values_that_are_not_unique_are_still_refused,
);

fn named(name: &str, row: Json) -> Json {
    with(row, json!({ "name": name }))
}

fn names(target: &Target) -> Vec<String> {
    target.sql(r#"SELECT id || ' ' || coalesce(name, '-') FROM "{}" ORDER BY id"#)
}

/// Notes the id of every row that is updated or deleted from now on.
fn audit(target: &Target) -> impl Fn() -> Vec<String> {
    target.sql(r#"CREATE TABLE "{}_audit" (line text)"#);
    for event in ["UPDATE", "DELETE"] {
        let insert = format!(r#"INSERT INTO "{{}}_audit" VALUES ('{event} ' || old.id)"#);
        target.sql(&match target.is_postgres() {
            true => format!(r#"CREATE RULE {event}d AS ON {event} TO "{{}}" DO ALSO {insert}"#),
            false => {
                format!(r#"CREATE TRIGGER {event}d AFTER {event} ON "{{}}" BEGIN {insert}; END"#)
            }
        });
    }
    || target.sql(r#"SELECT line FROM "{}_audit" ORDER BY line"#)
}

fn a_snapshot_writes_only_the_rows_that_differ(target: &Target) {
    let read =
        |marker, lsn, id, name| snapshot(marker, lsn, named(name, row(id, 2 * id - 1, 2 * id)));
    let rest = [(2, "b"), (3, "c")].map(|(id, name)| read("true", 5, id, name));
    target.feed(
        [vec![read("first", 5, 1, "a")], rest.into(), vec![read("last", 5, 4, "d")]].concat(),
    );
    let written = audit(target);
    for (lsn, by_scope) in [(6, false), (7, true)] {
        let without_name = snapshot("last", lsn, row(3, 5, 6));
        let again = [read("first", lsn, 1, "a"), read("true", lsn, 2, "B"), without_name];
        target.with(|options| options.independent_scopes = by_scope).feed(again);
        assert_eq!(names(target), ["1 a", "2 B", "3 -"]);
        assert_eq!(written(), ["DELETE 4", "UPDATE 2", "UPDATE 3"]);
    }
}

fn a_rebuild_deletes_no_row_that_is_there_at_its_end(target: &Target) {
    target.feed([named("a", row(1, 1, 2)), named("b", row(2, 3, 4)), named("c", row(3, 5, 6))]);
    let written = audit(target);
    // The history is long enough to be compacted, and pauses while it lacks node 2.
    let past: String =
        (0..3000).map(|n| format!("{}\n", named(&n.to_string(), row(1, 1, 2)))).collect();
    let rebuild = |target: &Target, end: String| {
        let (reader, mut writer) = std::io::pipe().unwrap();
        let past = past.clone();
        std::thread::spawn(move || {
            std::io::Write::write_all(&mut writer, past.as_bytes()).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(300));
            std::io::Write::write_all(&mut writer, end.as_bytes()).unwrap();
        });
        Syncer::default().run(&mut target.open().unwrap(), Input::Reader(Box::new(reader)))
    };
    rebuild(&target.with(|options| options.rebuild = true), "oops".into()).unwrap_err();
    assert_eq!(written(), [""; 0]);
    // Node 2 is in the stream, but waits: for a valid tree, and for the end of its transaction.
    for waiting in [named("b", row(2, 3, 9)), update(7, 10, named("b", row(2, 3, 4)))] {
        rebuild(target, waiting.to_string()).unwrap();
        assert_eq!(written(), [""; 0]);
    }
    // The next run takes the rebuild up again.
    rebuild(target, named("b", row(2, 3, 4)).to_string()).unwrap();
    assert_eq!(names(target), ["1 2999", "2 b"]);
    assert_eq!(written(), ["DELETE 3", "UPDATE 1"]);
}

const CONSTRAINED: &str = r#"CREATE TABLE "{}" (id int PRIMARY KEY, lft int, rgt int,
    name varchar(8) NOT NULL, parent_id int REFERENCES "{}" ON DELETE CASCADE, own int)"#;

/// A root with the id 1 and these children, in a table whose names are unique in any letter case.
fn family(target: &Target, children: [&str; 3]) {
    target.sql(CONSTRAINED);
    target.sql(r#"CREATE UNIQUE INDEX "{}_names" ON "{}" (lower(name))"#);
    let root = with(named("root", row(1, 1, 8)), json!({ "parent_id": null }));
    let children = children.into_iter().zip(2..).map(|(name, id)| child(id, name, 1));
    target.feed([root].into_iter().chain(children));
    target.sql(r#"UPDATE "{}" SET own = id"#);
}

fn child(id: i64, name: &str, parent: i64) -> Json {
    with(named(name, row(id, 2 * id - 2, 2 * id - 1)), json!({ "parent_id": parent }))
}

fn rows_may_swap_their_unique_values(target: &Target) {
    family(target, ["a", "b", "c"]);
    let rotated =
        [(2, "B"), (3, "C"), (4, "A")].map(|(id, name)| update(1, id as u64, child(id, name, 1)));
    target.feed(rotated.into_iter().chain([end(1, 3)]));
    assert_eq!(names(target), ["1 root", "2 B", "3 C", "4 A"]);
}

fn a_parent_is_replaced_without_losing_its_children(target: &Target) {
    family(target, ["a", "b", "c"]);
    let root = with(named("root", row(9, 1, 8)), json!({ "parent_id": null }));
    let moved = [(2, "a"), (3, "b"), (4, "c")]
        .map(|(id, name)| update(1, 5 + id as u64, child(id, name, 9)));
    target.feed([delete(1, 1, 1), update(1, 2, root)].into_iter().chain(moved).chain([end(1, 5)]));
    assert_eq!(names(target), ["2 a", "3 b", "4 c", "9 root"]);
    assert_eq!(target.row(3).get("own"), Some(&Value::Int(3)));
}

fn values_that_are_not_unique_are_still_refused(target: &Target) {
    family(target, ["a", "b", "c"]);
    let mut sink = target.open().unwrap();
    push(&mut sink, &child(2, "B", 1)).unwrap();
    let refusal = format!("{:?}", sink.commit().unwrap_err());
    assert!(refusal.to_lowercase().contains("unique"), "{refusal}");
    assert_eq!(names(target), ["1 root", "2 a", "3 b", "4 c"]);
}
