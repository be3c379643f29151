//! The real program, delivering exactly once into a real broker and a real database.
#![cfg(all(unix, feature = "kafka", feature = "snapshot"))]

mod kafka;
mod place;
mod run;
#[path = "../outputs/scene.rs"]
#[expect(dead_code, reason = "the tests of the other outputs use the rest")]
mod scene;
mod soak;
mod stories;

#[test]
fn a_destination_that_cannot_do_it_says_why() {
    let scene = scene::Scene::new();
    for (flags, reason) in [
        ("--exactly-once", "standard output cannot take back"),
        ("--exactly-once --to file:out", "a file cannot take back"),
        ("--exactly-once --to http://127.0.0.1:1/", "an HTTP server cannot say"),
        ("--exactly-once --to acid:db.t", "the lake keeps no receipts"),
        (
            "--to kafka://127.0.0.1:1/t --receipts-topic r",
            "needs --to kafka://... and --exactly-once",
        ),
        ("--to kafka://127.0.0.1:1/t --exactly-once --receipts-topic t", "a topic of their own"),
        ("--to file:out --changes-table t", "--changes-table needs --to postgres"),
        ("--to postgres://app:hunter2@127.0.0.1:1/db", "needs --changes-table"),
        ("--to postgres://app:hunter2@127.0.0.1:1/db --changes-table .t", "cannot name a table"),
    ] {
        assert!(!scene.fails(flags, reason).contains("hunter2"));
    }
    assert!(!scene.path("out").exists() && !scene.path("store.db").exists());
}
