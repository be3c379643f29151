//! One suite for every store: first the adapter's contract, then the table's operations on it.

#[cfg(feature = "bigtable")]
mod bigtable_server;
#[cfg(feature = "postgres")]
mod postgres_server;
mod samples;
#[cfg(feature = "sqlite")]
mod sqlite_files;

use std::time::Duration;

use braidstream_core::rows::*;
use braidstream_core::*;
use braidstream_storage::{MetadataTable, Stamp, Stamped, Store};
use futures::future::join_all;
use samples::*;

/// Two handles on one store, as two processes would have, and a name that no other test uses.
struct Subject {
    store: Store,
    twin: Store,
    name: String,
    _folder: Option<tempfile::TempDir>,
}

impl Subject {
    fn of(store: Store, twin: Store) -> Self {
        Self { store, twin, name: format!("test-{:x}", fastrand::u64(..)), _folder: None }
    }

    async fn at(url: &str) -> Self {
        let (store, twin) = tokio::join!(Store::open(url), Store::open(url));
        Self::of(store.unwrap(), twin.unwrap())
    }

    fn table(&self) -> MetadataTable {
        self.store.table(&self.name).unwrap()
    }

    fn twin_table(&self) -> MetadataTable {
        self.twin.table(&self.name).unwrap()
    }
}

macro_rules! conformance {
    ($(#[$attribute:meta])* $store:ident: $subject:expr) => {
        mod $store {
            use super::*;
            conformance!(@each [$(#[$attribute])*] $subject;
                puts_and_deletes_need_the_stamp
                every_state_of_every_row_comes_back
                consumers_do_not_see_each_other
                consumers_are_listed_apart_from_the_shelf
                one_of_many_racing_locks_wins
                concurrent_writes_to_one_row_all_land
                a_deposed_owner_changes_nothing
                many_calls_at_once_keep_their_answers_apart
                a_large_start_record_comes_back
                a_split_and_a_merge_back_survive_a_late_delete
                the_consumers_row_keeps_its_books
            );
        }
    };
    (@each $attributes:tt $subject:expr; $($case:ident)*) => {
        $(conformance!(@one $attributes $subject; $case);)*
    };
    (@one [$($attribute:tt)*] $subject:expr; $case:ident) => {
        #[tokio::test]
        $($attribute)*
        async fn $case() {
            super::$case($subject).await;
        }
    };
}

conformance!(memory: {
    let store = Store::memory();
    Subject::of(store.clone(), store)
});

#[cfg(feature = "sqlite")]
conformance!(sqlite: {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("store.db").display());
    Subject { _folder: Some(folder), ..Subject::at(&url).await }
});

#[cfg(feature = "postgres")]
conformance!(#[ignore = "needs Postgres"] postgres: {
    Subject::at(&postgres_server::new_schema().await).await
});

#[cfg(feature = "bigtable")]
conformance!(#[ignore = "needs cbtemulator"] bigtable: Subject::at(&bigtable_server::new_table()).await);

async fn puts_and_deletes_need_the_stamp(subject: Subject) {
    let (adapter, name) = (subject.store.adapter(), &subject.name);
    let (key, row) = samples().pop().unwrap();
    let stamped = |stamp| Stamped { row: row.clone(), stamp: Stamp(stamp) };
    let (first, second) = (stamped(u64::MAX), stamped(0x0a2e_2a00));

    assert!(!adapter.put(name, &key, Some(first.stamp), &first).await.unwrap(), "it is absent");
    assert!(!adapter.delete(name, &key, first.stamp).await.unwrap());
    assert!(adapter.put(name, &key, None, &first).await.unwrap());
    assert!(!adapter.put(name, &key, None, &second).await.unwrap(), "it exists");
    assert!(!adapter.put(name, &key, Some(second.stamp), &second).await.unwrap());
    assert_eq!(subject.twin.adapter().get(name, &key).await.unwrap().as_ref(), Some(&first));

    assert!(adapter.put(name, &key, Some(first.stamp), &second).await.unwrap());
    assert!(!adapter.put(name, &key, Some(first.stamp), &first).await.unwrap(), "it was replaced");
    assert!(!adapter.delete(name, &key, first.stamp).await.unwrap());
    assert!(adapter.delete(name, &key, second.stamp).await.unwrap());
    assert_eq!(adapter.get(name, &key).await.unwrap(), None);
}

async fn every_state_of_every_row_comes_back(subject: Subject) {
    let (adapter, name) = (subject.store.adapter(), &subject.name);
    let mut stored = std::collections::BTreeMap::<RowKey, Stamped>::new();
    for (stamp, (key, row)) in (1..).zip(samples()) {
        let new = Stamped { row, stamp: Stamp(stamp) };
        let expected = stored.insert(key.clone(), new.clone()).map(|old| old.stamp);
        assert!(adapter.put(name, &key, expected, &new).await.unwrap());
        assert_eq!(subject.twin.adapter().get(name, &key).await.unwrap(), Some(new));
    }
    for kind in RowKind::SCAN_ORDER {
        let mut scanned = subject.twin.adapter().scan(name, kind).await.unwrap();
        scanned.sort_by(|a, b| a.0.cmp(&b.0));
        let expected = stored.clone().into_iter().filter(|(key, _)| key.kind() == kind);
        assert_eq!(scanned, expected.collect::<Vec<_>>());
    }

    subject.table().clear().await.unwrap();
    let left = [(RowKey::Consumer, stored[&RowKey::Consumer].row.clone())];
    assert_eq!(subject.table().scan().await.unwrap(), left.into_iter().collect());
}

async fn consumers_do_not_see_each_other(subject: Subject) {
    let suffixes =
        ["", "2", "#", "#StreamPartition#", "%", "_", ".*", "'; DROP TABLE metadata; --", "É"];
    let table = |suffix| subject.store.table(&format!("{}{suffix}", subject.name)).unwrap();
    for (id, suffix) in (0..).zip(suffixes) {
        let (all, position) = (partition(&KeyRange::ALL, 1), Position::at(time(id)));
        let table = table(suffix);
        assert!(table.lock_and_record_partition(&all, WorkerId(1), position).await.unwrap());
    }
    for (id, suffix) in (0..).zip(suffixes) {
        let rows = table(suffix).read_stream_partitions_with_watermark().await.unwrap();
        assert_eq!(rows, [(KeyRange::ALL, time(id))], "{suffix}");
    }
}

async fn one_of_many_racing_locks_wins(subject: Subject) {
    let tables = [subject.table(), subject.twin_table()];
    for generation in 1..=5 {
        let all = partition(&KeyRange::ALL, generation);
        let locks = (0..8).zip(tables.iter().cycle()).map(|(id, table)| {
            table.lock_and_record_partition(&all, WorkerId(id), Position::at(time(0)))
        });
        let won: Vec<bool> = join_all(locks).await.into_iter().map(Result::unwrap).collect();
        assert_eq!(won.iter().filter(|won| **won).count(), 1);
        for (id, won) in (0..).zip(won) {
            assert_eq!(tables[0].do_hold_lock(&all.range, WorkerId(id)).await.unwrap(), won);
        }
    }
}

async fn concurrent_writes_to_one_row_all_land(subject: Subject) {
    let tables = [subject.table(), subject.twin_table()];
    let child = KeyRange::ALL;
    let parks = (0..12).zip(tables.iter().cycle()).map(|(key, table)| {
        let share = KeyRange::new(vec![key], vec![key + 1]).unwrap();
        table.write_new_partition(&child, (share, Generation(1)), bookmark("t"))
    });
    join_all(parks).await.into_iter().for_each(Result::unwrap);
    assert_eq!(tables[0].read_new_partitions().await.unwrap()[0].1.shares.len(), 12);
}

async fn many_calls_at_once_keep_their_answers_apart(subject: Subject) {
    let table = subject.table();
    let checkpoints = (0..130).map(async |key: u8| {
        let own = partition(&KeyRange::new(vec![key], vec![key + 1]).unwrap(), 1);
        let at = || Position::at(time(key.into()));
        assert!(table.lock_and_record_partition(&own, WorkerId(1), after(&own.range, "t")).await?);
        let asker = WorkerId((key % 2).into());
        assert_eq!(table.update_watermark(&own, asker, at()).await?, asker == WorkerId(1));
        table.update_watermark(&own, WorkerId(1), at()).await
    });
    assert!(join_all(checkpoints).await.into_iter().all(Result::unwrap));
    let rows = subject.twin_table().read_stream_partitions_with_watermark().await.unwrap();
    assert_eq!(rows.len(), 130);
    assert!(rows.iter().all(|(range, watermark)| *watermark == time(range.start()[0].into())));
}

/// Over the 4 MiB that gRPC allows a message unless told otherwise.
async fn a_large_start_record_comes_back(subject: Subject) {
    let seeds =
        vec![Seed { range: KeyRange::ALL, position: after(&KeyRange::ALL, &"t".repeat(5 << 20)) }];
    let (founder, start_time) = (WorkerId(1), time(0));
    let start = ConsumerWrite::Start { identity: identity(), founder, start_time, seeds };
    let stored = subject.table().apply(&Write::Consumer(start)).await.unwrap();
    assert!(
        stored.is_some() && subject.twin_table().get(&RowKey::Consumer).await.unwrap() == stored
    );
}

async fn a_deposed_owner_changes_nothing(subject: Subject) {
    let (old, new) = (subject.table(), subject.twin_table());
    let (all, zombie) = (partition(&KeyRange::ALL, 1), WorkerId(1));
    assert!(old.lock_and_record_partition(&all, zombie, after(&all.range, "1")).await.unwrap());
    assert!(old.update_watermark(&all, zombie, after(&all.range, "2")).await.unwrap());

    let claim = StreamWrite::Claim { generation: all.generation, owner: WorkerId(2) };
    new.apply(&Write::Stream(KeyRange::ALL, claim)).await.unwrap();

    // The same position again: what the old table remembers says that there is nothing to do.
    assert!(!old.update_watermark(&all, zombie, after(&all.range, "2")).await.unwrap());
    assert!(!old.update_watermark(&all, zombie, after(&all.range, "3")).await.unwrap());
    let leave = old.release_stream_partition_lock_for_deletion(&all, zombie, Vec::new(), time(0));
    assert!(!leave.await.unwrap());
    let (_, row) = new.read_all_stream_partitions().await.unwrap().remove(0);
    assert_eq!(row.position_held_by(WorkerId(2)), Some(&after(&all.range, "2")));
}

async fn a_split_and_a_merge_back_survive_a_late_delete(subject: Subject) {
    let table = subject.table();
    let (ac, ab, bc) = (range("a", "c"), range("a", "b"), range("b", "c"));
    let (slow, quick, parent) = (WorkerId(1), WorkerId(2), partition(&ac, 1));
    assert!(table.lock_and_record_partition(&parent, slow, after(&ac, "old")).await.unwrap());
    assert!(!table.delete_stream_partition_row(&parent).await.unwrap(), "it is not marked");

    let children = [&ab, &bc].map(|it| Child { range: it.clone(), token: token(it, "split") });
    let leave =
        table.release_stream_partition_lock_for_deletion(&parent, slow, children.into(), time(0));
    assert!(leave.await.unwrap());
    assert!(table.read_stream_partitions_with_watermark().await.unwrap().is_empty());
    assert_eq!(table.read_all_stream_partitions().await.unwrap().len(), 1);

    // The children ran and merged back while the first owner was slow.
    let shares = [(ab.clone(), Generation(4)), (bc.clone(), Generation(4))];
    table.write_new_partition(&ac, shares[0].clone(), bookmark("left")).await.unwrap();
    assert!(table.mark_new_partition_for_deletion(&ac, &shares[..1]).await.is_err());
    assert!(!table.mark_new_partition_for_deletion(&ac, &shares).await.unwrap(), "all or none");
    table.write_new_partition(&ac, shares[1].clone(), bookmark("right")).await.unwrap();
    assert!(!table.delete_new_partition(&ac, &shares).await.unwrap(), "they are not marked");
    assert!(table.mark_new_partition_for_deletion(&ac, &shares).await.unwrap());
    assert!(table.read_new_partitions().await.unwrap().is_empty());
    assert_eq!(table.read_new_partitions_including_deleted().await.unwrap().len(), 1);
    let merged = partition(&ac, 5);
    assert!(table.lock_and_record_partition(&merged, quick, after(&ac, "new")).await.unwrap());
    assert!(table.delete_new_partition(&ac, &shares).await.unwrap());

    assert!(!table.delete_stream_partition_row(&parent).await.unwrap());
    table.write_new_partition(&ac, shares[0].clone(), bookmark("late")).await.unwrap();
    assert!(table.do_hold_lock(&ac, quick).await.unwrap());
    assert!(table.read_new_partitions_including_deleted().await.unwrap().is_empty());
}

async fn the_consumers_row_keeps_its_books(subject: Subject) {
    let table = subject.table();
    assert_eq!(table.read_detect_new_partitions_state().await.unwrap(), None);
    let seeds = vec![Seed { range: KeyRange::ALL, position: Position::at(time(10)) }];
    let start = ConsumerWrite::Start {
        identity: identity(),
        founder: WorkerId(1),
        start_time: time(10),
        seeds,
    };
    table.apply(&Write::Consumer(start)).await.unwrap();

    let missing = vec![MissingPartition { range: range("a", ""), age: Duration::from_secs(2) }];
    table.write_detect_new_partition_missing_partitions(missing.clone()).await.unwrap();
    for (consumer, nanos) in [(0, 30), (0, 20), (99, 40)] {
        table
            .update_detect_new_partition_watermark(Generation(consumer), time(nanos))
            .await
            .unwrap();
    }
    let stored = || subject.store.adapter().get(&subject.name, &RowKey::Consumer);
    let before = stored().await.unwrap().unwrap();
    table.write_detect_new_partition_version().await.unwrap();
    assert_ne!(stored().await.unwrap().unwrap().stamp, before.stamp);

    assert_eq!(
        table.read_detect_new_partitions_state().await.unwrap().unwrap().watermark,
        time(30)
    );
    assert_eq!(table.read_detect_new_partition_missing_partitions().await.unwrap(), missing);
}

#[test]
fn row_keys_are_beams() {
    let table = Store::memory().table("orders").unwrap();
    let stream = table.convert_partition_to_stream_partition_row_key(&range("a", "c"));
    let new = table.convert_partition_to_new_partition_row_key(&range("m", ""));
    assert_eq!(table.get_change_stream_name_prefix(), b"orders#");
    assert_eq!(stream, b"orders#StreamPartition#\x0a\x01a\x1a\x01c");
    assert_eq!(new, b"orders#NewPartition#\x0a\x01m\x1a\x00");
    assert_eq!(
        table.convert_stream_partition_row_key_to_partition(&stream).unwrap(),
        range("a", "c")
    );
    assert_eq!(table.convert_new_partition_row_key_to_partition(&new).unwrap(), range("m", ""));
    assert!(table.convert_new_partition_row_key_to_partition(&stream).is_err());
}

async fn consumers_are_listed_apart_from_the_shelf(subject: Subject) {
    let (store, name) = (&subject.store, format!("{}#é#", subject.name));
    let row = |founder| {
        ConsumerRow::new(
            Identity::default(),
            WorkerId(founder),
            Timestamp::default(),
            Generation(0),
        )
    };
    let own = Stamped { row: Row::Consumer(row(1)), stamp: Stamp(1) };
    assert!(store.adapter().put(&name, &RowKey::Consumer, None, &own).await.unwrap());
    let lookalike = RowKey::Stream(KeyRange::new("", "a#DetectNewPartition").unwrap());
    let gone = Row::Stream(StreamRow { generation: Generation(1), state: StreamState::Gone });
    let gone = Stamped { row: gone, stamp: Stamp(2) };
    assert!(store.adapter().put(&subject.name, &lookalike, None, &gone).await.unwrap());
    assert!(store.shelf().put(&subject.name, row(2)).await.unwrap());
    assert!(!store.shelf().put(&subject.name, row(3)).await.unwrap());

    let ours =
        |all: Vec<String>| Vec::from_iter(all.into_iter().filter(|it| it.contains(&subject.name)));
    let shelf = subject.twin.shelf();
    assert_eq!(ours(subject.twin.names().await.unwrap()), [name]);
    assert_eq!(ours(shelf.labels().await.unwrap()), [&*subject.name]);
    assert_eq!(shelf.get(&subject.name).await.unwrap(), Some(row(2)));
    assert!(
        shelf.remove(&subject.name).await.unwrap() && !shelf.remove(&subject.name).await.unwrap()
    );
}
