//! CPU time and memory for each change, with the contenders taking turns on the same stream.

use std::io::{BufRead, BufReader};
use std::process::ChildStdout;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::Effort;
use crate::contenders::Contender;
use crate::figures::{Figure, heading};
use crate::process::Process;
use crate::replay::{Replay, Traffic, Value};

const PARTITIONS: usize = 8;
const LONGEST_START: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default)]
struct Cost {
    per_cpu_second: Figure,
    per_second: Figure,
    peak_mib: Figure,
}

/// Prints each contender's cost, and how the first compares with it.
pub(crate) async fn compare(
    contenders: &[Contender],
    values: &[Value],
    effort: Effort,
) -> anyhow::Result<()> {
    heading(&["Value", "Contender", "Changes per CPU-second", "Per second", "Peak MiB", "Ours"]);
    for value in values {
        let mut costs = vec![Cost::default(); contenders.len()];
        for _ in 0..effort.rounds {
            for (contender, cost) in contenders.iter().zip(&mut costs) {
                measure(*contender, *value, effort.window, cost).await?;
            }
        }
        for (contender, Cost { per_cpu_second, per_second, peak_mib }) in
            contenders.iter().zip(&costs)
        {
            println!(
                "| {value} | {} | {per_cpu_second} | {:.0} | {peak_mib} | {:.2}× the changes, {:.3}× the memory |",
                contender.name(),
                per_second.median(),
                costs[0].per_cpu_second.median() / per_cpu_second.median(),
                costs[0].peak_mib.median() / peak_mib.median(),
            );
        }
    }
    Ok(())
}

async fn measure(
    contender: Contender,
    value: Value,
    window: Duration,
    cost: &mut Cost,
) -> anyhow::Result<()> {
    let server = match contender {
        Contender::TailWithoutTls => Replay::without_tls(PARTITIONS, Traffic::Flood(value)).await?,
        _ => Replay::start(PARTITIONS, Traffic::Flood(value)).await?,
    };
    let mut command = contender.command(&server)?;
    if let (Contender::Bare(_), Value::Text(length)) = (contender, value) {
        command.arg(format!("--value-bytes={length}"));
    }
    let mut process = Process::start(command)?;
    // Without any output, the server's count must do. It is ahead by what the buffers hold, and
    // they are as full at the end of the window as at its start.
    let lines = process.take_output().map(count_lines);
    let changes = || match &lines {
        Some(lines) => lines.load(Relaxed) * contender.changes_per_line(),
        None => server.changes_sent(),
    };

    let started = Instant::now();
    while changes() == 0 {
        process.ensure_running()?;
        anyhow::ensure!(started.elapsed() < LONGEST_START, "nothing came:\n{}", process.log());
        sleep(Duration::from_millis(50)).await;
    }
    sleep(contender.warm_up()).await;
    let (changes_before, cpu_before, opened) = (changes(), process.cpu_seconds()?, Instant::now());
    sleep(window).await;
    let read = (changes() - changes_before) as f64;
    anyhow::ensure!(read > 0.0, "{} stopped reading:\n{}", contender.name(), process.log());
    // A stream that is opened again has dropped what it had not read, and yet the server counted it.
    anyhow::ensure!(lines.is_some() || server.streams_opened() == PARTITIONS, "streams reopened");
    cost.per_cpu_second.add(read / (process.cpu_seconds()? - cpu_before));
    cost.per_second.add(read / opened.elapsed().as_secs_f64());
    cost.peak_mib.add(process.peak_mib()?);
    Ok(())
}

pub(crate) fn count_lines(output: ChildStdout) -> Arc<AtomicU64> {
    let lines = Arc::<AtomicU64>::default();
    let counted = lines.clone();
    std::thread::spawn(move || {
        let mut output = BufReader::with_capacity(1 << 16, output);
        while let Ok(1..) = output.skip_until(b'\n') {
            counted.fetch_add(1, Relaxed);
        }
    });
    lines
}
