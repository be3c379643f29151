//! Hive 4.1's metastore and query engine, and Hive 3.1's metastore.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use super::*;

pub(crate) fn metastore(release: &str) -> Catalog {
    Catalog::metastore(&variable(release)).unwrap()
}

/// Hive's rows, sorted, with `|` between cells.
pub(crate) fn sql(statement: &str) -> Vec<String> {
    let mut hive = TcpStream::connect(variable("HIVE_SQL")).unwrap();
    writeln!(hive, "{statement}").unwrap();
    let mut answer = String::new();
    hive.read_to_string(&mut answer).unwrap();
    let rows = answer.strip_suffix("OK\n").unwrap_or_else(|| panic!("{statement}: {answer}"));
    let mut rows: Vec<_> = rows.lines().map(|row| row.replace('\t', "|")).collect();
    rows.sort();
    rows
}

#[test]
#[ignore = "needs Hive"]
fn transactions_work_on_a_metastore_of_release_3() {
    check_transactions(&metastore("HIVE3"), "txns");
}

#[test]
#[ignore = "needs Hive"]
fn transactions_work_on_a_metastore_of_release_4_and_hive_reads_them() {
    check_transactions(&metastore("HIVE4"), "txns");
    for table in ["parts", "plain"] {
        assert_eq!(
            sql(&format!("select * from txns.{table}")),
            ["1|moved|y", "2|b|../é %", "5|once|x"]
        );
    }
}

#[test]
#[ignore = "needs Hive"]
fn hive_reads_many_stripes_of_changes_in_both_of_its_readers() {
    let table = orders().with_property("orc.stripe.size", "1");
    let subject = Subject::create(&metastore("HIVE4"), "ours.large", &table);
    let csv = |ids: &mut dyn Iterator<Item = i64>, rest: &str| -> String {
        let rows: String = ids.map(|id| format!("{id},{},{rest}\n", id % 2)).collect();
        format!("id,day,name,__deleted\n{rows}")
    };
    subject.merge(csv(&mut (0..15_000), "old,"));
    subject.merge(csv(&mut (0..15_000).rev().filter(|id| id % 5 < 2), "new,"));
    subject.merge(csv(&mut (0..15_000).filter(|id| id % 5 % 2 == 0), ",true"));
    let open = subject.stage(csv(&mut (0..10), "uncommitted,")).unwrap();

    let row = |id| format!("{id}|{}|{}", if id % 5 == 1 { "new" } else { "old" }, id % 2);
    let mut expected: Vec<_> = (0..15_000).filter(|id| id % 5 % 2 == 1).map(row).collect();
    expected.sort();
    assert!(sql("select * from ours.large") == expected);
    // A job, unlike a plain fetch, uses the vectorised reader, which trusts the key index.
    assert!(sql("select * from ours.large sort by id") == expected);
    assert_eq!(sql("select name from ours.large where id = 14001"), ["new"]);
    open.abort().unwrap();
}

#[test]
#[ignore = "needs Hive"]
fn hive_reads_every_type_and_we_read_its_copy() {
    let catalog = metastore("HIVE4");
    Subject::create(&catalog, "ours.types", &table(EVERY_TYPE)).merge(EVERY_VALUE.join("\n"));
    let first = "select flag, tiny, small, n, f, d, money, s, v, c, hex(bytes), `day`, `time`, tags, scores, place \
                 from ours.types where id = 1";
    let expected = "true|-128|-32768|-2147483648|0.1|-1.0E300|-9999999999999999999999999999999999.9999|é\"|强大的引擎|a  |\
                    00FF|0001-01-01|1960-02-29 01:02:03.456789|[\"a\",null,\"\"]|{\"x\":[1,null],\"y\":null}|\
                    {\"x\":1.5,\"inner_list\":[{\"y\":\"2024-02-29\"},null,{\"y\":null}]}";
    assert_eq!(sql(first), [expected]);

    let copy = Subject::create(&catalog, "ours.copy", &table(EVERY_TYPE));
    sql("insert into ours.copy select * from ours.types");
    assert_eq!(copy.rows(), EVERY_VALUE);
}

#[test]
#[ignore = "needs Hive"]
fn we_and_hive_take_turns_on_its_tables() {
    sql("create database theirs");
    for (name, shape) in [
        (
            "parts",
            "(id bigint, name string) partitioned by (p string) clustered by (id) into 3 buckets",
        ),
        ("plain", "(id bigint, name string, p string)"),
    ] {
        let name = format!("theirs.{name}");
        sql(&format!(
            "create table {name} {shape} stored as orc tblproperties ('transactional'='true')"
        ));
        let subject = Subject { catalog: metastore("HIVE4"), name: name.parse().unwrap() };
        sql(&format!(
            "insert into {name} values (1,'hive','a/b'), (2,'hive','a/b'), (3,'hive','a/b')"
        ));
        subject
            .merge("id,name,p,__deleted\n1,us,a/b,\n2,,,true\n4,us,a/b,\n5,us,a/b,\n6,us,a/b,\n");
        assert_eq!(sql(&format!("select count(*) from {name}")), ["5"], "stale statistics");
        sql(&format!("update {name} set name = 'both' where id in (4, 5)"));
        subject.merge("id,name,p\n5,us again,c\n");
        sql(&format!("delete from {name} where id = 6"));

        let expected = ["1|us|a/b", "3|hive|a/b", "4|both|a/b", "5|us again|c"];
        assert_eq!(sql(&format!("select * from {name}")), expected);
        let snapshot = subject.catalog.read(&subject.name).unwrap();
        let mut ours: Vec<_> = (snapshot.rows().map(Result::unwrap))
            .map(|Row { id, values, .. }| {
                let (RowId { write_id, bucket_property, row }, [Value::Integer(key), Value::Text(name), _]) = (id, &values[..]) else {
                    panic!("{values:?}")
                };
                format!(r#"{key}|{name}|{{"writeid":{write_id},"bucketid":{bucket_property},"rowid":{row}}}"#)
            })
            .collect();
        ours.sort();
        assert_eq!(ours, sql(&format!("select id, name, row__id from {name}")));
    }

    sql("insert overwrite table theirs.plain values (7, 'base', ''), (8, 'base', '')");
    let subject = Subject { catalog: metastore("HIVE4"), name: "theirs.plain".parse().unwrap() };
    subject.merge("id,__deleted\n7,true\n");
    assert_eq!(subject.rows(), [r#"{"id":8,"name":"base","p":""}"#]);
    assert_eq!(sql("select id from theirs.plain"), ["8"]);
}

#[test]
#[ignore = "needs Hive"]
fn a_converted_and_altered_table_keeps_its_original_rows() {
    sql("create database old");
    sql("create table old.t (id int, name string) stored as orc");
    sql("insert into old.t values (1, 'a'), (2, 'b')");
    sql("insert into old.t values (3, 'c'), (4, 'd')");
    let subject = Subject { catalog: metastore("HIVE4"), name: "old.t".parse().unwrap() };
    assert!(
        subject
            .catalog
            .begin(&subject.name)
            .unwrap_err()
            .to_string()
            .contains("not a full ACID table")
    );
    sql("alter table old.t set tblproperties ('EXTERNAL'='false', 'transactional'='true')");
    sql("alter table old.t add columns (extra int)");
    subject.merge("id,name,extra,__deleted\n2,,,true\n3,C,7,\n");
    assert_eq!(sql("select * from old.t"), ["1|a|NULL", "3|C|7", "4|d|NULL"]);
    assert_eq!(subject.rows()[0], r#"{"id":1,"name":"a","extra":null}"#);
}

#[test]
#[ignore = "needs Hive"]
fn hive_seeks_by_our_row_index() {
    let subject = Subject::create(&metastore("HIVE4"), "ours.indexed", &table(EVERY_TYPE));
    let row =
        |id: usize| format!("{{\"id\":{id},{}", EVERY_VALUE[id % 7 % 3].split_once(',').unwrap().1);
    subject.merge((0..9000).map(row).collect::<Vec<_>>().join("\n"));
    let columns = "flag, tiny, small, n, f, d, money, s, v, c, hex(bytes), `day`, `time`, tags, scores, place";
    let select =
        |ids| sql(&format!("select {columns} from ours.indexed where id in ({ids}) sort by n"));
    assert_eq!(select("3073, 5125, 8997"), select("0, 1, 2"));
}

#[test]
#[ignore = "needs Hive"]
fn altered_columns_and_odd_fields_are_read_as_hive_reads_them() {
    sql("create database altered");
    let create = |name: &str, columns: &str| {
        sql(&format!(
            "create table altered.{name} ({columns}) stored as orc tblproperties ('transactional'='true')"
        ));
        Subject { catalog: metastore("HIVE4"), name: format!("altered.{name}").parse().unwrap() }
    };
    let subject = create(
        "t",
        "a struct<lat:double,lon:double>, b struct<a:string,b:string>, c decimal(9,2), d int, e struct<a:int>",
    );
    sql(
        "insert into altered.t select named_struct('lat', 1d, 'lon', 2d), named_struct('a', 'A', 'b', 'B'), 1.25, 7, named_struct('a', 1)",
    );
    for change in [
        "a a struct<lon:double,lat:double>",
        "b b struct<b:string,c:string>",
        "c c decimal(12,4)",
        "d id double",
        "e e struct<a:int,b:string>",
    ] {
        sql(&format!("alter table altered.t change {change}"));
    }
    let expected = r#"{"a":{"lon":2.0,"lat":1.0},"b":{"b":"B","c":null},"c":1.2500,"id":7.0,"e":{"a":1,"b":null}}"#;
    assert_eq!(subject.rows(), [expected]);
    assert_eq!(subject.merge_with("id\n7\n", &InputOptions::default()).unwrap().updated, 1);

    let subject = create("odd", "id int, s struct<`a b`:int,camelCase:int>");
    assert!(subject.rows().is_empty());
    subject.merge(r#"{"id":1,"s":{"a b":2,"camelCase":3}}"#);
    assert_eq!(sql("select s from altered.odd"), [r#"{"a b":2,"camelCase":3}"#]);
}

#[test]
#[ignore = "needs Hive"]
fn partitions_are_named_as_hive_names_them_and_other_spellings_still_merge() {
    sql("create database spelled");
    sql(
        "create table spelled.t (id int) partitioned by (p decimal(5,2), c char(4)) stored as orc \
         tblproperties ('transactional'='true')",
    );
    let subject = Subject { catalog: metastore("HIVE4"), name: "spelled.t".parse().unwrap() };
    subject.merge("id,p,c\n1,1.50,ab\n");
    sql("insert into spelled.t select 2, 1.50, cast('ab' as char(4))");
    sql("update spelled.t set id = 5 where id = 1");
    subject.merge("id,p,c\n1,1.50,ab\n");
    assert_eq!(sql("show partitions spelled.t"), ["p=1.5/c=ab  "]);
    assert_eq!(sql("select id from spelled.t"), ["1", "2", "5"]);

    sql("create table spelled.twins (id int) partitioned by (p string) stored as orc \
         tblproperties ('transactional'='true')");
    let subject = Subject { name: "spelled.twins".parse().unwrap(), ..subject };
    subject.merge("id,p\n1,1.50\n2,1.5\n3,1.50\n4,1.5\n");
    sql("alter table spelled.twins partition column (p decimal(5,2))");
    subject.merge("id,p,__deleted\n1,,true\n4,1.5,\n5,1.50,\n");
    assert_eq!(sql("select id from spelled.twins"), ["2", "3", "4", "5"]);
    let error =
        subject.begin().coordinator().delete(&[Value::Decimal(150)], &[], None).unwrap_err();
    assert!(error.to_string().contains("have the same values"), "{error}");
}

#[test]
#[ignore = "needs Hive"]
fn our_hashes_are_hives() {
    for (kind, text) in [
        ("decimal(9,2)", "1.50"),
        ("decimal(9,2)", "1200"),
        ("decimal(9,2)", "0"),
        ("decimal(9,2)", "-1.28"),
        ("decimal(38,4)", "-123456789012345678901234567890.1234"),
        ("char(5)", "é"),
        ("double", "-0.5"),
    ] {
        let cast = format!("cast('{text}' as {kind})");
        let kind: Type = kind.parse().unwrap();
        let value = kind.parse_value(text).unwrap();
        let [v1, v2] = [BucketHash::V1, BucketHash::V2].map(|hash| hash.of([(&kind, &value)]));
        assert_eq!(
            sql(&format!("select hash({cast}), murmur_hash({cast})")),
            [format!("{v1}|{v2}")],
            "{cast}"
        );
    }
}

#[test]
#[ignore = "needs Hive"]
fn a_heartbeat_learns_that_the_transaction_was_aborted() {
    let catalog = metastore("HIVE4").with_heartbeat(Duration::from_millis(200));
    let subject = Subject::create(&catalog, "ours.beats", &table("id int"));
    let mut transaction = subject.stage("id\n1\n").unwrap();
    let locks = sql("show locks");
    let lock =
        locks.iter().find(|lock| lock.contains("|beats|") && lock.contains("EXCL_WRITE")).unwrap();
    sql(&format!("abort transactions {}", lock.split('|').nth(7).unwrap()));

    let deadline = Instant::now() + Duration::from_secs(120);
    while transaction.coordinator().flush().is_ok() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(matches!(transaction.commit(), Err(Error::Aborted(_))));
    assert!(subject.rows().is_empty());
}
