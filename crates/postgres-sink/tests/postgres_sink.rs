//! The sink against a real Postgres. Each test has a database of its own.

#[path = "../examples/running_totals.rs"]
#[expect(dead_code, unreachable_pub, reason = "its `main` is for people to run")]
mod running_totals;

use std::error::Error as _;
use std::time::Duration;

use braidstream::sinks::JsonEncoder;
use braidstream::transactional::{Receipt, Setback, Transactional, conformance};
use braidstream::*;
use braidstream_emulator::Emulator;
use braidstream_postgres::Database;
use braidstream_postgres_sink::Postgres;
use tokio_postgres::Client;
use tokio_postgres::types::FromSqlOwned;

const WORKER: WorkerId = WorkerId(u64::MAX - 7);

struct Fresh {
    url: String,
    client: Client,
}

impl Fresh {
    async fn new(name: &str, setup: &str) -> Self {
        let connect = async |url: &str| url.parse::<Database>().unwrap().connect().await.unwrap();
        let server = std::env::var("BRAIDSTREAM_TEST_POSTGRES").expect("BRAIDSTREAM_TEST_POSTGRES");
        let name = format!("{name}_{}", std::process::id());
        connect(&server).await.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
        let url = format!("{}/{name}", server.rsplit_once('/').unwrap().0);
        let client = connect(&url).await;
        client.batch_execute(&setup.replace("$DATABASE", &name)).await.unwrap();
        Self { url, client }
    }

    async fn column<T: FromSqlOwned>(&self, query: &str) -> Vec<T> {
        self.client.query(query, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
    }

    fn changes(&self, table: &str) -> Postgres {
        Postgres::changes(&self.url, table, JsonEncoder::default()).unwrap()
    }
}

async fn deliver(sink: &Postgres, changes: Vec<Change>) -> Result<(), Setback> {
    let mut batch = Batch::default();
    batch.push(Partition { range: KeyRange::ALL, generation: Generation(1) }, changes);
    sink.register(WORKER).await?;
    sink.commit(WORKER, batch, vec![Receipt { slot: 0, bytes: vec![1] }]).await
}

fn set(key: &'static [u8], value: &'static [u8]) -> Change {
    let (family, qualifier, value) = ("f".to_owned(), key.into(), value.into());
    let cell = Mutation::SetCell { family, qualifier, timestamp_micros: i64::MAX, value };
    Change::new(key, Timestamp::from_nanos(1_700_000_000_123_456_789), vec![cell])
}

#[track_caller]
fn assert_final(outcome: Result<(), Setback>, words: &str) {
    let Err(setback @ Setback::Final(_)) = outcome else { panic!("{outcome:?}") };
    let causes = std::iter::successors(setback.source(), |it| (*it).source());
    let text = causes.fold(setback.to_string(), |text, cause| format!("{text}: {cause}"));
    assert!(text.contains(words) && !text.contains("secret"), "{text}");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn it_conforms_at_every_isolation_level() {
    for (name, level) in [("plain", "read committed"), ("strict", "serializable")] {
        let setup =
            format!("ALTER DATABASE $DATABASE SET default_transaction_isolation = '{level}'");
        let fresh = Fresh::new(name, &setup).await;
        let keys = async || fresh.column::<Vec<u8>>("SELECT row_key FROM changes").await;
        let committed = async || keys().await.into_iter().map(Bytes::from).collect();
        conformance::check(|| fresh.changes("changes"), committed).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn any_bytes_reach_a_table_of_any_name() {
    let fresh = Fresh::new("bytes", r#"CREATE SCHEMA "My 'own'"; CREATE TABLE bystander ()"#).await;
    let sink = fresh.changes(r#"My 'own'.x"; DROP TABLE bystander; --$1\"#);
    deliver(&sink, vec![set(b"a\0", b"\0"), set(b"\xff", b"\\u0000\n\xc3\xa9")]).await.unwrap();

    let rows = fresh.column::<String>(
        r#"SELECT concat_ws(' ', id, row_key, commit_timestamp AT TIME ZONE 'UTC',
                  change->>'row_key_base64', (change->'mutations'->0) - 'op' - 'family')
           FROM "My 'own'"."x""; DROP TABLE bystander; --$1\" ORDER BY id"#,
    );
    let (time, cell) =
        ("2023-11-14 22:13:20.123456", r#""timestamp_micros": 9223372036854775807}"#);
    let right = [
        format!(
            r#"1 \x6100 {time} YQA= {{"value_base64": "AA==", "qualifier_base64": "YQA=", {cell}"#
        ),
        format!(
            r#"2 \xff {time} /w== {{"value": "\\u0000\né", "qualifier_base64": "/w==", {cell}"#
        ),
    ];
    assert_eq!(rows.await, right);
    let slots = r#"SELECT slot FROM "My 'own'".braidstream_receipts LEFT JOIN bystander ON true"#;
    assert_eq!(fresh.column::<i64>(slots).await, [-1, 0]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn each_line_of_the_template_is_a_row() {
    let fresh = Fresh::new("template", "").await;
    let sink = Postgres::changes(&fresh.url, "t", JsonEncoder::default().template("i", "t"));
    let mut change = set(b"a\0", b"\0");
    change.mutations.extend(set(b"b", b"2").mutations);
    deliver(&sink.unwrap(), vec![change]).await.unwrap();
    let values = "SELECT coalesce(change->>'value', change->>'value_base64') FROM t ORDER BY id";
    assert_eq!(fresh.column::<String>(values).await, ["AA==", "2"]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_table_of_another_shape_is_refused() {
    let setup = "CREATE TABLE other (id bigint);
        CREATE TABLE near (id bigserial, row_key bytea, commit_timestamp bigint, change jsonb);
        CREATE TABLE bare (id bigint, row_key bytea, commit_timestamp timestamptz, change jsonb);
        CREATE TABLE cached (LIKE bare); ALTER TABLE cached ALTER id SET NOT NULL,
            ALTER id ADD GENERATED ALWAYS AS IDENTITY (CACHE 20)";
    let fresh = Fresh::new("shapes", setup).await;
    for (table, words) in [
        ("other", "column \"row_key\" does not exist"),
        ("near", "commit_timestamp of \"near\" has the type int8, not timestamptz"),
        ("bare", "may not rise in order"),
        ("cached", "may not rise in order"),
        ("absent.t", "schema \"absent\" does not exist"),
    ] {
        assert_final(deliver(&fresh.changes(table), vec![set(b"a", b"1")]).await, words);
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_role_that_may_not_create_uses_the_tables_that_exist() {
    let fresh = Fresh::new("rights", "REVOKE CREATE ON SCHEMA public FROM public").await;
    fresh.changes("t").register(WorkerId(1)).await.unwrap();
    let role = format!("writer_{}", std::process::id());
    let grants = format!(
        "CREATE ROLE {role} LOGIN PASSWORD 'secret'; GRANT INSERT ON t TO {role};
         GRANT SELECT, INSERT, UPDATE, DELETE ON braidstream_receipts TO {role}"
    );
    fresh.client.batch_execute(&grants).await.unwrap();
    let url = format!("postgres://{role}:secret@{}", fresh.url.split_once('@').unwrap().1);
    let sink = Postgres::changes(&url, "t", JsonEncoder::default()).unwrap();
    deliver(&sink, vec![set(b"a", b"1")]).await.unwrap();
    assert_eq!(sink.fence(WORKER).await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_closure_that_ends_or_spoils_its_transaction_is_not_acknowledged() {
    for (name, statement, words) in [
        ("commits", "COMMIT", "has ended its transaction"),
        ("restarts", "ROLLBACK; BEGIN", "has ended its transaction"),
        ("swallows", "SELECT 1/0", "transaction is aborted"),
    ] {
        let fresh = Fresh::new(name, "").await;
        let sink = Postgres::with(&fresh.url, name, move |_, transaction| {
            Box::pin(async move {
                let _ = transaction.batch_execute(statement).await;
                Ok(())
            })
        });
        let sink = sink.unwrap();
        assert_final(deliver(&sink, vec![set(b"a", b"1")]).await, words);
        assert_eq!(sink.fence(WORKER).await.unwrap(), []);
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_deadlock_is_tried_again_and_a_commit_is_durable_whatever_the_default() {
    let setup = "CREATE TABLE seen (setting text); CREATE SEQUENCE attempts;
        ALTER DATABASE $DATABASE SET synchronous_commit = off";
    let work = "INSERT INTO seen VALUES (current_setting('synchronous_commit'));
        DO $$ BEGIN IF nextval('attempts') < 3 THEN RAISE deadlock_detected; END IF; END $$";
    let fresh = Fresh::new("deadlock", setup).await;
    let sink = Postgres::with(&fresh.url, "work", move |_, transaction| {
        Box::pin(async move { Ok(transaction.batch_execute(work).await?) })
    });
    deliver(&sink.unwrap(), vec![set(b"a", b"1")]).await.unwrap();
    assert_eq!(fresh.column::<String>("SELECT setting FROM seen").await, ["on"]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_whole_fleet_is_fenced_on_one_connection() {
    let fresh = Fresh::new("fleet", "").await;
    let sink = fresh.changes("t");
    sink.register(WORKER).await.unwrap();
    // The server allows 200.
    let fences = (0..300).map(|id| sink.fence(WorkerId(id)));
    futures::future::try_join_all(fences).await.unwrap();
    let sessions = "SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend'";
    assert_eq!(fresh.column::<i64>(sessions).await, [3]);
}

/// No run lives to store a position, so only the receipts can keep the totals right.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn running_totals_survive_crashes() {
    let setup = "CREATE TABLE totals
        (row_key bytea, qualifier bytea, total bigint, PRIMARY KEY (row_key, qualifier))";
    let (fresh, emulator) = (Fresh::new("totals", setup).await, Emulator::start().await.unwrap());
    let (table, store) = (emulator.table("t"), Store::open(&fresh.url).await.unwrap());
    let builder = Consumer::builder("p", "i", "t").endpoint(emulator.endpoint());
    let builder = builder.start_time(table.now()).lease(Duration::from_secs(1));
    let builder = builder.checkpoint_every(Duration::from_secs(3600));
    let total = async || fresh.column("SELECT coalesce(sum(total), 0)::bigint FROM totals").await;

    for round in 1..=3_i64 {
        for key in ["a", "b", "c"] {
            let (family, qualifier, input) = ("f".into(), "q".into(), AggregateInput::Int(1));
            let cell = Aggregate { family, qualifier, timestamp_micros: 0, input };
            table.write(key, vec![Mutation::AddToCell(cell)]);
        }
        let sink = Postgres::with(&fresh.url, "totals", |batch, transaction| {
            Box::pin(running_totals::add(batch, transaction))
        });
        let consumer = builder.clone().build(&store).unwrap();
        let run = consumer.run_exactly_once(sink.unwrap(), std::future::pending::<()>());
        let crash = async {
            while total().await < vec![3 * round] {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        };
        tokio::select! {
            ended = run => panic!("{ended:?}"),
            waited = tokio::time::timeout(Duration::from_secs(90), crash) => waited.unwrap(),
        }
        assert_eq!(fresh.column::<i64>("SELECT total FROM totals").await, [round; 3]);
    }
}
