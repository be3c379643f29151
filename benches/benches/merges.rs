//! What a small change costs as a Hive ACID table grows and ages, in the embedded catalog.
//!
//! Each line has mean milliseconds of CPU time and, in brackets, on the clock. A commit includes any
//! compaction that it sets off. An argument chooses one of `size`, `age` and `lake`.

use std::time::{Duration, Instant};

use braidstream::lake::{LakeSink, Layout};
use braidstream::{Batch, Change, Generation, KeyRange, Mutation, Partition, Sink, Timestamp};
use braidstream_acid::{BucketHash, Catalog, Column, Merge, Spill, Table, TableName, Value};
use cpu_time::ProcessTime;
use fastrand::Rng;
use tempfile::TempDir;
use tokio::runtime::Runtime;

const CHANGED_ROWS: usize = 100;
/// A prime, so that its multiples visit every key of a table.
const SHUFFLE: i64 = 1_000_003;

/// The milliseconds of some rounds. What is compared takes turns, so that both meet the same noise.
#[derive(Clone, Copy, Default)]
struct Cost {
    cpu: f64,
    clock: f64,
    rounds: f64,
}

impl Cost {
    fn add(&mut self, round: impl FnOnce()) {
        let (cpu, clock) = (ProcessTime::now(), Instant::now());
        round();
        self.cpu += cpu.elapsed().as_secs_f64() * 1000.0;
        self.clock += clock.elapsed().as_secs_f64() * 1000.0;
        self.rounds += 1.0;
    }

    fn against(self, other: Self) -> String {
        let [(a, b), (c, d)] = [self, other].map(|it| (it.cpu / it.rounds, it.clock / it.rounds));
        format!("{a:.1} ({b:.1}) against {c:.1} ({d:.1}): {:.2} ({:.2}) times", a / c, b / d)
    }
}

fn warehouse() -> (TempDir, Catalog, TableName) {
    let directory = TempDir::new().unwrap();
    let catalog = Catalog::embedded(directory.path().to_str().unwrap()).unwrap();
    (directory, catalog, "db.t".parse().unwrap())
}

struct Orders {
    directory: TempDir,
    catalog: Catalog,
    name: TableName,
    table: Table,
    rows: i64,
    random: Rng,
}

impl Orders {
    /// With `is_spread`, it has 3 partitions of 8 buckets. The keys come in steps of `step`.
    fn load(rows: i64, is_spread: bool, step: i64) -> Self {
        let columns = |text| Column::parse_list(text).unwrap();
        let table = match is_spread {
            false => Table::new(columns("id bigint, name string, total decimal(9,2), day int")),
            true => Table::new(columns("id bigint, name string, total decimal(9,2)"))
                .partitioned_by(columns("day int"))
                .bucketed_by(&["id"], 8, BucketHash::V2)
                .unwrap(),
        };
        let (directory, catalog, name) = warehouse();
        catalog.create_table(&name, &table).unwrap();
        let mut this = Self { directory, catalog, name, table, rows, random: Rng::with_seed(1) };
        assert_eq!(this.merge((0..rows).map(|n| n * step % rows)), 0);
        this
    }

    /// Returns how many rows were updated.
    fn merge(&mut self, ids: impl Iterator<Item = i64>) -> u64 {
        let mut merge = Merge::new(&self.table, &["id"], Spill::default()).unwrap();
        for id in ids {
            let name = Value::Text(format!("customer {}", self.random.u32(..)));
            let total = Value::Decimal(self.random.i128(0..1_000_000));
            merge.upsert(&[id.into(), name, total, (id % 3).into()]).unwrap();
        }
        let mut transaction = self.catalog.begin(&self.name).unwrap();
        let summary = merge.apply(&mut transaction, |_| ()).unwrap();
        transaction.commit().unwrap();
        summary.updated
    }

    fn update_some(&mut self) {
        let share = self.rows / CHANGED_ROWS as i64;
        let ids = (0..CHANGED_ROWS as i64).map(|n| n * share + self.random.i64(0..share));
        let ids: Vec<_> = ids.collect();
        assert_eq!(self.merge(ids.into_iter()), CHANGED_ROWS as u64);
    }
}

fn files(directory: &std::path::Path) -> usize {
    let entries = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.map(|path| if path.is_dir() { files(&path) } else { 1 }).sum()
}

const SHAPES: [(&str, bool); 2] = [("one file", false), ("24 files", true)];

fn size() {
    for (shape, is_spread) in SHAPES {
        for (order, step) in [("in order", 1), ("shuffled", SHUFFLE)] {
            let mut sides = [5_000_000, 100_000]
                .map(|rows| (Orders::load(rows, is_spread, step), Cost::default()));
            for _ in 0..20 {
                sides.iter_mut().for_each(|(orders, cost)| cost.add(|| orders.update_some()));
            }
            let costs = sides[0].1.against(sides[1].1);
            println!("100 rows into 5 million and 100,000, {shape}, {order}: {costs}");
        }
    }
}

fn age() {
    for (shape, is_spread) in SHAPES {
        let load = || Orders::load(100_000, is_spread, 1);
        let (mut orders, mut first, mut later) = (load(), Cost::default(), Cost::default());
        (0..1000).for_each(|_| orders.update_some());
        for _ in 0..15 {
            let mut new = load();
            first.add(|| new.update_some());
            (0..20).for_each(|_| later.add(|| orders.update_some()));
        }
        let files = files(&orders.directory.path().join("db.db"));
        println!(
            "merges 1,001 to 1,300 and the first, {shape}: {}; {files} files",
            later.against(first)
        );
    }
}

struct Lake {
    sink: LakeSink,
    rows: i64,
    time: i64,
    _directory: TempDir,
}

impl Lake {
    /// The keys come shuffled, 10,000 to a commit.
    fn load(runtime: &Runtime, rows: i64) -> Self {
        let (_directory, catalog, name) = warehouse();
        let columns = ["a:name=name string", "a:n=n bigint"].map(|text| text.parse().unwrap());
        let sink = LakeSink::open(catalog, name, Layout::new(columns)).unwrap();
        let mut this =
            Self { sink: sink.commit_interval(Duration::ZERO), rows, time: 0, _directory };
        for start in (0..rows).step_by(10_000) {
            this.commit(runtime, (start..start + 10_000).map(|n| n * SHUFFLE));
        }
        this
    }

    fn commit(&mut self, runtime: &Runtime, keys: impl Iterator<Item = i64>) {
        self.time += 1;
        let set = |qualifier: &'static str, value: String| Mutation::SetCell {
            family: "a".into(),
            qualifier: qualifier.into(),
            timestamp_micros: self.time,
            value: value.into(),
        };
        let changes = keys.map(|key| key % self.rows).map(|key| {
            let cells = vec![set("name", format!("name {key}")), set("n", self.time.to_string())];
            Change::new(format!("user#{key:08}"), Timestamp::from_nanos(self.time), cells)
        });
        let mut batch = Batch::default();
        batch
            .push(Partition { range: KeyRange::ALL, generation: Generation(1) }, changes.collect());
        runtime.block_on(self.sink.write(batch)).unwrap();
    }
}

fn lake() {
    let (runtime, mut random) = (Runtime::new().unwrap(), Rng::with_seed(1));
    let mut lakes = [2_000_000, 500_000, 50_000].map(|rows| Lake::load(&runtime, rows));
    for size in [10, 100, 1000] {
        let mut costs = [Cost::default(); 3];
        for _ in 0..40 {
            for (lake, cost) in lakes.iter_mut().zip(&mut costs) {
                cost.add(|| lake.commit(&runtime, (0..size).map(|_| random.i64(0..))));
            }
        }
        println!("{size} changes at 500,000 rows and 50,000: {}", costs[1].against(costs[2]));
        println!("{size} changes at 2 million rows and 500,000: {}", costs[0].against(costs[1]));
    }
}

fn main() {
    let chosen = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    for (name, bench) in [("size", size as fn()), ("age", age), ("lake", lake)] {
        if chosen.as_ref().is_none_or(|chosen| chosen == name) {
            bench();
        }
    }
}
