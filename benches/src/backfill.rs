//! CPU time and memory for reading a whole table, with the contenders taking turns on it.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::Effort;
use crate::contenders::{Contender, Output};
use crate::figures::{Figure, heading};
use crate::process::Process;
use crate::replay::{Replay, Traffic};
use crate::rows::Rows;
use crate::settings::setting;

const PARTITIONS: usize = 8;
/// How many rows, of what size, and how many in a message.
const TABLES: [(usize, usize, usize); 3] =
    [(1_000_000, 100, 500), (10_000_000, 100, 500), (1_000_000, 10 << 10, 10)];
const CONTENDERS: [Contender; 3] =
    [Contender::Tail(Output::Null), Contender::Library, Contender::Java];

pub(crate) async fn compare(effort: Effort) -> anyhow::Result<()> {
    heading(&[
        "Rows",
        "Bytes of values",
        "Contender",
        "CPU seconds",
        "Peak MiB",
        "Share of Java's CPU",
    ]);
    for (rows, bytes, per_message) in TABLES {
        let traffic = Traffic::Rows(Rows { count: rows / PARTITIONS, bytes, per_message });
        let mut costs = <[[Figure; 2]; 3]>::default();
        for _ in 0..effort.rounds {
            for (contender, [cpu, memory]) in CONTENDERS.into_iter().zip(&mut costs) {
                let server = Replay::start(PARTITIONS, traffic).await?;
                let mut process = match contender {
                    Contender::Java => java(&server, rows).await?,
                    _ => ours(contender, &server).await?,
                };
                ensure!(server.changes_sent() == rows as u64, "not every row was sent once");
                cpu.add(process.cpu_seconds()?);
                memory.add(process.peak_mib()?);
            }
        }
        for (contender, [cpu, memory]) in CONTENDERS.into_iter().zip(&costs) {
            let (name, share) = (contender.name(), cpu.median() / costs[2][0].median());
            println!("| {rows} | {bytes} | {name} | {cpu:.1} | {memory} | {share:.2} |");
        }
    }
    Ok(())
}

async fn ours(contender: Contender, server: &Replay) -> anyhow::Result<Process> {
    let mut command = contender.command(server)?;
    command.arg("--backfill").stdout(Stdio::null());
    let mut process = Process::start(command)?;
    // Each partition's stream is opened once before its scan, and once after its last row.
    while server.streams_opened() < 2 * PARTITIONS {
        process.ensure_running()?;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    // The last rows are in its buffer.
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok(process)
}

async fn java(server: &Replay, rows: usize) -> anyhow::Result<Process> {
    let mut command = Command::new("java");
    command.args(["-cp", &setting("JAVA_CLASSPATH")?, "Scan", &server.port().to_string()]);
    server.admit(command.stdout(Stdio::piped()));
    let mut process = Process::start(command)?;
    let counts =
        BufReader::new(process.take_output().context("no output")?).lines().take(PARTITIONS);
    let sum = || counts.map(|line| Ok(line?.parse::<usize>()?)).sum::<anyhow::Result<usize>>();
    ensure!(
        tokio::task::spawn_blocking(sum).await?? == rows,
        "rows are missing:\n{}",
        process.log()
    );
    Ok(process)
}
