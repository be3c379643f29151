//! Runs each page's `console` blocks in order, in a shell and on a sample table of the page's own.

use std::time::SystemTime;

use braidstream_emulator::{Emulator, Mutation, Table, Timestamp};
use regex::Regex;
use tokio::runtime::Runtime;

use crate::assert_none;
use crate::page::{Block, Page, Step};
use crate::shell::Shell;

/// Our emulator takes no writes over the network by itself, so the test makes those of `cbt`.
const CBT_SET: &str = "cbt -project shop -instance main set orders ";

/// What differs between runs: times, cell timestamps and ids, lags, and the folders of hours.
const VARYING: &str = concat!(
    r"[0-9-]{8,10}T[0-9:.]+Z|[0-9a-f]{16}",
    r"|[0-9]+\.[0-9]s|[0-9]+[hm] [0-9]+[ms]|dt=[0-9-]+/hr=[0-9]+",
);

/// Whether a page may show `printed` as `shown`, in which `...` stands for any text within a line.
/// On a line of its own between two others, it stands for any lines.
fn fits(shown: &str, printed: &str) -> bool {
    let varying = Regex::new(VARYING).unwrap();
    let plain = |text: &str| {
        let line = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
        Vec::from_iter(varying.replace_all(text, "~").trim_end().lines().map(line)).join("\n")
    };
    let pattern = Vec::from_iter(plain(shown).split("...").map(regex::escape)).join(".*");
    let pattern = pattern.replace("\n.*\n", "\n(?s:.*)\n");
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&plain(printed))
}

/// Writes `KEY FAMILY:QUALIFIER=VALUE...`.
fn write(table: &Table, arguments: &str) {
    let mut words = arguments.split_whitespace().map(str::to_owned);
    let key = words.next().unwrap();
    let cells = words.map(|cell| {
        let (family, rest) = cell.split_once(':').unwrap();
        let (qualifier, value) = rest.split_once('=').unwrap();
        Mutation::SetCell {
            family: family.to_owned(),
            qualifier: qualifier.to_owned().into(),
            timestamp_micros: Timestamp::from(SystemTime::now()).as_micros() / 1000 * 1000,
            value: value.to_owned().into(),
        }
    });
    table.write(key, cells.collect());
}

/// The table that the manual tells its reader to make.
fn sample_table(emulator: &Emulator) -> Table {
    let table = emulator.table("orders");
    table.keep_rows();
    let recipe = Page::read("docs/emulator.md").blocks.remove(0).text;
    recipe.lines().filter_map(|line| line.strip_prefix(CBT_SET)).for_each(|it| write(&table, it));
    table
}

/// The page's first fault.
fn run(page: &Page, tools: &[&str], variables: &[(&str, String)]) -> Option<String> {
    let runtime = Runtime::new().unwrap();
    let emulator = runtime.block_on(Emulator::start()).unwrap();
    let table = sample_table(&emulator);
    let address = [("MANUAL_EMULATOR", emulator.address().to_string())];
    let mut shell = Shell::start(tools, &[variables, &address].concat());
    let blocks = page.blocks.iter().filter(|block| block.is_run());
    for Step { command, shown } in blocks.flat_map(Block::steps) {
        if let Some(arguments) = command.strip_prefix(CBT_SET) {
            write(&table, arguments);
            continue;
        }
        let printed = match shell.run(&command) {
            Ok(printed) if fits(&shown, &printed) => continue,
            Ok(printed) | Err(printed) => printed,
        };
        let (name, log) = (&page.name, shell.log());
        return Some(format!("{name}: $ {command}shown:\n{shown}printed:\n{printed}\nlog:\n{log}"));
    }
    None
}

fn pages(with_services: bool) -> Vec<Page> {
    let mut pages = Page::all();
    pages.retain(|Page { blocks, .. }| {
        let needs_services = blocks.iter().any(|block| block.mark == "console services");
        blocks.iter().any(Block::is_run) && needs_services == with_services
    });
    assert!(!pages.is_empty());
    pages
}

#[test]
fn the_examples_print_what_the_manual_shows() {
    let pages = pages(false);
    // They mostly wait.
    std::thread::scope(|scope| {
        let runs = Vec::from_iter(pages.iter().map(|page| scope.spawn(|| run(page, &[], &[]))));
        assert_none(runs.into_iter().filter_map(|run| run.join().unwrap()));
    });
}

#[test]
#[ignore = "needs Postgres, Python and curl"]
fn so_do_those_that_need_services() {
    let url = std::env::var("BRAIDSTREAM_TEST_POSTGRES").unwrap();
    let parts = Regex::new(r"//(.+):(.+)@127\.0\.0\.1:([0-9]+)/").unwrap().captures(&url).unwrap();
    let variables = [
        ("PGHOST", "localhost"),
        ("PGUSER", &parts[1]),
        ("PGPASSWORD", &parts[2]),
        ("PGPORT", &parts[3]),
    ];
    let variables = variables.map(|(name, value)| (name, value.to_owned()));
    assert_none(pages(true).iter().filter_map(|page| {
        Shell::start(&["dropdb"], &variables).run("dropdb --if-exists --force shop").unwrap();
        run(page, &["createdb", "curl", "psql", "python3"], &variables)
    }));
}

#[test]
fn only_times_ids_and_what_is_left_out_may_differ() {
    assert!(fits("at 2026-03-01T12:00:00.5Z,  0.4s ago\n", "at 2027-01-02T03:04:05Z, 1m 2s ago\n"));
    assert!(fits("{\"a\":1,...}\n", "{\"a\":1,\"b\":2}\n"));
    assert!(!fits("{\"a\":1,...}\n", "{\"a\":2,\"b\":2}\n"));
    assert!(fits("1\n...\n4\n", "1\n2\n3\n4\n"));
    assert!(!fits("one ...\n", "one line\nand another\n"));
    assert!(!fits("", "a line\n") && !fits("a line\n", ""));
}
