//! Exports of real tools, and the options of a nightly job.

use super::*;

fn exports() -> (TempDir, Subject) {
    let columns = "id bigint, name string, total decimal(9,2), ok boolean, t timestamp, d date";
    create(&table(columns).partitioned_by(Column::parse_list("day string").unwrap()))
}

fn options(set: fn(&mut InputOptions)) -> InputOptions {
    let mut options = InputOptions::default();
    set(&mut options);
    options
}

#[test]
fn exports_load_with_the_right_values_or_are_refused() {
    let plain = InputOptions::default;
    let marked = || options(|it| it.null_marker = Some("\\N".into()));
    let debezium = || {
        options(|it| {
            (it.epoch_unit, it.ignored_columns) =
                (Some(EpochUnit::Milliseconds), vec!["__op".into()])
        })
    };
    let event = r#"{"id":1,"t":1709287200000,"d":19783,"__op":"c","__deleted":"false"}"#;
    for (input, options, expected) in [
        ("id,ok\n1,t\n", plain(), r#""ok":true"#),
        ("id,t\n1,2024-03-01 10:00:00 UTC\n", plain(), r#""t":"2024-03-01 10:00:00""#),
        (r#"{"id":"1","total":"2.5"}"#, plain(), r#"{"id":1,"name":null,"total":2.50"#),
        (event, debezium(), r#""t":"2024-03-01 10:00:00","d":"2024-03-01""#),
        ("id,t,__op\n1,1709287200000,c\n", debezium(), r#""t":"2024-03-01 10:00:00""#),
        (
            event,
            plain(),
            "column \"t\": the number \"1709287200000\" is no timestamp; name its epoch",
        ),
        ("id\tname\n1\t\"Best\" pen\n", plain(), r#""name":"\"Best\" pen""#),
        ("id,name,total\n1,\\N,\\N\n", marked(), r#""name":null,"total":null"#),
        ("id,name,total\n1,\"\\N\",\"\\N\"\n", marked(), r#""name":"\\N","total":null"#),
        ("id,name\n\\N,x\n", marked(), "the key is missing"),
        ("id,d\n1,2024-03-10T19:00:00-05:00\n", plain(), "with no time of day"),
    ] {
        let (_warehouse, subject) = exports();
        let found = subject.merge_with(input, &options).map(|_| subject.rows().concat());
        let found = found.unwrap_or_else(|error| error.to_string());
        assert!(found.contains(expected), "{input}: {found}");
    }
}

#[test]
fn a_header_without_the_key_stops_a_merge_that_sets_bad_rows_aside() {
    let (_warehouse, subject) = exports();
    let table = subject.catalog.table(&subject.name).unwrap();
    let mut merge = Merge::new(&table, &["id"], Spill::default()).unwrap();
    let read = merge.read_rejecting(&b"name\na\n"[..], &InputOptions::default(), |_, _| Ok(()));
    assert!(read.unwrap_err().to_string().contains("the key is missing"));
}

#[test]
fn every_row_of_the_input_and_every_row_removed_is_counted() {
    let (_warehouse, subject) = exports();
    subject.merge("id,day\n1,mon\n2,mon\n3,mon\n8,mon\n6,tue\n");
    let input = "id,day,__deleted\n4,mon,\n5,mon,\n,tue,true\n,wed,true\n7,thu,\n";
    let (_, summary) = subject.stage_with(&["day"], input, &InputOptions::default()).unwrap();
    let Summary { inserted, updated, deleted, absent, superseded, removed, .. } = summary;
    assert_eq!([inserted, updated, deleted, absent, superseded, removed], [1, 1, 1, 1, 1, 5]);
}

#[test]
fn a_partial_row_keeps_the_columns_that_it_omits() {
    let (_warehouse, subject) = create(&orders());
    subject.merge("id,name,day\n1,a,x\n2,b,x\n3,c,x\n4,d,x\n");
    let (partial, input) = (
        options(|it| it.partial = true),
        r#"{"id":1,"name":"A"}
           {"id":2,"day":"y"}
           {"id":3,"__deleted":true}
           {"id":3,"day":"y"}
           {"id":4,"name":null}
           {"id":5,"name":"e"}
           {"id":5,"day":"z"}"#,
    );
    subject.merge_with(input, &partial).unwrap();
    let expected = [
        r#"{"id":1,"name":"A","day":"x"}"#,
        r#"{"id":2,"name":"b","day":"y"}"#,
        r#"{"id":3,"name":null,"day":"y"}"#,
        r#"{"id":4,"name":null,"day":"x"}"#,
        r#"{"id":5,"name":"e","day":"z"}"#,
    ];
    assert_eq!(subject.rows(), expected);
    let error = subject.stage_with(&["day"], "day,id\nx,9\n", &partial).unwrap_err();
    assert!(error.to_string().contains("2 rows of the table have one key"), "{error}");
}

#[test]
fn a_csv_that_is_written_merges_back_to_the_same_rows() {
    let (_warehouse, subject) = create(&table(EVERY_TYPE));
    subject.merge(EVERY_VALUE.join("\n"));
    let (snapshot, mut csv) = (subject.catalog.read(&subject.name).unwrap(), Vec::new());
    snapshot.table().write_csv_header(false, &mut csv).unwrap();
    snapshot
        .rows()
        .for_each(|row| row.unwrap().write_csv(snapshot.table(), false, &mut csv).unwrap());
    subject.merge(csv);
    assert_eq!(subject.rows(), EVERY_VALUE);
}

/// `tests/fixtures/parquet/write.py` wrote these with pyarrow.
#[test]
#[cfg(feature = "parquet")]
fn parquet_gives_the_same_rows_as_json() {
    let file = |name: &str| fs::read(format!("tests/fixtures/parquet/{name}.parquet")).unwrap();
    let (_warehouse, subject) = create(&table(EVERY_TYPE));
    for name in ["snappy", "gzip-int96", "zstd"] {
        subject.merge(file(name));
        assert_eq!(subject.rows(), EVERY_VALUE, "{name}");
    }

    let (_warehouse, subject) = create(&table("id int, time timestamp, total decimal(9,2)"));
    let error = subject.stage(file("nanoseconds")).unwrap_err().to_string();
    assert!(error.starts_with("line 2, column \"total\""), "{error}");
    subject
        .merge_with(file("nanoseconds"), &options(|it| it.ignored_columns.push("total".into())))
        .unwrap();
    assert_eq!(
        subject.rows()[0],
        r#"{"id":1,"time":"1960-01-01 00:00:00.123456789","total":null}"#
    );
    let error = subject.stage(&file("snappy")[..500]).unwrap_err().to_string();
    assert!(error.starts_with("cannot read the input as Parquet"), "{error}");
}
