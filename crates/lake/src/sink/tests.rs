use braidstream_sink::{Aggregate, AggregateInput, Change, ChangeKind, Mutation, Timestamp};
use tempfile::TempDir;

use super::*;

fn open(warehouse: &TempDir, layout: Layout) -> Result<Arc<LakeTable>, Error> {
    let catalog = Catalog::embedded(warehouse.path().to_str().unwrap())?;
    Ok(LakeSink::open(catalog, "db.t".parse()?, layout)?.lake)
}

impl LakeTable {
    fn commit(&self, changes: &[Change]) -> Result<(), Error> {
        self.commit_if(changes, || true).map(|is_committed| assert!(is_committed))
    }
}

fn layout() -> Layout {
    Layout::new(["a:name=name string", "b:n=n int big-endian"].map(|text| text.parse().unwrap()))
}

fn set(column: &'static str, timestamp_micros: i64, value: &'static [u8]) -> Mutation {
    let (family, qualifier) = column.split_once(':').unwrap();
    let (family, qualifier, value) = (family.into(), qualifier.into(), value.into());
    Mutation::SetCell { family, qualifier, timestamp_micros, value }
}

fn change(key: &'static [u8], commit: i64, mutations: impl Into<Vec<Mutation>>) -> Change {
    Change::new(key, Timestamp::from_nanos(commit), mutations.into())
}

/// Each row's identifier, and its JSON up to `__cells`, by key.
fn rows(lake: &LakeTable) -> Vec<(String, acid::RowId)> {
    let snapshot = lake.catalog.read(&lake.name).unwrap();
    let mut rows = Vec::new();
    for row in snapshot.rows().map(Result::unwrap) {
        let mut json = Vec::new();
        row.write_json(snapshot.table(), false, &mut json).unwrap();
        rows.push((
            String::from_utf8(json).unwrap().split(",\"__cells").next().unwrap().into(),
            row.id,
        ));
    }
    rows.sort();
    rows
}

#[test]
fn workers_agree_on_the_newest_cells_and_a_replay_rewrites_nothing() {
    let warehouse = TempDir::new().unwrap();
    let mut rival = change(b"kept", 1, [set("a:name", 5, b"by tiebreaker")]);
    rival.tiebreaker = 1;
    let changes = [
        change(b"kept", 1, [set("a:name", 5, b"first"), set("b:n", 5, &[0xff; 4])]),
        rival,
        change(b"kept", 2, [set("a:name", 4, b"older cell"), set("a:other", 9, b"unmapped")]),
        change(b"gone", 1, [set("a:name", 5, b"x")]),
        change(b"gone", 2, [set("b:n", 5, &[0; 4]), Mutation::DeleteFromRow]),
        change(b"half", 1, [set("a:name", 5, b"x"), set("b:n", 5, &[0, 0, 1, 0])]),
        change(b"half", 2, [Mutation::DeleteFromFamily { family: "a".into() }]),
    ];
    std::thread::scope(|scope| {
        for change in changes.chunks(1).rev() {
            scope.spawn(|| open(&warehouse, layout()).unwrap().commit(change).unwrap());
        }
    });
    let lake = open(&warehouse, layout()).unwrap();
    let before = rows(&lake);
    assert_eq!(
        before.iter().map(|row| &row.0).collect::<Vec<_>>(),
        [
            r#"{"row_key":"gone","name":null,"n":null,"__deleted":true"#,
            r#"{"row_key":"half","name":null,"n":256,"__deleted":false"#,
            r#"{"row_key":"kept","name":"by tiebreaker","n":-1,"__deleted":false"#,
        ]
    );
    changes.chunks(1).for_each(|change| lake.commit(change).unwrap());
    assert_eq!(rows(&lake), before);
}

#[test]
fn a_whole_row_replaces_what_is_stored_unless_its_worker_is_deposed() {
    let warehouse = TempDir::new().unwrap();
    let lake = open(&warehouse, layout()).unwrap();
    let whole = |cells: &[Mutation]| {
        let mut row = change(b"k", 1, [&[Mutation::DeleteFromRow], cells].concat());
        row.kind = ChangeKind::Row;
        [row]
    };
    lake.commit(&[change(b"k", 9, [set("a:name", 9, b"newest"), set("b:n", 9, &[0; 4])])]).unwrap();
    let uncovered = whole(&[set("a:name", 2, b"older"), set("a:name", 1, b"oldest")]);
    lake.commit(&uncovered).unwrap();
    let before = rows(&lake);
    assert_eq!(before[0].0, r#"{"row_key":"k","name":"older","n":null,"__deleted":false"#);

    lake.commit(&uncovered).unwrap();
    assert!(!lake.commit_if(&whole(&[]), || false).unwrap());
    assert_eq!(rows(&lake), before);
    lake.commit(&whole(&[])).unwrap();
    assert_eq!(rows(&lake)[0].0, r#"{"row_key":"k","name":null,"n":null,"__deleted":true"#);
}

#[test]
fn commits_compact_the_table_and_still_find_their_rows() {
    let warehouse = TempDir::new().unwrap();
    let lake = open(&warehouse, layout()).unwrap();
    lake.commit(&[change(b"key", 0, [set("a:name", 99, b"newest")])]).unwrap();
    for time in 1..30 {
        let cells = [set("a:name", time, b"older"), set("b:n", time, &[0, 0, 0, 7])];
        lake.commit(&[change(b"key", time, cells)]).unwrap();
        assert!(warehouse.path().join("db.db/t").read_dir().unwrap().count() < 20);
    }
    assert_eq!(rows(&lake)[0].0, r#"{"row_key":"key","name":"newest","n":7,"__deleted":false"#);
}

#[test]
fn what_cannot_be_stored_is_refused_with_its_whole_batch() {
    let warehouse = TempDir::new().unwrap();
    let lake = open(&warehouse, layout()).unwrap();
    let (family, qualifier, input) = ("b".into(), "sum".into(), AggregateInput::Int(1));
    let add = Mutation::AddToCell(Aggregate { family, qualifier, timestamp_micros: 0, input });
    let bad_value = change(b"k", 1, [set("b:n", 1, b"7")]);
    for (bad, message) in [
        (change(b"k", 1, [add]), "aggregate family"),
        (change(b"\xff", 1, [set("a:name", 1, b"x")]), "row key \"\\xff\""),
        (bad_value.clone(), "a big-endian int has 4"),
    ] {
        let error = lake.commit(&[change(b"fine", 1, [set("a:name", 1, b"x")]), bad]).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
    assert!(rows(&lake).is_empty());

    open(&warehouse, layout().bad_values_as_null(true)).unwrap().commit(&[bad_value]).unwrap();
    assert_eq!(rows(&lake)[0].0, r#"{"row_key":"k","name":null,"n":null,"__deleted":false"#);
    let other = open(&warehouse, layout().binary_keys(true)).unwrap_err();
    assert!(other.to_string().contains("was made for"), "{other}");
}

#[test]
fn tables_of_one_name_in_two_warehouses_are_different_destinations() {
    let destination = |warehouse: &TempDir| {
        let catalog = Catalog::embedded(warehouse.path().to_str().unwrap()).unwrap();
        LakeSink::open(catalog, "db.t".parse().unwrap(), layout()).unwrap().destination()
    };
    let [first, second] = [(); 2].map(|()| TempDir::new().unwrap());
    assert_eq!(destination(&first), destination(&first));
    assert_ne!(destination(&first), destination(&second));
}

/// Users' tables hold these texts, so they may change only with the format's version.
#[test]
fn format_1_is_what_is_stored() {
    let warehouse = TempDir::new().unwrap();
    let lake = open(&warehouse, layout()).unwrap();
    let delete = Mutation::DeleteFromFamily { family: "b".into() };
    lake.commit(&[change(b"key", 7, [set("a:name", 5, b"x"), delete])]).unwrap();

    let (snapshot, mut json) = (lake.catalog.read(&lake.name).unwrap(), Vec::new());
    snapshot
        .rows()
        .next()
        .unwrap()
        .unwrap()
        .write_json(snapshot.table(), false, &mut json)
        .unwrap();
    let stored = [
        snapshot.table().property("braidstream.lake").unwrap(),
        str::from_utf8(&json).unwrap().trim_end(),
    ];
    let row = concat!(
        r#"{"row_key":"key","name":"x","n":null,"__deleted":false,"__cells":["#,
        r#"{"name":"name","deleted":false,"first_micros":5,"last_micros":5,"#,
        r#""commit_nanos":7,"tiebreaker":0,"mutation":0},"#,
        r#"{"name":"n","deleted":true,"first_micros":-9223372036854775808,"#,
        r#""last_micros":9223372036854775807,"commit_nanos":7,"tiebreaker":0,"mutation":1}]}"#,
    );
    assert_eq!(stored, ["1; row_key string; a:name=name string; b:n=n int big-endian", row]);
}
