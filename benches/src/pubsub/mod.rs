//! The CPU that publishing to Pub/Sub takes, beside Google's Java publisher.

mod server;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::ensure;
use braidstream::sinks::JsonEncoder;
use braidstream::{Batch, Consumer, Sink, SinkError, Store};
use braidstream_pubsub::{PubSub, Topic};
use tokio::time::sleep;

use self::server::Server;
use crate::Effort;
use crate::contenders::{JVM_WARM_UP, WARM_UP};
use crate::figures::{Figure, heading};
use crate::process::Process;
use crate::replay::{Replay, Traffic, Value};
use crate::settings::setting;

const PARTITIONS: usize = 8;
const LONGEST_START: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Contender {
    Tail,
    Sink,
    Java,
}

#[derive(Debug, Default)]
struct Cost {
    per_cpu_second: Figure,
    per_second: Figure,
    per_request: Figure,
    peak_mib: Figure,
}

impl Contender {
    /// Java comes last, since it publishes the messages that the one before has.
    const ALL: [Self; 3] = [Self::Tail, Self::Sink, Self::Java];

    fn name(self) -> &'static str {
        match self {
            Self::Tail => "`tail`: reading the stream, encoding and publishing",
            Self::Sink => "The sink: encoding and publishing",
            Self::Java => "Java publisher: only publishing",
        }
    }

    fn command(self, [stream, topic]: [u16; 2], sample: &Path) -> anyhow::Result<Command> {
        let this = std::env::current_exe()?;
        let urls = [stream, topic].map(|port| format!("http://127.0.0.1:{port}"));
        let mut command = Command::new(match self {
            Self::Tail => this.with_file_name("braidstream"),
            Self::Sink => this,
            Self::Java => "java".into(),
        });
        match self {
            Self::Tail => command
                .args(["tail", "--project", "p", "--instance", "i", "--table", "t"])
                .args(["--store", "sqlite:store.db", "--to", "pubsub://p/bench"])
                .args(["--endpoint", &urls[0], "--pubsub-endpoint", &urls[1]]),
            Self::Sink => command.arg("--pubsub-sink").args(urls),
            Self::Java => command
                .args(["-cp", &setting("PUBLISHER_CLASSPATH")?, "Publish", &topic.to_string()])
                .arg(sample),
        };
        Ok(command)
    }
}

pub(crate) async fn compare(effort: Effort) -> anyhow::Result<()> {
    let sample = tempfile::NamedTempFile::new()?;
    let columns = ["Messages per CPU-second", "Per second", "Per request", "Peak MiB"];
    heading(&[&["Value", "Contender"][..], &columns, &["Share of Java's CPU"]].concat());
    for value in [Value::Text(100), Value::Text(1 << 10), Value::Text(10 << 10)] {
        let mut costs = <[Cost; 3]>::default();
        for _ in 0..effort.rounds {
            for (contender, cost) in Contender::ALL.into_iter().zip(&mut costs) {
                measure(contender, value, effort.window, sample.path(), cost).await?;
            }
        }
        for (contender, cost) in Contender::ALL.into_iter().zip(&costs) {
            let Cost { per_cpu_second, per_second, per_request, peak_mib } = cost;
            println!(
                "| {value} | {} | {per_cpu_second} | {:.0} | {:.0} | {peak_mib} | {:.2} |",
                contender.name(),
                per_second.median(),
                per_request.median(),
                costs[2].per_cpu_second.median() / per_cpu_second.median(),
            );
        }
    }
    Ok(())
}

async fn measure(
    contender: Contender,
    value: Value,
    window: Duration,
    sample: &Path,
    cost: &mut Cost,
) -> anyhow::Result<()> {
    let stream = Replay::without_tls(PARTITIONS, Traffic::Flood(value)).await?;
    let server = Server::start().await?;
    let mut process = Process::start(contender.command([stream.port(), server.port()], sample)?)?;
    let started = Instant::now();
    while server.counts()[0] == 0 {
        process.ensure_running()?;
        ensure!(started.elapsed() < LONGEST_START, "nothing came:\n{}", process.log());
        sleep(Duration::from_millis(50)).await;
    }
    sleep(if contender == Contender::Java { JVM_WARM_UP } else { WARM_UP }).await;

    let (before, cpu_before, opened) = (server.counts(), process.cpu_seconds()?, Instant::now());
    sleep(window).await;
    let [messages, requests] = [0, 1].map(|at| (server.counts()[at] - before[at]) as f64);
    cost.per_cpu_second.add(messages / (process.cpu_seconds()? - cpu_before));
    cost.per_second.add(messages / opened.elapsed().as_secs_f64());
    cost.per_request.add(messages / requests);
    cost.peak_mib.add(process.peak_mib()?);
    // Requests that are sent again would count twice.
    let log = process.log();
    ensure!(messages > 0.0 && !log.contains("cannot publish"), "it had trouble:\n{log}");
    Ok(std::fs::write(sample, server.sample())?)
}

/// Publishes copies of its first batch for ever, so the stream costs nothing more.
struct Again(PubSub);

impl Sink for Again {
    async fn write(&mut self, batch: Batch) -> Result<(), SinkError> {
        loop {
            self.0.write(batch.clone()).await?;
        }
    }
}

/// With batches of the size that `tail` has.
pub(crate) async fn be_the_sink([stream, topic]: [String; 2]) -> anyhow::Result<()> {
    let sink = PubSub::lines(Topic::new("p", "bench")?.endpoint(topic), JsonEncoder::default())?;
    let builder = Consumer::builder("p", "i", "t").endpoint(stream).linger(LONGEST_START / 2);
    let consumer = builder.buffer_bytes(8 << 20).batch_bytes(4 << 20).build(&Store::memory())?;
    Ok(consumer.run(Again(sink)).await.map(drop)?)
}
