//! Against real Hive, Apache ORC's C++ reader, S3, HDFS, and files that Hive wrote.
//! `scripts/suites/acid` sets them up.
#![cfg(feature = "sqlite")]

mod differential;
#[path = "../fixtures/mod.rs"]
mod fixtures;
mod hive;
mod hive_compaction;
mod public_files;
#[path = "../fixtures/random.rs"]
mod random;

use std::process::Command;

use braidstream_acid::*;
use fixtures::*;
use tempfile::TempDir;

fn variable(name: &str) -> String {
    let name = format!("BRAIDSTREAM_TEST_{name}");
    std::env::var(&name)
        .unwrap_or_else(|_| panic!("{name} is not set; run scripts/service-tests acid"))
}

#[cfg(any(feature = "s3", feature = "hdfs"))]
fn check_store(url: &str) {
    let home = TempDir::new().unwrap();
    let warehouse = format!("{url}/acid{}", std::process::id());
    let catalog = Catalog::embedded_at(home.path(), &warehouse).unwrap();
    check_transactions(&catalog, "db");
    assert_eq!(
        lines(
            &Snapshot::of_directory(&format!("{warehouse}/db.db/parts"), ValidWriteIds::all())
                .unwrap()
        )
        .len(),
        3
    );
    let subject = Subject { catalog: catalog.clone(), name: "db.parts".parse().unwrap() };
    let before = subject.rows();
    for kind in [Compaction::Minor, Compaction::Major] {
        assert!(catalog.compact(&subject.name, kind, &[]).unwrap().removed > 0);
        let bare =
            Snapshot::of_directory(&format!("{warehouse}/db.db/parts"), ValidWriteIds::all());
        assert_eq!([subject.rows(), lines(&bare.unwrap())], [before.clone(), before.clone()]);
    }

    // A file of several stripes, and of more than one part of an upload.
    let table = table("id int, s string")
        .with_property("orc.compress", "NONE")
        .with_property("orc.stripe.size", "1");
    let subject = Subject::create(&catalog, "db.large", &table);
    let rows: Vec<_> =
        (0..3000).map(|id| vec![id.into(), Value::Text(format!("{id:08}").repeat(1000))]).collect();
    let mut transaction = subject.begin();
    let mut coordinator = transaction.coordinator();
    coordinator.insert(&[], 0, &table.batch(&rows).unwrap()).unwrap();
    coordinator.close().unwrap();
    transaction.commit().unwrap();
    let found = catalog.read(&subject.name).unwrap().find(&["id"], &[vec![2500.into()]]).unwrap();
    assert!(found.len() == 1 && found[0].values == rows[2500]);
    assert!(catalog.read(&subject.name).unwrap().rows().map(|row| row.unwrap().values).eq(rows));
}

#[test]
#[cfg(feature = "s3")]
#[ignore = "needs MinIO"]
fn tables_live_in_s3() {
    check_store(&variable("S3"));
}

#[test]
#[cfg(feature = "hdfs")]
#[ignore = "needs HDFS"]
fn tables_live_in_hdfs() {
    check_store(&variable("HDFS"));
}

#[test]
#[ignore = "needs pyorc"]
fn the_cpp_reader_gets_every_type_and_agrees_with_the_statistics() {
    let warehouse = TempDir::new().unwrap();
    let catalog = Catalog::embedded(warehouse.path().to_str().unwrap()).unwrap();
    let mut random = fastrand::Rng::with_seed(3);
    let mut input = String::new();
    for id in 0..6000 {
        let (n, row) = (random.i32(..) >> random.u32(..32), EVERY_VALUE[random.usize(..3)]);
        let rest = row.split_once(',').unwrap().1.replace("-2147483648", &n.to_string());
        input += &format!("{{\"id\":{id},\"moment\":\"2024-01-01T00:00:00.{id:04}1Z\",{rest}\n");
    }
    let expected = warehouse.path().join("expected.jsonl");
    std::fs::write(&expected, &input).unwrap();

    for codec in ["zlib", "none", "snappy", "zstd"] {
        let table = table(&format!("{EVERY_TYPE}, moment timestamp with local time zone"));
        let table =
            table.with_property("orc.compress", codec).with_property("orc.stripe.size", "500000");
        Subject::create(&catalog, &format!("db.{codec}"), &table).merge(&input);
        let file =
            warehouse.path().join(format!("db.db/{codec}/delta_0000001_0000001_0000/bucket_00000"));
        let mut check = Command::new(variable("PYORC"));
        check.arg("tests/acid_services/check_orc.py").arg(file).arg(&expected).arg(codec);
        assert!(check.status().unwrap().success(), "{codec}");
    }
}
