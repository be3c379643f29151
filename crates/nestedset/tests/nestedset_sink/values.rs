//! Values that the source leaves out, and columns whose types change.

use serde_json::{Value as Json, json};

use crate::{Target, delete, end, on_each_database, push, row, update, with};

on_each_database!(
    every_form_of_the_stand_in_keeps_the_old_value,
    a_key_may_change_twice_before_a_commit,
    a_new_row_waits_for_the_values_that_it_lacks,
    a_column_widens_with_its_schema,
    the_user_may_alter_the_table_under_a_running_sink,
);

const UNAVAILABLE: &str = "__debezium_unavailable_value";

fn body(text: impl Into<Json>, row: Json) -> Json {
    with(row, json!({ "body": text.into() }))
}

fn bodies(target: &Target) -> Vec<String> {
    target.sql(r#"SELECT id || ' ' || body FROM "{}" ORDER BY id"#)
}

fn every_form_of_the_stand_in_keeps_the_old_value(target: &Target) {
    let in_base64 = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
    target.feed([body("long", row(1, 1, 2))]);
    for stand_in in [
        json!(in_base64),
        json!([UNAVAILABLE]),
        json!([in_base64]),
        json!(UNAVAILABLE.as_bytes()),
        json!(["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]),
        json!({ UNAVAILABLE: UNAVAILABLE }),
        json!(json!({ UNAVAILABLE: UNAVAILABLE }).to_string()),
    ] {
        target.feed([body(stand_in.clone(), row(1, 1, 2))]);
        assert_eq!(bodies(target), ["1 long"], "{stand_in}");
    }
}

fn a_key_may_change_twice_before_a_commit(target: &Target) {
    target.feed([body("stored", row(1, 1, 2)), body("stored", row(2, 3, 4))]);
    let rekey = |lsn, from, to, left| {
        let insert = update(1, lsn, body(UNAVAILABLE, row(to, left, left + 1)));
        [delete(1, lsn, from), with(insert, json!({ "op": "c" }))]
    };
    target.feed([update(1, 1, body("pending", row(2, 3, 4)))]);
    target.feed([rekey(2, 1, 3, 1), rekey(3, 2, 1, 3), rekey(4, 3, 2, 1)].concat());
    target.feed([end(1, 7)]);
    assert_eq!(bodies(target), ["1 pending", "2 stored"]);
}

fn a_new_row_waits_for_the_values_that_it_lacks(target: &Target) {
    target.feed([body("a", row(1, 1, 2)), body(UNAVAILABLE, row(2, 3, 4))]);
    let reason = target.open().unwrap().reason().unwrap();
    assert!(reason.contains(r#"node 2 is new here, but the source sent no value for ["body"]"#));
    assert_eq!(target.feed([body(UNAVAILABLE, row(2, 3, 4))]), [""; 0]);
    target.feed([body("b", row(2, 3, 4))]);
    assert_eq!(bodies(target), ["1 a", "2 b"]);
}

fn a_column_widens_with_its_schema(target: &Target) {
    let typed = |id: i64, kind: Json, value: Json| {
        let mut fields =
            Vec::from(["id", "lft", "rgt"].map(|it| json!({ "field": it, "type": "int32" })));
        fields.push(with(kind, json!({ "field": "body" })));
        let payload = body(value, row(id, 2 * id - 1, 2 * id));
        json!({ "schema": { "type": "struct", "fields": fields }, "payload": payload })
    };
    let decimal =
        json!({ "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": "2" } });
    for message in [
        typed(1, json!({ "type": "int16" }), json!(7)),
        typed(2, json!({ "type": "int64" }), json!(i64::MAX)),
        typed(3, decimal, json!("AJY=")),
        typed(4, json!({ "type": "string" }), json!("00501")),
        typed(5, json!({ "type": "int32" }), json!(5)),
    ] {
        target.feed([message]);
    }
    assert_eq!(bodies(target), ["1 7", "2 9223372036854775807", "3 1.50", "4 00501", "5 5"]);
}

fn the_user_may_alter_the_table_under_a_running_sink(target: &Target) {
    target.sql(r#"CREATE TABLE "{}" (id int PRIMARY KEY, lft int, rgt int, body int)"#);
    target.feed([body(7, row(1, 1, 2))]);
    let mut sink = target.open().unwrap();
    target.sql(r#"ALTER TABLE "{}" DROP body"#);
    target.sql(r#"ALTER TABLE "{}" ADD body text"#);
    push(&mut sink, &body("00501", row(1, 1, 2))).unwrap();
    target.sql(r#"ALTER TABLE "{}" ADD added text"#);
    push(&mut sink, &with(row(1, 1, 2), json!({ "added": "x" }))).unwrap();
    sink.commit().unwrap();
    assert_eq!(target.sql(r#"SELECT body || added FROM "{}""#), ["00501x"]);
}

#[test]
fn the_numbers_stay_numbers_if_the_source_keeps_them_as_text() {
    let target = Target::sqlite();
    let fields = ["id", "lft", "rgt"].map(|name| json!({ "field": name, "type": "string" }));
    let schema = json!({ "type": "struct", "fields": fields });
    let message = json!({ "schema": schema, "payload": { "id": "1", "lft": "01", "rgt": "02" } });
    target.feed([message.clone(), message]);
    assert_eq!(target.row(1).get("lft"), Some(&1.into()));
}
