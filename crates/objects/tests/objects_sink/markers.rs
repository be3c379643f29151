//! Which hours get a `_SUCCESS`.

use std::path::Path;

use braidstream::Sink;
use tempfile::tempdir;

use crate::{at, batch, change, json, names, sink_in};

/// The marked hours of 1 March.
fn marked(folder: &Path) -> Vec<u8> {
    let hour = |name: &String| {
        name.strip_prefix("dt=2026-03-01/hr=")?.strip_suffix("/_SUCCESS")?.parse().ok()
    };
    names(folder).iter().filter_map(hour).collect()
}

/// A new worker hears these watermarks, and ends.
async fn hear(folder: &Path, watermarks: &[f64]) -> Vec<u8> {
    let mut sink = sink_in(folder, json());
    for hours in watermarks {
        sink.watermark(at(*hours)).await.unwrap();
    }
    marked(folder)
}

#[tokio::test]
async fn an_hour_is_marked_once_the_watermark_has_left_it_with_files_or_without() {
    let folder = tempdir().unwrap();
    assert_eq!(hear(folder.path(), &[3.5, 3.999]).await, [0; 0]);
    assert_eq!(hear(folder.path(), &[4.0]).await, [3]);
    assert_eq!(hear(folder.path(), &[4.1, 7.5]).await, [3, 4, 5, 6]);
}

#[tokio::test]
async fn a_new_worker_marks_what_was_passed_before_it_and_nothing_that_was_taken_away() {
    let folder = tempdir().unwrap();
    hear(folder.path(), &[1.5, 3.5]).await;
    std::fs::remove_dir_all(folder.path().join("dt=2026-03-01")).unwrap();
    assert_eq!(hear(folder.path(), &[6.5]).await, [3, 4, 5]);
}

#[tokio::test]
async fn a_file_before_the_first_watermark_gets_its_marker() {
    let folder = tempdir().unwrap();
    sink_in(folder.path(), json()).write(batch(1, [change("a", 2.5)])).await.unwrap();
    assert_eq!(hear(folder.path(), &[4.5]).await, [2, 3]);
}

#[tokio::test]
async fn markers_follow_a_rewind() {
    let folder = tempdir().unwrap();
    hear(folder.path(), &[5.5, 6.5]).await;
    hear(folder.path(), &[2.5]).await;
    assert_eq!(hear(folder.path(), &[4.5]).await, [2, 3, 5]);
}

#[tokio::test]
async fn workers_and_lanes_mark_at_once_and_leave_a_marker_as_it_is() {
    let folder = tempdir().unwrap();
    hear(folder.path(), &[0.5, 1.5]).await;
    let first = folder.path().join("dt=2026-03-01/hr=00/_SUCCESS");
    std::fs::write(&first, "as it was").unwrap();

    let [mut one, mut other] = [(); 2].map(|()| sink_in(folder.path(), json()));
    let mut lane = one.clone();
    for hours in [0.9, 5.0, 9.0] {
        let time = at(hours);
        tokio::try_join!(one.watermark(time), lane.watermark(time), other.watermark(time)).unwrap();
    }
    assert_eq!(marked(folder.path()), Vec::from_iter(0..9));
    assert_eq!(std::fs::read_to_string(first).unwrap(), "as it was");
}

#[tokio::test]
async fn a_note_from_long_ago_costs_eight_days_of_markers() {
    let folder = tempdir().unwrap();
    let note = r#"{"version":1,"hour":"2026-02-01T00:00:00Z"}"#;
    std::fs::write(folder.path().join("_next_marker"), note).unwrap();
    assert_eq!(hear(folder.path(), &[2.5]).await, [0, 1]);
    assert_eq!(names(folder.path()).iter().filter(|it| it.ends_with("_SUCCESS")).count(), 8 * 24);
}

#[tokio::test]
async fn a_note_that_is_newer_or_damaged_is_named_before_any_file_is_written() {
    let folder = tempdir().unwrap();
    for (note, words) in [(r#"{"version":2}"#, "version 2"), (r#"{"version":1"#, "damaged")] {
        std::fs::write(folder.path().join("_next_marker"), note).unwrap();
        let mut sink = sink_in(folder.path(), json());
        let errors = [
            sink.probe().await.unwrap_err(),
            sink.watermark(at(0.0)).await.unwrap_err(),
            sink.write(batch(1, [change("a", 0.0)])).await.unwrap_err(),
        ];
        for error in errors.map(|it| it.to_string()) {
            assert!(error.contains("/_next_marker") && error.contains(words), "{error}");
        }
        assert_eq!(names(folder.path()), ["_next_marker"]);
    }
}
