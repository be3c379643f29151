//! Files that other programs wrote, whole and damaged.

use super::*;

fn snapshot(directory: &Path) -> Result<Snapshot, Error> {
    Snapshot::of_directory(directory.to_str().unwrap(), ValidWriteIds::all())
}

/// The values of a fixture's last column, as JSON.
fn last_column(snapshot: &Snapshot) -> Vec<String> {
    let last =
        |line: &String| line.rsplit_once("\":").unwrap().1.trim_matches(['"', '}']).to_owned();
    lines(snapshot).iter().map(last).collect()
}

fn fixture(name: &str) -> Snapshot {
    snapshot(&Path::new("tests/fixtures/foreign").join(name)).unwrap()
}

#[test]
fn times_are_what_the_writers_clock_showed() {
    let expected = [
        "0001-01-01 00:00:00",
        "1753-01-01 00:00:00",
        "1899-12-30 00:00:00",
        "1900-01-01 00:00:00",
        "2024-07-01 12:00:00",
        "2200-07-01 12:00:00",
        "9999-12-31 00:00:00",
    ];
    for name in ["zone-shanghai", "zone-gmt-offset"] {
        let mut times = last_column(&fixture(name));
        times.sort();
        assert_eq!(times, expected, "{name}");
    }
}

#[test]
fn a_file_that_names_no_calendar_is_julian_unless_told_otherwise() {
    let gregorian = ["0001-01-01", "1500-06-15", "2024-01-01"];
    let days = |snapshot: &Snapshot| -> Vec<_> {
        last_column(snapshot).iter().map(|t| t[..10].to_owned()).collect()
    };
    let stored = fixture("hive31-old-dates");
    assert_eq!(days(&stored), ["0001-01-03", "1500-06-05", "2024-01-01"]);
    let table = stored.table().clone().with_property("orc.proleptic.gregorian.default", "TRUE");
    assert_eq!(days(&stored.with_proleptic_gregorian(true)), gregorian);

    let (warehouse, subject) = create(&table);
    subject.begin().commit().unwrap();
    let file = "tests/fixtures/foreign/hive31-old-dates/delta_0000001_0000001_0000/bucket_00000";
    fs::copy(file, warehouse.path().join("db.db/t/000000_0")).unwrap();
    assert_eq!(days(&subject.catalog.read(&subject.name).unwrap()), gregorian);
}

#[test]
fn a_base_from_hive_2_may_hold_updates() {
    assert_eq!(last_column(&fixture("upgraded-base")), ["inserted", "updated"]);
}

#[test]
fn a_text_that_is_not_utf_8_is_shown_but_neither_matched_nor_rewritten() {
    let stored = fixture("latin1-string");
    let texts = last_column(&stored);
    let shown = texts.iter().find(|text| text.contains('\u{fffd}')).unwrap();
    assert_eq!(texts.len(), 2);
    let column = &stored.table().columns()[1].name;
    assert_eq!(stored.find(&[column], &[vec![shown.as_str().into()]]).unwrap(), []);

    let (warehouse, subject) = create(stored.table());
    subject.merge("id\n9\n");
    let file = "tests/fixtures/foreign/latin1-string/delta_0000001_0000001_0000/bucket_00000_0";
    fs::copy(file, warehouse.path().join("db.db/t/000000_0")).unwrap();
    let mut options = InputOptions::default();
    options.partial = true;
    let patched = subject.merge_with("id\n1\n2\n", &options).unwrap_err();
    let compacted = subject.catalog.compact(&subject.name, Compaction::Major, &[]).unwrap_err();
    for error in [patched, compacted] {
        assert!(error.to_string().contains("not UTF-8"), "{error}");
    }
    assert_eq!(subject.rows().len(), 3);
}

#[test]
fn no_damage_to_a_file_makes_the_reader_panic() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut files = vec![fs::read("tests/fixtures/foreign/zone-shanghai/000000_0").unwrap()];
    for codec in ["NONE", "ZLIB"] {
        let (warehouse, subject) = create(&table(EVERY_TYPE).with_property("orc.compress", codec));
        subject.merge(EVERY_VALUE.join("\n"));
        files.push(
            fs::read(warehouse.path().join("db.db/t/delta_0000001_0000001_0000/bucket_00000"))
                .unwrap(),
        );
    }
    let (directory, mut refused) = (TempDir::new().unwrap(), 0);
    for round in 0..3000 {
        let mut file = files[round % files.len()].clone();
        for _ in 0..random.u8(1..4) {
            let place = random.usize(..file.len());
            file[place] = [0, 0x7f, 0xff, random.u8(..)][random.usize(..4)];
        }
        fs::write(directory.path().join("000000_0"), file).unwrap();
        let read = snapshot(directory.path()).and_then(|snapshot| {
            let print = |row: Row| row.write_json(snapshot.table(), true, &mut Vec::new()).unwrap();
            snapshot.rows().try_for_each(|row| row.map(print))
        });
        refused += usize::from(read.is_err());
    }
    assert!((500..2900).contains(&refused), "{refused}");
}
