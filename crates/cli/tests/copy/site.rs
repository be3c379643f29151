//! A table, and a folder in which the program runs against it.

use std::fs::File;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use braidstream::{Aggregate, AggregateInput, Bytes, Mutation};
use braidstream_emulator::{Config, Emulator, Table};
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::process::{Process, wait_until};

pub(crate) struct Site {
    /// Of the table, and of anything else that must be this test's own.
    pub(crate) name: String,
    pub(crate) table: Table,
    pub(crate) emulator: Emulator,
    pub(crate) runtime: Runtime,
    pub(crate) folder: TempDir,
}

pub(crate) fn variable(name: &str) -> String {
    std::env::var(format!("BRAIDSTREAM_TEST_{name}")).expect(name)
}

pub(crate) fn set(column: &str, timestamp_micros: i64, value: impl Into<Bytes>) -> Mutation {
    let (family, qualifier) = column.split_once(':').unwrap();
    let (family, qualifier) = (family.into(), qualifier.to_owned().into());
    Mutation::SetCell { family, qualifier, timestamp_micros, value: value.into() }
}

/// Adds to the cell `sums:n`.
pub(crate) fn add(input: i64) -> Mutation {
    let (family, qualifier, input) = ("sums".into(), "n".into(), AggregateInput::Int(input));
    Mutation::AddToCell(Aggregate { family, qualifier, timestamp_micros: 0, input })
}

pub(crate) fn json_lines(text: &[u8]) -> Vec<Value> {
    text.split(|byte| *byte == b'\n').filter_map(|it| serde_json::from_slice(it).ok()).collect()
}

/// What `psql` prints, unaligned.
pub(crate) fn sql(query: &str) -> String {
    let mut psql = Command::new("psql");
    let output = psql.args([&variable("POSTGRES"), "-XAtqc", query]).output().unwrap();
    assert!(output.status.success(), "{query}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

impl Site {
    /// On our emulator alone, which keeps the rows.
    pub(crate) fn new() -> Self {
        let site = Self::with(Config::default());
        site.table.keep_rows();
        site
    }

    pub(crate) fn with(config: Config) -> Self {
        let (runtime, folder) = (Runtime::new().unwrap(), TempDir::new().unwrap());
        let emulator = runtime.block_on(Emulator::start_with(config)).unwrap();
        let name = format!("t{:x}", fastrand::u64(..));
        let table = emulator.table(&format!("projects/p/instances/i/tables/{name}"));
        Self { name, table, emulator, runtime, folder }
    }

    /// `words` are split at blanks. Flags that a command has are set through its variables.
    pub(crate) fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_braidstream"));
        let words = words.replace("NAME", &self.name);
        let words =
            words.split(' ').map(|it| if it == "POSTGRES" { variable(it) } else { it.into() });
        command.args(words).current_dir(&self.folder).env_clear().stdin(Stdio::null()).envs([
            ("BRAIDSTREAM_PROJECT", "p"),
            ("BRAIDSTREAM_INSTANCE", "i"),
            ("BRAIDSTREAM_TABLE", &self.name),
            ("BRAIDSTREAM_ENDPOINT", &self.emulator.endpoint()),
            ("BRAIDSTREAM_WAREHOUSE", "lake"),
            ("BRAIDSTREAM_COMMIT_EVERY", "50ms"),
            ("BRAIDSTREAM_HEARTBEAT", "200ms"),
            ("BRAIDSTREAM_CHECKPOINT_EVERY", "200ms"),
        ]);
        command
    }

    /// Writes the file `columns`.
    pub(crate) fn map(&self, columns: &[&str]) {
        std::fs::write(self.folder.path().join("columns"), columns.join("\n")).unwrap();
    }

    /// Its standard output is appended to the file `lines`.
    pub(crate) fn start(&self, words: &str) -> Process {
        let lines =
            File::options().append(true).create(true).open(self.folder.path().join("lines"));
        Process::spawn(self.command(words).stdout(lines.unwrap()))
    }

    /// A `tail` that ends after what has been written so far.
    pub(crate) fn until_now(&self, flags: &str) -> Process {
        self.start(&format!("tail {flags} --start-time {0} --end-time {0}", self.table.now()))
    }

    pub(crate) fn lines(&self) -> Vec<Value> {
        json_lines(&std::fs::read(self.folder.path().join("lines")).unwrap_or_default())
    }

    /// The exit code, the output's lines, and the log.
    pub(crate) fn run(&self, words: &str) -> (i32, Vec<Value>, String) {
        let output = self.command(words).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr).into_owned();
        (output.status.code().unwrap(), json_lines(&output.stdout), log)
    }

    #[track_caller]
    pub(crate) fn verify(&self, flags: &str, code: i32, differences: Value) -> String {
        let (exit, lines, log) = self.run(&format!("verify {flags}"));
        assert_eq!((exit, Value::from(lines)), (code, differences), "{log}");
        log
    }

    #[track_caller]
    pub(crate) fn await_status(&self, consumer: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut found = None;
        wait_until("the status is as wanted", || {
            found = self.run(&format!("status --json {consumer}")).1.pop();
            found.as_ref().is_some_and(&wanted)
        });
        found.unwrap()
    }

    /// Rewrites, adds to and deletes rows `k0` to `k49`, and one all the time, until it is dropped.
    pub(crate) fn load(&self) -> Load {
        let (table, load) = (self.table.clone(), Load(Arc::default()));
        let has_ended = load.0.clone();
        std::thread::spawn(move || {
            while !has_ended.load(Relaxed) {
                let mutation = match fastrand::u8(..3) {
                    0 => set("cf:age", 1_000, fastrand::u8(..2).to_string()),
                    1 => add(1),
                    _ => Mutation::DeleteFromRow,
                };
                table.write(format!("k{}", fastrand::u8(..50)), vec![mutation]);
                table.write("hot", vec![add(1)]);
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        load
    }
}

pub(crate) struct Load(Arc<AtomicBool>);

impl Drop for Load {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
