//! Hive reads what we compact, and compacts what we write.

use std::path::Path;

use super::hive::{metastore, sql};
use super::*;

const COLUMNS: &str = "id bigint, name string";

fn bucketed() -> Table {
    table(COLUMNS).bucketed_by(&["id"], 2, BucketHash::V2).unwrap()
}

/// Write `n` renames and deletes some of 5,000 rows, which are not in the order of their keys.
fn change(subject: &Subject, n: i64) {
    let ids = (0..5000).map(|id| id * 7 % 5000).filter(|id| id % n == 0);
    let rows: String = ids.map(|id| format!("{id},v{n},{}\n", n > 1 && id % 7 == n)).collect();
    subject.merge(format!("id,name,__deleted\n{rows}"));
}

fn cells(subject: &Subject) -> Vec<String> {
    let cells =
        |row: &String| row.replace(r#"{"id":"#, "").replace(r#","name":""#, "|").replace("\"}", "");
    let mut rows: Vec<_> = subject.rows().iter().map(cells).collect();
    rows.sort();
    rows
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-rT").args([from, to]).status().unwrap().success());
}

#[test]
#[ignore = "needs Hive"]
fn hive_3_and_4_read_our_compactions() {
    let warehouse = TempDir::new().unwrap();
    let ours = Subject::create(
        &Catalog::embedded(warehouse.path().to_str().unwrap()).unwrap(),
        "db.t",
        &bucketed(),
    );
    let (mut directories, mut expected) = (Vec::new(), String::new());
    change(&ours, 1);
    for (stage, kind) in (1..).zip([Compaction::Minor, Compaction::Major, Compaction::Minor]) {
        change(&ours, 2 * stage);
        change(&ours, 2 * stage + 1);
        assert_eq!(ours.catalog.compact(&ours.name, kind, &[]).unwrap().partitions, 1);

        let theirs =
            Subject::create(&metastore("HIVE4"), &format!("compacted.t{stage}"), &bucketed());
        (0..=2 * stage).for_each(|_| theirs.begin().commit().unwrap());
        let location = theirs.catalog.location(&theirs.name).unwrap().replace("file:", "");
        copy(&warehouse.path().join("db.db/t"), Path::new(&location));
        for order in ["", "sort by id"] {
            assert!(
                sql(&format!("select * from {} {order}", theirs.name)) == cells(&ours),
                "{stage}"
            );
        }
        directories.push(location);
        expected += &(cells(&ours).join("\n") + "\n\n");
    }

    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "--add-opens=java.base/java.net=ALL-UNNAMED"]);
    java.args(["-cp", &variable("HIVE3_CLASSPATH"), "Hive3Reader"]);
    let output = java.args(["id,name", "bigint:string"]).args(directories).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap();
    let sorted = printed.split_terminator("\n\n").map(|table| {
        let mut rows: Vec<_> = (table.lines())
            .filter_map(|line| Some(line.strip_prefix('{')?.strip_suffix('}')?.replace(", ", "|")))
            .collect();
        rows.sort();
        rows.join("\n") + "\n\n"
    });
    assert!(sorted.collect::<String>() == expected);
}

#[test]
#[ignore = "needs Hive"]
fn a_metastore_queues_the_compaction_and_hive_does_it() {
    let subject = Subject::create(&metastore("HIVE4"), "queued.t", &bucketed());
    let directory = subject.catalog.location(&subject.name).unwrap().replace("file:", "");
    change(&subject, 1);
    for (n, kind, layer) in [
        (2, Compaction::Minor, "delta_0000001_0000002_v"),
        (3, Compaction::Major, "base_0000003_v"),
    ] {
        change(&subject, n);
        let (before, name) = (subject.rows(), &subject.name);
        let queued = subject.catalog.compact(name, kind, &[]).unwrap().queued;
        assert_eq!(
            subject.catalog.compact(name, kind, &[]).unwrap().queued,
            queued,
            "it is queued once"
        );
        sql("work");
        let mut names = Path::new(&directory).read_dir().unwrap().map(|e| e.unwrap().file_name());
        assert!(
            names.any(|it| it.to_str().unwrap().starts_with(layer)),
            "{:?}",
            sql("show compactions")
        );
        assert!(subject.rows() == before);
    }
    change(&subject, 4);
    assert!(sql("select * from queued.t") == cells(&subject));

    let subject = Subject::create(&metastore("HIVE3"), "queued.parts", &orders());
    subject.merge("id,day\n1,a/b\n2,c\n3,d\n");
    let chosen = [("day", "a/b"), ("day", "d")];
    assert_eq!(
        subject.catalog.compact(&subject.name, Compaction::Major, &chosen).unwrap().queued.len(),
        2
    );
}
