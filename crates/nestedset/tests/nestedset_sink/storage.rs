//! The three tables, the lock, and failures of the database.

use braidstream_nestedset::{Error, Sink, SinkOptions};

use crate::{Target, end, on_each_database, push, row, update};

on_each_database!(
    the_log_holds_only_what_is_pending,
    a_second_sink_is_locked_out,
    a_failed_commit_leaves_nothing_behind,
    a_newer_format_is_refused,
    a_dropped_tree_needs_a_rebuild,
);

fn log(target: &Target) -> Vec<String> {
    target.sql(r#"SELECT log_id || ' ' || operation FROM "{}_log" ORDER BY log_id"#)
}

fn offsets(target: &Target) -> Vec<String> {
    target.sql(r#"SELECT name || '=' || value FROM "{}_log_offset" WHERE name IN ('log', 'stream rows') ORDER BY name"#)
}

fn the_log_holds_only_what_is_pending(target: &Target) {
    target.feed([row(1, 1, 2), row(1, 1, 4)]);
    assert_eq!([log(target), offsets(target)].concat(), ["2 upsert", "log=1", "stream rows=2"]);
    target.feed([row(2, 2, 3)]);
    assert_eq!([log(target), offsets(target)].concat(), ["log=3", "stream rows=3"]);
}

fn a_second_sink_is_locked_out(target: &Target) {
    let first = target.open().unwrap();
    assert!(matches!(target.open(), Err(Error::Locked(_))));
    Sink::open(&target.database, &format!("{}2", target.table), SinkOptions::default()).unwrap();
    drop(first);
    target.open().unwrap();
}

fn a_failed_commit_leaves_nothing_behind(target: &Target) {
    target.sql(r#"CREATE TABLE "{}" (id int PRIMARY KEY CHECK (id < 2), lft int, rgt int)"#);
    let mut sink = target.open().unwrap();
    for row in [row(1, 1, 2), row(2, 3, 4), row(3, 9, 9)] {
        push(&mut sink, &row).unwrap();
    }
    assert!(!sink.commit().unwrap_err().is_transient());
    assert_eq!((target.shape(), log(target), offsets(target)), Default::default());
}

fn a_newer_format_is_refused(target: &Target) {
    target.feed([row(1, 1, 2)]);
    target.sql(r#"UPDATE "{}_log_offset" SET detail = '{"format":3}' WHERE name = 'commit'"#);
    assert!(target.open().unwrap_err().to_string().contains("format 3"));
}

fn a_dropped_tree_needs_a_rebuild(target: &Target) {
    target.feed([row(1, 1, 2), row(1, 1, 4)]);
    target.sql(r#"DROP TABLE "{}""#);
    assert!(target.open().unwrap_err().to_string().contains("rebuild the tree"));
    let mut options = SinkOptions::default();
    options.rebuild = true;
    assert_eq!(
        Sink::open(&target.database, &target.table, options).unwrap().next_offset("rows"),
        None
    );
    assert_eq!(target.feed([row(5, 1, 2)]), ["5(1,2)"]);
}

#[test]
fn a_table_of_the_logs_name_is_left_alone() {
    let target = Target::sqlite();
    target.sql("CREATE TABLE tree_log (entry text)");
    assert!(target.open().unwrap_err().to_string().contains("belongs to something else"));
}

/// The fixture holds a published root, and half of transaction 2 with its END.
#[test]
fn format_1_is_continued() {
    let target = Target::sqlite();
    let connection = rusqlite::Connection::open(target.folder.path().join("tree.db")).unwrap();
    connection.execute_batch(include_str!("format-1.sql")).unwrap();
    let rest = [update(1, 10, row(1, 1, 2)), update(2, 21, row(2, 2, 3)), end(9, 1)];
    assert_eq!(target.feed(rest), ["1(1,4) 2(2,3)"]);
}

/// The fixture holds a snapshot of two scopes, which waits because one of them is broken.
#[test]
fn a_stall_of_format_1_ends_under_other_rules() {
    let target = Target::sqlite();
    let connection = rusqlite::Connection::open(target.folder.path().join("tree.db")).unwrap();
    connection.execute_batch(include_str!("format-1-stalled.sql")).unwrap();
    assert!(!target.open().unwrap().commit().unwrap());
    let by_scope = target.with(|options| options.independent_scopes = true);
    drop(by_scope.open().unwrap());
    assert!(by_scope.open().unwrap().commit().unwrap());
    assert_eq!(target.shape(), "1(1,2) 4(1,2)");
    let with_gaps = target.with(|options| options.columns.allow_gaps = true);
    assert!(with_gaps.open().unwrap().commit().unwrap());
    assert_eq!((with_gaps.shape().as_str(), log(&target)), ("3(1,4) 4(1,2)", vec![]));
}

#[test]
fn a_log_that_lacks_an_entry_is_refused() {
    let target = Target::sqlite();
    target.feed([row(1, 1, 6), row(2, 2, 3)]);
    target.sql("DELETE FROM tree_log WHERE log_id = 2");
    assert!(target.open().unwrap_err().to_string().contains("missing or damaged"));
}

#[cfg(feature = "postgres")]
mod lost_connections {
    use std::io::{Read, Write};
    use std::net::{Shutdown, TcpListener, TcpStream};
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    /// Relays connections to `server`. While `armed`, it hangs up on a client before its COMMIT
    /// goes through, and disarms.
    fn relay(server: String, armed: Arc<AtomicBool>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let pump = move |mut from: TcpStream, mut to: TcpStream| {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                if buffer[..length].ends_with(b"COMMIT\0") && armed.swap(false, Ordering::SeqCst) {
                    from.shutdown(Shutdown::Both).unwrap();
                }
                _ = to.write_all(&buffer[..length]);
            }
            _ = to.shutdown(Shutdown::Write);
        };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(&server).unwrap();
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (pump, from, to) =
                        (pump.clone(), from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || pump(from, to));
                }
            }
        });
        address
    }

    #[test]
    #[ignore = "needs Postgres"]
    fn a_commit_whose_answer_was_lost_is_not_repeated() {
        let (target, armed) = (Target::postgres(), Arc::new(AtomicBool::new(false)));
        let url = std::env::var("BRAIDSTREAM_TEST_POSTGRES").unwrap();
        let server = url.split(['@', '/']).nth(3).unwrap();
        let relayed =
            url.replace(server, &relay(server.into(), armed.clone())) + "?sslmode=disable";
        let mut sink =
            Sink::open(&relayed.parse().unwrap(), &target.table, SinkOptions::default()).unwrap();
        push(&mut sink, &row(1, 1, 2)).unwrap();
        push(&mut sink, &row(1, 1, 4)).unwrap();
        armed.store(true, Ordering::SeqCst);
        assert!(sink.commit().unwrap_err().is_transient());

        push(&mut sink, &row(2, 2, 3)).unwrap();
        while let Err(error) = sink.commit() {
            assert!(error.is_transient(), "{error:?}");
        }
        assert_eq!((target.shape().as_str(), log(&target)), ("1(1,4) 2(2,3)", vec![]));
    }

    fn cut_off(target: &Target) {
        let ended = target.sql(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_locks WHERE locktype = 'advisory' AND \
             (classid::int8 << 32 | objid::int8) = hashtextextended('braidstream tree public.' || replace('{}', '\"\"', '\"'), 0)",
        );
        assert_eq!(ended, ["t"]);
    }

    #[test]
    #[ignore = "needs Postgres"]
    fn a_commit_can_be_tried_again() {
        let target = Target::postgres();
        let mut sink = target.open().unwrap();
        push(&mut sink, &row(1, 1, 2)).unwrap();
        cut_off(&target);
        assert!(sink.commit().unwrap_err().is_transient());
        assert!(sink.commit().unwrap());
        assert_eq!(target.shape(), "1(1,2)");
        assert!(matches!(target.open(), Err(Error::Locked(_))));
    }

    #[test]
    #[ignore = "needs Postgres"]
    fn a_sink_that_was_replaced_writes_no_more() {
        let target = Target::postgres();
        let mut old = target.open().unwrap();
        push(&mut old, &row(1, 1, 2)).unwrap();
        cut_off(&target);
        target.feed([row(2, 1, 2)]);
        assert!(old.commit().unwrap_err().is_transient());
        assert!(matches!(old.commit(), Err(Error::Superseded(_))));
        assert_eq!(target.shape(), "2(1,2)");
    }
}
