//! The pure model: rules, edits and exports.

mod edits;
mod exports;
mod repairs;
mod rules;

use braidstream_nestedset::{Columns, Table, Tree};
use proptest::test_runner::{Config, RngSeed};

fn table(export: &str) -> Table {
    Table::from_export(export.as_bytes(), &Columns::default(), None).unwrap()
}

fn tree(export: &str) -> Tree {
    table(export).into_tree().unwrap()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() }
}
