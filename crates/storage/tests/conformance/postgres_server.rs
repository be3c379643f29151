//! What only the Postgres store has: its schema, its rights and its connections.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use braidstream_postgres::Database;
use braidstream_storage::Error;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"))
}

fn unique_name() -> String {
    format!("test_{:x}", fastrand::u64(..))
}

/// The URL of an empty schema, over verified TLS. The schema's name is the application's too.
pub(crate) async fn new_schema() -> String {
    let (server, schema) = (variable("BRAIDSTREAM_TEST_POSTGRES"), unique_name());
    run(&server, &format!("CREATE SCHEMA {schema}")).await;
    let authority = variable("BRAIDSTREAM_TEST_POSTGRES_CA");
    format!(
        "{server}?sslmode=verify-full&sslrootcert={authority}&application_name={schema}\
         &options=-csearch_path%3D{schema}"
    )
}

async fn run(url: &str, sql: &str) {
    let client = url.parse::<Database>().unwrap().connect().await.unwrap();
    client.batch_execute(sql).await.unwrap();
}

fn as_user(url: &str, user: &str, password: &str) -> String {
    format!("postgres://{user}:{password}@{}", url.split_once('@').unwrap().1)
}

async fn lock(table: &MetadataTable, generation: u64) -> Result<bool, Error> {
    let all = partition(&KeyRange::ALL, generation);
    table.lock_and_record_partition(&all, WorkerId(1), Position::at(time(0))).await
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn many_first_starts_at_once_all_succeed() {
    let url = new_schema().await;
    let error = Store::open_existing(&url).await.unwrap_err();
    assert!(error.to_string().contains("no braidstream tables"), "{error}");
    join_all((0..12).map(|_| Store::open(&url))).await.into_iter().for_each(|it| drop(it.unwrap()));
    Store::open_existing(&url).await.unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_newer_schema_is_refused_and_a_dropped_table_is_not_a_first_run() {
    let url = new_schema().await;
    Store::open(&url).await.unwrap();
    run(&url, "DROP TABLE braidstream_metadata").await;
    let error = Store::open(&url).await.unwrap().table("n").unwrap().scan().await.unwrap_err();
    assert!(matches!(error, Error::Damaged { .. }), "{error}");

    run(&url, "UPDATE braidstream_metadata_version SET version = 2").await;
    let error = Store::open(&url).await.unwrap_err();
    assert!(matches!(error, Error::Newer { found: 2, supported: 1, .. }), "{error}");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_store_of_format_1_opens_whole() {
    let url = new_schema().await;
    run(&url, include_str!("../fixtures/postgres-v1.sql")).await;
    let scan = Store::open_existing(&url).await.unwrap().table("orders").unwrap().scan().await;
    assert_eq!(scan.unwrap(), samples().pop().into_iter().collect());
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn workers_need_only_rights_on_rows_and_errors_hold_no_password() {
    let (admin, user) = (new_schema().await, unique_name());
    let schema = admin.rsplit("%3D").next().unwrap();
    let role =
        format!("CREATE USER {user} PASSWORD 'hunter2'; GRANT USAGE ON SCHEMA {schema} TO {user}");
    run(&admin, &role).await;
    let worker = as_user(&admin, &user, "hunter2");
    for (url, explanation) in [
        (&worker, "have an admin create the store"),
        (&as_user(&admin, &user, "hunter2x"), "password authentication failed"),
        (&worker.replace("/ca.crt", "/other-ca.crt"), "certificate"),
    ] {
        let error = Store::open(url).await.unwrap_err();
        let text = format!("{error} {error:?}");
        assert!(!error.is_transient() && text.contains(explanation), "{text}");
        assert!(!text.contains("hunter2"), "{text}");
    }

    Store::open(&admin).await.unwrap();
    let rights =
        "SELECT, INSERT, UPDATE, DELETE ON braidstream_metadata, braidstream_metadata_version";
    run(&admin, &format!("GRANT {rights} TO {user}")).await;
    let store = Store::open(&worker).await.unwrap();
    assert!(lock(&store.table("n").unwrap(), 1).await.unwrap());
    assert!(!format!("{store:?}").contains("hunter2"));
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_connection_that_the_server_ends_is_replaced() {
    let url = new_schema().await;
    let table = Store::open(&url).await.unwrap().table("n").unwrap();
    assert!(lock(&table, 1).await.unwrap() && lock(&table, 2).await.unwrap());
    let end_ours = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
        WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()";
    run(&url, end_ours).await;
    // Each of the two connections may fail one call before its end is noticed.
    for _ in 0..2 {
        if let Err(error) = lock(&table, 3).await {
            assert!(error.is_transient(), "{error}");
        }
    }
    assert!(
        lock(&table, 4).await.unwrap()
            && table.do_hold_lock(&KeyRange::ALL, WorkerId(1)).await.unwrap()
    );
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_locked_table_is_an_outage_and_not_a_hung_connection() {
    let url = new_schema().await;
    let table = Store::open(&url).await.unwrap().table("n").unwrap();
    let holder = url.parse::<Database>().unwrap().connect().await.unwrap();
    holder.batch_execute("BEGIN; LOCK braidstream_metadata").await.unwrap();
    let error = lock(&table, 1).await.unwrap_err();
    assert!(error.is_transient() && error.to_string().contains("lock timeout"), "{error}");
    holder.batch_execute("COMMIT").await.unwrap();
    assert!(lock(&table, 1).await.unwrap());
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_hung_connection_is_replaced_once_a_call_is_dropped() {
    let url = new_schema().await;
    let server = url.split(['@', '/']).nth(3).unwrap().to_owned();
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = url.replace(&server, &relay.local_addr().unwrap().to_string());
    // The connections that were accepted before the latest hang pass on no more requests.
    let hangs = Arc::new(AtomicUsize::new(0));
    let seen = hangs.clone();
    tokio::spawn(async move {
        loop {
            let (mut requests, mut answers) = relay.accept().await.unwrap().0.into_split();
            let (mut from, mut to) = TcpStream::connect(&server).await.unwrap().into_split();
            let (born, seen) = (seen.load(SeqCst), seen.clone());
            tokio::spawn(async move { tokio::io::copy(&mut from, &mut answers).await });
            tokio::spawn(async move {
                let mut buffer = [0; 4096];
                while let Ok(length @ 1..) = requests.read(&mut buffer).await {
                    if seen.load(SeqCst) == born {
                        to.write_all(&buffer[..length]).await.unwrap();
                    }
                }
            });
        }
    });

    let table = Store::open(&url).await.unwrap().table("n").unwrap();
    assert!(lock(&table, 1).await.unwrap() && lock(&table, 2).await.unwrap());
    hangs.fetch_add(1, SeqCst);
    assert!(tokio::time::timeout(Duration::from_millis(300), lock(&table, 3)).await.is_err());
    // The table now reads first, on a connection that no call has yet found to be hung.
    let again = tokio::time::timeout(Duration::from_secs(60), lock(&table, 3)).await;
    assert!(again.expect("the other connections are replaced too").unwrap());
}

#[tokio::test]
#[ignore = "needs a Postgres standby"]
async fn a_standby_is_an_outage() {
    let url = std::env::var("BRAIDSTREAM_TEST_POSTGRES_STANDBY").unwrap();
    let error = Store::open_existing(&url).await.unwrap_err();
    assert!(error.is_transient() && error.to_string().contains("standby"), "{error}");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn only_damaged_rows_are_discarded() {
    let url = new_schema().await;
    let subject = Subject::at(&url).await;
    let (table, lease) = (subject.table(), WorkerRow::new("host".into(), Duration::from_secs(1)));
    for id in 1..=2 {
        table.apply(&Write::Worker(WorkerId(id), WorkerWrite::Join(lease.clone()))).await.unwrap();
    }
    let damage =
        "UPDATE braidstream_metadata SET key = 'noise' WHERE consumer = $1 AND key LIKE '%1'";
    let client = url.parse::<Database>().unwrap().connect().await.unwrap();
    assert_eq!(client.execute(damage, &[&subject.name]).await.unwrap(), 1);
    assert!(matches!(table.read_workers().await, Err(Error::Damaged { .. })));
    table.discard_damaged(RowKind::Worker).await.unwrap();
    assert_eq!(table.read_workers().await.unwrap(), [(WorkerId(2), lease)]);
}
