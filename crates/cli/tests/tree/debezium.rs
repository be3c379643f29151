//! Postgres, Debezium, Kafka and the sink, end to end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use braidstream_nestedset::{Columns, Editor, Place, Row};
use serde_json::{Value as Json, json};
use tempfile::tempdir;

use crate::connector::{Connector, edit_at_random};
use crate::services::{self, Postgres, fresh, variable};
use crate::{CLOTHING, CLOTHING_NODES, Running, run};

type Rows = Vec<Vec<String>>;

fn contents(postgres: &Postgres, table: &str) -> Option<Rows> {
    postgres.try_rows(&format!("SELECT id, label, lft, rgt, active FROM {table} ORDER BY id"))
}

/// Ends the reader, also when the test fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// `NAME` in `flags` is the connector's. `lag` is how many transactions the sink must hold back.
fn readers_see_only_trees_that_the_source_had(settings: Json, flags: &str, lag: usize) {
    let (_up, folder, postgres) = (services::shared(), tempdir().unwrap(), Postgres::connect());
    let (name, source, copy, url) =
        (fresh("shop"), fresh("source"), fresh("copy"), variable("POSTGRES"));
    postgres.create_source(&source);
    let mut editor = Editor::open(&url.parse().unwrap(), &source, &Columns::default()).unwrap();
    let now = || contents(&postgres, &source).unwrap();
    let add = |editor: &mut Editor, (label, parent): (&str, Option<i64>)| {
        let place = parent.map_or(Place::Root, |id| Place::Under(id.into()));
        editor.add(Some(label), &Row::default(), &place).unwrap();
        now()
    };
    let topic = format!("kafka://{}/{name}.public.{source}", variable("KAFKA"));
    let arguments =
        format!("sync --from {topic} --to {url} --table {copy} {}", flags.replace("NAME", &name));
    let catch_up = |sink: &mut Running, wanted: &Rows| {
        sink.until(|_| contents(&postgres, &copy).as_ref() == Some(wanted))
    };

    // The first three nodes reach the sink as a snapshot, which must appear all at once.
    let snapshot = CLOTHING_NODES[..3]
        .iter()
        .map(|node| add(&mut editor, *node))
        .collect::<Vec<_>>()
        .remove(2);
    let mut history = vec![Rows::new(), snapshot];
    let is_over = AtomicBool::new(false);
    let seen = std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let (postgres, mut seen) = (Postgres::connect(), Vec::new());
            while !is_over.load(Ordering::Relaxed) {
                seen.extend(contents(&postgres, &copy).filter(|rows| Some(rows) != seen.last()));
                std::thread::sleep(Duration::from_millis(3));
            }
            seen
        });
        let stop_reader = StopOnDrop(&is_over);
        let mut sink = Running::start(folder.path(), &arguments);
        let _connector = Connector::postgres(&name, &source, &settings);
        catch_up(&mut sink, &history[1]);

        history.extend(CLOTHING_NODES[3..].iter().map(|node| add(&mut editor, *node)));
        postgres.rows(&format!("UPDATE {source} SET active = false WHERE id = 7"));
        history.push(now());
        catch_up(&mut sink, &history[history.len() - 1 - lag]);
        assert_eq!(run(folder.path(), &format!("show {url} --table {copy}")).success(), CLOTHING);

        let mut random = fastrand::Rng::with_seed(6);
        for step in 1..=80 {
            edit_at_random(&mut editor, history.last().unwrap(), &mut random);
            history.push(now());
            history.dedup();
            // The sink is killed at work: it has caught up, and five more transactions are coming.
            match step % 20 {
                10..15 => catch_up(&mut sink, &history[history.len() - 1 - lag]),
                19 => {
                    drop(sink);
                    sink = Running::start(folder.path(), &arguments);
                }
                _ => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        postgres.rows(&format!("DELETE FROM {source}"));
        history.extend([now(), add(&mut editor, ("again", None))]);
        catch_up(&mut sink, &history[history.len() - 1 - lag]);
        drop(stop_reader);
        reader.join().unwrap()
    });

    let mut rest = &history[..];
    for tree in &seen {
        let at = rest.iter().position(|had| had == tree);
        rest = &rest
            [at.unwrap_or_else(|| panic!("the source never had, or no longer had, {tree:?}"))..];
    }
    assert!(seen.len() >= 10, "the reader saw only {} trees", seen.len());
    if lag == 0 {
        let stamps = |table| postgres.rows(&format!("SELECT created, updated FROM {table}"));
        assert_eq!(stamps(&copy), stamps(&source));
    }
}

#[test]
#[ignore = "needs Postgres, Kafka and Kafka Connect"]
fn envelopes_with_a_transaction_topic() {
    let settings = json!({ "provide.transaction.metadata": "true" });
    readers_see_only_trees_that_the_source_had(settings, "--transaction-topic NAME.transaction", 0);
}

#[test]
#[ignore = "needs Postgres, Kafka and Kafka Connect"]
fn envelopes_with_end_events_in_line() {
    let settings = json!({
        "provide.transaction.metadata": "true",
        "transforms": "merge",
        "transforms.merge.type": "org.apache.kafka.connect.transforms.RegexRouter",
        "transforms.merge.regex": "(.*)\\.transaction",
        "transforms.merge.replacement": "$1.public.SOURCE",
    });
    readers_see_only_trees_that_the_source_had(settings, "", 0);
}

#[test]
#[ignore = "needs Postgres, Kafka and Kafka Connect"]
fn flattened_rows_without_schemas_and_with_only_transaction_ids() {
    let settings = json!({
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "false",
        "transforms": "flatten",
        "transforms.flatten.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.flatten.delete.tombstone.handling.mode": "rewrite-with-tombstone",
        "transforms.flatten.add.fields": "op,source.txId,source.lsn,source.snapshot",
    });
    readers_see_only_trees_that_the_source_had(settings, "", 1);
}
