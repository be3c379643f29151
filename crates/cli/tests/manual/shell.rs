//! A shell in an empty folder, which can reach only the test's own servers.
//!
//! It inherits no variable, has only the tools that it is given, and runs `braidstream` through
//! `guard.sh`.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(90);
const TOOLS: [&str; 8] = ["bash", "cat", "cut", "grep", "head", "ls", "sleep", "wc"];
/// The ports that examples listen on. A free one takes their place.
const PORTS: [&str; 2] = ["8080", "9100"];
const ENDED: &str = "the command has ended with ";

pub(crate) struct Shell {
    bash: Child,
    lines: Receiver<String>,
    port: String,
    home: TempDir,
}

fn find(tool: &str) -> PathBuf {
    let path = format!("/usr/bin:/bin:{}", std::env::var("PATH").unwrap());
    let found = std::env::split_paths(&path).map(|it| it.join(tool)).find(|it| it.exists());
    found.unwrap_or_else(|| panic!("{tool} is not installed"))
}

impl Shell {
    pub(crate) fn start(tools: &[&str], variables: &[(&str, String)]) -> Self {
        let home = TempDir::new().unwrap();
        let [bin, work] = ["bin", "work"].map(|name| home.path().join(name));
        [&bin, &work].into_iter().try_for_each(std::fs::create_dir).unwrap();
        TOOLS.iter().chain(tools).try_for_each(|tool| symlink(find(tool), bin.join(tool))).unwrap();
        let guard = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/manual/guard.sh");
        symlink(guard, bin.join("braidstream")).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();

        let mut bash = Command::new(bin.join("bash"));
        bash.args(["-o", "pipefail"]).current_dir(work).process_group(0).env_clear();
        bash.env("PATH", bin).env("HOME", home.path()).env("MANUAL_PORT", port.to_string());
        bash.env("MANUAL_PROGRAM", env!("CARGO_BIN_EXE_braidstream")).envs(variables.to_vec());
        bash.stderr(File::create(home.path().join("log")).unwrap());
        let mut bash = bash.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();

        let (output, (sender, lines)) = (BufReader::new(bash.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { bash, lines, port: port.to_string(), home }
    }

    /// The command's standard output, if it succeeds.
    pub(crate) fn run(&mut self, command: &str) -> Result<String, String> {
        let command =
            PORTS.iter().fold(command.to_owned(), |it, port| it.replace(port, &self.port));
        let input = self.bash.stdin.as_mut().unwrap();
        writeln!(input, "{{ {command}\n}} </dev/null; echo \"{ENDED}$?\"").unwrap();
        let mut printed = String::new();
        while let Ok(line) = self.lines.recv_timeout(PATIENCE) {
            match line.split_once(ENDED) {
                Some((rest, "0")) => return Ok(printed + rest),
                Some(_) => return Err(printed + &line),
                None => printed += &(line + "\n"),
            }
        }
        Err(printed + "the command has not ended")
    }

    /// All standard error so far.
    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.home.path().join("log")).unwrap()
    }
}

impl Drop for Shell {
    /// Also ends what an example has left in the background.
    fn drop(&mut self) {
        let kill = format!("kill -s KILL -- -{}", self.bash.id());
        let _ = Command::new(find("bash")).args(["-c", &kill]).status();
        let _ = self.bash.wait();
    }
}

#[test]
fn the_guard_passes_no_address_on() {
    // `echo` stands in for the program, so a hole in the guard would reach nothing.
    let echo = ("MANUAL_PROGRAM", find("echo").display().to_string());
    let mut shell = Shell::start(&[], &[echo, ("MANUAL_EMULATOR", "unused".to_owned())]);
    assert_eq!(shell.run("braidstream tail --to file:a").unwrap(), "tail --to file:a\n");
    for command in [
        "braidstream tail --to pubsub://shop/orders",
        "braidstream tail --to=gs:bucket",
        "braidstream tail --endpoint somewhere",
        "braidstream tail --to postgres://localhost/shop",
        "BRAIDSTREAM_TO=https://example.invalid braidstream tail",
    ] {
        assert_eq!(shell.run(command), Err(format!("{ENDED}99")), "{command}");
    }
}
