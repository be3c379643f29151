//! Into `bqemulator`, which others wrote, and which decodes rows with Google's protobuf library.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use braidstream::Mutation;
use serde_json::{Value, json};

use crate::rows::every_mutation;
use crate::scene::{PATIENCE, Scene, Worker, cell, eventually, variable};
use crate::storm::weather;
use crate::tables::examine;

struct Emulator {
    command: Command,
    process: Option<Worker>,
    ports: [u16; 2],
}

impl Emulator {
    fn start(scene: &Scene) -> Self {
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = free.map(|listener| listener.local_addr().unwrap().port());
        let mut command = Command::new(variable("BQEMULATOR"));
        command.args(["start", "--persistent", "--log-level", "error", "--data-dir"]);
        command.arg(scene.path("bigquery"));
        command.args(["--rest-port", &ports[0].to_string(), "--grpc-port", &ports[1].to_string()]);
        let mut emulator = Self { command, process: None, ports };
        emulator.restart();
        let dataset =
            json!({ "datasetReference": { "projectId": "shop", "datasetId": "history" } });
        assert!(ask(ports[0], "datasets", Some(dataset))["error"].is_null());
        emulator
    }

    /// With `kill -9`.
    fn restart(&mut self) {
        self.process = None;
        let process = self.process.insert(Worker::start(&mut self.command));
        for port in self.ports {
            eventually("the emulator", || {
                assert_eq!(process.child.try_wait().unwrap(), None, "{}", process.output());
                TcpStream::connect(("127.0.0.1", port)).ok()
            });
        }
    }

    fn flags(&self, table: &str) -> String {
        let [rest, grpc] = self.ports.map(|port| format!("http://127.0.0.1:{port}"));
        let endpoints = format!("--bigquery-endpoint {rest} --bigquery-storage-endpoint {grpc}");
        format!("--to bigquery://shop/history/{table} --name {table} {endpoints}")
    }
}

/// A `POST` of `body`, or else a `GET`.
fn ask(port: u16, path: &str, body: Option<Value>) -> Value {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
    let url = format!("http://127.0.0.1:{port}/bigquery/v2/projects/shop/{path}");
    let answer = match body {
        Some(body) => agent.post(url).content_type("application/json").send(body.to_string()),
        None => agent.get(url).call(),
    };
    serde_json::from_reader(answer.unwrap().into_body().into_reader()).unwrap()
}

/// Each value is text, or null. The emulator can hang if it gets a query while rows arrive.
fn query(port: u16, sql: &str) -> Value {
    let request = json!({ "query": sql, "useLegacySql": false, "useQueryCache": false });
    let answer = ask(port, "queries", Some(request));
    let list = |it: &Value| it.as_array().unwrap_or_else(|| panic!("{answer}")).clone();
    let values = |row: &Value| Value::from_iter(list(&row["f"]).iter().map(|it| it["v"].clone()));
    list(&answer["rows"]).iter().map(values).collect()
}

#[test]
#[ignore = "needs bqemulator"]
fn tables_are_made_and_filled_and_queries_read_them() {
    let scene = Scene::new();
    let emulator = Emulator::start(&scene);
    let query = |sql: &str| query(emulator.ports[0], sql);
    let commit = scene.table.write("a", every_mutation()).as_micros().to_string();
    scene.succeeds(&emulator.flags("orders_changelog"));
    assert_eq!(
        query(
            "SELECT mod_type, column_family, `column`, UNIX_MICROS(timestamp), value,
                    UNIX_MICROS(timestamp_from), UNIX_MICROS(timestamp_to)
             FROM history.orders_changelog ORDER BY 1, 3, 6"
        ),
        json!([
            ["ADD_TO_CELL", "f", "q", "0", "-2", null, null],
            ["DELETE_CELLS", "f", "q", null, null, "0", null],
            ["DELETE_CELLS", "f", "q", null, null, "1000", "2000"],
            ["DELETE_FAMILY", "f", null, null, null, null, null],
            ["DELETE_ROW", "", null, null, null, null, null],
            ["MERGE_TO_CELL", "f", "q", "0", "sketch", null, null],
            ["SET_CELL", "f", "", "1000", "", null, null],
            ["SET_CELL", "f", "q", "1000", "é", null, null],
        ])
    );
    assert_eq!(
        query(
            "SELECT DISTINCT row_key, UNIX_MICROS(commit_timestamp), is_gc, source_table, tiebreaker,
                    big_query_commit_timestamp IS NULL FROM history.orders_changelog"
        ),
        json!([["a", commit, "false", "orders", "0", "false"]])
    );
    let found = examine(&scene, &emulator.flags("orders_changelog"));
    assert!(found.contains("orders_changelog fits"), "{found}");

    scene.table.write("b", vec![cell("f", "q", "old")]);
    scene.table.write("b", vec![Mutation::DeleteFromRow]);
    scene.succeeds(&emulator.flags("orders_changelog"));
    let page = include_str!("../../../../docs/bigquery.md");
    let (_, example) = page.split_once("```sql\n").unwrap();
    let example = example.split_once("```").unwrap().0.replace("order#1042", "b");
    let history = query(&example);
    let history = Vec::from_iter(history.as_array().unwrap().iter().map(|row| &row[1]));
    assert_eq!(history, ["SET_CELL", "DELETE_ROW"]);

    scene.set(&b"\xff\0"[..], &b"\x80"[..]);
    let shape = "--bigquery-row-key-bytes --bigquery-value-bytes --bigquery-numeric-timestamps";
    scene.succeeds(&format!("{} {shape}", emulator.flags("raw")));
    assert_eq!(
        query(
            "SELECT TO_HEX(row_key), TO_HEX(value), timestamp FROM history.raw WHERE LENGTH(TO_HEX(row_key)) = 4"
        ),
        json!([["ff00", "80", "1000"]])
    );
}

#[test]
#[ignore = "needs bqemulator"]
fn nothing_is_lost_in_a_storm() {
    let scene = Scene::new();
    let mut emulator = Emulator::start(&scene);
    // Each open call takes one of the emulator's few threads.
    let (flags, port) = (emulator.flags("log") + " --in-flight 1", emulator.ports[0]);
    let number = |text: &Value| text.as_str().map(|text| text.parse().unwrap());
    let count = || number(&ask(port, "datasets/history/tables/log", None)["numRows"]).unwrap_or(0);
    let read = || {
        let rows = query(port, "SELECT value FROM history.log");
        rows.as_array().unwrap().iter().map(|row| number(&row[0]).unwrap()).collect()
    };
    weather(&scene, &flags, || emulator.restart(), count, read);
}
