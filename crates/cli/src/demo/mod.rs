//! `braidstream demo`: real workers on the emulator, through splits, merges and a crash.

mod applied;
mod audit;
mod copy;
mod workers;

use std::io::{BufRead, BufReader, Write};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Context;
use braidstream::status::Status;
use braidstream::{Bytes, Error, KeyRange, Store};
use braidstream_emulator::{Emulator, Fault, Table};
use clap::builder::styling::AnsiColor;
use tokio::time::{sleep, timeout};

use crate::keyspace::{Axis, Pen, State};
use crate::stop;
use audit::Audit;
use workers::{NAME, Workers};

const ABOUT: &str = "\
It starts the emulator and some `braidstream tail` processes, writes changes, moves the partitions
and kills a worker. It exits 0 only if its audit finds nothing wrong.

Examples:
  braidstream demo
  braidstream demo copy";

/// On a slow machine the story is cut short, to leave time for the workers to catch up.
const STORY_ENDS: Duration = Duration::from_secs(14);
const AUDIT_ENDS: Duration = Duration::from_secs(19);
const POLL: Duration = Duration::from_millis(25);
/// Between two lines of the drawing.
const PACE: Duration = Duration::from_millis(450);
const LETTERS: std::ops::RangeInclusive<char> = 'a'..='z';

#[derive(Debug, clap::Args)]
#[command(after_help = ABOUT)]
pub(crate) struct Flags {
    /// Which story to tell.
    #[arg(value_enum, default_value = "stream")]
    story: Story,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Story {
    /// Every change arrives in order, through splits, merges and a crash.
    Stream,
    /// A full table is copied while it is written to, through a crash.
    Copy,
}

struct Demo {
    began: Instant,
    table: Table,
    store: Store,
    workers: Workers,
    axis: Axis,
    pen: Pen,
    last_line: Instant,
}

impl Flags {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let folder = tempfile::tempdir().context("cannot make a folder for the demo's store")?;
        let story = async {
            match self.story {
                Story::Stream => perform(folder.path()).await,
                Story::Copy => copy::perform(folder.path()).await,
            }
        };
        // Dropping the story ends its workers.
        tokio::select! {
            biased;
            () = stop::requested()? => anyhow::bail!("the demo was stopped before its audit"),
            outcome = story => outcome,
        }
    }
}

async fn perform(folder: &std::path::Path) -> anyhow::Result<ExitCode> {
    let (began, pen) = (Instant::now(), Pen::for_stdout());
    let url = format!("sqlite:{}", folder.join("demo.db").display());
    let store = Store::open(&url).await?;
    let emulator = Emulator::start().await?;
    let table = emulator.table(NAME);
    let (workers, lines) = Workers::new(vec![
        format!("--endpoint={}", emulator.endpoint()),
        format!("--store={url}"),
        format!("--start-time={}", table.now()),
    ])?;

    let audit = Arc::new(Mutex::new(Audit::default()));
    let receiver = audit.clone();
    std::thread::spawn(move || {
        for line in BufReader::new(lines).split(b'\n').map_while(Result::ok) {
            lock(&receiver).receive(&line);
        }
    });

    introduce(pen)?;
    let ticks = LETTERS.skip(1).map(|letter| Bytes::from(letter.to_string()));
    let axis = Axis::new(ticks, 2 * LETTERS.count());
    let mut demo =
        Demo { began, table: table.clone(), store, workers, axis, pen, last_line: began };
    tokio::select! {
        outcome = timeout(STORY_ENDS.saturating_sub(began.elapsed()), demo.tell_story()) => {
            let cut_short = |_| say(&pen.dim("This machine is slow, so the story ends early."));
            outcome.unwrap_or_else(cut_short)?;
        }
        () = keep_writing(&table, &audit) => {}
    }
    while lock(&audit).lost() > 0 && began.elapsed() < AUDIT_ENDS {
        demo.workers.check()?;
        sleep(POLL).await;
    }
    drop(demo);
    conclude(&lock(&audit), pen)
}

async fn keep_writing(table: &Table, audit: &Mutex<Audit>) {
    loop {
        for _ in 0..10 {
            let row = format!("{}{}", fastrand::char(LETTERS), fastrand::u8(..10));
            lock(audit).write(table, row);
        }
        sleep(Duration::from_millis(10)).await;
    }
}

impl Demo {
    async fn tell_story(&mut self) -> anyhow::Result<()> {
        self.workers.start()?;
        self.once_settled("worker A starts").await?;
        self.table.split("n");
        self.once_settled("split at n").await?;
        self.table.set_boundaries(["g", "n", "t"]);
        self.once_settled("split at g and t").await?;
        self.workers.start()?;
        self.once_settled("worker B joins").await?;
        self.table.merge("g");
        self.once_settled("merge at g").await?;
        self.table.set_boundaries(["e", "k", "q", "v"]);
        self.once_settled("every boundary moves").await?;

        // One parent hears of a merge. The other hears nothing, and the server splits them again.
        let deaf_parent = self.table.inject(Fault::Hold(KeyRange::new("q", "v")?));
        self.table.merge("q");
        self.once("a merge is abandoned", |_, status| !status.parked.is_empty()).await?;
        self.table.split("q");
        drop(deaf_parent);
        self.once_settled("the gap is repaired").await?;

        self.workers.kill(0);
        self.once("kill -9 worker A", |_, _| true).await?;
        self.once_settled("B takes over").await?;
        self.workers.start()?;
        self.once_settled("A restarts, as C").await?;
        self.table.set_boundaries(["i", "r"]);
        self.once_settled("five merge into three").await
    }

    /// Waits until the workers share the server's partitions.
    async fn once_settled(&mut self, note: &str) -> anyhow::Result<()> {
        self.once(note, |demo, status| {
            status.partitions.iter().map(|it| &it.range).eq(&demo.table.partitions())
                && demo.workers.share_evenly(status)
        })
        .await
    }

    /// Draws what the store holds, line by line, until `happened`. That line gets the note.
    async fn once(
        &mut self,
        note: &str,
        happened: impl Fn(&Self, &Status) -> bool,
    ) -> anyhow::Result<()> {
        loop {
            sleep(PACE.saturating_sub(self.last_line.elapsed()).max(POLL)).await;
            self.workers.check()?;
            let Some(status) = status_of(&self.store).await? else { continue };
            self.last_line = Instant::now();
            let time = self.pen.dim(format!("{:4.1}s", self.began.elapsed().as_secs_f64()));
            let keys = self.axis.draw(&status, |it| self.workers.reader_of(&status, it), self.pen);
            if happened(self, &status) {
                return say(&format!("{time} {keys} {note}"));
            }
            say(&format!("{time} {keys}"))?;
        }
    }
}

fn introduce(pen: Pen) -> anyhow::Result<()> {
    say(&pen.bold("Workers follow a change stream while its partitions move under them."))?;
    say(&pen.legend(&[State::Read(0), State::Parked, State::Free]))?;
    let ruler: Vec<_> = LETTERS.map(String::from).collect();
    say(&format!("\n{}", pen.dim(format!(" keys {}", ruler.join(" ")))))
}

fn conclude(audit: &Audit, pen: Pen) -> anyhow::Result<ExitCode> {
    let count = |what, number| count(pen, what, number);
    say(&format!("\n{}", count("written", audit.written())))?;
    say(&count("delivered", audit.delivered()))?;
    say(&count("lost", audit.lost()))?;
    let why = pen.dim("a crash repeats what came after the last checkpoint");
    say(&format!("{}  {why}", count("repeated", audit.repeated)))?;
    say(&count("out of order", audit.out_of_order))?;
    if audit.garbled > 0 {
        say(&count("garbled", audit.garbled))?;
    }
    verdict(pen, audit.passes(), "Every change arrived, in order.")
}

/// `None` before the first worker has stored the consumer, and while the store is busy.
async fn status_of(store: &Store) -> Result<Option<Status>, Error> {
    match Status::read(store, NAME).await {
        Err(Error::NoSuchConsumer { .. }) => Ok(None),
        Err(Error::Store(error)) if error.is_transient() => Ok(None),
        status => status.map(Some),
    }
}

fn count(pen: Pen, what: &str, count: usize) -> String {
    format!("{what:>12} {}", pen.bold(format!("{count:>6}")))
}

fn verdict(pen: Pen, passes: bool, success: &str) -> anyhow::Result<ExitCode> {
    let (colour, verdict, code) = match passes {
        true => (AnsiColor::Green, success, ExitCode::SUCCESS),
        false => (AnsiColor::Red, "The audit failed.", ExitCode::FAILURE),
    };
    say(&format!("\n{}", pen.write(colour.on_default().bold(), verdict)))?;
    Ok(code)
}

fn say(line: &str) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "{line}")?)
}

fn lock<T>(audit: &Mutex<T>) -> MutexGuard<'_, T> {
    audit.lock().unwrap_or_else(PoisonError::into_inner)
}
