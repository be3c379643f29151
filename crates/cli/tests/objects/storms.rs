//! Splits, merges and kills, after which a reader must find every change in its key's order.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use braidstream_emulator::{Bytes, Churn};
use serde_json::json;

use crate::minio::Minio;
use crate::readers::{names, pick, read};
use crate::scene::{Scene, Worker, eventually};

const KEYS: [&str; 8] = ["a", "d", "g", "k", "n", "r", "v", "z"];
const FLAGS: &str = "--file-format parquet --file-age 200ms --in-flight 2 --lease 2s";

/// Ends the writing even if the test fails.
struct Writing<'a>(&'a AtomicBool);

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// Writes numbered changes and moves partitions while `trouble` runs, and says how many it wrote.
fn storm(scene: &Scene, trouble: impl FnOnce()) -> usize {
    let mut churn = Churn::new(Duration::from_millis(400), 1);
    churn.keys = KEYS.map(Bytes::from).into();
    let _churning = scene.runtime.block_on(async { scene.table.churn(churn) });
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let write = |number: &usize| {
                scene.set(KEYS[number % KEYS.len()], number.to_string());
                std::thread::sleep(Duration::from_millis(3));
            };
            (0..).take_while(|_| !is_over.load(SeqCst)).inspect(write).count()
        });
        let writing = Writing(&is_over);
        trouble();
        drop(writing);
        writer.join().unwrap()
    })
}

/// Lets both workers work for a while, and then replaces the older with `kill -9`.
fn kill_one(workers: &mut [Worker; 2], start: impl Fn() -> Worker) {
    workers.iter_mut().for_each(|worker| worker.awaits_log("joined"));
    std::thread::sleep(Duration::from_millis(2_500));
    assert!(workers[0].child.try_wait().unwrap().is_none(), "{}", workers[0].log());
    workers[0] = start();
    workers.swap(0, 1);
}

fn assert_whole_and_in_order(scene: &Scene, written: usize) {
    let query = "SELECT row_key, decode(value)::int AS number, __generation, filename \
        FROM read_parquet('out/*/*/*.parquet', filename = true) ORDER BY __generation, __sequence";
    let records = read(scene, &["duckdb", query]);
    assert_eq!(read(scene, &["pyarrow", "out"]).len(), records.len());

    let (mut seen, mut firsts) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
    for record in &records {
        let number = record["number"].as_u64().unwrap() as usize;
        if seen.insert(number) {
            firsts.entry(record["row_key"].as_str().unwrap()).or_default().push(number);
        }
    }
    for (place, key) in KEYS.into_iter().enumerate() {
        assert_eq!(firsts[key], Vec::from_iter((place..written).step_by(KEYS.len())), "{key}");
    }
    let writer = |name: &str| name.rsplit('-').nth(1).map(str::to_owned);
    let writers = BTreeSet::from_iter(records.iter().map(|it| writer(it["filename"].as_str()?)));
    let generations = BTreeSet::from_iter(records.iter().map(|it| it["__generation"].as_u64()));
    assert!(writers.len() >= 3 && generations.len() >= 5, "{writers:?} {generations:?}");
    let repeats = records.len() - written;
    eprintln!("{written} changes, {repeats} repeats, {} generations", generations.len());
}

#[test]
#[ignore = "needs MinIO and the readers"]
fn a_bucket_loses_nothing_through_kills_and_its_own_restart() {
    let (scene, mut minio) = (Scene::new(), Minio::new(false));
    let (flags, settings) = (format!("--to s3://bucket/out {FLAGS}"), minio.settings());
    let start = || {
        let mut command = scene.command(&format!("--store sqlite:store.db {flags}"));
        Worker::start(command.envs(settings.clone()))
    };
    let written = storm(&scene, || {
        let mut workers = [start(), start()];
        kill_one(&mut workers, start);
        kill_one(&mut workers, start);
        minio.kill();
        eventually("a retry", || workers.iter().find(|it| it.log().contains("trying again")));
        kill_one(&mut workers, start);
        minio.start();
        kill_one(&mut workers, start);
    });
    Worker::start(scene.until_now(&flags).envs(settings)).ends_with(0);
    minio.download(&scene);
    assert_whole_and_in_order(&scene, written);
}

#[test]
#[ignore = "needs the readers"]
fn a_folder_loses_nothing_through_kills() {
    let (scene, flags) = (Scene::new(), format!("--to dir:out {FLAGS}"));
    let start = || Worker::start(&mut scene.command(&format!("--store sqlite:store.db {flags}")));
    let written = storm(&scene, || {
        let mut workers = [start(), start()];
        (0..4).for_each(|_| kill_one(&mut workers, start));
    });
    scene.succeeds(&flags);
    assert_whole_and_in_order(&scene, written);
}

#[test]
#[ignore = "needs the readers"]
fn no_reader_sees_the_half_file_of_a_worker_that_died_writing_it() {
    let (scene, flags) = (Scene::new(), "--to dir:out --file-format parquet --lease 1s");
    scene.set("a", Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(3 << 20)));
    // The system ends a process in the very write that passes this size.
    let (tail, mut limited) = (scene.until_now(flags), Command::new("sh"));
    limited.args(["-c", r#"ulimit -c 0; ulimit -f 2048; exec "$@""#, "sh"]).env_clear();
    limited.arg(tail.get_program()).args(tail.get_args()).current_dir(scene.path(""));
    assert!(Worker::start(&mut limited).child.wait().unwrap().signal().is_some());
    let is_half = |name: &String| scene.path("out").join(name).metadata().unwrap().len() >= 1 << 20;
    assert!(names(&scene.path("out")).iter().any(is_half));

    scene.succeeds(flags);
    assert_eq!(pick(&read(&scene, &["pyarrow", "out"]), "row_key"), json!([["a"]]));
    for glob in ["out/**/*.parquet", "out/**/*.parquet*", "out/*/*/changelog-*"] {
        let query = format!("SELECT row_key FROM read_parquet('{glob}')");
        assert_eq!(pick(&read(&scene, &["duckdb", &query]), "row_key"), json!([["a"]]));
    }
}
