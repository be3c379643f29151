//! What one worker needs for very many partitions, and while its sink takes nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use braidstream::{Batch, Consumer, SinkError, Store};
use braidstream_postgres::Database;
use braidstream_postgres::tokio_postgres::Client;
use tokio::time::sleep;

use crate::Effort;
use crate::contenders::{Contender, Output};
use crate::figures::{Figure, heading};
use crate::process::Process;
use crate::replay::{Replay, Traffic, Value};
use crate::settings::setting;

const MANY: usize = 10_000;
const LONGEST_START: Duration = Duration::from_secs(120);
/// Positions are stored in bursts six seconds apart, so a short window would miscount them.
const IDLE_WINDOW: Duration = Duration::from_secs(30);

pub(crate) async fn idle_partitions(effort: Effort) -> anyhow::Result<()> {
    let url = setting("POSTGRES")?;
    let database = url.parse::<Database>()?.connect().await?;
    let [mut start, mut peak, mut writes, mut cores] = <[Figure; 4]>::default();
    for _ in 0..effort.rounds {
        let server = Replay::start(MANY, Traffic::Idle).await?;
        let mut command = Contender::Tail(Output::Null).command(&server)?;
        command.args(["--store", &url, "--name", &format!("bench-{:x}", fastrand::u64(..))]);
        let mut process = Process::start(command)?;
        start.add(until_streaming(MANY, &server, &mut process).await?.as_secs_f64());

        sleep(Contender::Tail(Output::Null).warm_up()).await;
        let (rows_before, cpu_before) = (rows_written(&database).await?, process.cpu_seconds()?);
        sleep(IDLE_WINDOW).await;
        let rows = rows_written(&database).await? - rows_before;
        writes.add(rows as f64 / MANY as f64 / IDLE_WINDOW.as_secs_f64());
        cores.add((process.cpu_seconds()? - cpu_before) / IDLE_WINDOW.as_secs_f64());
        peak.add(process.peak_mib()?);
        anyhow::ensure!(server.streams_opened() == MANY, "streams reopened:\n{}", process.log());
    }
    heading(&["Seconds until all stream", "Peak MiB", "Row writes a second, each", "Cores"]);
    println!("| {start:.1} | {peak} | {writes:.3} | {cores:.2} |");
    Ok(())
}

/// By the server's own statistics, leases included.
async fn rows_written(database: &Client) -> anyhow::Result<i64> {
    let query = "SELECT n_tup_ins + n_tup_upd + n_tup_del FROM pg_stat_user_tables
        WHERE relname = 'braidstream_metadata'";
    Ok(database.query_one(query, &[]).await?.try_get(0)?)
}

pub(crate) async fn stalled_sink(effort: Effort) -> anyhow::Result<()> {
    heading(&["Partitions with a backlog", "Peak MiB at 100 B", "Peak MiB at 10 KiB"]);
    for partitions in [8, 100, 1_000, MANY] {
        let [mut small, mut large] = <[Figure; 2]>::default();
        for _ in 0..effort.rounds {
            small.add(stalled_peak(partitions, Value::Text(100)).await?);
            large.add(stalled_peak(partitions, Value::Text(10 << 10)).await?);
        }
        println!("| {partitions} | {small} | {large} |");
    }
    Ok(())
}

/// What it costs that most of very many busy partitions wait with their calls closed.
pub(crate) async fn busy_partitions(effort: Effort) -> anyhow::Result<()> {
    heading(&["Partitions with a backlog", "Changes a second", "Calls a second", "Peak MiB"]);
    for partitions in [8, MANY] {
        let [mut changes, mut calls, mut peak] = <[Figure; 3]>::default();
        for _ in 0..effort.rounds {
            let server = Replay::start(partitions, Traffic::Flood(Value::Text(100))).await?;
            let mut process = Process::start(Contender::Tail(Output::Pipe).command(&server)?)?;
            let lines = process.take_output().map(crate::cost::count_lines).unwrap_or_default();
            until_streaming(partitions, &server, &mut process).await?;
            sleep(effort.window).await;
            let (before, opened) = (lines.load(Relaxed), server.streams_opened());
            sleep(effort.window).await;
            changes.add((lines.load(Relaxed) - before) as f64 / effort.window.as_secs_f64());
            calls.add((server.streams_opened() - opened) as f64 / effort.window.as_secs_f64());
            peak.add(process.peak_mib()?);
        }
        println!("| {partitions} | {changes} | {calls} | {peak} |");
    }
    Ok(())
}

/// Nobody reads the pipe, and the server has no end of changes.
async fn stalled_peak(partitions: usize, value: Value) -> anyhow::Result<f64> {
    let server = Replay::start(partitions, Traffic::Flood(value)).await?;
    let mut process = Process::start(Contender::Tail(Output::Pipe).command(&server)?)?;
    until_streaming(partitions, &server, &mut process).await?;
    let (started, mut sent) = (Instant::now(), 0);
    while std::mem::replace(&mut sent, server.changes_sent()) < sent {
        anyhow::ensure!(started.elapsed() < LONGEST_START, "the reading never stops");
        sleep(Duration::from_secs(1)).await;
    }
    process.peak_mib()
}

pub(crate) async fn crowd(effort: Effort) -> anyhow::Result<()> {
    let [mut alone, mut crowded] = <[Figure; 2]>::default();
    for _ in 0..effort.rounds {
        alone.add(through_a_slow_sink(1, effort.window).await?);
        crowded.add(through_a_slow_sink(5_001, effort.window).await?);
    }
    heading(&["Changes a second, alone", "Beside 5,000 idle partitions"]);
    println!("| {alone} | {crowded} |");
    Ok(())
}

/// The changes a second of one hot partition, when each call of the sink takes half a second.
async fn through_a_slow_sink(partitions: usize, window: Duration) -> anyhow::Result<f64> {
    let server = Replay::without_tls(partitions, Traffic::OneHot(Value::Text(100))).await?;
    let consumer =
        Consumer::builder("p", "i", "t").endpoint(server.url()).build(&Store::memory())?;
    let delivered = Arc::<AtomicUsize>::default();
    let counted = delivered.clone();
    let sink = move |batch: Batch| {
        counted.fetch_add(batch.len(), Relaxed);
        async {
            sleep(Duration::from_millis(500)).await;
            Ok::<_, SinkError>(())
        }
    };
    let mut rate = 0.0;
    let measure = async {
        while server.streams_opened() < partitions {
            sleep(Duration::from_millis(20)).await;
        }
        sleep(window).await;
        let before = delivered.load(Relaxed);
        sleep(2 * window).await;
        rate = (delivered.load(Relaxed) - before) as f64 / (2 * window).as_secs_f64();
    };
    consumer.run_until(sink, measure).await?;
    Ok(rate)
}

async fn until_streaming(
    partitions: usize,
    server: &Replay,
    process: &mut Process,
) -> anyhow::Result<Duration> {
    let started = Instant::now();
    while server.streams_opened() < partitions {
        process.ensure_running()?;
        anyhow::ensure!(started.elapsed() < LONGEST_START, "not all stream:\n{}", process.log());
        sleep(Duration::from_millis(20)).await;
    }
    Ok(started.elapsed())
}
