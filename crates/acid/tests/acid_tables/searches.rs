//! A search by key must find what a scan finds, and read little else.

use fastrand::Rng;

use super::*;

/// How many of the table's keys a merge of this input reads, to the next 4096.
fn searched(subject: &Subject, key: &[&str], input: &str) -> (u64, Summary) {
    let snapshot = subject.catalog.read(&subject.name).unwrap();
    let (mut merge, mut most) = (Merge::new(snapshot.table(), key, Spill::default()).unwrap(), 0);
    merge.read(input.as_bytes(), &InputOptions::default()).unwrap();
    let summary = merge.dry_run(&snapshot, |progress| {
        if let Progress::Searched(rows) = progress {
            most = rows;
        }
    });
    (most, summary.unwrap())
}

fn upsert(subject: &Subject, key: &[&str], rows: impl IntoIterator<Item = Vec<Value>>) {
    let mut transaction = subject.begin();
    let mut merge = Merge::new(transaction.table(), key, Spill::default()).unwrap();
    rows.into_iter().for_each(|row| merge.upsert(&row).unwrap());
    merge.apply(&mut transaction, |_| ()).unwrap();
    transaction.commit().unwrap();
}

#[test]
fn a_few_keys_are_found_in_a_few_groups_whatever_the_order_of_the_rows() {
    for step in [1, 7919] {
        let (_warehouse, subject) =
            create(&table("id bigint, n int").with_property("orc.stripe.size", "900000"));
        for half in [0..20_000, 20_000..40_000] {
            upsert(&subject, &["id"], half.map(|n| vec![(n * step % 40_000).into(), n.into()]));
        }
        for _ in 0..2 {
            let (read, summary) =
                searched(&subject, &["id"], "id,n\n5,0\n39999,0\n20000,0\n-1,0\n");
            assert_eq!((read, summary.updated, summary.inserted), (0, 3, 1), "step {step}");
            subject.catalog.compact(&subject.name, Compaction::Major, &[]).unwrap();
        }
    }
}

#[test]
fn other_buckets_and_partitions_are_not_read() {
    // Neither statistics nor an index of keys can help here.
    let table = table("id decimal(9,0)").partitioned_by(Column::parse_list("p int").unwrap());
    let (_warehouse, subject) = create(&table.bucketed_by(&["id"], 12, BucketHash::V2).unwrap());
    upsert(
        &subject,
        &["id", "p"],
        (0..40_000).map(|n| vec![Value::Decimal(n.into()), (n % 5).into()]),
    );
    let (read, summary) = searched(&subject, &["id", "p"], "id,p\n7,2\n8,3\n9,4\n");
    assert_eq!((read, summary.updated), (0, 3));
    assert_eq!(searched(&subject, &["id"], "id,p\n7,2\n").0, 0);
    assert_eq!(
        searched(&subject, &["p"], "id,p\n7,2\n"),
        (4096, {
            let mut summary = Summary::default();
            (summary.updated, summary.removed) = (1, 8000);
            summary
        })
    );
}

#[test]
fn a_search_finds_what_a_scan_does() {
    for seed in 0..8 {
        let random = &mut Rng::with_seed(seed);
        let kinds = [
            "bigint",
            "string",
            "char(4)",
            "date",
            "decimal(9,2)",
            "double",
            "timestamp",
            "binary",
        ];
        let others: String =
            (0..4).map(|n| format!(", c{n} {}", random::kind(random, 2))).collect();
        let table = table(&format!("n int, k {}{others}", kinds[seed as usize]))
            .with_property("orc.compress", ["ZLIB", "NONE", "SNAPPY"][seed as usize % 3])
            .with_property("orc.stripe.size", "200000");
        let (_warehouse, subject) = create(&table);
        let key = if seed % 2 == 0 { &["k"][..] } else { &["k", "n"] };
        let mut row = |n: i64| {
            let mut row: Vec<_> =
                table.columns().iter().map(|c| random::value(random, &c.kind)).collect();
            row[0] = n.into();
            Some(row).filter(|row| row[1] != Value::Null)
        };
        let first: Vec<_> = (0..6000).filter_map(&mut row).collect();
        upsert(&subject, key, first.clone());
        upsert(&subject, key, first.iter().step_by(3).cloned().chain((0..50).filter_map(&mut row)));
        if seed % 4 < 2 {
            subject.catalog.compact(&subject.name, Compaction::Minor, &[]).unwrap();
        }

        let snapshot = subject.catalog.read(&subject.name).unwrap();
        let all: Vec<_> = snapshot.rows().map(Result::unwrap).collect();
        let key_of = |row: &Row| {
            [&row.values[1], &row.values[0]][..key.len()].iter().map(|v| (*v).clone()).collect()
        };
        for step in [1, 97, 1500] {
            let wanted: Vec<_> = all.iter().rev().step_by(step).rev().cloned().collect();
            let keys: Vec<_> = wanted.iter().map(key_of).collect();
            assert!(snapshot.find(key, &keys).unwrap() == wanted, "seed {seed}, step {step}");
        }
    }
}

#[test]
fn a_damaged_index_of_keys_is_an_error() {
    let (warehouse, subject) = create(&table("id bigint").with_property("orc.compress", "NONE"));
    upsert(&subject, &["id"], (0..3000).rev().map(|id| vec![id.into()]));
    let path = warehouse.path().join("db.db/t/delta_0000001_0000001_0000/bucket_00000");
    let mut file = fs::read(&path).unwrap();
    // The index has 12,000 bytes, and little else is in the file.
    let middle = file.len() / 2;
    file[middle] ^= 0x80;
    fs::write(&path, file).unwrap();
    let keys: Vec<_> = (0..300).map(|id| vec![id.into()]).collect();
    let error = subject.catalog.read(&subject.name).unwrap().find(&["id"], &keys).unwrap_err();
    assert!(error.to_string().contains("its index of keys is damaged"), "{error}");
}
