//! A fresh topic or database, and what its readers see.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::LazyLock;

use braidstream_kafka::rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use braidstream_kafka::rdkafka::consumer::{BaseConsumer, Consumer};
use braidstream_kafka::rdkafka::error::KafkaError;
use braidstream_kafka::rdkafka::message::OwnedMessage;
use braidstream_kafka::rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use braidstream_postgres::Database;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::scene::{PATIENCE, variable};

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum System {
    Kafka,
    Postgres,
}

pub(crate) struct Place {
    pub(crate) system: System,
    /// Of the topic, or of the database.
    pub(crate) name: String,
}

impl System {
    /// Takes `stop`, `start` or `restart`.
    pub(crate) fn control(self, verb: &str) {
        let script = variable(if self == Self::Kafka { "KAFKA_CTL" } else { "POSTGRES_CTL" });
        assert!(Command::new(script).arg(verb).status().unwrap().success());
    }
}

impl Place {
    pub(crate) fn new(system: System) -> Self {
        let name = format!("place_{:x}", fastrand::u64(..));
        match system {
            System::Kafka => create_topic(&name, 3, ("max.message.bytes", "200000")),
            System::Postgres => {
                drop(query(&variable("POSTGRES"), &format!("CREATE DATABASE {name}")))
            }
        }
        Self { system, name }
    }

    pub(crate) fn url(&self) -> String {
        match self.system {
            System::Kafka => format!("kafka://{}/{}", variable("KAFKA"), self.name),
            System::Postgres => {
                format!("{}/{}", variable("POSTGRES").rsplit_once('/').unwrap().0, self.name)
            }
        }
    }

    pub(crate) fn flags(&self) -> String {
        match self.system {
            System::Kafka => format!("--to {} --exactly-once", self.url()),
            System::Postgres => format!("--to {} --changes-table changes", self.url()),
        }
    }

    /// What has been committed, with each key's in order.
    pub(crate) fn lines(&self) -> Vec<Value> {
        let line = |text: &[u8]| serde_json::from_slice(text).unwrap();
        match self.system {
            System::Kafka => {
                records(&self.name).iter().map(|it| line(it.payload().unwrap())).collect()
            }
            _ if query(&self.url(), "SELECT '' WHERE to_regclass('changes') IS NULL").len()
                == 1 =>
            {
                vec![]
            }
            System::Postgres => {
                let texts = query(&self.url(), "SELECT change::text FROM changes ORDER BY id");
                texts.iter().map(|text| line(text.as_bytes())).collect()
            }
        }
    }

    pub(crate) fn count(&self) -> usize {
        match self.system {
            System::Kafka => records(&self.name).len(),
            System::Postgres => query(&self.url(), "SELECT '' FROM changes").len(),
        }
    }

    pub(crate) fn receipts(&self) -> usize {
        if self.system == System::Postgres {
            return query(&self.url(), "SELECT worker FROM braidstream_receipts").len();
        }
        let records = records(&format!("{}-receipts", self.name));
        let latest = BTreeMap::from_iter(records.iter().map(|it| (it.key(), it.payload())));
        latest.values().flatten().count()
    }

    /// Whether a transaction has written changes, and has not ended.
    pub(crate) fn is_in_transaction(&self) -> bool {
        if self.system == System::Postgres {
            let writers = "SELECT mode FROM pg_locks JOIN pg_database ON database = pg_database.oid
                WHERE relation = to_regclass('changes') AND datname = current_database()";
            return !query(&self.url(), writers).is_empty();
        }
        let [stable, end] = ["read_committed", "read_uncommitted"].map(|isolation| {
            let reader: BaseConsumer = client().set("isolation.level", isolation).create().unwrap();
            [0, 1, 2]
                .map(|partition| reader.fetch_watermarks(&self.name, partition, PATIENCE).unwrap())
        });
        stable != end
    }
}

fn query(url: &str, statement: &str) -> Vec<String> {
    RUNTIME.block_on(async {
        let client = url.parse::<Database>().unwrap().connect().await.unwrap();
        client.query(statement, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
    })
}

pub(crate) fn client() -> ClientConfig {
    ClientConfig::new().set("bootstrap.servers", variable("KAFKA")).clone()
}

pub(crate) fn create_topic(name: &str, partitions: i32, (key, value): (&str, &str)) {
    let admin: AdminClient<_> = client().create().unwrap();
    let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1)).set(key, value);
    let options = AdminOptions::new().request_timeout(Some(PATIENCE));
    RUNTIME.block_on(admin.create_topics([&topic], &options)).unwrap().remove(0).unwrap();
}

/// What a `read_committed` reader sees, in order within each partition.
pub(crate) fn records(topic: &str) -> Vec<OwnedMessage> {
    let mut config = client();
    config
        .set("group.id", "test")
        .set("enable.auto.commit", "false")
        .set("fetch.wait.max.ms", "10");
    let reader: BaseConsumer = config.set("enable.partition.eof", "true").create().unwrap();
    let mut start = TopicPartitionList::new();
    for partition in reader.fetch_metadata(Some(topic), PATIENCE).unwrap().topics()[0].partitions()
    {
        start.add_partition_offset(topic, partition.id(), Offset::Beginning).unwrap();
    }
    reader.assign(&start).unwrap();
    let (mut records, mut ended) = (Vec::new(), BTreeSet::new());
    while ended.len() < start.count() {
        match reader.poll(PATIENCE).expect("the topic gave nothing") {
            Err(KafkaError::PartitionEOF(partition)) => drop(ended.insert(partition)),
            record => records.push(record.unwrap().detach()),
        }
    }
    records
}
