//! Telling a replay from a new change that looks old.

use serde_json::{Value as Json, json};

use crate::{Target, end, push, row, snapshot, update, with};

fn at_time(time: u64, mut message: Json) -> Json {
    message["source"]["ts_ms"] = json!(time);
    message
}

#[test]
fn a_later_snapshot_is_new_even_if_the_lsns_have_gone_back() {
    let target = Target::sqlite();
    let read = |time, lsn, id| at_time(time, snapshot("last", lsn, row(id, 1, 2)));
    let changes = |time, id| {
        [7, 8].map(|n| {
            at_time(
                time,
                update(n, 10 * n, row(id + n as i64, 2 * n as i64 - 11, 2 * n as i64 - 10)),
            )
        })
    };
    target.feed([read(1000, 50, 1)].into_iter().chain(changes(2000, 10)));
    assert_eq!(target.feed([read(1000, 50, 1)]), [""; 0]);
    assert_eq!(target.feed([read(3000, 40, 2)]), ["2(1,2)"]);
    assert_eq!(target.feed(changes(4000, 20)), ["2(1,2) 27(3,4)"]);
}

#[test]
fn a_replayed_snapshot_does_not_undo_a_transaction_that_was_open_during_it() {
    let target = Target::sqlite();
    let read = [snapshot("first", 100, row(1, 1, 2)), snapshot("last", 100, row(2, 3, 4))];
    let history = [read.to_vec(), vec![update(7, 90, row(3, 5, 6)), end(7, 1)]].concat();
    for _ in 0..2 {
        target.feed(history.clone());
        assert_eq!(target.shape(), "1(1,2) 2(3,4) 3(5,6)");
    }
}

#[test]
fn binlog_rows_need_their_order_to_be_counted() {
    let target = Target::sqlite().with(|options| options.transaction_stream = Some("ends".into()));
    let mut sink = target.open().unwrap();
    let change = with(row(1, 1, 2), json!({ "__gtid": "a-1:5" }));
    let refusal = push(&mut sink, &change).unwrap_err().to_string();
    assert!(refusal.contains("transaction.data_collection_order"), "{refusal}");
    let ordered = with(change, json!({ "__transaction_data_collection_order": 1 }));
    assert!(push(&mut sink, &ordered).unwrap());
}

#[test]
fn without_gtids_the_binlog_position_tells() {
    let target = Target::sqlite();
    let change = |file: u8, position: u64, time: u64| {
        let source = json!({ "__file": format!("bin.{file:06}"), "__pos": position, "__source_ts_ms": time });
        with(row(1, 1, 2), source)
    };
    for (message, is_new) in [
        (change(1, 900, 1000), true),
        (change(2, 4, 1000), true),
        (change(1, 900, 1000), false),
        // Another server, whose files start over.
        (change(1, 50, 2000), true),
        (change(1, 60, 2000), true),
        (change(1, 50, 2000), false),
    ] {
        let mut sink = target.open().unwrap();
        assert_eq!(push(&mut sink, &message).unwrap(), is_new, "{message}");
        sink.commit().unwrap();
    }
    assert_eq!(target.row(1).iter().count(), 3);
}

#[test]
fn beyond_its_memory_the_sink_refuses_to_guess() {
    let target = Target::sqlite();
    let change = |n: u64| with(row(1, 1, 2), json!({ "__txId": n, "__lsn": n }));
    let mut sink = target.open().unwrap();
    for n in 2..101_000 {
        push(&mut sink, &change(n)).unwrap();
        if n % 20_000 == 0 {
            sink.commit().unwrap();
        }
    }
    sink.commit().unwrap();
    drop(sink);

    let mut sink = target.open().unwrap();
    assert!(!push(&mut sink, &change(1000)).unwrap());
    let refusal = push(&mut sink, &change(1)).unwrap_err().to_string();
    assert!(refusal.contains("source.sequence"), "{refusal}");
    let pages = "SELECT count(*) || '' FROM tree_log_offset WHERE name LIKE 'transactions %'";
    assert_eq!(target.sql(pages), ["391"]);
}
