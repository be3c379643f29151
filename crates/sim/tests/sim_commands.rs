//! The program as it is called, at bounds that a debug build explores in seconds.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use serde_json::Value;

fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_braidstream-sim"));
    command.args(arguments.split(' '));
    command
}

fn sim(arguments: &str) -> (i32, String) {
    let output = command(arguments).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn check(arguments: &str) -> (i32, Value) {
    let (status, output) = sim(&format!("check --json {arguments}"));
    let report: Value = serde_json::from_str(&output).unwrap();
    (status, report["scenarios"].as_array().unwrap().last().unwrap().clone())
}

/// A count changes when the protocol or the model does. Make sure that it was meant to.
#[test]
fn the_small_models_hold_and_keep_their_size() {
    let sizes = ["split", "merge", "many-to-many", "end-time"].map(|name| {
        let (status, scenario) =
            check(&format!("--scenario {name} --disturbances 0 --checkpoints 1"));
        assert_eq!(
            (status, &scenario["complete"], &scenario["violation"]),
            (0, &true.into(), &Value::Null)
        );
        scenario["unique_states"].as_u64().unwrap()
    });
    assert_eq!(sizes, [585, 850, 868, 386]);
}

#[test]
fn a_removed_safeguard_gives_a_numbered_story_that_ends_on_the_promise_and_the_rows() {
    let (status, scenario) = check("--without two-phase-parent-delete");
    assert_eq!((status, &scenario["violation"]["property"]), (1, &"no-loss".into()));
    let trace: Vec<String> =
        serde_json::from_value(scenario["violation"]["trace"].clone()).unwrap();
    let expected = [
        "1. the server repartitions into [,b) [b,)",
        "2. worker 1 hears that [,) is closed into [,b) [b,)",
        "3. worker 1 marks [,) as leaving for [,b) [b,)",
        "no-loss is broken: the table holds no position for key a",
        "consumer: running, watermark 0",
        "[,) generation 1: gone",
    ];
    assert_eq!(trace[..expected.len()], expected);
}

#[test]
fn a_run_that_proves_nothing_exits_with_2() {
    for arguments in ["--scenario split --memory-limit 1", "--scenario paused-worker --faults 0"] {
        let (status, scenario) = check(arguments);
        assert_eq!(
            (status, &scenario["complete"], &scenario["violation"]),
            (2, &false.into(), &Value::Null)
        );
    }
    for arguments in
        ["check --scenario nonsense", "check --without nonsense", "run", "run --seeds 5..5"]
    {
        assert_eq!(sim(arguments), (2, String::new()), "{arguments}");
    }
}

#[test]
fn a_seed_replays_byte_for_byte() {
    for simulation in ["run", "drive"] {
        let (status, story) = sim(&format!("{simulation} --seed 3 --trace"));
        assert!(status == 0 && story.lines().count() > 100, "{story}");
        assert!(sim(&format!("{simulation} --seed 3 --trace")).1 == story);
        assert!(sim(&format!("{simulation} --seed 4 --trace")).1 != story);
    }
}

#[test]
fn a_seed_of_the_driver_does_not_depend_on_those_before_it() {
    let (status, together) = sim("drive --seeds 0..12 --trace");
    let apart: String =
        (0..12).map(|seed| sim(&format!("drive --seed {seed} --trace")).1).collect();
    assert!(status == 0 && together.starts_with(&apart));
    assert!(
        together[apart.len()..].contains("a lease lapses") && together.ends_with("12 seeds hold\n")
    );
}

#[test]
fn a_failing_seed_prints_the_command_that_replays_it() {
    let (status, output) = sim("run --seeds 0..50 --without late-write-guard");
    assert_eq!(status, 1, "{output}");
    let (failure, replay) = output.trim_end().rsplit_once("\nreplay it with: cargo sim ").unwrap();
    let (status, again) = sim(replay);
    assert!(status == 1 && again.contains(failure.lines().last().unwrap()));
}

#[test]
fn the_explorer_draws_states_on_the_loopback_address() {
    let mut explorer = command("explore --port 0").stdout(Stdio::piped()).spawn().unwrap();
    let (mut line, mut page) = (String::new(), String::new());
    BufReader::new(explorer.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let address = line.trim_start_matches("exploring at http://").trim_end_matches(['/', '\n']);
    let socket = (0..600).find_map(|_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        std::net::TcpStream::connect(address).ok()
    });
    if let Some(mut socket) = socket {
        let _ = socket.write_all(b"GET /.states/0 HTTP/1.0\r\n\r\n");
        let _ = socket.read_to_string(&mut page);
    }
    explorer.kill().unwrap();
    explorer.wait().unwrap();
    assert!(address.starts_with("127.0.0.1:"), "{line}");
    assert!(page.contains("<rect") && page.contains("held by worker 1"), "{page}");
}
