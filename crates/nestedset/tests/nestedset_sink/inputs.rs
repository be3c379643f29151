//! Files and pipes, through the syncer.

use std::io::Write;
use std::time::{Duration, Instant};

use braidstream_nestedset::{Error, Input, Sink, SinkOptions, Summary, Syncer};
use serde_json::{Value as Json, json};

use crate::{Target, row, update};

fn sync(target: &Target, syncer: &Syncer, text: &str) -> Result<Summary, Error> {
    let path = target.folder.path().join("changes.jsonl");
    std::fs::write(&path, text).unwrap();
    syncer.run(&mut target.open()?, Input::File(path))
}

#[test]
fn a_file_is_continued_from_its_stored_offset() {
    let (target, syncer) = (Target::sqlite(), Syncer::default());
    let whole = format!("\u{feff}{}\r\n\r\n{}\n{}\n", row(1, 1, 2), row(1, 1, 4), row(2, 2, 3));
    let second_line_end = whole.rfind("\n{").unwrap();
    for (length, messages) in
        [(second_line_end, 2), (whole.len() - 5, 0), (whole.len(), 1), (whole.len(), 0)]
    {
        assert_eq!(sync(&target, &syncer, &whole[..length]).unwrap().messages, messages);
    }
    assert_eq!(target.shape(), "1(1,4) 2(2,3)");
    let error = sync(&target, &syncer, &format!("{whole}oops")).unwrap_err();
    assert!(error.to_string().contains("offset 4 (line 5)"), "{error}");
}

#[test]
fn a_rewritten_file_needs_a_rebuild() {
    let (target, syncer) = (Target::sqlite(), Syncer::default());
    sync(&target, &syncer, &row(1, 1, 2).to_string()).unwrap();
    let refusal = sync(&target, &syncer, &row(2, 1, 2).to_string()).unwrap_err();
    assert!(refusal.to_string().contains("rebuild the tree"), "{refusal}");

    let mut options = SinkOptions::default();
    options.rebuild = true;
    let mut sink = Sink::open(&target.database, &target.table, options).unwrap();
    assert_eq!(target.shape(), "1(1,2)");
    syncer.run(&mut sink, Input::File(target.folder.path().join("changes.jsonl"))).unwrap();
    assert_eq!(target.shape(), "2(1,2)");
}

#[test]
fn a_malformed_line_stops_the_run_until_a_dead_letter_file_takes_it() {
    let (target, mut syncer) = (Target::sqlite(), Syncer::default());
    let text = format!("{}\noops\n{}\n{}\n", row(1, 1, 2), "x".repeat(17 << 20), row(2, 3, 4));
    assert!(matches!(sync(&target, &syncer, &text), Err(Error::Malformed { .. })));
    assert_eq!(target.shape(), "1(1,2)");

    let letters = target.folder.path().join("dead.jsonl");
    syncer.dead_letter = Some(letters.clone());
    assert_eq!(sync(&target, &syncer, &text).unwrap().dead_letters, 2);
    assert_eq!(target.shape(), "1(1,2) 2(3,4)");
    let first: Json =
        std::fs::read_to_string(letters).unwrap().lines().next().unwrap().parse().unwrap();
    assert_eq!((&first["offset"], &first["value"]), (&json!(1), &json!("oops")));
}

#[test]
fn lines_may_hold_keys_and_offsets_as_kafka_tools_print_them() {
    let (target, syncer) = (Target::sqlite(), Syncer::default());
    let kcat = |partition: u8, offset: u8, row: Json| json!({ "topic": "t", "partition": partition, "offset": offset, "key": null, "payload": row.to_string() });
    let lines = [
        kcat(0, 0, row(1, 1, 2)).to_string(),
        kcat(0, 1, row(2, 3, 4)).to_string(),
        format!("3\t{}", row(3, 5, 6)),
        "{\"id\":3}\tnull".into(),
        json!({ "key": { "id": 2 }, "value": null }).to_string(),
        kcat(0, 1, row(2, 3, 4)).to_string(),
        kcat(1, 7, row(2, 3, 4)).to_string(),
    ];
    let refusal = sync(&target, &syncer, &lines.join("\n")).unwrap_err();
    assert!(refusal.to_string().contains("several partitions"), "{refusal}");
    assert_eq!(target.shape(), "1(1,2)");
}

#[test]
fn an_invalid_stream_stalls_and_a_waiting_transaction_does_not() {
    let (target, mut syncer) = (Target::sqlite(), Syncer::default());
    syncer.stall_after = Duration::from_millis(50);
    let (reader, mut writer) = std::io::pipe().unwrap();
    let (mut sink, control) = (target.open().unwrap(), syncer.control.clone());
    let run = std::thread::spawn(move || syncer.run(&mut sink, Input::Reader(Box::new(reader))));
    let await_readiness = |wanted| {
        let started = Instant::now();
        while control.is_ready() != wanted {
            assert!(started.elapsed() < Duration::from_secs(60));
            std::thread::sleep(Duration::from_millis(10));
        }
    };

    await_readiness(true);
    writeln!(writer, "{}\n{}", update(1, 10, row(1, 1, 2)), update(2, 20, row(1, 1, 4))).unwrap();
    std::thread::sleep(Duration::from_millis(500));
    assert!(control.is_ready());
    writeln!(writer, "{}", update(3, 30, row(1, 1, 6))).unwrap();
    await_readiness(false);
    assert_eq!(target.shape(), "1(1,2)");
    writeln!(writer, "{}\n{}", update(3, 31, row(1, 1, 2)), update(4, 40, row(1, 1, 2))).unwrap();
    await_readiness(true);
    control.stop();
    assert_eq!(run.join().unwrap().unwrap().messages, 5);
}

#[test]
fn a_stream_whose_id_column_is_not_recognised_is_not_set_aside() {
    let (target, mut syncer) = (Target::sqlite(), Syncer::default());
    syncer.dead_letter = Some(target.folder.path().join("dead.jsonl"));
    let text = format!("{}\n", json!({ "category_id": 1, "lft": 1, "rgt": 2 }));
    let error = sync(&target, &syncer, &text).unwrap_err();
    assert!(
        matches!(&error, Error::Setup(problem) if problem.contains("name the id column")),
        "{error}"
    );

    let mut options = SinkOptions::default();
    options.columns.id = Some("category_id".into());
    let mut sink = Sink::open(&target.database, &target.table, options).unwrap();
    syncer.run(&mut sink, Input::File(target.folder.path().join("changes.jsonl"))).unwrap();
    assert_eq!(target.shape(), "1(1,2)");
}

#[test]
fn a_line_with_a_key_may_be_cut_anywhere() {
    let line = format!("{{\"id\":1}}\t{}\n", row(1, 1, 2));
    // The key alone is whole JSON, and so would pass for a row.
    for length in (1..line.len() - 1).filter(|length| line.find('\t') != Some(*length)) {
        let (target, syncer) = (Target::sqlite(), Syncer::default());
        assert_eq!(sync(&target, &syncer, &line[..length]).unwrap().messages, 0, "{length}");
        sync(&target, &syncer, &line).unwrap();
        assert_eq!(target.shape(), "1(1,2)", "{length}");
    }
}

#[test]
fn a_dead_letter_does_not_run_on_from_one_that_a_kill_cut() {
    let (target, mut syncer) = (Target::sqlite(), Syncer::default());
    let letters = target.folder.path().join("dead.jsonl");
    std::fs::write(&letters, "{\"error\":\"cu").unwrap();
    syncer.dead_letter = Some(letters.clone());
    sync(&target, &syncer, "oops\n").unwrap();
    let text = std::fs::read_to_string(letters).unwrap();
    assert_eq!(text.lines().last().unwrap().parse::<Json>().unwrap()["value"], "oops");
}

#[test]
fn an_endless_line_is_refused_at_the_limit() {
    let endless = Input::Reader(Box::new(std::io::repeat(b'x')));
    let error = Syncer::default().run(&mut Target::sqlite().open().unwrap(), endless).unwrap_err();
    assert!(error.to_string().contains("larger than 16 MiB"), "{error}");
}
