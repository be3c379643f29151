use super::*;

const FEW_DELTAS: &str = "compactorthreshold.hive.compactor.delta.num.threshold";

/// The directories in the table `db.t` or in one of its partitions.
fn layers(warehouse: &TempDir, partition: &str) -> Vec<String> {
    let files = files(&warehouse.path().join("db.db/t").join(partition));
    let mut layers: Vec<_> =
        files.iter().map(|f| f.split('/').next().unwrap().to_owned()).collect();
    layers.dedup();
    layers
}

fn rows_with_ids(snapshot: &Snapshot) -> Vec<Row> {
    let mut rows: Vec<_> = snapshot.rows().map(Result::unwrap).collect();
    rows.sort_by_key(|row| format!("{row:?}"));
    rows
}

impl Subject {
    fn compact(&self, kind: Compaction) -> Compacted {
        self.catalog.compact(&self.name, kind, &[]).unwrap()
    }

    fn read(&self) -> Snapshot {
        self.catalog.read(&self.name).unwrap()
    }
}

/// Three writes to `day=x`, of which the last two delete.
fn changed_orders() -> (TempDir, Subject) {
    let (warehouse, subject) = create(&orders());
    subject.merge("id,name,day\n1,a,x\n2,b,x\n3,c,x\n4,d,y\n");
    subject.merge("id,name,day,__deleted\n1,A,x,\n2,,,true\n");
    subject.merge("id,name,day\n1,AA,x\n5,e,x\n");
    (warehouse, subject)
}

#[test]
fn both_kinds_keep_the_rows_and_their_identifiers() {
    let (warehouse, subject) = changed_orders();
    let before = rows_with_ids(&subject.read());
    for (kind, partitions, expected) in [
        (Compaction::Minor, 1, &["delete_delta_0000001_0000003", "delta_0000001_0000003"][..]),
        (Compaction::Major, 2, &["base_0000003"]),
    ] {
        assert_eq!(subject.compact(kind).partitions, partitions);
        assert_eq!(layers(&warehouse, "day=x"), expected);
        assert_eq!(rows_with_ids(&subject.read()), before);
        assert_eq!(rows_with_ids(&bare(&warehouse)), before);
        assert_eq!(subject.compact(kind), Compacted::default(), "nothing is left to do");
    }
    subject.merge("id,__deleted\n1,true\n3,true\n4,true\n5,true\n");
    subject.catalog.compact(&subject.name, Compaction::Major, &[("day", "y")]).unwrap();
    assert_eq!((layers(&warehouse, "day=x").len(), layers(&warehouse, "day=y").len()), (2, 1));
    assert!(subject.rows().is_empty());
}

#[test]
fn every_type_survives() {
    let (_warehouse, subject) = create(&table(EVERY_TYPE));
    EVERY_VALUE.iter().for_each(|row| subject.merge(row));
    for kind in [Compaction::Minor, Compaction::Major] {
        assert_eq!(subject.compact(kind).partitions, 1);
        assert_eq!(subject.rows(), EVERY_VALUE);
    }
}

#[test]
fn the_cleaner_waits_for_each_reader() {
    let (warehouse, subject) = changed_orders();
    let (first, expected) = (subject.read(), subject.rows());
    assert_eq!(subject.compact(Compaction::Minor).kept, 5);
    let second = subject.read();
    assert_eq!(subject.compact(Compaction::Major).kept, 8);
    assert_eq!(lines(&first), expected);
    drop(first);

    let cleaned = subject.compact(Compaction::Major);
    assert_eq!((cleaned.removed, cleaned.kept), (5, 3));
    assert_eq!(lines(&second), expected);
    drop(second);
    subject.merge("id,day\n9,y\n");
    assert_eq!(layers(&warehouse, "day=x"), ["base_0000003"], "a merge cleans too");
}

#[test]
fn a_merge_that_began_before_a_compaction_commits_after_it() {
    for kind in [Compaction::Minor, Compaction::Major] {
        let (_warehouse, subject) = changed_orders();
        let open = subject.stage("id,name,day,__deleted\n1,late,x,\n3,,,true\n4,,,true\n").unwrap();
        assert!(subject.compact(kind).partitions > 0);
        open.commit().unwrap();
        let expected = [r#"{"id":1,"name":"late","day":"x"}"#, r#"{"id":5,"name":"e","day":"x"}"#];
        assert_eq!(subject.rows(), expected);
    }
}

#[test]
fn half_a_compaction_is_read_by_nobody_and_undone_by_the_next() {
    for (mark, layer) in
        [("0000000_0000003", "base_0000003"), ("0000001_0000003", "delta_0000001_0000003")]
    {
        let (warehouse, subject) = changed_orders();
        let (expected, partition) = (subject.rows(), warehouse.path().join("db.db/t/day=x"));
        fs::create_dir(partition.join(format!("_unfinished_{mark}"))).unwrap();
        fs::create_dir(partition.join(layer)).unwrap();
        fs::write(partition.join(layer).join("bucket_00007"), "half").unwrap();
        assert_eq!(subject.rows(), expected);
        assert_eq!(lines(&bare(&warehouse)), expected);
        subject.compact(Compaction::Major);
        assert_eq!(layers(&warehouse, "day=x"), ["base_0000003"]);
        assert_eq!(lines(&bare(&warehouse)), expected);
    }
}

#[test]
fn merges_compact_by_themselves_beside_readers_and_compactors() {
    let (warehouse, subject) = create(&table("id int, n int").with_property(FEW_DELTAS, "4"));
    let rows =
        |ids: std::ops::Range<u32>, n| ids.map(|id| format!("{id},{n}\n")).collect::<String>();
    subject.merge(format!("id,n\n{}", rows(0..200, 0)));
    let mut seen = Vec::new();
    for round in 1..20 {
        subject.merge(format!("id,n\n{}", rows(0..3, round)));
        seen.extend(layers(&warehouse, ""));
        assert!(layers(&warehouse, "").len() <= 7, "{:?}", layers(&warehouse, ""));
    }
    assert!(
        seen.contains(&"delta_0000002_0000004".into())
            && seen.iter().any(|l| l.starts_with("base"))
    );

    std::thread::scope(|scope| {
        let writer = scope
            .spawn(|| (20..40).for_each(|n| subject.merge(format!("id,n\n{}", rows(0..3, n)))));
        scope.spawn(|| {
            (0..10)
                .for_each(|n| drop(subject.compact([Compaction::Minor, Compaction::Major][n % 2])))
        });
        while !writer.is_finished() {
            assert_eq!(subject.rows().len(), 200);
        }
    });
    assert_eq!(subject.rows()[0], r#"{"id":0,"n":39}"#);
}

#[test]
fn a_table_or_a_catalog_may_ask_not_to_be_compacted() {
    let table = table("id int").with_property(FEW_DELTAS, "2");
    for (table, enabled) in
        [(table.clone().with_property("no_auto_compaction", "TRUE"), true), (table, false)]
    {
        let (warehouse, mut subject) = create(&table);
        subject.catalog = subject.catalog.with_auto_compaction(enabled);
        (0..3).for_each(|id| subject.merge(format!("id\n{id}\n")));
        assert_eq!(layers(&warehouse, "").len(), 3);
    }
}

#[test]
fn what_was_committed_and_is_gone_is_an_error() {
    type Damage = fn(&Path);
    let damages: [(Damage, &str); 4] = [
        (|layer| fs::remove_dir_all(layer).unwrap(), "is gone"),
        (|layer| fs::remove_dir_all(layer.parent().unwrap()).unwrap(), "is gone"),
        (|layer| fs::remove_file(layer.join(files(layer).pop().unwrap())).unwrap(), "is gone"),
        (|layer| fs::write(layer.join(files(layer).pop().unwrap()), "").unwrap(), "were committed"),
    ];
    for (damage, message) in damages {
        for (kind, layer) in [
            (None, "delete_delta_0000002_0000002_0000"),
            (None, "delta_0000001_0000001_0000"),
            (Some(Compaction::Minor), "delete_delta_0000001_0000003"),
            (Some(Compaction::Major), "base_0000003"),
        ] {
            let (warehouse, subject) = changed_orders();
            kind.into_iter().for_each(|kind| drop(subject.compact(kind)));
            damage(&warehouse.path().join("db.db/t/day=x").join(layer));
            for error in [
                subject.read().rows().find_map(Result::err).unwrap(),
                subject.stage("id,day\n77,z\n").unwrap_err(),
                subject.catalog.compact(&subject.name, Compaction::Major, &[]).unwrap_err(),
            ] {
                assert!(error.to_string().contains(message), "{layer}: {error}");
            }
        }
    }
}

#[test]
fn a_warehouse_of_format_1_is_read_unchanged_and_then_merges_and_compacts() {
    let row = |id, name| format!(r#"{{"id":{id},"name":"{name}","p":1.50,"c":"ab"}}"#);
    for compacts_first in [false, true] {
        let warehouse = copy_of("warehouse-1-spelled");
        let subject =
            Subject { catalog: embedded(warehouse.path()), name: "db.spelled".parse().unwrap() };
        let catalog = || fs::read(warehouse.path().join("_catalog/catalog.sqlite")).unwrap();
        let before = catalog();
        assert_eq!(subject.rows(), [row(1, "uno"), row(2, "two")]);
        assert!(catalog() == before);

        if compacts_first {
            assert_eq!(subject.compact(Compaction::Minor).partitions, 1);
        }
        subject.merge("id,name,p,c\n2,due,1.5,ab\n3,tre,1.5,ab\n");
        assert_eq!(subject.compact(Compaction::Major).partitions, 1);
        assert_eq!(subject.rows(), [row(1, "uno"), row(2, "due"), row(3, "tre")]);
        let stored = files(&warehouse.path().join("db.db/spelled"));
        assert!(
            stored.iter().all(|file| file.starts_with("p=1.50/c=ab/base_0000003/")),
            "{stored:?}"
        );
    }
}
