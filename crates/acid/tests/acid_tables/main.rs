//! Tables on the embedded catalog, which needs no service.
#![cfg(feature = "sqlite")]

mod compaction;
mod coordinator;
#[path = "../fixtures/mod.rs"]
mod fixtures;
mod foreign;
mod inputs;
mod merges;
#[allow(dead_code, reason = "the tests with Hive use the rest")]
#[path = "../fixtures/random.rs"]
mod random;
mod searches;

use std::fs;
use std::path::Path;

use braidstream_acid::*;
use fixtures::*;
use tempfile::TempDir;

/// The table `db.t`, in a warehouse of its own.
fn create(table: &Table) -> (TempDir, Subject) {
    let warehouse = TempDir::new().unwrap();
    let subject = Subject::create(&embedded(warehouse.path()), "db.t", table);
    (warehouse, subject)
}

fn embedded(warehouse: &Path) -> Catalog {
    Catalog::embedded(warehouse.to_str().unwrap()).unwrap()
}

/// The table `db.t`, without its catalog.
fn bare(warehouse: &TempDir) -> Snapshot {
    let directory = warehouse.path().join("db.db/t");
    Snapshot::of_directory(directory.to_str().unwrap(), ValidWriteIds::all()).unwrap()
}

fn copy_of(fixture: &str) -> TempDir {
    let (stored, warehouse) = (Path::new("tests/fixtures").join(fixture), TempDir::new().unwrap());
    for file in files(&stored) {
        fs::create_dir_all(warehouse.path().join(&file).parent().unwrap()).unwrap();
        fs::copy(stored.join(&file), warehouse.path().join(&file)).unwrap();
    }
    warehouse
}

fn files(directory: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        match entry.path().is_dir() {
            true => {
                found.extend(files(&entry.path()).iter().map(|below| format!("{name}/{below}")))
            }
            false => found.push(name),
        }
    }
    found.sort();
    found
}

#[test]
fn transactions_are_atomic_isolated_and_exclusive() {
    let warehouse = TempDir::new().unwrap();
    check_transactions(&embedded(&warehouse.path().join("100%25 new")), "db");
}

#[test]
fn every_type_comes_back_under_every_codec() {
    for codec in ["ZLIB", "NONE", "SNAPPY", "ZSTD"] {
        let (_warehouse, subject) = create(&table(EVERY_TYPE).with_property("orc.compress", codec));
        subject.merge(EVERY_VALUE.join("\n"));
        assert_eq!(subject.rows(), EVERY_VALUE, "{codec}");
    }
}

#[test]
fn integers_of_every_pattern_come_back_across_stripes() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut numbers: Vec<i64> = Vec::new();
    while numbers.len() < 20_000 {
        let (mut next, step) =
            (random.i64(..) >> random.u32(..64), random.i64(..) >> random.u32(..64));
        let (pattern, length) = (random.u8(..4), if random.bool() { 12 } else { 700 });
        for _ in 0..random.usize(1..length) {
            numbers.push(next);
            next = match pattern {
                0 => next,
                1 => next.wrapping_add(step),
                2 => next.saturating_add(step / random.i64(1..9) * random.i64(0..2)),
                _ => random.i64(..) & step,
            };
        }
    }
    let row = |&n: &i64| {
        let text = if n % 7 == 0 { Value::Null } else { Value::Text((n % 90).to_string()) };
        vec![n.into(), (n >> 32).into(), (n >> 56).into(), Value::Boolean(n < 0), text]
    };
    let rows: Vec<_> = numbers.iter().map(row).collect();
    let table = table("a bigint, b int, c tinyint, d boolean, e string")
        .with_property("orc.stripe.size", "300000");
    let (_warehouse, subject) = create(&table);
    let mut transaction = subject.begin();
    let mut coordinator = transaction.coordinator();
    coordinator.insert(&[], 0, &table.batch(&rows).unwrap()).unwrap();
    coordinator.close().unwrap();
    transaction.commit().unwrap();
    let snapshot = subject.catalog.read(&subject.name).unwrap();
    assert!(snapshot.rows().map(|row| row.unwrap().values).eq(rows));
}

#[test]
fn a_bare_directory_is_read_under_the_write_ids_given() {
    let (warehouse, subject) = create(&orders());
    subject.merge("id,name,day\n1,old,a/b\n");
    subject.merge("id,name,day\n1,new,\n");
    let directory = warehouse.path().join("db.db/t");
    let read = |valid| lines(&Snapshot::of_directory(directory.to_str().unwrap(), valid).unwrap());
    assert_eq!(read(ValidWriteIds::all()), [r#"{"id":1,"name":"new","day":null}"#]);
    assert_eq!(read(ValidWriteIds::new(2, [], [2])), [r#"{"id":1,"name":"old","day":"a/b"}"#]);
}

#[test]
fn a_damaged_file_is_named() {
    let (warehouse, subject) = create(&table("id int"));
    subject.merge("id\n1\n");
    let file = warehouse.path().join("db.db/t/delta_0000001_0000001_0000/bucket_00000");
    let whole = fs::read(&file).unwrap();
    let type_within_itself =
        b"ORC\x22\x08\x08\x0c\x12\x01\0\x1a\x01a\x08\x0a\x10\0\x28\0\x82\xf4\x03\x03ORC\x0d";
    let blocks_of_terabytes = b"ORC\x04\0\0\x10a\x08\x05\x10\x04\x18\x80\x80\x80\x80\x80\x80\x10\x28\0\x82\xf4\x03\x03ORC\x15";
    for damaged in [&whole[..whole.len() - 9], type_within_itself, blocks_of_terabytes] {
        fs::write(&file, damaged).unwrap();
        let error = subject.stage("id\n1\n").unwrap_err();
        assert!(
            matches!(&error, Error::Unreadable { file, .. } if file.ends_with("bucket_00000")),
            "{error}"
        );
    }
}

#[test]
fn a_table_is_not_created_over_files_or_with_what_hive_cannot_match() {
    let (warehouse, subject) = create(&table("id int"));
    fs::create_dir(warehouse.path().join("db.db/old")).unwrap();
    fs::write(warehouse.path().join("db.db/old/000000_0"), "x").unwrap();
    for (table, message) in [
        (table("id int"), "already holds files"),
        (table("t timestamp").bucketed_by(&["t"], 2, BucketHash::V2).unwrap(), "no stable hash"),
        (table("id int").partitioned_by(Column::parse_list("id int").unwrap()), "twice"),
    ] {
        let error = subject.catalog.create_table(&"db.old".parse().unwrap(), &table).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
    assert!("../x.y".parse::<TableName>().is_err());
}

#[test]
fn a_warehouse_of_format_1_still_works_and_a_newer_one_is_refused() {
    let warehouse = copy_of("warehouse-1");
    let subject = Subject { catalog: embedded(warehouse.path()), name: "db.t".parse().unwrap() };
    subject.merge("id,name,day\n3,three,x\n");
    assert_eq!(
        subject.rows(),
        [r#"{"id":1,"name":"uno","day":"x"}"#, r#"{"id":3,"name":"three","day":"x"}"#]
    );

    let catalog =
        rusqlite::Connection::open(warehouse.path().join("_catalog/catalog.sqlite")).unwrap();
    catalog.pragma_update(None, "user_version", 3).unwrap();
    assert!(format!("{:?}", subject.catalog.read(&subject.name).unwrap_err()).contains("format 3"));
}

#[test]
fn a_directory_above_a_table_is_refused() {
    let (warehouse, subject) = create(&orders());
    subject.merge("id,day\n1,x\n");
    for directory in [warehouse.path().join("db.db"), warehouse.path().to_owned()] {
        let read = Snapshot::of_directory(directory.to_str().unwrap(), ValidWriteIds::all());
        let error = read.unwrap_err().to_string();
        assert!(error.contains("holds delta_0000001_0000001_0000, so this is not one"), "{error}");
    }
}

#[test]
fn an_empty_bucket_file_is_damage_unless_hive_leaves_such_files() {
    for (layer, files, is_damage) in [
        ("delta_0000002_0000002_0000", &["bucket_00000"][..], true),
        ("delete_delta_0000002_0000002_0000", &["bucket_00000"][..], true),
        ("delta_0000002_0000002", &["bucket_00000", "bucket_00000_flush_length"][..], false),
        ("delta_0000002_0000009", &["bucket_00000"][..], false),
        ("base_0000002", &["bucket_00000"][..], false),
    ] {
        let (warehouse, subject) = create(&table("id int"));
        subject.merge("id\n1\n");
        let directory = warehouse.path().join("db.db/t");
        fs::create_dir(directory.join(layer)).unwrap();
        for file in files {
            fs::write(directory.join(layer).join(file), "").unwrap();
        }
        let read = Snapshot::of_directory(directory.to_str().unwrap(), ValidWriteIds::all());
        assert_eq!(read.is_err(), is_damage, "{layer}");
        if let Err(error) = read {
            assert!(error.to_string().contains(&format!("{layer}/bucket_00000: it is empty")));
        }
    }
}
