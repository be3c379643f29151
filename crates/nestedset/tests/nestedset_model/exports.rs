use braidstream_nestedset::{Columns, Pick, Table};

const DRAWING: &str = "|1| Café |4|\n    └── |2| Tea, green |3|\n";

fn draw(bytes: &[u8], columns: &Columns) -> Result<String, String> {
    let table = Table::from_export(bytes, columns, None).map_err(|error| error.to_string())?;
    Ok(table.into_tree().map_err(|report| report.to_string())?.to_string())
}

#[test]
fn every_form_gives_the_same_tree() {
    for export in [
        "id,parent_id,name,lft,rgt\n1,,Café,1,4\n2,1,\"Tea, green\",2,3\n",
        "\u{feff}Categories; March;;;\r\n;;;;\r\nID;Parent ID;Name;LFT;Rgt\r\n1;;Café;1;4\r\n;;;;\r\n2;1;Tea, green;2;3\r\n",
        "sep=\t\r[Draft]\rid\tparent\ttitle\tleft\tright\r1\t\\N\tCafé\t1.0\t4E+00\r2\t1.0\tTea, green\t 2 \t3",
        "category_id|name|lft|rgt\n1|Café|1|4\n2|Tea, green|2|3",
        "label,left,right\nCafé,1,4\n\"Tea, green\",2,3",
        r#"[{"id":1,"name":"Café","lft":1,"rgt":4},{"id":2,"parent_id":"1","name":"Tea, green","lft":"2","rgt":3.0}]"#,
        "{\"id\":1,\"name\":\"Café\",\"lft\":1,\"rgt\":4}\n\n{\"id\":2,\"name\":\"Tea, green\",\"lft\":2,\"rgt\":3}",
        r#"{"category":[{"id":1,"name":"Café","lft":1,"rgt":4},{"id":2,"name":"Tea, green","lft":2,"rgt":3}]}"#,
        r#"[{"id":1,"name":"Café","_lft":1,"_rgt":4,"children":[{"id":2,"name":"Tea, green","_lft":2,"_rgt":3,"children":[]}]}]"#,
        r#"[{"type":"header","version":"5.2.1"},{"type":"database","name":"shop"},
            {"type":"table","name":"user","database":"shop","data":[{"id":"1"}]},
            {"type":"table","name":"category","database":"shop","data":[
             {"id":"1","name":"Café","lft":"1","rgt":"4"},{"id":"2","name":"Tea, green","lft":"2","rgt":"3"}]}]"#,
        r#"[{"model":"auth.user","pk":1,"fields":{"name":"x"}},
            {"model":"shop.kind","pk":1,"fields":{"name":"Café","parent":null,"lft":1,"rght":4,"tree_id":1,"level":0}},
            {"model":"shop.kind","pk":2,"fields":{"name":"Tea, green","parent":1,"lft":2,"rght":3,"tree_id":1,"level":1}}]"#,
    ] {
        let plain = export.trim_start_matches('\u{feff}');
        let utf16 = [0xfeff].into_iter().chain(plain.encode_utf16()).flat_map(u16::to_le_bytes);
        let latin1 = plain.chars().map(|c| c as u8);
        for bytes in [export.into(), utf16.collect(), latin1.collect::<Vec<_>>()] {
            assert_eq!(draw(&bytes, &Columns::default()).as_deref(), Ok(DRAWING), "{export}");
        }
    }
}

#[test]
fn an_empty_table_is_an_empty_tree() {
    for export in ["[]", r#"{"category":[]}"#] {
        assert!(draw(export.as_bytes(), &Columns::default()).is_ok(), "{export}");
    }
}

#[test]
fn a_label_keeps_quotes_that_do_not_enclose_it() {
    let export = b"id\tlft\trgt\tname\n1\t1\t2\t\"Best\" pen\n";
    assert_eq!(draw(export, &Columns::default()).unwrap(), "|1| \"Best\" pen |2|\n");
}

#[test]
fn an_export_beyond_the_limit_is_refused_unread() {
    let export = vec![0; Table::MAX_EXPORT_BYTES as usize + 1];
    assert!(draw(&export, &Columns::default()).unwrap_err().contains("larger than 1 GiB"));
}

#[test]
fn thousands_may_be_grouped() {
    let report = crate::table("id;lft;rgt\n1;1.000;1 001").check();
    assert_eq!(report.to_string(), "node 1 (1000, 1001) starts the numbering at 1000, not 0 or 1");
}

#[test]
fn named_columns_override_recognised_ones() {
    let export = b"key,id,lo,hi,level,shop\na,1,1,2,senior,x\nb,1,1,2,junior,y";
    let mut columns = Columns::default();
    (columns.id, columns.left, columns.right) =
        (Some("key".into()), Some("lo".into()), Some("hi".into()));
    (columns.depth, columns.scope) = (Pick::Absent, Pick::Named(vec!["shop".into()]));
    assert_eq!(draw(export, &columns).unwrap(), "|1| a |2|\n|1| b |2|\n");
    columns.parent = Pick::Named("boss".into());
    assert!(draw(export, &columns).unwrap_err().contains("no column boss"));
}

#[test]
fn what_cannot_be_read_says_why() {
    for (export, reason) in [
        (" \n", "empty"),
        ("id,name\n1,a", "name those columns"),
        ("id,lft,rgt\n1,one,2", "row 1 (id 1): lft is \"one\""),
        ("id,lft,rgt\n1,1.5,2", "not a whole number"),
        ("id,lft,rgt,level\n1,1,2,senior", "no depth column"),
        ("id,name,lft,rgt\n1,a,b,1,2", "line 2 has more cells"),
        ("id,lft,rgt,lft\n1,1,2,3", "two columns"),
        ("name,parent_id,lft,rgt\na,,1,2", "name the id column"),
        ("id\tlft\trgt\tname\n1\t1\t2\t\"Best of\n2\t3\t9\tBooks\n", "line 2: a quote opens here"),
        ("[{\"id\":1,", "JSON is malformed"),
        (r#"{"error":"denied","details":[]}"#, "name the left column"),
        ("[1]", "other than objects"),
        (r#"{"a":[{"id":1,"lft":1,"rgt":2}],"b":[{"id":1,"lft":1,"rgt":2}]}"#, "name the table"),
        ("PK\x03\x04\0", "not text"),
    ] {
        let message = draw(export.as_bytes(), &Columns::default()).unwrap_err();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
#[ignore = "needs the public test data"]
fn the_public_trees_are_valid() {
    let data = std::path::PathBuf::from(std::env::var("BRAIDSTREAM_TEST_DATA").unwrap());
    for (name, expected) in [
        ("product-taxonomy-shape.csv", "5595 nodes, 21 roots"),
        ("mptt-categories.json", "10 nodes, 1 root"),
    ] {
        let export = std::fs::read_to_string(data.join("nested-set").join(name)).unwrap();
        assert_eq!(crate::table(&export).check().to_string(), expected);
    }
}
#[test]
fn a_label_in_utf_16_may_hold_the_replacement_character() {
    let export = "\u{feff}name,lft,rgt\nCaf\u{fffd},1,2\n".encode_utf16();
    let bytes: Vec<_> = export.flat_map(u16::to_le_bytes).collect();
    assert_eq!(draw(&bytes, &Columns::default()).unwrap(), "|1| Caf\u{fffd} |2|\n");
}
