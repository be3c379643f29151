//! `braidstream demo copy`: a full table, a backfill under writes and a kill, and an audit.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use braidstream::status::Status;
use braidstream::{Aggregate, AggregateInput, Consumer, KeyRange, Mutation, Store};
use braidstream_emulator::{Emulator, Table};
use tokio::time::sleep;

use super::applied::Applied;
use super::workers::{NAME, Workers};
use super::{LETTERS, PACE, POLL, count, lock, say, verdict};
use crate::keyspace::Pen;

const ROWS_PER_LETTER: usize = 400;
/// For each worker. It makes the backfill slow enough to watch.
const RATE: &str = "--backfill-rate=1000";
/// How long a slow machine gets to catch up, once the writes have ended.
const PATIENCE: Duration = Duration::from_secs(60);
const BAR: usize = 40;

struct Story {
    began: Instant,
    table: Table,
    store: Store,
    workers: Workers,
    copy: Arc<Mutex<Applied>>,
    pen: Pen,
}

pub(super) async fn perform(folder: &std::path::Path) -> anyhow::Result<ExitCode> {
    let (began, pen) = (Instant::now(), Pen::for_stdout());
    let url = format!("sqlite:{}", folder.join("demo.db").display());
    let (store, emulator) = (Store::open(&url).await?, Emulator::start().await?);
    let table = emulator.table(NAME);
    table.keep_rows();
    table.set_boundaries(["g", "n", "t"]);
    for letter in LETTERS {
        for number in 0..ROWS_PER_LETTER {
            table.write(format!("{letter}{number}"), vec![set(1_000), set(2_000), add()]);
        }
    }
    let flags = [format!("--endpoint={}", emulator.endpoint()), format!("--store={url}")];
    let (workers, lines) = Workers::new([flags, ["--backfill", RATE].map(String::from)].concat())?;
    let copy = Arc::<Mutex<Applied>>::default();
    let receiver = copy.clone();
    std::thread::spawn(move || {
        for line in BufReader::new(lines).split(b'\n').map_while(Result::ok) {
            lock(&receiver).apply(&line);
        }
    });

    let rows = LETTERS.count() * ROWS_PER_LETTER;
    say(&pen.bold(format!("A table has {rows} rows. Workers copy it while it is written to.")))?;
    say(&pen.dim("The writes set versions, delete the newest, delete rows, and add to sums.\n"))?;
    let mut story = Story { began, table: table.clone(), store, workers, copy: copy.clone(), pen };
    let mut writes = 0;
    tokio::select! {
        outcome = story.tell() => outcome?,
        () = keep_writing(&table, &mut writes) => {}
    }
    let (end, ended) = (table.now(), Instant::now());
    let has_ended = |status: &Status| status.watermark > end || ended.elapsed() > PATIENCE;
    story.once("the writes end, and the workers catch up", has_ended).await?;
    drop(story);

    let reader = Consumer::builder(NAME, NAME, NAME).endpoint(emulator.endpoint()).row_reader()?;
    let (mut scan, mut read) = (reader.scan(KeyRange::ALL)?, BTreeMap::new());
    while let Some(row) = scan.next().await? {
        read.insert(row.row_key.to_vec(), Applied::cells_of(&row));
    }
    let (copy, count) = (lock(&copy), |what, number| count(pen, what, number));
    let differing = copy.differing_from(&read);
    say(&format!("\n{}", count("writes", writes)))?;
    say(&count("in the table", read.len()))?;
    say(&count("in the copy", copy.rows()))?;
    say(&count("differing", differing))?;
    verdict(pen, differing == 0, "The copy equals the table, in every version and every sum.")
}

fn set(timestamp_micros: i64) -> Mutation {
    let (family, qualifier, value) = ("user".into(), "score".into(), fastrand::u16(..).to_string());
    Mutation::SetCell { family, qualifier, timestamp_micros, value: value.into() }
}

fn add() -> Mutation {
    let (family, qualifier, input) = ("sums".into(), "visits".into(), AggregateInput::Int(1));
    Mutation::AddToCell(Aggregate { family, qualifier, timestamp_micros: 0, input })
}

async fn keep_writing(table: &Table, writes: &mut usize) {
    loop {
        let delete = |family: &str| Mutation::DeleteFromFamily { family: family.into() };
        let newest = Mutation::DeleteFromColumn {
            family: "user".into(),
            qualifier: "score".into(),
            start_timestamp_micros: 2_000,
            end_timestamp_micros: None,
        };
        let version = set(1_000 * fastrand::i64(1..4));
        for mutations in
            [vec![version], vec![add()], vec![newest], vec![delete("user"), delete("sums")]]
        {
            let row = format!("{}{}", fastrand::char(LETTERS), fastrand::usize(..ROWS_PER_LETTER));
            table.write(row, mutations);
            *writes += 1;
        }
        sleep(Duration::from_millis(10)).await;
    }
}

impl Story {
    async fn tell(&mut self) -> anyhow::Result<()> {
        let past = |part| {
            move |it: &Status| it.backfill.as_ref().is_none_or(|it| it.fraction > Some(part))
        };
        self.workers.start()?;
        self.workers.start()?;
        self.once("workers A and B start, with --backfill", |it| it.workers.len() == 2).await?;
        self.table.set_boundaries(["e", "k", "q", "v"]);
        self.once("every boundary moves", past(0.15)).await?;
        self.workers.kill(0);
        self.once("kill -9 worker A", |_| true).await?;
        self.workers.start()?;
        self.once("C starts; A's ranges go on where they stopped", past(0.6)).await?;
        self.once("the backfill has ended", |status| status.backfill.is_none()).await
    }

    /// Draws the progress that the store holds, line by line, until `happened`.
    async fn once(&mut self, note: &str, happened: impl Fn(&Status) -> bool) -> anyhow::Result<()> {
        let mut last_line = Instant::now();
        loop {
            sleep(POLL).await;
            self.workers.check()?;
            let Some(status) = super::status_of(&self.store).await? else { continue };
            let has_happened = happened(&status);
            if !has_happened && (status.backfill.is_none() || last_line.elapsed() < 2 * PACE) {
                continue;
            }
            last_line = Instant::now();
            let done = status.backfill.map_or(1.0, |it| it.fraction.unwrap_or(0.0));
            let filled = (done * BAR as f64) as usize;
            let bar = "█".repeat(filled) + &self.pen.dim("░".repeat(BAR - filled));
            let time = self.pen.dim(format!("{:4.1}s", self.began.elapsed().as_secs_f64()));
            let line = format!("{time} {bar} {:>5} rows", lock(&self.copy).rows());
            if has_happened {
                return say(&format!("{line}  {note}"));
            }
            say(&line)?;
        }
    }
}
