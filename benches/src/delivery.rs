//! What exactly-once delivery costs in changes a second, on a real broker and a real database.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::ensure;
use tokio::time::sleep;

use crate::Effort;
use crate::contenders::{Contender, Output};
use crate::figures::{Figure, heading};
use crate::process::Process;
use crate::replay::{Replay, Traffic, Value};
use crate::settings::{fresh_name, setting};

const PARTITIONS: usize = 8;
const VALUES: [Value; 2] = [Value::Text(100), Value::Text(10 << 10)];
const WARM_UP: Duration = Duration::from_secs(3);

pub(crate) async fn kafka(effort: Effort) -> anyhow::Result<()> {
    compare(["Exactly once", "At least once"], effort, async |value| {
        let to = || anyhow::Ok(format!("--to=kafka://{}/{}", setting("KAFKA")?, fresh_name()));
        let once = rate(value, &[&to()?, "--exactly-once"], effort).await?;
        Ok([once, rate(value, &[&to()?], effort).await?])
    })
    .await
}

/// `\copy` gets the very rows that `tail` has just written, in a table of the same definition.
pub(crate) async fn postgres(effort: Effort) -> anyhow::Result<()> {
    let (url, folder) = (setting("POSTGRES")?, tempfile::tempdir()?);
    let psql = |statement: &str| {
        let mut psql = Command::new("psql");
        let output = psql.args([&url, "-XAtc", statement]).current_dir(&folder).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    compare(["`tail`", "`\\copy`"], effort, async |value| {
        let ours = rate(value, &["--to", &url, "--changes-table", "ours"], effort).await?;
        let columns = "(row_key, commit_timestamp, change)";
        psql(&format!("\\copy ours {columns} TO rows"))?;
        psql("CREATE TABLE theirs (LIKE ours INCLUDING ALL); DROP TABLE ours; CHECKPOINT")?;
        let began = Instant::now();
        let copied = psql(&format!("\\copy theirs {columns} FROM rows"))?;
        let rows: f64 = copied.trim_start_matches("COPY").trim().parse()?;
        let theirs = rows / began.elapsed().as_secs_f64();
        psql("DROP TABLE theirs; CHECKPOINT")?;
        Ok([ours, theirs])
    })
    .await
}

async fn compare(
    [ours, theirs]: [&str; 2],
    effort: Effort,
    round: impl AsyncFn(Value) -> anyhow::Result<[f64; 2]>,
) -> anyhow::Result<()> {
    heading(&["Value", &format!("{ours}, changes a second"), theirs, "Ratio of each round, %"]);
    for value in VALUES {
        let [mut ours, mut theirs, mut ratio] = <[Figure; 3]>::default();
        for _ in 0..effort.rounds {
            let rates = round(value).await?;
            ours.add(rates[0]);
            theirs.add(rates[1]);
            ratio.add(100.0 * rates[0] / rates[1]);
        }
        println!("| {value} | {ours} | {theirs} | {ratio} |");
    }
    Ok(())
}

/// The server's count is ahead by what the buffers hold, and they are full throughout.
async fn rate(value: Value, flags: &[&str], effort: Effort) -> anyhow::Result<f64> {
    let server = Replay::start(PARTITIONS, Traffic::Flood(value)).await?;
    let mut command = Contender::Tail(Output::Null).command(&server)?;
    command.args(["--store", "sqlite:store.db"]).args(flags);
    let mut tail = Process::start(command)?;
    while server.changes_sent() == 0 {
        tail.ensure_running()?;
        sleep(Duration::from_millis(50)).await;
    }
    sleep(WARM_UP).await;
    let (before, began) = (server.changes_sent(), Instant::now());
    sleep(effort.window).await;
    tail.ensure_running()?;
    ensure!(server.streams_opened() == PARTITIONS, "streams reopened:\n{}", tail.log());
    Ok((server.changes_sent() - before) as f64 / began.elapsed().as_secs_f64())
}
