//! `--format debezium` through a real broker and Kafka Connect, into Debezium's own JDBC sink.

use std::process::Command;
use std::time::Duration;

use braidstream::Mutation;
use braidstream_kafka::rdkafka::consumer::{BaseConsumer, Consumer};
use braidstream_kafka::rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::json;

use crate::process::wait_until;
use crate::replica::{every_type, rows};
use crate::site::{Site, set, sql, variable};

/// The worker listens before it serves, and refuses requests while it rebalances.
fn start_connector(name: &str) {
    let url = variable("POSTGRES");
    let (login, place) = url.trim_start_matches("postgres://").split_once('@').unwrap();
    let (user, password) = login.split_once(':').unwrap();
    let config = json!({
        "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "topics": name,
        "connection.url": format!("jdbc:postgresql://{place}"),
        "connection.username": user, "connection.password": password,
        "insert.mode": "upsert", "primary.key.mode": "record_key", "delete.enabled": "true",
        "schema.evolution": "basic",
    });
    let address = format!("http://{}/connectors/{name}/config", variable("CONNECT"));
    let mut curl = Command::new("curl");
    curl.args(["-fsX", "PUT", "--json", &config.to_string(), &address]);
    wait_until("Connect takes the connector", || curl.output().unwrap().status.success());
}

/// The key and whether there is a value, of the first records.
fn records(topic: &str, count: usize) -> Vec<(Vec<u8>, bool)> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", variable("KAFKA")).set("group.id", topic);
    let (consumer, mut start) =
        (config.create::<BaseConsumer>().unwrap(), TopicPartitionList::new());
    start.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
    consumer.assign(&start).unwrap();
    let next = |_| consumer.poll(Duration::from_secs(60)).unwrap().unwrap();
    (0..count).map(next).map(|it| (it.key().unwrap().to_vec(), it.payload().is_some())).collect()
}

#[test]
#[ignore = "needs Kafka, Kafka Connect and Postgres"]
fn the_jdbc_sink_inserts_updates_and_deletes_rows_of_every_type() {
    let site = Site::new();
    let (cells, printed) = every_type(&site);
    for key in ["gone", "kept"] {
        site.table.write(key, cells.clone());
    }
    let flags = format!(
        "--backfill --format debezium --columns-file columns --store sqlite:positions.db \
         --to kafka://{}/NAME",
        variable("KAFKA")
    );
    site.until_now(&flags).succeeds();
    start_connector(&site.name);
    wait_until("the table is there", || {
        !sql(&format!("SELECT to_regclass('{}')", site.name)).is_empty()
    });
    // Its column is `json`, which keeps the text as it came.
    let printed = printed
        .replace(", null]", ",null]")
        .replace(r#"{"a": 2.0, "bb": 1.5}"#, r#"{"bb":1.5,"a":2.0}"#);
    wait_until("both rows are there", || rows(&site).lines().count() == 2);
    assert_eq!(rows(&site), format!("gone|{printed}\nkept|{printed}"));

    site.table.write("gone", vec![Mutation::DeleteFromRow]);
    site.table.write("kept", vec![set("cf:0", 0, "no")]);
    site.until_now(&flags).succeeds();
    wait_until("both have changed", || rows(&site) == format!("kept|f{}", &printed[1..]));
    let records = records(&site.name, 4);
    let gone = &records[0].0;
    assert_eq!(records[2..], [(gone.clone(), true), (gone.clone(), false)]);
}
