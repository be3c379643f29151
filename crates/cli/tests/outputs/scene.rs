//! An emulated table, a folder, and workers that read the one from within the other.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use braidstream_emulator::{Bytes, Emulator, Mutation, Table, Timestamp};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};
use tokio::runtime::Runtime;

pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

pub(crate) struct Scene {
    pub(crate) table: Table,
    pub(crate) start: Timestamp,
    folder: TempDir,
    emulator: Emulator,
    pub(crate) runtime: Runtime,
}

impl Scene {
    pub(crate) fn new() -> Self {
        let runtime = Runtime::new().unwrap();
        let emulator = runtime.block_on(Emulator::start()).unwrap();
        let table = emulator.table("orders");
        Self { start: table.now(), table, folder: TempDir::new().unwrap(), emulator, runtime }
    }

    pub(crate) fn set(&self, key: impl Into<Bytes>, value: impl Into<Bytes>) {
        self.table.write(key, vec![cell("f", "q", value)]);
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> Vec<Value> {
        json_lines(&std::fs::read_to_string(self.path(name)).unwrap())
    }

    pub(crate) fn endpoint(&self) -> String {
        self.emulator.endpoint()
    }

    pub(crate) fn program(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_braidstream"));
        command.env_clear().current_dir(&self.folder).args(arguments.split_whitespace());
        command
    }

    /// `tail` with these flags, from the table's start, without a store.
    pub(crate) fn command(&self, flags: &str) -> Command {
        let mut command = self.program("tail --project p --instance main --table orders");
        command.args(["--endpoint", &self.endpoint()]);
        command.args(["--start-time", &self.start.to_string()]).args(flags.split_whitespace());
        command
    }

    /// `tail` on the scene's store, up to the last write so far.
    pub(crate) fn until_now(&self, flags: &str) -> Command {
        self.command(&format!("--store sqlite:store.db --end-time {} {flags}", self.table.now()))
    }

    /// Sends `STOP` between two writes to the scene's store. Within one, it would keep SQLite's lock.
    pub(crate) fn pause(&self, worker: &Worker) {
        let database = rusqlite::Connection::open(self.path("store.db")).unwrap();
        eventually("the lock", || database.execute_batch("BEGIN IMMEDIATE").ok());
        worker.signal("STOP");
    }

    pub(crate) fn succeeds(&self, flags: &str) -> Worker {
        Worker::start(&mut self.until_now(flags)).ends_with(0)
    }

    /// Checks that the log has `reason`, and gives the log.
    #[track_caller]
    pub(crate) fn fails(&self, flags: &str, reason: &str) -> String {
        let log = Worker::start(&mut self.until_now(flags)).ends_with(1).log();
        assert!(log.contains(reason), "no {reason:?} in {log}");
        log
    }
}

pub(crate) struct Worker {
    pub(crate) child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Worker {
    pub(crate) fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let open = |file| File::options().append(true).open(file).unwrap();
        command.stdin(Stdio::null()).stdout(open(&stdout)).stderr(open(&stderr));
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub(crate) fn lines(&self) -> Vec<Value> {
        json_lines(&self.output())
    }

    pub(crate) fn output(&self) -> String {
        std::fs::read_to_string(&self.stdout).unwrap()
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(&self.stderr).unwrap()
    }

    #[track_caller]
    pub(crate) fn awaits_log(&mut self, text: &str) {
        eventually(text, || {
            assert!(self.child.try_wait().unwrap().is_none(), "it ended: {}", self.log());
            self.log().contains(text).then_some(())
        });
    }

    #[track_caller]
    pub(crate) fn ends_with(mut self, code: i32) -> Self {
        let status = eventually("the exit", || self.child.try_wait().unwrap());
        assert_eq!(status.code(), Some(code), "{}", self.log());
        self
    }

    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub(crate) fn terminate(self) -> Self {
        self.signal("TERM");
        self.ends_with(0)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("a worker's log:\n{}", self.log());
        }
    }
}

#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub(crate) fn variable(name: &str) -> String {
    let name = format!("BRAIDSTREAM_TEST_{name}");
    std::env::var(&name).unwrap_or_else(|_| panic!("{name} is not set"))
}

pub(crate) fn cell(family: &str, qualifier: &'static str, value: impl Into<Bytes>) -> Mutation {
    let (family, qualifier) = (family.to_owned(), qualifier.into());
    Mutation::SetCell { family, qualifier, timestamp_micros: 1000, value: value.into() }
}

/// The lines that are complete.
pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).expect(line)).collect()
}

pub(crate) fn keys(lines: &[Value]) -> Vec<&str> {
    lines.iter().map(|line| line["row_key"].as_str().unwrap()).collect()
}
