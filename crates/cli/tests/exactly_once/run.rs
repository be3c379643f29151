//! Numbered changes on their way to a place, and their audit.

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Duration;

use braidstream_emulator::Table;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::place::{Place, System};
use crate::scene::{Scene, Worker, cell, eventually};

pub(crate) const KEYS: [&str; 8] = ["a", "c", "f", "j", "m", "q", "t", "x"];

/// A test that stops a server has the servers to itself.
static SERVERS: RwLock<()> = RwLock::new(());

pub(crate) struct Run {
    pub(crate) scene: Scene,
    pub(crate) place: Place,
    pub(crate) store: String,
    written: Arc<Mutex<usize>>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Audit {
    pub(crate) lost: usize,
    pub(crate) repeated: usize,
    pub(crate) out_of_order: usize,
}

impl Run {
    pub(crate) fn beside_others(system: System, story: impl FnOnce(Self)) {
        let _shared = SERVERS.read().unwrap_or_else(PoisonError::into_inner);
        story(Self::new(system));
    }

    pub(crate) fn alone(system: System, story: impl FnOnce(Self)) {
        let _own = SERVERS.write().unwrap_or_else(PoisonError::into_inner);
        story(Self::new(system));
    }

    /// The positions are in a database of their own. A process that is paused inside a write to
    /// SQLite would block every other.
    fn new(system: System) -> Self {
        let (scene, store) = (Scene::new(), Place::new(System::Postgres).url());
        scene.table.set_boundaries(["f", "q"]);
        Self { scene, place: Place::new(system), store, written: Arc::default() }
    }

    /// A worker with these flags, which must give a destination.
    pub(crate) fn tail_to(&self, flags: &str) -> Worker {
        let mut command = self.scene.command(flags);
        Worker::start(self.environment(&mut command).env("BRAIDSTREAM_LEASE", "2s"))
    }

    pub(crate) fn tail(&self, flags: &str) -> Worker {
        self.tail_to(&format!("{} {flags}", self.place.flags()))
    }

    /// Runs a worker up to the last write so far.
    pub(crate) fn catch_up(&self, flags: &str) -> Worker {
        self.tail(&format!("--end-time {} {flags}", self.scene.table.now())).ends_with(0)
    }

    /// Runs another command on the consumer, which must exit with `code`.
    #[track_caller]
    pub(crate) fn operate(&self, arguments: &str, code: i32) -> Worker {
        let mut command = Command::new(env!("CARGO_BIN_EXE_braidstream"));
        command.env_clear().current_dir(self.scene.path("")).args(arguments.split(' '));
        Worker::start(self.environment(&mut command)).ends_with(code)
    }

    fn environment<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("BRAIDSTREAM_STORE", &self.store).env("BRAIDSTREAM_NAME", "orders")
    }

    pub(crate) fn written(&self) -> usize {
        *self.written.lock().unwrap()
    }

    pub(crate) fn write(&self, changes: usize) {
        (0..changes).for_each(|_| write(&self.scene.table, &self.written));
    }

    /// Writes a few hundred changes a second, until the result is shut down.
    pub(crate) fn keep_writing(&self) -> JoinSet<()> {
        let (table, written, mut task) =
            (self.scene.table.clone(), self.written.clone(), JoinSet::new());
        let writing = async move {
            loop {
                write(&table, &written);
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        task.spawn_on(writing, self.scene.runtime.handle());
        task
    }

    /// Waits for what has been written so far.
    #[track_caller]
    pub(crate) fn await_delivery(&self) {
        let written = self.written();
        eventually("every change", || {
            std::thread::sleep(Duration::from_millis(100));
            (audit(&self.place.lines(), 0..written).lost == 0).then_some(())
        });
    }

    pub(crate) fn audit(&self) -> Audit {
        audit(&self.place.lines(), 0..self.written())
    }

    #[track_caller]
    pub(crate) fn assert_exactly_once(&self) {
        assert!(self.written() > 0);
        assert_eq!(self.audit(), Audit::default());
    }
}

fn write(table: &Table, written: &Mutex<usize>) {
    let mut number = written.lock().unwrap();
    table.write(KEYS[*number % KEYS.len()], vec![cell("f", "q", number.to_string())]);
    *number += 1;
}

/// Holds `lines` against the changes with these numbers. Others count as repeated.
pub(crate) fn audit(lines: &[Value], numbers: Range<usize>) -> Audit {
    let (mut audit, mut latest) = (Audit::default(), BTreeMap::new());
    let mut awaited = std::collections::BTreeSet::from_iter(numbers);
    for line in lines {
        let number: usize = line["mutations"][0]["value"].as_str().unwrap().parse().unwrap();
        let key = KEYS[number % KEYS.len()];
        assert_eq!(line["row_key"], key);
        match awaited.remove(&number) {
            true => audit.out_of_order += usize::from(latest.insert(key, number) > Some(number)),
            false => audit.repeated += 1,
        }
    }
    Audit { lost: awaited.len(), ..audit }
}
