//! Nodes and files that other programs, and the first release of this one, have written.

use std::fs;
use std::time::Duration;

use braidstream_snapshot::{Error, LakeTableSnapshot, Layout, Store, TrimOptions};
use serde_json::{Value, json};

use crate::{message, offset};

const NODE: &str = "/tabletservers/tables/42/laketable";

/// The store in `first_release.sql`, with its files.
struct Lake {
    store: Store,
    database: rusqlite::Connection,
    directory: tempfile::TempDir,
}

impl Lake {
    async fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().to_str().unwrap();
        let database = rusqlite::Connection::open(format!("{path}/handles.db")).unwrap();
        database.execute_batch(&include_str!("first_release.sql").replace("/FILES", path)).unwrap();
        let store = Store::open(&format!("sqlite:{path}/handles.db"), path).await.unwrap();
        let lake = Self { store, database, directory };
        let files: Vec<(String, String)> = (lake.database.prepare("SELECT * FROM files").unwrap())
            .query_map([], |row| row.try_into())
            .and_then(Iterator::collect)
            .unwrap();
        for (path, contents) in files {
            lake.write(&path, contents);
        }
        lake
    }

    /// Gives the file's URL as Hadoop spells it.
    fn write(&self, path: &str, contents: impl ToString) -> String {
        let path = self.directory.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents.to_string()).unwrap();
        format!("file:{}", path.display())
    }

    fn set_node(&self, node: &Value) {
        let update =
            "UPDATE braidstream_snapshot_handles SET data = ?, stamp = stamp + 1 WHERE path = ?";
        assert_eq!(self.database.execute(update, (node.to_string(), NODE)), Ok(1));
    }

    fn node(&self) -> Value {
        let select = "SELECT data FROM braidstream_snapshot_handles WHERE path = ?";
        self.database
            .query_row(select, [NODE], |row| row.get::<_, String>(0))
            .unwrap()
            .parse()
            .unwrap()
    }

    fn listed_ids(&self) -> Vec<i64> {
        let node = self.node();
        let entries = node["lake_snapshots"].as_array().unwrap().iter();
        entries.map(|entry| entry["snapshot_id"].as_i64().unwrap()).collect()
    }

    async fn trim(&self, keep: usize) {
        let mut options = TrimOptions::default();
        options.keep = Some(keep);
        self.store.trim_lake_table(42, options).await.unwrap();
        self.store.finish_deletes().await;
    }

    async fn document(&self) -> Value {
        self.store.get_lake_table_snapshot(42).await.unwrap().unwrap().to_json().parse().unwrap()
    }

    async fn commit(&self, update: LakeTableSnapshot) {
        self.store.upsert_lake_table_snapshot(42, &update).await.unwrap();
        self.store.finish_deletes().await;
    }
}

fn contents(url: &Value) -> Option<Value> {
    let path = url.as_str().unwrap().strip_prefix("file:").unwrap();
    Some(fs::read_to_string(path).ok()?.parse().unwrap())
}

fn dense(ends: &[i64]) -> Value {
    json!({"version": 1, "table_id": 42, "bucket_offsets": ends})
}

fn full_document(snapshot_id: i64, end: i64) -> Value {
    json!({"version": 1, "snapshot_id": snapshot_id, "table_id": 42, "buckets": [{
        "partition_id": 501, "partition_name": "20251201", "bucket_id": 1,
        "log_start_offset": 3, "log_end_offset": end, "max_timestamp": 1_764_550_800_000_i64,
    }]})
}

#[tokio::test]
async fn a_store_of_the_first_release_is_read_and_written() {
    let lake = Lake::new().await;
    assert_eq!(lake.document().await, full_document(8, 64));
    assert_eq!(lake.store.get("Models/prices").await.unwrap(), Some([1.5, 2.5]));
    assert_eq!(lake.store.lake_table_ids().await.unwrap(), [42]);
    lake.commit(LakeTableSnapshot::new(42, 9).with_end_offset(Some(501), 1, 65)).await;
    assert_eq!(lake.document().await, full_document(9, 65));
    // The snapshot that the first release stored is known when it is repeated.
    lake.commit(LakeTableSnapshot::new(42, 8).with_end_offset(Some(501), 1, 64)).await;
    assert_eq!(lake.document().await, full_document(9, 65));
}

#[tokio::test]
async fn an_inline_node_migrates_with_every_field() {
    let lake = Lake::new().await;
    lake.set_node(&full_document(1, 10));
    assert_eq!(lake.store.lake_table_layout(42).await.unwrap(), Some(Layout::Inline));
    assert_eq!(lake.document().await, full_document(1, 10));
    assert!(lake.store.migrate_lake_table(42).await.unwrap());
    assert!(!lake.store.migrate_lake_table(42).await.unwrap());
    assert_eq!(contents(&lake.node()["metadata_path"]), Some(full_document(1, 10)));

    // Even a commit that changes nothing migrates.
    for (snapshot_id, end) in [(2, 11), (1, 10)] {
        lake.set_node(&full_document(1, 10));
        lake.commit(LakeTableSnapshot::new(42, snapshot_id).with_end_offset(Some(501), 1, end))
            .await;
        assert_eq!(lake.store.lake_table_layout(42).await.unwrap(), Some(Layout::Handle));
        assert_eq!(lake.document().await, full_document(snapshot_id, end));
    }
}

#[tokio::test]
async fn a_handle_without_a_checksum_is_checked_as_far_as_it_can_be() {
    let lake = Lake::new().await;
    let path = "lake-snapshots/table-42/snapshot-17.json";
    let url = lake.write(path, "");
    lake.set_node(&json!({"version": 2, "snapshot_id": 17, "table_id": 42, "metadata_path": url}));
    for (text, explanation) in [
        (&full_document(17, 5).to_string()[..50], "EOF"),
        (&full_document(16, 5).to_string(), "snapshot 16, not snapshot 17"),
        (r#"{"version":9}"#, "unknown version 9"),
    ] {
        lake.write(path, text);
        let message = message(lake.store.get_lake_table_snapshot(42).await.unwrap_err());
        assert!(message.contains(&url) && message.contains(explanation), "{message}");
    }
    lake.write(path, full_document(17, 5));
    lake.commit(LakeTableSnapshot::new(42, 17).with_end_offset(Some(501), 1, 6)).await;
    assert_eq!(lake.document().await, full_document(17, 6));
    assert_eq!(contents(&url.into()), None);
}

#[tokio::test]
async fn a_fluss_node_stays_one_and_keeps_the_files_of_fluss() {
    let lake = Lake::new().await;
    let readable = lake.write("lake/shop/orders-42/metadata/a.offsets", dense(&[600]));
    let tiered = lake.write("lake/shop/orders-42/metadata/b.offsets", dense(&[700, -1, 950]));
    let kept = json!({"snapshot_id": 17, "tiered_offsets": readable, "readable_offsets": readable});
    lake.set_node(&json!({"version": 2, "lake_snapshots": [kept, {"snapshot_id": 18, "tiered_offsets": tiered}]}));
    let expected =
        LakeTableSnapshot::new(42, 18).with_end_offset(None, 0, 700).with_end_offset(None, 2, 950);
    assert_eq!(lake.store.get_lake_table_snapshot(42).await.unwrap(), Some(expected));
    assert!(!lake.store.migrate_lake_table(42).await.unwrap());

    for id in [19, 20, 19] {
        lake.commit(offset(42, 4, id)).await;
    }
    assert_eq!(lake.listed_ids(), [17, 18, 19, 20]);
    let [first, mut second] = [2, 3].map(|at| lake.node()["lake_snapshots"][at].clone());
    assert_eq!(contents(&first["tiered_offsets"]), Some(dense(&[700, -1, 950, -1, 19])));
    assert_eq!(contents(&second["tiered_offsets"]), Some(dense(&[700, -1, 950, -1, 20])));
    lake.trim(1).await;
    assert_eq!(lake.node(), json!({"version": 2, "lake_snapshots": [kept, second]}));
    assert_eq!(contents(&first["tiered_offsets"]), None);

    // Fluss has made our entry the readable one, so its file must outlive commits and collections.
    second["readable_offsets"] = second["tiered_offsets"].clone();
    lake.set_node(&json!({"version": 2, "lake_snapshots": [kept, second]}));
    lake.commit(offset(42, 4, 21)).await;
    assert!(lake.store.collect_garbage(Duration::ZERO).await.unwrap().errors.is_empty());
    assert!(contents(&second["tiered_offsets"]).is_some());

    lake.store.drop_lake_table(42).await.unwrap();
    assert_eq!(contents(&second["tiered_offsets"]), None);
    assert!(contents(&readable.into()).is_some() && contents(&tiered.into()).is_some());
}

#[tokio::test]
async fn a_commit_does_not_build_on_a_compaction_that_is_not_the_newest() {
    let lake = Lake::new().await;
    let file = |name: &str, ends| lake.write(&format!("lake/{name}.offsets"), dense(ends));
    let compaction = json!({
        "snapshot_id": 2, "tiered_offsets": file("b", &[3]), "readable_offsets": file("c", &[2]),
    });
    let newest = json!({"snapshot_id": 3, "tiered_offsets": file("a", &[6, 1])});
    lake.set_node(&json!({"version": 2, "lake_snapshots": [newest, compaction]}));
    assert_eq!(lake.document().await["snapshot_id"], 3);
    assert!(lake.store.upsert_lake_table_snapshot(42, &offset(42, 0, 5)).await.is_err());
    lake.commit(offset(42, 2, 4)).await;
    let ours = &lake.node()["lake_snapshots"][2];
    assert_eq!(contents(&ours["tiered_offsets"]), Some(dense(&[6, 1, 4])));
}

#[tokio::test]
async fn a_full_list_takes_commits_again_once_it_is_trimmed() {
    let lake = Lake::new().await;
    let url = lake.write(&format!("lake/{}.offsets", "a".repeat(200)), dense(&[6]));
    let entries: Vec<_> =
        (1..=5091).map(|id| json!({"snapshot_id": id, "tiered_offsets": url})).collect();
    lake.set_node(&json!({"version": 2, "lake_snapshots": entries}));
    let refusal = lake.store.upsert_lake_table_snapshot(42, &offset(42, 0, 6000)).await;
    assert!(matches!(refusal, Err(Error::ListTooLong { .. })), "{refusal:?}");
    lake.trim(2).await;
    lake.commit(offset(42, 0, 6000)).await;
    assert_eq!(lake.listed_ids(), [5090, 5091, 6000]);
}

#[tokio::test]
async fn a_newer_node_keeps_its_files_and_does_not_stop_the_collector() {
    let lake = Lake::new().await;
    let live = lake.node()["metadata_path"].clone();
    lake.set_node(&json!({"version": 3}));
    lake.write("lake-snapshots/table-43/snapshot-1-aa.json", "");
    let mut garbage = lake.store.collect_garbage(Duration::ZERO).await.unwrap();
    assert_eq!(garbage.files.len(), 1);
    let message = message(garbage.errors.remove(0));
    assert!(message.contains(NODE) && message.contains("unknown version 3"), "{message}");
    assert!(contents(&live).is_some());

    assert!(lake.store.drop_lake_table(42).await.unwrap());
    assert_eq!(contents(&live), None);
}

#[tokio::test]
async fn a_file_that_moved_with_its_directory_is_live_if_a_checksum_vouches_for_it() {
    let lake = Lake::new().await;
    let mut node = lake.node();
    let live = node["metadata_path"].clone();
    let original = fs::read_to_string(&live.as_str().unwrap()["file:".len()..]).unwrap();
    let (_, name) = live.as_str().unwrap().rsplit_once('/').unwrap();
    let path = format!("lake-snapshots/table-42/{name}");
    let before = format!("file:{}/old name/{path}", lake.directory.path().display());
    node["metadata_path"] = json!(before);
    let complaint = async || message(lake.store.get_lake_table_snapshot(42).await.unwrap_err());

    let mut unguarded = node.clone();
    unguarded.as_object_mut().unwrap().remove("checksum").unwrap();
    lake.set_node(&unguarded);
    assert!(complaint().await.contains(&format!("{before} is missing")));
    lake.set_node(&node);
    lake.write(&path, full_document(8, 1));
    assert!(complaint().await.contains("it was cut or changed"));

    lake.write(&path, original);
    assert_eq!(lake.store.collect_garbage(Duration::ZERO).await.unwrap().files, [""; 0]);
    assert_eq!(lake.document().await, full_document(8, 64));
    lake.commit(LakeTableSnapshot::new(42, 9).with_end_offset(Some(501), 1, 65)).await;
    let mut expected = full_document(9, 65);
    expected["earlier_snapshot_ids"] = json!([8]);
    assert_eq!(contents(&lake.node()["metadata_path"]), Some(expected));
    assert_eq!(contents(&live), None);
}

#[tokio::test]
async fn reading_leaves_another_programs_database_as_it_was() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("other.db");
    rusqlite::Connection::open(&path).unwrap().execute_batch("CREATE TABLE t (x)").unwrap();
    let before = fs::read(&path).unwrap();
    let (handles, files) =
        (format!("sqlite:{}", path.display()), directory.path().to_str().unwrap());
    let store = Store::open(&handles, files).await.unwrap();
    assert_eq!(store.get_lake_table_snapshot(1).await.unwrap(), None);
    assert!(store.list("").await.unwrap().is_empty());
    assert!(fs::read(&path).unwrap() == before);
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs a Postgres standby"]
async fn a_standby_is_refused_since_its_handles_may_be_stale() {
    let url = std::env::var("BRAIDSTREAM_TEST_POSTGRES_STANDBY").unwrap();
    let directory = tempfile::tempdir().unwrap();
    let error = Store::open(&url, directory.path().to_str().unwrap()).await.unwrap_err();
    assert!(message(error).contains("standby"));
}
