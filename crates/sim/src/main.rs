//! `braidstream-sim`: the shipped worker, planner and row transitions, run through every
//! interleaving of small races, and through random histories of large ones; and the shipped driver
//! around them.

mod check;
mod drive;
mod model;
mod safeguard;
mod seeded;
mod shared;
mod snapshot_commit;
mod world;

use std::fmt::Debug;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, ValueEnum, value_parser};

use check::{Outcome, Search, Told};
use drive::Tally;
use model::Races;
use model::scenarios::Scenario;
use safeguard::Safeguard;
use seeded::Simulation;
use snapshot_commit::SnapshotCommit;

/// The checker spends much of its time allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SNAPSHOT_COMMIT: &str = "snapshot-commit";
const VIOLATED: u8 = 1;
const INCOMPLETE: u8 = 2;

/// Check braidstream's protocol: exhaustively when small, by seeded simulation when large.
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  braidstream-sim check
  braidstream-sim check --scenario merge --faults 2
  braidstream-sim check --without deletion-bit
  braidstream-sim run --seeds 0..200
  braidstream-sim drive --seeds 0..2000
  braidstream-sim explore --scenario split-merge-back

Exit status: 0 if everything holds, 1 for a violation, 2 for an incomplete run or a wrong call."
)]
enum Command {
    /// Explore every interleaving of each scenario.
    Check(Check),
    /// Simulate large fleets in virtual time.
    Run(Run),
    /// Run the shipped driver in virtual time, with a server, a store and sinks that misbehave.
    Drive(Drive),
    /// Walk through a scenario's states in a browser.
    Explore {
        /// The scenario.
        #[arg(long, default_value = "split-merge-back", value_name = "NAME", value_parser = names())]
        scenario: String,
        /// Remove a safeguard.
        #[arg(long, value_name = "SAFEGUARD")]
        without: Option<Safeguard>,
        /// The port on 127.0.0.1; 0 for a free one.
        #[arg(long, default_value_t = 3000)]
        port: u16,
    },
}

#[derive(Args)]
struct Check {
    /// Only this scenario.
    #[arg(long, value_name = "NAME", value_parser = names())]
    scenario: Option<String>,
    /// Remove a safeguard, and stop at the first violation.
    #[arg(long, value_name = "SAFEGUARD")]
    without: Option<Safeguard>,
    /// Print the outcome as JSON.
    #[arg(long)]
    json: bool,
    /// End the run as incomplete when the process takes more than this.
    #[arg(long, default_value_t = 4096, value_name = "MIB")]
    memory_limit: usize,
    /// How many workers there are.
    #[arg(long, help_heading = "Bounds", value_parser = value_parser!(u8).range(1..=8))]
    workers: Option<u8>,
    /// At least how many keys there are. Each can start a partition.
    #[arg(long, help_heading = "Bounds", value_parser = value_parser!(u8).range(1..=8))]
    keys: Option<u8>,
    /// How often the server repartitions. After the scenario's own layouts, it picks any.
    #[arg(long, help_heading = "Bounds")]
    repartitions: Option<u8>,
    /// How many scans may lead to anything before faults stop.
    #[arg(long, help_heading = "Bounds")]
    scans: Option<u8>,
    /// How many checkpoints and heartbeats there are.
    #[arg(long, help_heading = "Bounds")]
    checkpoints: Option<u8>,
    /// How many faults strike.
    #[arg(long, help_heading = "Bounds")]
    faults: Option<u8>,
    /// How many scans and faults there are together [default: their sum, if either is given]
    #[arg(long, help_heading = "Bounds")]
    disturbances: Option<u8>,
    /// How many burials, the last step of a move, may be late at once.
    #[arg(long, help_heading = "Bounds")]
    late_burials: Option<u8>,
}

#[derive(Args)]
struct Seeds {
    /// One seed.
    #[arg(long, value_name = "N", required_unless_present = "seeds", conflicts_with = "seeds")]
    seed: Option<u64>,
    /// The seeds from A up to, but not including, B.
    #[arg(long, value_name = "A..B", value_parser = parse_seeds)]
    seeds: Option<Range<u64>>,
    /// Print everything that happens.
    #[arg(long)]
    trace: bool,
}

#[derive(Args)]
struct Run {
    #[command(flatten)]
    seeds: Seeds,
    /// Remove a safeguard.
    #[arg(long, value_name = "SAFEGUARD")]
    without: Option<Safeguard>,
}

#[derive(Args)]
struct Drive {
    #[command(flatten)]
    seeds: Seeds,
    /// Start no further seed after this long.
    #[arg(long, value_name = "SPAN", value_parser = humantime::parse_duration)]
    time_limit: Option<Duration>,
}

impl Seeds {
    fn all(&self) -> impl Iterator<Item = u64> {
        self.seed.into_iter().chain(self.seeds.clone().into_iter().flatten())
    }
}

fn all_names() -> impl Iterator<Item = &'static str> {
    model::all_scenarios().map(|scenario| scenario.name).chain([SNAPSHOT_COMMIT])
}

fn names() -> PossibleValuesParser {
    PossibleValuesParser::new(all_names())
}

fn scenario(name: &str) -> Option<Scenario> {
    model::all_scenarios().find(|scenario| scenario.name == name).copied()
}

fn parse_seeds(text: &str) -> Result<Range<u64>, &'static str> {
    let ends = text.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?));
    ends.filter(|seeds| !seeds.is_empty()).ok_or("write A..B, with A less than B")
}

impl Check {
    fn run(&self, out: &mut impl Write) -> io::Result<u8> {
        if self.without.is_some() && self.scenario.as_deref() == Some(SNAPSHOT_COMMIT) {
            return Err(io::Error::other(
                "--without applies to the change stream's scenarios only",
            ));
        }
        let mut names: Vec<_> =
            all_names().filter(|name| self.scenario.as_ref().is_none_or(|it| it == name)).collect();
        names.sort_by_key(|name| self.without.is_some_and(|it| it.needed_in() != *name));

        let mut outcomes = Vec::<Outcome>::new();
        for name in names {
            let outcome = match outcomes.last() {
                Some(last) if last.violation.is_some() && self.without.is_some() => break,
                Some(last) if last.out_of_memory => Outcome::skipped(name),
                _ => self.search(name),
            };
            if !self.json {
                outcome.print(out)?;
            }
            outcomes.push(outcome);
        }
        if self.json {
            let scenarios: Vec<_> = outcomes.iter().map(Outcome::json).collect();
            writeln!(out, "{}", serde_json::json!({ "scenarios": scenarios }))?;
        }
        Ok(if outcomes.iter().any(|outcome| outcome.violation.is_some()) {
            VIOLATED
        } else if outcomes.iter().all(|outcome| outcome.complete) {
            0
        } else {
            INCOMPLETE
        })
    }

    fn search(&self, name: &'static str) -> Outcome {
        let memory_limit = self.memory_limit.saturating_mul(1 << 20);
        let search = Search { memory_limit, expects_violation: self.without.is_some() };
        let Some(mut scenario) = scenario(name) else {
            return search.run(name, SnapshotCommit::default);
        };
        let bounds = &mut scenario.bounds;
        bounds.keys = bounds.keys.max(self.keys.map_or(0, usize::from));
        for (bound, flag) in [
            (&mut bounds.workers, self.workers),
            (&mut bounds.repartitions, self.repartitions),
            (&mut bounds.scans, self.scans),
            (&mut bounds.checkpoints, self.checkpoints),
            (&mut bounds.late_burials, self.late_burials),
            (&mut bounds.faults, self.faults),
        ] {
            *bound = flag.map_or(*bound, usize::from);
        }
        if self.scans.is_some() || self.faults.is_some() {
            bounds.disturbances = bounds.scans + bounds.faults;
        }
        bounds.disturbances = self.disturbances.map_or(bounds.disturbances, usize::from);
        search.run(name, || Races::new(scenario, self.without))
    }
}

impl Run {
    fn run(&self, out: &mut impl Write) -> io::Result<u8> {
        for seed in self.seeds.all() {
            let mut written = Ok(());
            let mut print = |line: String| {
                if written.is_ok() {
                    written = writeln!(out, "{line}");
                }
            };
            let mut simulation = Simulation::new(seed, self.without);
            let outcome = simulation.run(self.seeds.trace.then_some(&mut print));
            written?;
            let violation = match outcome {
                Ok(summary) => {
                    writeln!(out, "seed {seed}: all hold: {summary}")?;
                    continue;
                }
                Err(violation) => violation,
            };
            writeln!(out, "seed {seed}: {violation}")?;
            for row in simulation.rows().iter().filter(|_| self.seeds.trace) {
                writeln!(out, "  {row}")?;
            }
            let without = self.without.and_then(|it| it.to_possible_value());
            let without =
                without.map_or_else(String::new, |it| format!(" --without {}", it.get_name()));
            writeln!(out, "replay it with: cargo sim run --seed {seed} --trace{without}")?;
            return Ok(VIOLATED);
        }
        Ok(0)
    }
}

impl Drive {
    fn run(&self, out: &mut impl Write) -> io::Result<u8> {
        let (began, mut tally) = (Instant::now(), Tally::default());
        let has_time = |_: &u64| self.time_limit.is_none_or(|limit| began.elapsed() < limit);
        for seed in self.seeds.all().take_while(has_time) {
            let (trace, outcome) = drive::run(seed, self.seeds.trace, &mut tally)?;
            trace.iter().try_for_each(|line| writeln!(out, "{line}"))?;
            match outcome {
                Ok(summary) => writeln!(out, "seed {seed}: all hold: {summary}")?,
                Err(violation) => {
                    writeln!(out, "seed {seed}: {violation}")?;
                    writeln!(out, "replay it with: cargo sim drive --seed {seed} --trace")?;
                    return Ok(VIOLATED);
                }
            }
        }
        if self.seeds.seed.is_none() {
            write!(out, "{tally}")?;
        }
        Ok(if tally.is_incomplete() { INCOMPLETE } else { 0 })
    }
}

fn explore<M>(model: M, port: u16, out: &mut impl Write) -> io::Result<u8>
where
    M: Told<State: Debug, Action: Debug + Send + Sync>,
{
    // Stateright panics on a port that is taken, and does not say which free one it got.
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .and_then(|listener| listener.local_addr())
        .map_err(|error| {
            io::Error::other(format!("cannot listen on port {port}: {error}; pass --port"))
        })?;
    writeln!(out, "exploring at http://{address}/")?;
    model.checker().serve(address);
    Ok(0)
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let status = match Command::parse() {
        Command::Check(check) => check.run(out),
        Command::Run(run) => run.run(out),
        Command::Drive(drive) => drive.run(out),
        Command::Explore { scenario: name, without, port } => match scenario(&name) {
            Some(scenario) => explore(Races::new(scenario, without), port, out),
            None => explore(SnapshotCommit::default(), port, out),
        },
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        if error.kind() != io::ErrorKind::BrokenPipe {
            eprintln!("error: {error}");
        }
        INCOMPLETE
    }))
}
