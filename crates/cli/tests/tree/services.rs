//! The real Postgres and Kafka that scripts/suites/nestedset starts.

use std::process::Command;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use braidstream_kafka::rdkafka::ClientConfig;
use braidstream_kafka::rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewTopic, ResourceSpecifier, TopicReplication,
};
use braidstream_kafka::rdkafka::client::DefaultClientContext;
use braidstream_kafka::rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use braidstream_postgres::Database;
use braidstream_postgres::tokio_postgres::{self, Client, SimpleQueryMessage};
use tokio::runtime::Runtime;

use crate::PATIENCE;

static UPTIME: RwLock<()> = RwLock::new(());

/// Held by a test that needs the services to stay up.
pub(crate) fn shared() -> RwLockReadGuard<'static, ()> {
    UPTIME.read().unwrap_or_else(PoisonError::into_inner)
}

/// Held by a test that stops them.
pub(crate) fn exclusive() -> RwLockWriteGuard<'static, ()> {
    UPTIME.write().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn variable(name: &str) -> String {
    let name = format!("BRAIDSTREAM_TEST_{name}");
    std::env::var(&name).unwrap_or_else(|_| panic!("{name} is not set"))
}

pub(crate) fn control(service: &str, action: &str) {
    assert!(
        Command::new(variable(&format!("{service}_CTL"))).arg(action).status().unwrap().success()
    );
}

/// A name that no earlier run has used.
pub(crate) fn fresh(name: &str) -> String {
    format!("{name}_{}", fastrand::u32(..))
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

pub(crate) struct Postgres {
    client: Client,
    runtime: Runtime,
}

impl Postgres {
    pub(crate) fn connect() -> Self {
        let (runtime, database) = (runtime(), variable("POSTGRES").parse::<Database>().unwrap());
        Self { client: runtime.block_on(database.connect()).unwrap(), runtime }
    }

    /// The rows as text, with NULL as nothing, or `None` if the SQL fails.
    pub(crate) fn try_rows(&self, sql: &str) -> Option<Vec<Vec<String>>> {
        self.query(sql).ok()
    }

    fn query(&self, sql: &str) -> Result<Vec<Vec<String>>, tokio_postgres::Error> {
        let texts = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|at| row.get(at).unwrap_or_default().to_owned()).collect())
            }
            _ => None,
        };
        let messages = self.runtime.block_on(self.client.simple_query(sql))?;
        Ok(messages.into_iter().filter_map(texts).collect())
    }

    pub(crate) fn rows(&self, sql: &str) -> Vec<Vec<String>> {
        self.query(sql).unwrap_or_else(|error| panic!("{sql}: {error:?}"))
    }

    /// A source table with stamps for timestamp polling, and without a parent column.
    pub(crate) fn create_source(&self, name: &str) {
        self.rows(&format!(
            "CREATE TABLE {name} (id bigserial PRIMARY KEY, label varchar(256), lft int NOT NULL, \
             rgt int NOT NULL, active boolean NOT NULL DEFAULT true, created timestamp, updated timestamp)"
        ));
    }
}

/// Has the broker compact the topic as soon as it can.
pub(crate) fn compact(topic: &str) {
    let admin: AdminClient<DefaultClientContext> =
        ClientConfig::new().set("bootstrap.servers", variable("KAFKA")).create().unwrap();
    let config = AlterConfig::new(ResourceSpecifier::Topic(topic))
        .set("cleanup.policy", "compact")
        .set("segment.ms", "100")
        .set("min.cleanable.dirty.ratio", "0");
    let altered = runtime().block_on(admin.alter_configs([&config], &AdminOptions::new()));
    altered.unwrap().remove(0).unwrap();
}

pub(crate) struct Topic {
    pub(crate) name: String,
    producer: BaseProducer,
}

impl Topic {
    pub(crate) fn create(partitions: i32) -> Self {
        let (name, mut config) = (fresh("tree"), ClientConfig::new());
        config.set("bootstrap.servers", variable("KAFKA"));
        let admin: AdminClient<DefaultClientContext> = config.create().unwrap();
        let topic = NewTopic::new(&name, partitions, TopicReplication::Fixed(1));
        let options = AdminOptions::new().operation_timeout(Some(PATIENCE));
        runtime().block_on(admin.create_topics([&topic], &options)).unwrap().remove(0).unwrap();
        let producer: BaseProducer = config.set("enable.idempotence", "true").create().unwrap();
        // The broker may learn of the topic a moment after the controller has made it.
        while producer.client().fetch_watermarks(&name, 0, PATIENCE).is_err() {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        Self { producer, name }
    }

    pub(crate) fn url(&self) -> String {
        format!("kafka://{}/{}", variable("KAFKA"), self.name)
    }

    pub(crate) fn send(&self, key: Option<&[u8]>, value: Option<&[u8]>) {
        let record = BaseRecord { key, payload: value, ..BaseRecord::to(&self.name) };
        self.producer.send(record).unwrap();
        self.producer.flush(PATIENCE).unwrap();
    }
}
