//! How long a change takes to be committed exactly once and seen by a reader: under light load, and
//! when its worker has been paused in the middle of heavy load.

use std::process::Command;
use std::time::{Duration, Instant};

use braidstream::Mutation;
use braidstream_emulator::{Emulator, Table};
use braidstream_kafka::rdkafka::consumer::{BaseConsumer, Consumer};
use braidstream_kafka::rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use braidstream_postgres::Database;
use braidstream_postgres::tokio_postgres::Client;
use tokio::time::{sleep, timeout};

use crate::Effort;
use crate::contenders::{Contender, Output};
use crate::figures::{Figure, heading};
use crate::process::Process;
use crate::settings::{fresh_name, setting};

const LEASE: &str = "--lease=4s";

enum Reader {
    Kafka(BaseConsumer),
    Postgres(Client, String),
}

struct Rig {
    emulator: Emulator,
    table: Table,
    flags: Vec<String>,
    reader: Reader,
}

impl Rig {
    async fn new(is_kafka: bool) -> anyhow::Result<Self> {
        let (emulator, name, database) =
            (Emulator::start().await?, fresh_name(), setting("POSTGRES")?);
        let table = emulator.table("t");
        let mut flags = vec![format!("--store={database}"), format!("--name={name}"), LEASE.into()];
        flags.push(format!("--start-time={}", table.now()));
        let reader = if is_kafka {
            let brokers = setting("KAFKA")?;
            flags.extend([format!("--to=kafka://{brokers}/{name}"), "--exactly-once".into()]);
            let mut config = ClientConfig::new();
            config.set("bootstrap.servers", brokers).set("group.id", &name);
            let reader: BaseConsumer = config.set("allow.auto.create.topics", "true").create()?;
            let mut start = TopicPartitionList::new();
            start.add_partition_offset(&name, 0, Offset::Beginning)?;
            reader.assign(&start)?;
            Reader::Kafka(reader)
        } else {
            flags.extend([format!("--to={database}"), format!("--changes-table={name}")]);
            let latest = format!("SELECT row_key FROM {name} ORDER BY id DESC LIMIT 1");
            Reader::Postgres(database.parse::<Database>()?.connect().await?, latest)
        };
        Ok(Self { emulator, table, flags, reader })
    }

    async fn start_worker(&self) -> anyhow::Result<Process> {
        let mut command = Contender::Tail(Output::Null).command_at(&self.emulator.endpoint())?;
        command.args(&self.flags);
        let mut worker = Process::start(command)?;
        while !worker.log().contains("joined") {
            worker.ensure_running()?;
            sleep(Duration::from_millis(20)).await;
        }
        Ok(worker)
    }

    fn write(&self, key: String) {
        let (family, qualifier, value) = ("f".into(), "q".into(), vec![b'v'; 100].into());
        let cell = Mutation::SetCell { family, qualifier, timestamp_micros: 0, value };
        self.table.write(key, vec![cell]);
    }

    /// Writes one change, and gives the seconds until the reader sees it.
    async fn deliver(&self) -> anyhow::Result<f64> {
        let (key, began) = (fresh_name(), Instant::now());
        self.write(key.clone());
        let seen = async {
            while !self.reader.sees(key.as_bytes()).await? {
                sleep(Duration::from_millis(1)).await;
            }
            anyhow::Ok(began.elapsed().as_secs_f64())
        };
        timeout(Duration::from_secs(120), seen).await?
    }
}

impl Reader {
    async fn sees(&self, key: &[u8]) -> anyhow::Result<bool> {
        Ok(match self {
            Self::Kafka(reader) => std::iter::from_fn(|| reader.poll(Duration::ZERO))
                .any(|record| record.is_ok_and(|it| it.key() == Some(key))),
            Self::Postgres(client, latest) => client
                .query_opt(latest, &[])
                .await?
                .is_some_and(|row| row.get::<_, &[u8]>(0) == key),
        })
    }
}

pub(crate) async fn measure(effort: Effort) -> anyhow::Result<()> {
    heading(&[
        "Into",
        "Milliseconds",
        "99th percentile",
        "Seconds past a pause, with a lease of 4",
    ]);
    for (name, is_kafka) in [("Kafka", true), ("Postgres", false)] {
        let (rig, [mut light, mut paused]) = (Rig::new(is_kafka).await?, <[Figure; 2]>::default());
        let mut worker = rig.start_worker().await?;
        rig.deliver().await?;
        let end = Instant::now() + effort.window * effort.rounds;
        while Instant::now() < end {
            sleep(Duration::from_millis(fastrand::u64(..100))).await;
            light.add(rig.deliver().await? * 1e3);
        }
        for _ in 0..effort.rounds {
            let successor = rig.start_worker().await?;
            (0..50_000).for_each(|key| rig.write(key.to_string()));
            sleep(Duration::from_millis(30)).await;
            Command::new("kill").args(["-STOP", &worker.id().to_string()]).status()?;
            paused.add(rig.deliver().await?);
            anyhow::ensure!(
                successor.log().contains("has run out"),
                "the other worker was reading"
            );
            worker = successor;
        }
        println!("| {name} | {light:.1} | {:.1} | {paused:.1} |", light.quantile(0.99));
    }
    Ok(())
}
