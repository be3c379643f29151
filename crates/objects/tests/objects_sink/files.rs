//! Where files go, what they are called, and how their records are numbered.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use braidstream::columns::Columns;
use braidstream::sinks::JsonEncoder;
use braidstream::{Change, ChangeKind, Mutation, Sink, Timestamp};
use braidstream_objects::{Format, Schema};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{at, batch, change, json, names, sink_in};

fn data_files(folder: &Path) -> Vec<String> {
    names(folder).into_iter().filter(|name| name.contains("/changelog-")).collect()
}

/// The key, the generation and the sequence of each line of each file.
fn places(folder: &Path, key: &str) -> Value {
    let line = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap();
        json!([line[key], line["__generation"], line["__sequence"]])
    };
    let read = |name| std::fs::read_to_string(folder.join(name)).unwrap();
    data_files(folder).iter().map(|name| Value::from_iter(read(name).lines().map(line))).collect()
}

#[tokio::test]
async fn each_hour_gets_a_file_and_numbers_keep_the_order_across_them() {
    let folder = tempdir().unwrap();
    let mut sink = sink_in(folder.path(), json());
    // The third was replicated late.
    sink.write(batch(7, [change("a", 23.5), change("a", 24.0), change("a", 23.25)])).await.unwrap();
    sink.write(batch(8, [change("a", 24.5)])).await.unwrap();

    let starts = [
        "dt=2026-03-01/hr=23/changelog-20260301T233000Z-",
        "dt=2026-03-02/hr=00/changelog-20260302T000000Z-",
        "dt=2026-03-02/hr=00/changelog-20260302T003000Z-",
    ];
    let files = data_files(folder.path());
    assert_eq!(Vec::from_iter(files.iter().map(|it| &it[..starts[0].len()])), starts);
    assert_eq!(
        places(folder.path(), "row_key"),
        json!([[["a", 7, 0], ["a", 7, 2]], [["a", 7, 1]], [["a", 8, 3]]])
    );
}

#[tokio::test]
async fn each_line_of_a_change_has_a_number_of_its_own() {
    let folder = tempdir().unwrap();
    let mut sink =
        sink_in(folder.path(), Format::json_lines(JsonEncoder::default().template("i", "t")));
    let two = Change::new("a", at(0.0), vec![Mutation::DeleteFromRow; 2]);
    sink.write(batch(1, [two, change("b", 0.0)])).await.unwrap();
    assert_eq!(places(folder.path(), "rowKey"), json!([[["a", 1, 0], ["a", 1, 1], ["b", 1, 2]]]));
}

#[tokio::test]
async fn workers_and_lanes_with_the_same_batch_share_no_name() {
    let folder = tempdir().unwrap();
    let [one, other] = [(); 2].map(|()| sink_in(folder.path(), json()));
    for mut sink in [one.clone(), one, other.clone(), other] {
        sink.write(batch(1, [change("a", 0.0)])).await.unwrap();
    }
    assert_eq!(data_files(folder.path()).len(), 4);
}

#[tokio::test]
async fn a_scanned_row_without_a_time_is_filed_under_the_present() {
    let folder = tempdir().unwrap();
    let mut row = change("a", 0.0);
    (row.kind, row.commit_timestamp) = (ChangeKind::Backfill, Timestamp::default());
    let today = || format!("dt={}", &Timestamp::from(SystemTime::now()).to_string()[..10]);
    let before = today();
    sink_in(folder.path(), json()).write(batch(1, [row])).await.unwrap();
    let file = data_files(folder.path()).remove(0);
    assert!(file.starts_with(&before) || file.starts_with(&today()), "{file}");
}

#[tokio::test]
async fn a_change_of_many_mutations_loses_none_between_chunks() {
    let folder = tempdir().unwrap();
    let wide = Change::new("a", at(0.0), vec![Mutation::DeleteFromRow; 4096]);
    let mut sink = sink_in(folder.path(), Format::parquet(Schema::mutations()));
    sink.write(batch(1, [change("b", 0.0), wide])).await.unwrap();

    let file = File::open(folder.path().join(&data_files(folder.path())[0])).unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    assert_eq!(reader.schema().metadata()["braidstream.objects"], "1");
    let numbers = reader.build().unwrap().flat_map(|batch| {
        batch.unwrap()["__sequence"].as_primitive::<Int64Type>().values().to_vec()
    });
    assert!(numbers.eq(0..4097));
}

#[tokio::test]
async fn abandoned_halves_are_cleared_and_those_of_running_workers_are_not() {
    let folder = tempdir().unwrap();
    std::fs::create_dir(folder.path().join("_staging")).unwrap();
    for (name, minutes) in [(".old.tmp", 61), (".new.tmp", 5)] {
        let file = File::create(folder.path().join("_staging").join(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(minutes * 60)).unwrap();
    }
    sink_in(folder.path(), json()).write(batch(1, [change("a", 0.0)])).await.unwrap();
    assert_eq!(names(&folder.path().join("_staging")), [".new.tmp"]);
}

#[test]
fn names_that_a_reader_would_miss_or_mistake_are_refused() {
    let columns = |name: &str| Columns::new([format!("f:q={name} int").parse().unwrap()]).unwrap();
    for name in ["dt", "hr", "__sequence"] {
        assert!(Schema::rows(columns(name)).unwrap_err().to_string().contains(name));
        assert!(Format::json_rows(columns(name)).is_err());
    }
    let error = Format::avro(Schema::rows(columns("1st")).unwrap()).unwrap_err().to_string();
    assert!(error.contains("1st"), "{error}");

    let sink = sink_in(Path::new("/nowhere"), json());
    for prefix in ["_a", ".a", "a/b", "../a", "a#1"] {
        assert!(sink.clone().prefix(prefix).is_err(), "{prefix}");
    }
}

#[test]
fn destinations_keep_their_words() {
    let columns = Columns::new(["f:q=n int".parse().unwrap()]).unwrap();
    let mut base64 = braidstream_objects::Base64::default();
    base64.values = true;
    for (format, words) in [
        (json(), ""),
        (Format::parquet(Schema::mutations()), " format=parquet"),
        (
            Format::avro(Schema::rows(columns).unwrap()).unwrap(),
            " format=avro (row_key string; f:q=n int)",
        ),
        (Format::template_avro(), " format=template-avro"),
        (Format::template_text(base64), " format=template-text base64=values"),
    ] {
        assert_eq!(sink_in(Path::new("/a/b/"), format).destination(), format!("dir:/a/b{words}"));
    }
}
