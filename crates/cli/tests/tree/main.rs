//! The `tree` commands, run as a user runs them.
#![cfg(feature = "tree")]

mod avro;
mod cases;
mod commands;
mod connector;
mod debezium;
mod every_column;
mod mysql;
mod services;
mod topics;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(180);

const CLOTHING: &str = "\
|1| Clothing |14|
    ├── |2| Men's |5|
    │       └── |3| Suits |4|
    └── |6| Women's |13|
            ├── |7| Dresses |8|
            ├── |9| Skirts |10|
            └── |11| Blouses |12|
";

/// Each label and its parent's id, in the order that gives them the ids 1 to 7.
const CLOTHING_NODES: [(&str, Option<i64>); 7] = [
    ("Clothing", None),
    ("Men's", Some(1)),
    ("Women's", Some(1)),
    ("Suits", Some(2)),
    ("Dresses", Some(3)),
    ("Skirts", Some(3)),
    ("Blouses", Some(3)),
];

/// `braidstream tree` with these arguments, which hold no spaces of their own.
fn tree(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_braidstream"));
    command.current_dir(folder).arg("tree").args(arguments.split_whitespace());
    command
}

struct Outcome {
    status: i32,
    output: String,
    log: String,
}

impl Outcome {
    #[track_caller]
    fn success(self) -> String {
        assert_eq!(self.status, 0, "{}", self.log);
        self.output
    }

    #[track_caller]
    fn failure(self, status: i32, reason: &str) -> String {
        assert!(
            self.status == status && self.log.contains(reason),
            "{}: {}",
            self.status,
            self.log
        );
        self.log
    }
}

fn run(folder: &Path, arguments: &str) -> Outcome {
    let ended = tree(folder, arguments).output().unwrap();
    let [output, log] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { status: ended.status.code().unwrap(), output, log }
}

/// A command in the background, which is killed when this is dropped.
struct Running {
    child: Child,
    printed: Arc<Mutex<String>>,
}

impl Running {
    fn start(folder: &Path, arguments: &str) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command = tree(folder, arguments);
        command.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer);
        let running = Self { child: command.spawn().unwrap(), printed: Arc::default() };
        let printed = running.printed.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(reader).lines().map_while(Result::ok) {
                printed.lock().unwrap().push_str(&(line + "\n"));
            }
        });
        running
    }

    fn printed(&self) -> String {
        self.printed.lock().unwrap().clone()
    }

    /// Waits for something that it should bring about while it keeps running.
    #[track_caller]
    fn until(&mut self, mut is_done: impl FnMut(&Self) -> bool) {
        let started = Instant::now();
        while !is_done(self) {
            let is_running = self.child.try_wait().unwrap().is_none();
            std::thread::sleep(Duration::from_millis(50));
            assert!(is_running && started.elapsed() < PATIENCE, "it printed:\n{}", self.printed());
        }
    }

    #[track_caller]
    fn until_printed(&mut self, text: &str) {
        self.until(|running| running.printed().contains(text));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// The whole answer to an HTTP request, such as `GET /metrics`.
fn http(address: &str, request: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let headers = format!(
        "Host: {address}\r\nContent-Type: application/json\r\nContent-Length: {}",
        body.len()
    );
    write!(stream, "{request} HTTP/1.0\r\n{headers}\r\n\r\n{body}").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}
