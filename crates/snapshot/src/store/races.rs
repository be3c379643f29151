//! The real driver on real SQLite and files, with a rival let in at the worst moment.

use std::collections::VecDeque;

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::*;
use crate::LakeTableSnapshot;
use crate::handles::{Change, Key};
use crate::protocol::Version;

type Rival = BoxFuture<'static, ()>;

enum Mishap {
    Before(Rival),
    ReplyLostAfter(Rival),
    RequestLost,
}

/// Meets each write with the next mishap, while there are any.
struct Unlucky {
    inner: Arc<dyn Handles>,
    mishaps: Mutex<VecDeque<Mishap>>,
}

#[async_trait]
impl Handles for Unlucky {
    async fn read(&self, key: &Key) -> Result<Versioned, Failure> {
        self.inner.read(key).await
    }

    async fn write(
        &self,
        key: &Key,
        expected: Version,
        change: Change<'_>,
    ) -> Result<bool, Failure> {
        let mishap = self.mishaps.lock().unwrap().pop_front();
        match mishap {
            None => return self.inner.write(key, expected, change).await,
            Some(Mishap::Before(rival)) => {
                rival.await;
                return self.inner.write(key, expected, change).await;
            }
            Some(Mishap::ReplyLostAfter(rival)) => {
                self.inner.write(key, expected, change).await?;
                rival.await;
            }
            Some(Mishap::RequestLost) => {}
        }
        Err(Failure { cause: "the line went dead".into(), is_transient: true })
    }

    async fn ids(&self, directory: &str) -> Result<Vec<String>, Failure> {
        self.inner.ids(directory).await
    }
}

impl fmt::Display for Unlucky {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

struct Race {
    store: Store,
    directory: tempfile::TempDir,
}

impl Race {
    /// Starts with both buckets at 10.
    async fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().to_str().unwrap();
        let store = Store::open(&format!("sqlite:{path}/handles.db"), path).await.unwrap();
        store
            .upsert_lake_table_snapshot(1, &offset(0, 10).with_end_offset(None, 1, 10))
            .await
            .unwrap();
        Self { store, directory }
    }

    fn rival<F: Future<Output: Send> + Send + 'static>(
        &self,
        work: impl FnOnce(Store) -> F,
    ) -> Rival {
        let work = work(self.store.clone());
        Box::pin(async { drop(work.await) })
    }

    fn committing(&self, bucket: i32, end: i64) -> Rival {
        self.rival(async move |store| {
            store.upsert_lake_table_snapshot(1, &offset(bucket, end)).await.unwrap()
        })
    }

    fn store_with(&self, mishaps: impl IntoIterator<Item = Mishap>) -> Store {
        let mishaps = Mutex::new(mishaps.into_iter().collect());
        Store {
            handles: Arc::new(Unlucky { inner: self.store.handles.clone(), mishaps }),
            ..self.store.clone()
        }
    }

    /// Moves bucket 0 to 20.
    async fn commit_despite(&self, mishap: Mishap) -> Result<(), Error> {
        self.store_with([mishap]).upsert_lake_table_snapshot(1, &offset(0, 20)).await
    }

    async fn ends_and_file_count(&self) -> (Vec<i64>, usize) {
        self.store.finish_deletes().await;
        let snapshot = self.store.get_lake_table_snapshot(1).await.unwrap();
        let offsets = snapshot.into_iter().flat_map(|snapshot| snapshot.buckets.into_values());
        let files = self.directory.path().join("lake-snapshots/table-1").read_dir().unwrap();
        (offsets.filter_map(|offsets| offsets.log_end_offset).collect(), files.count())
    }
}

fn offset(bucket: i32, end: i64) -> LakeTableSnapshot {
    LakeTableSnapshot::new(1, 5).with_end_offset(None, bucket, end)
}

#[tokio::test]
async fn two_writers_with_one_snapshot_id_lose_no_update() {
    let race = Race::new().await;
    race.commit_despite(Mishap::Before(race.committing(1, 30))).await.unwrap();
    assert_eq!(race.ends_and_file_count().await, (vec![20, 30], 1));
}

#[tokio::test]
async fn a_writer_that_was_overtaken_is_refused() {
    let race = Race::new().await;
    let outcome = race.commit_despite(Mishap::Before(race.committing(0, 30))).await;
    assert!(matches!(outcome, Err(Error::Refused { .. })), "{outcome:?}");
    assert_eq!(race.ends_and_file_count().await, (vec![30, 10], 1));
}

#[tokio::test]
async fn a_writer_whose_file_was_collected_writes_another() {
    let race = Race::new().await;
    let collect = race.rival(async |store| {
        assert_eq!(store.collect_garbage(Duration::ZERO).await.unwrap().files.len(), 1);
    });
    race.commit_despite(Mishap::Before(collect)).await.unwrap();
    assert_eq!(race.ends_and_file_count().await, (vec![20, 10], 1));
}

#[tokio::test]
async fn a_commit_begun_before_a_drop_fails_even_if_the_table_is_back() {
    let race = Race::new().await;
    let start_over = race.committing(1, 3);
    let drop = race.rival(async |store| {
        assert!(store.drop_lake_table(1).await.unwrap());
        start_over.await;
    });
    let outcome = race.commit_despite(Mishap::Before(drop)).await;
    assert!(matches!(outcome, Err(Error::Dropped { .. })), "{outcome:?}");
    assert_eq!(race.ends_and_file_count().await, (vec![3], 1));
}

#[tokio::test]
async fn a_lost_request_or_reply_is_settled() {
    for mishap in [Mishap::RequestLost, Mishap::ReplyLostAfter(Box::pin(async {}))] {
        let race = Race::new().await;
        race.commit_despite(mishap).await.unwrap();
        assert_eq!(race.ends_and_file_count().await, (vec![20, 10], 1));
    }
}

#[tokio::test]
async fn a_commit_that_landed_unseen_is_not_called_refused() {
    let race = Race::new().await;
    let outcome = race.commit_despite(Mishap::ReplyLostAfter(race.committing(0, 30))).await;
    assert!(matches!(outcome, Err(Error::InDoubt { .. })), "{outcome:?}");
    assert_eq!(race.ends_and_file_count().await.0, [30, 10]);
}

#[tokio::test]
async fn a_commit_gives_up_at_its_deadline() {
    let race = Race::new().await;
    let store = race.store_with([Mishap::Before(Box::pin(std::future::pending()))]);
    let store = store.with_timeout(Duration::from_millis(200));
    let error = store.upsert_lake_table_snapshot(1, &offset(0, 20)).await.unwrap_err();
    assert!(format!("{error:?}").contains("Timeout"), "{error:?}");
    assert_eq!(race.ends_and_file_count().await.0, [10, 10]);
}
