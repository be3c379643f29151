use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The bucket column is not the key, so rows change both bucket and partition.
    #[test]
    fn merges_act_like_a_map(
        merges in prop::collection::vec(
            prop::collection::vec((0..20_i64, prop::option::of((0..5_i64, 0..2_i64))), 0..40),
            1..4,
        ),
        memory in prop::sample::select(vec![100, 1 << 20]),
    ) {
        let table = table("id bigint, n int").partitioned_by(Column::parse_list("p int").unwrap());
        let table = table.bucketed_by(&["n"], 2, BucketHash::V1).unwrap();
        let (_warehouse, subject) = create(&table);
        let mut model = BTreeMap::new();
        for changes in merges {
            let mut spill = Spill::default();
            spill.memory = memory;
            let mut merge = Merge::new(&table, &["id"], spill).unwrap();
            let before = model.len() as u64;
            for (id, change) in changes {
                if let Some((n, p)) = change {
                    merge.upsert(&[id.into(), n.into(), p.into()]).unwrap();
                    model.insert(id, format!(r#"{{"id":{id},"n":{n},"p":{p}}}"#));
                } else {
                    merge.delete(&[id.into()]).unwrap();
                    model.remove(&id);
                }
            }
            let mut transaction = subject.begin();
            let summary = merge.apply(&mut transaction, |_| ()).unwrap();
            transaction.commit().unwrap();
            let mut expected: Vec<_> = model.values().cloned().collect();
            expected.sort();
            prop_assert_eq!(subject.rows(), expected);
            prop_assert_eq!(before + summary.inserted - summary.deleted, model.len() as u64);
        }
    }
}

fn prices() -> Table {
    table("id bigint, name string, price decimal(9,2)")
}

#[test]
fn a_spreadsheets_csv_reads_like_a_clean_one() {
    let clean = "id,name,price\n1,Zoë,1234.5\n2,\"a,;\"\"b\",\n";
    let utf16: Vec<u8> = "\u{feff}id\tname\tprice\r\n1\tZoë\t1234.5\r\n2\t\"a,;\"\"b\"\t\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let (_warehouse, subject) = create(&prices());
    for input in [
        clean.as_bytes(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).as_bytes(),
        clean.replace('\n', "\r").trim_end().as_bytes(),
        &utf16,
        "id, name, price\n1, Zoë, 1234.5\n2, \"a,;\"\"b\", \n".as_bytes(),
        b"sep=;\r\nID; Name ;Price;__deleted\r\n1;Zo\xeb;1.234,50;FALSE\r\n2;\"a,;\"\"b\";;\r\n",
        "Prices,,,\n,,,\nid,name,price,\n1.0,Zoë,\"1,234.50\",\n\n2,\"a,;\"\"b\",,\n,,,\n"
            .as_bytes(),
    ] {
        subject.merge("id,__deleted\n1,true\n2,true\n");
        subject.merge(input);
        let expected = [
            r#"{"id":1,"name":"Zoë","price":1234.50}"#,
            r#"{"id":2,"name":"a,;\"b","price":null}"#,
        ];
        assert_eq!(subject.rows(), expected, "{}", String::from_utf8_lossy(input));
    }
    subject.merge("id,name\n1,\n2,\"\"\n");
    assert_eq!(
        subject.rows(),
        [r#"{"id":1,"name":null,"price":null}"#, r#"{"id":2,"name":"","price":null}"#]
    );
}

#[test]
fn bad_input_is_named_by_line_and_column() {
    let (_warehouse, subject) = create(&prices());
    let deep = format!("{{\"id\":1,\"name\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    for (input, message) in [
        ("{\"id\":1}\n\n{\"id\":\"x\"}", "line 3, column \"id\": \"x\" is not of type bigint"),
        ("{\"id\":1.5}", "line 1, column \"id\""),
        ("{\"id\":1,\"name\":7}", "line 1, column \"name\""),
        ("{\"id\":1,\"price\":0.001}", "line 1, column \"price\""),
        ("{\"id\":1,\"nmae\":\"x\"}", "line 1, column \"nmae\": unknown column"),
        ("{\"id\":1,\"ID\":2}", "line 1, column \"ID\": it is given twice"),
        ("{\"id\":1}\n{\"name\":\"x\"}", "line 2, column \"id\": the key is missing"),
        ("{\"id\":null,\"__deleted\":true}", "line 1, column \"id\": the key is missing"),
        ("{\"id\":1,\"__deleted\":\"no\"}", "line 1, column \"__deleted\""),
        ("{\"id\":1}\n{\"id\":", "line 2: EOF"),
        ("[{\"id\":1}]", "one JSON object on each line"),
        (&deep, "line 1, column \"name\""),
        ("id,name\r\n\r\n1,\"two\r\nlines\"\r\nx,y\r\n", "line 5, column \"id\""),
        ("id,nmae\n1,x\n", "line 1, column \"nmae\": unknown column"),
        ("name\nx\n", "line 2, column \"id\": the key is missing"),
        ("id,name\n1,a\n2,\"open\n3,c\n", "line 3: a quote opens here"),
        ("id,name\n1,a,b\n", "line 2: cell 3"),
        ("id,name\n1,a\n2", "line 3, column \"name\": the row ends"),
        ("id;price\n1;1.234\n", "line 2, column \"price\": \"1.234\" could be"),
        ("1,a\n2,b\n", "line 1: no header"),
    ] {
        let error = subject.stage(input).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert!(subject.rows().is_empty());
}

#[test]
fn a_partition_value_stays_inside_the_table() {
    let (warehouse, subject) = create(&orders());
    subject.merge("id,day\n1,../../x\n2,..\n3,/etc\n");
    let outside =
        |file: &&String| !file.starts_with("_catalog/") && !file.starts_with("db.db/t/day=");
    assert_eq!(files(warehouse.path()).iter().find(outside), None);
    assert_eq!(subject.rows()[0], r#"{"id":1,"name":null,"day":"../../x"}"#);
    let error = subject.stage(format!("id,day\n1,{}\n", "x".repeat(300))).unwrap_err();
    assert!(error.to_string().starts_with("line 2, column \"day\""), "{error}");
}

#[test]
fn a_blank_key_in_a_csv_is_missing_even_in_quotes() {
    let (_warehouse, subject) = create(&table("id string, name string"));
    for key in ["", " ", "\"\"", "\" \""] {
        let error = subject.stage(format!("id,name\n{key},first\n")).unwrap_err().to_string();
        assert!(error.starts_with("line 2, column \"id\": the key is missing"), "{error}");
    }
}

#[test]
fn a_title_is_taken_for_neither_the_header_nor_json() {
    let (_warehouse, subject) = create(&table("id int, name string"));
    for title in ["Name,,", "Name,March\nDraft", "ID,March\n,", "[Draft] users", "{Draft} users"] {
        subject.merge(format!("{title}\nid,name\n1,a\n"));
        assert_eq!(subject.rows(), [r#"{"id":1,"name":"a"}"#], "{title}");
    }
    // Rows above a second, wider header are no titles.
    let error = subject.stage("Name,,\nid\n2\nid,name\n3,c\n").unwrap_err().to_string();
    assert!(error.starts_with("line 4, column \"id\""), "{error}");
}

#[test]
fn the_deleted_flag_may_be_spelled_as_debezium_does() {
    let (_warehouse, subject) = create(&table("id int"));
    subject.merge("id\n1\n");
    subject.merge("{\"id\":1,\"__deleted\":\"true\"}\n{\"id\":2,\"__deleted\":\"false\"}");
    assert_eq!(subject.rows(), [r#"{"id":2}"#]);
}

#[test]
fn bytes_that_the_encoding_lacks_do_not_make_two_keys_one() {
    let table = table("id string");
    let mut options = InputOptions::default();
    options.encoding = Some("shift_jis".into());
    let mut merge = Merge::new(&table, &["id"], Spill::default()).unwrap();
    let error = merge.read(&b"id\na\x81\na\x82\n"[..], &options).unwrap_err().to_string();
    assert!(error.starts_with("line 2") && error.contains("Shift_JIS"), "{error}");
}

#[test]
fn a_padded_char_names_the_same_partition() {
    let table = table("id int").partitioned_by(Column::parse_list("p char(3)").unwrap());
    let (warehouse, subject) = create(&table);
    let mut merge = Merge::new(&table, &["id"], Spill::default()).unwrap();
    merge.upsert(&[1.into(), "a".into()]).unwrap();
    merge.upsert(&[2.into(), "a ".into()]).unwrap();
    let mut transaction = subject.begin();
    merge.apply(&mut transaction, |_| ()).unwrap();
    transaction.commit().unwrap();
    assert!(files(&warehouse.path().join("db.db/t")).iter().all(|file| file.starts_with("p=a  /")));
    assert_eq!(subject.rows(), [r#"{"id":1,"p":"a"}"#, r#"{"id":2,"p":"a"}"#]);
}

#[test]
fn a_tables_own_deleted_column_takes_the_flag() {
    let (_warehouse, subject) = create(&table("id int, __deleted boolean"));
    subject.merge("{\"id\":1,\"__deleted\":false}");
    assert_eq!(subject.rows(), [r#"{"id":1,"__deleted":false}"#]);
}
