//! Nothing is lost while partitions move, workers are killed and the server restarts.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use braidstream_emulator::Churn;

use crate::scene::{Scene, Worker, cell, eventually};
use crate::server::Server;

const KEYS: usize = 23;

/// Writes numbered changes throughout. `count` gives how many rows the table has. `read` gives their
/// numbers once every worker has ended, and those are checked and returned.
pub(crate) fn weather(
    scene: &Scene,
    flags: &str,
    mut restart: impl FnMut(),
    count: impl Fn() -> usize,
    read: impl FnOnce() -> Vec<usize>,
) -> Vec<usize> {
    let flags = format!("{flags} --lease 2s");
    let start = || Worker::start(&mut scene.command(&format!("--store sqlite:store.db {flags}")));
    let churn = Churn::new(Duration::from_millis(150), 15);
    let churn = scene.runtime.block_on(async { scene.table.churn(churn) });
    let (table, is_over) = (scene.table.clone(), Arc::new(AtomicBool::new(false)));
    let writer = std::thread::spawn({
        let is_over = is_over.clone();
        move || {
            let write = |number: &usize| {
                let cell = cell("f", "q", number.to_string());
                table.write(format!("row-{}", number % KEYS), vec![cell]);
                sleep(Duration::from_millis(5));
            };
            (0..).take_while(|_| !is_over.load(Ordering::Relaxed)).inspect(write).count()
        }
    });
    let mut workers = [start(), start(), start()];
    for round in 0..4 {
        let before = count();
        eventually("more rows", || {
            sleep(Duration::from_millis(300));
            for worker in &mut workers {
                assert_eq!(worker.child.try_wait().unwrap(), None, "{}", worker.log());
            }
            (count() > before + 100).then_some(())
        });
        if round == 1 {
            restart();
        }
        workers[round % 3] = start();
    }
    is_over.store(true, Ordering::Relaxed);
    let written = writer.join().unwrap();
    drop((churn, workers));
    scene.succeeds(&flags);
    let arrived = read();
    let distinct = BTreeSet::from_iter(arrived.iter().copied());
    assert_eq!(Vec::from_iter((0..written).filter(|number| !distinct.contains(number))), [0; 0]);
    assert_eq!(distinct.len(), written);
    arrived
}

#[test]
fn nothing_is_lost_and_each_keys_first_deliveries_are_in_order() {
    let scene = Scene::new();
    let server = Server::start(&scene);
    let restart = || {
        server.go_down();
        sleep(Duration::from_secs(1));
        server.come_up();
    };
    let numbers =
        || server.column("value").iter().map(|it| it.as_str().unwrap().parse().unwrap()).collect();
    let mut next = HashMap::new();
    for number in weather(&scene, &server.flags(""), restart, || server.rows().len(), numbers) {
        let next = next.entry(number % KEYS).or_insert(number % KEYS);
        assert!(number <= *next, "{number} came before {next}");
        *next = (*next).max(number + KEYS);
    }
    assert_eq!(server.service().creations.len(), 1);
}
