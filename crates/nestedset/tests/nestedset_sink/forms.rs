//! The forms of messages, and the columns that they make.

use braidstream_nestedset::{Error, Message, Value};
use serde_json::{Value as Json, json};

use crate::{Target, end, on_each_database, push, row, source, tombstone, update, with};

on_each_database!(
    a_schema_gives_the_columns_their_types,
    without_a_schema_the_first_value_that_is_not_null_does,
    a_column_of_nulls_keeps_what_others_put_there,
    text_is_not_altered_to_fit_a_guessed_type,
    an_unavailable_value_keeps_the_old_one,
    an_existing_table_keeps_its_own_columns,
    a_parent_column_may_appear_later,
    a_later_column_does_not_become_the_left_number,
);

fn column_type(target: &Target, column: &str) -> String {
    let sql = match target.is_postgres() {
        true => {
            "SELECT udt_name FROM information_schema.columns WHERE table_name = 'T' AND column_name = 'C'"
        }
        false => "SELECT lower(type) FROM pragma_table_info('T') WHERE name = 'C'",
    };
    target
        .sql(
            &sql.replace("'C'", &format!("'{column}'"))
                .replace("'T'", &format!("'{}'", target.table)),
        )
        .concat()
}

fn a_schema_gives_the_columns_their_types(target: &Target) {
    let connect = |name| json!({ "name": format!("org.apache.kafka.connect.data.{name}"), "parameters": { "scale": "2" } });
    let debezium = |name| json!({ "name": format!("io.debezium.{name}") });
    let columns: [(&str, Json, Json, Value, [&str; 2]); 10] = [
        ("boolean", json!({}), json!(true), Value::Bool(true), ["boolean", "bool"]),
        ("int16", json!({}), json!(null), Value::Null, ["integer", "int2"]),
        ("double", json!({}), json!(0.1), Value::Float(0.1), ["real", "float8"]),
        ("string", json!({}), json!("'); --"), "'); --".into(), ["text", "text"]),
        ("bytes", json!({}), json!("AP8="), Value::Bytes(vec![0, 255]), ["blob", "bytea"]),
        ("bytes", connect("Decimal"), json!("+DE="), "-19.99".into(), ["text", "numeric"]),
        ("int32", connect("Date"), json!(18371), "2020-04-19".into(), ["date", "date"]),
        (
            "int64",
            connect("Timestamp"),
            json!(1500),
            "1970-01-01 00:00:01.5".into(),
            ["timestamp"; 2],
        ),
        (
            "int64",
            debezium("time.MicroTimestamp"),
            json!(1500),
            "1970-01-01 00:00:00.0015".into(),
            ["timestamp"; 2],
        ),
        ("array", json!({}), json!([1]), "[1]".into(), ["text", "jsonb"]),
    ];
    let mut fields =
        Vec::from(["id", "lft", "rgt"].map(|name| json!({ "field": name, "type": "int32" })));
    let mut payload = row(1, 1, 4);
    for ((kind, logical, sent, ..), n) in columns.iter().zip(0..) {
        fields.push(with(json!({ "field": format!("c{n}"), "type": kind }), logical.clone()));
        payload[format!("c{n}")] = sent.clone();
    }
    // The row goes by way of the log and a restart.
    target.feed([json!({ "schema": { "type": "struct", "fields": fields }, "payload": payload })]);
    target.feed([row(2, 2, 3)]);

    let stored = target.row(1);
    for ((.., expected, types), n) in columns.iter().zip(0..) {
        assert_eq!(stored.get(&format!("c{n}")), Some(expected));
        let is_postgres = target.is_postgres();
        assert_eq!(column_type(target, &format!("c{n}")), types[usize::from(is_postgres)]);
    }
}

fn without_a_schema_the_first_value_that_is_not_null_does(target: &Target) {
    target.feed([with(row(1, 1, 2), json!({ "rank": null, "price": 10, "odd \"name\"": "x" }))]);
    assert_eq!(target.row(1).get("rank"), Some(&Value::Null));
    target.feed([with(row(2, 3, 4), json!({ "rank": 7, "price": 10.5, "late": false }))]);
    let second = target.row(2);
    assert_eq!(second.get("rank"), Some(&Value::Int(7)));
    assert_eq!(second.get("price").unwrap().to_string(), "10.5");
    assert_eq!(second.get("late"), Some(&Value::Bool(false)));
    assert_eq!(target.row(1).get("odd \"name\""), Some(&"x".into()));
}

fn a_column_of_nulls_keeps_what_others_put_there(target: &Target) {
    target.feed([with(row(1, 1, 2), json!({ "note": null, "rank": null }))]);
    target.sql(r#"UPDATE "{}" SET note = 'ours', rank = '5'"#);
    target.sql(r#"CREATE INDEX "{}_notes" ON "{}" (note)"#);
    target.feed([with(row(2, 3, 4), json!({ "note": "theirs", "rank": 7 }))]);
    let first = target.row(1);
    assert_eq!([first.get("note"), first.get("rank")], [Some(&"ours".into()), Some(&5.into())]);
}

fn text_is_not_altered_to_fit_a_guessed_type(target: &Target) {
    target.feed([with(row(1, 1, 2), json!({ "zip": 12345 }))]);
    let zip = |zip: &str| with(row(1, 1, 2), json!({ "zip": zip }));
    let error = push(&mut target.open().unwrap(), &zip("00501")).unwrap_err();
    assert!(error.to_string().contains("00501"), "{error}");
    target.feed([zip("501")]);
    assert_eq!(target.row(1).get("zip"), Some(&501.into()));

    let mut sink = target.open().unwrap();
    push(&mut sink, &with(row(1, 1, 2), json!({ "zip": 1.5 }))).unwrap();
    assert!(push(&mut sink, &zip("00501")).is_err());
    assert!(push(&mut sink, &zip("19.90")).is_ok());
}

fn an_unavailable_value_keeps_the_old_one(target: &Target) {
    let text = |text: &str, row| with(row, json!({ "text": text }));
    let unavailable = "__debezium_unavailable_value";
    target.feed([
        update(1, 10, text("long", row(1, 0, 0))),
        update(1, 11, text(unavailable, row(1, 1, 2))),
        update(2, 20, text(unavailable, row(1, 0, 1))),
        end(2, 1),
    ]);
    assert_eq!(
        (target.shape().as_str(), target.row(1).get("text")),
        ("1(0,1)", Some(&"long".into()))
    );
}

fn an_existing_table_keeps_its_own_columns(target: &Target) {
    target.sql(r#"CREATE TABLE "{}" (node int PRIMARY KEY, lft int, rgt int, note text NOT NULL DEFAULT 'ours', parent_id int REFERENCES "{}")"#);
    target.sql(r#"INSERT INTO "{}" VALUES (1, 1, 2, 'kept', NULL)"#);
    let node = |id: i64, left: i64, right: i64, parent: Option<i64>| json!({ "NODE": id, "LFT": left, "RGT": right, "PARENT_ID": parent });
    let grown = [node(2, 3, 4, Some(3)), node(3, 2, 5, Some(1)), node(1, 1, 6, None)];
    assert_eq!(target.feed(grown), ["1(1,6) 3(2,5) 2(3,4)"]);
    assert_eq!([1, 2].map(|id| target.row(id).get("note").unwrap().to_string()), ["kept", "ours"]);
    assert_eq!(
        target.feed([json!({ "tombstone": 3 }), json!({ "tombstone": 2 }), node(1, 1, 2, None)]),
        ["1(1,2)"]
    );
}

fn a_later_column_does_not_become_the_left_number(target: &Target) {
    target.feed([json!({ "id": 1, "left": 1, "right": 2 })]);
    let mut sink = target.open().unwrap();
    let error = push(&mut sink, &json!({ "id": 2, "lft": 3, "right": 4 })).unwrap_err();
    assert!(error.to_string().contains("name the left column"), "{error}");
    sink.commit().unwrap();
    assert_eq!(target.shape(), "1(1,2)");
}

fn a_parent_column_may_appear_later(target: &Target) {
    let child = |parent: i64| with(row(2, 2, 3), json!({ "parent_id": parent }));
    assert_eq!(
        target.feed([row(1, 1, 2), row(1, 1, 4), child(9), child(1)]),
        ["1(1,2)", "1(1,4) 2(2,3)"]
    );
    assert_eq!(target.row(2).get("parent_id"), Some(&Value::Int(1)));
}

#[test]
fn flattened_rows_lose_the_fields_that_debezium_added() {
    let target = Target::sqlite();
    let flat = |row, lsn: u64, deleted| {
        with(row, json!({ "__deleted": deleted, "__source_lsn": lsn, "__mine": 1 }))
    };
    let rows = [
        flat(row(1, 1, 2), 1, "false"),
        flat(row(2, 3, 4), 2, "false"),
        flat(row(2, 0, 0), 3, "true"),
    ];
    let seen = target.feed(rows.iter().cloned().chain([tombstone(2), rows[1].clone()]));
    assert_eq!(seen, ["1(1,2)", "1(1,2) 2(3,4)", "1(1,2)"]);
    assert_eq!(
        Vec::from_iter(target.row(1).iter().map(|(name, _)| name)),
        ["id", "__mine", "lft", "rgt"]
    );
}

#[test]
fn a_row_may_have_columns_named_like_an_envelope() {
    let confusing =
        json!({ "op": "d", "status": "END", "schema": "s", "payload": "p", "source": "import" });
    assert_eq!(Target::sqlite().feed([with(row(1, 1, 2), confusing)]), ["1(1,2)"]);
}

#[test]
fn a_malformed_message_changes_nothing() {
    let target = Target::sqlite();
    target.feed([update(1, 10, row(1, 1, 2)), end(1, 1)]);
    let mut sink = target.open().unwrap();
    let foreign = json!({ "op": "d", "before": { "id": 1 }, "source": with(source(2, 20), json!({ "table": "dog" })) });
    for (value, reason) in [
        ("{".to_owned(), "not JSON"),
        ("[".repeat(500), "recursion limit"),
        ("[1]".into(), "not an object"),
        ("null".into(), "without a key"),
        (json!({ "id": 2, "lft": 3, "stray": 1 }).to_string(), "rgt has no value"),
        (json!({ "id": 2, "lft": "x", "rgt": 4 }).to_string(), "not a whole number"),
        (json!({ "id": null, "lft": 3, "rgt": 4 }).to_string(), "id has no value"),
        (with(row(2, 3, 4), json!({ "LFT": 3 })).to_string(), "twice"),
        (with(row(2, 3, 4), json!({ "": 3 })).to_string(), "name is empty"),
        (json!({ "op": "x", "source": {} }).to_string(), "\"op\""),
        (json!({ "op": "d", "source": {} }).to_string(), "without giving its id"),
        (foreign.to_string(), "from table \"public.dog\""),
        (" ".repeat(17 << 20), "larger than 16 MiB"),
    ] {
        let error = sink.push(&Message::new("rows", 2, value)).unwrap_err();
        assert!(matches!(error, Error::Malformed { .. }), "{error}");
        assert!(
            error.to_string().contains("offset 2 of rows") && error.to_string().contains(reason),
            "{error}"
        );
    }
    assert!(!sink.commit().unwrap());
    assert_eq!((sink.next_offset("rows"), target.row(1).iter().count()), (Some(2), 3));
    assert!(push(&mut sink, &row(2, 3, 4)).unwrap());
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs Postgres"]
fn postgres_takes_any_type_and_refuses_a_misfit_at_its_offset() {
    let target = Target::postgres();
    target.sql(r#"CREATE TABLE "{}" (id int PRIMARY KEY, lft int, rgt int, tags text[], host inet, at date, note text)"#);
    target.feed([with(row(1, 1, 2), json!({ "tags": ["a\"b", null], "host": "::1" }))]);
    assert_eq!(target.sql(r#"SELECT tags[1] || host FROM "{}""#), ["a\"b::1/128"]);
    let mut sink = target.open().unwrap();
    for misfit in [
        json!({ "id": "two" }),
        json!({ "rgt": 1u64 << 40 }),
        json!({ "at": 5 }),
        json!({ "note": "\0" }),
    ] {
        assert!(matches!(
            push(&mut sink, &with(row(2, 3, 4), misfit)),
            Err(Error::Malformed { .. })
        ));
    }
}
