//! Measures braidstream beside what people would otherwise use. Run it through `compare.sh`, which
//! installs the peers. It reads `/proc`, so it needs Linux.

mod backfill;
mod bare;
mod contenders;
mod cost;
mod delivery;
mod destination;
mod destinations;
mod figures;
mod in_flight;
mod latency;
mod payload;
mod process;
mod pubsub;
mod receivers;
mod replay;
mod rows;
mod scale;
mod settings;
mod ticker;
mod tls;
#[cfg(feature = "kafka")]
mod visibility;

use std::time::Duration;

use clap::{Parser, ValueEnum};

use crate::contenders::Contender::*;
use crate::contenders::Output::{Null, Pipe};
use crate::replay::Value::{Binary, Text};

/// Measure braidstream beside its peers.
#[derive(Debug, Parser)]
struct Program {
    /// What to measure [default: everything]
    comparisons: Vec<Comparison>,
    #[command(flatten)]
    effort: Effort,
    #[command(flatten)]
    receive: receivers::Flags,
}

#[derive(Clone, Copy, Debug, clap::Args)]
struct Effort {
    /// How often each contender runs.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long each run is measured, after its warm-up.
    #[arg(long, default_value = "5s", value_parser = humantime::parse_duration)]
    window: Duration,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Comparison {
    /// `tail` to /dev/null, beside Google's Java client.
    Java,
    /// The same, with the JVM's heap limited to 64 MiB.
    SmallHeap,
    /// `tail --backfill` to /dev/null, and the library, beside `readRows` of Google's Java client.
    Backfill,
    /// `tail` to /dev/null, beside Beam's connector on its direct runner.
    Beam,
    /// `tail` into a pipe, beside Google's Python client.
    Python,
    /// Our Python package, with objects and through Arrow, beside Google's Python client.
    Package,
    /// The library with a sink that does nothing, beside a bare tonic loop.
    Tonic,
    /// `tail` to /dev/null with TLS and without, and what decryption alone takes.
    Tls,
    /// `tail` into a file, a folder, HTTP, BigQuery and Kafka, beside a bare client of each.
    Destinations,
    /// `tail` into Pub/Sub, and its sink alone, beside Google's Java publisher.
    Pubsub,
    /// `tail` to /dev/null, beside that of the latest release.
    Release,
    /// One hot partition and a slow sink, alone and beside 5,000 idle ones.
    Crowd,
    /// 10,000 idle partitions on one worker, with Postgres.
    Partitions,
    /// Memory while the sink takes nothing.
    Stall,
    /// 10,000 partitions with a backlog on one worker, beside 8.
    Busy,
    /// From a split or a merge to the child's first change.
    Handover,
    /// From a write to the sink, at light load.
    Latency,
    /// Several HTTP requests at once, beside one, against a server that takes 200 ms.
    InFlight,
    /// Exactly once into Kafka, beside at least once.
    Kafka,
    /// Exactly once into Postgres, beside psql's `\copy`.
    Postgres,
    /// From a write until a reader sees its commit, also when its worker is paused.
    #[cfg(feature = "kafka")]
    Visibility,
}

impl Comparison {
    async fn run(self, effort: Effort) -> anyhow::Result<()> {
        let every_value = [Text(100), Text(10 << 10), Binary(10 << 10)];
        match self {
            Self::Java => cost::compare(&[Tail(Null), Java], &every_value, effort).await,
            Self::SmallHeap => {
                cost::compare(&[Tail(Null), JavaSmallHeap], &every_value[..2], effort).await
            }
            Self::Backfill => backfill::compare(effort).await,
            Self::Beam => cost::compare(&[Tail(Null), Beam], &every_value[..2], effort).await,
            Self::Python => {
                cost::compare(&[Tail(Pipe), Python, PythonJson], &every_value[..1], effort).await
            }
            Self::Package => {
                let contenders = [Package, PackageArrow, PythonTouching, Python];
                cost::compare(&contenders, &every_value[..1], effort).await
            }
            Self::Tonic => cost::compare(&[Library, Tonic], &every_value[..2], effort).await,
            Self::Tls => {
                cost::compare(&[Tail(Null), TailWithoutTls], &every_value[..2], effort).await?;
                println!("\nDecryption alone: {:.0} MB a second.", tls::decryption_rate() / 1e6);
                Ok(())
            }
            Self::Destinations => destinations::compare(effort).await,
            Self::Pubsub => pubsub::compare(effort).await,
            Self::Release => {
                cost::compare(&[Tail(Null), Released], &every_value[..2], effort).await
            }
            Self::Crowd => scale::crowd(effort).await,
            Self::Partitions => scale::idle_partitions(effort).await,
            Self::Stall => scale::stalled_sink(effort).await,
            Self::Busy => scale::busy_partitions(effort).await,
            Self::Handover => latency::handover(effort).await,
            Self::Latency => latency::light_load(effort).await,
            Self::InFlight => in_flight::compare(effort).await,
            Self::Kafka => delivery::kafka(effort).await,
            Self::Postgres => delivery::postgres(effort).await,
            #[cfg(feature = "kafka")]
            Self::Visibility => visibility::measure(effort).await,
        }
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Program { comparisons, effort, receive } = Program::parse();
    if let Some(receiver) = receive.chosen() {
        return receiver.await;
    }
    let all = Comparison::value_variants();
    for comparison in if comparisons.is_empty() { all } else { &comparisons } {
        println!("\n## {comparison:?}\n");
        comparison.run(effort).await?;
    }
    Ok(())
}
