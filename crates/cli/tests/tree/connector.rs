//! Debezium in the real Kafka Connect, and work for it to capture.

use std::time::Duration;

use braidstream_nestedset::{Editor, Error, Id, Place, Row};
use serde_json::{Value as Json, json};

use crate::services::variable;
use crate::{PATIENCE, http};

/// A connector, which is deleted when this is dropped.
pub(crate) struct Connector {
    name: String,
    config: Json,
}

impl Connector {
    /// `SOURCE` in `settings` stands for the table.
    pub(crate) fn postgres(name: &str, table: &str, settings: &Json) -> Self {
        let own = json!({
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.dbname": "postgres", "table.include.list": format!("public.{table}"),
            "plugin.name": "pgoutput", "slot.name": name, "publication.name": name,
            "publication.autocreate.mode": "filtered",
        });
        let settings = settings.to_string().replace("SOURCE", table).parse().unwrap();
        Self::start(name, &variable("POSTGRES"), [&own, &settings])
    }

    pub(crate) fn mysql(name: &str, table: &str, settings: &Json) -> Self {
        let own = json!({
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.server.id": fastrand::u16(2..).to_string(),
            "table.include.list": format!("shop.{table}"), "include.schema.changes": "false",
            "snapshot.locking.mode": "none",
            "schema.history.internal.store.only.captured.tables.ddl": "true",
            "schema.history.internal.kafka.bootstrap.servers": variable("KAFKA"),
            "schema.history.internal.kafka.topic": format!("{name}.history"),
        });
        Self::start(name, &variable("MYSQL"), [&own, settings])
    }

    fn start(name: &str, url: &str, settings: [&Json; 2]) -> Self {
        let parts: Vec<_> = url.split_once("://").unwrap().1.split([':', '@', '/']).collect();
        let config = json!({
            "database.user": parts[0], "database.password": parts[1], "database.hostname": parts[2],
            "database.port": parts[3], "topic.prefix": name,
            // Rows trickle in, so that the sink's commits fall within transactions.
            "max.batch.size": "2", "poll.interval.ms": "20", "producer.override.batch.size": "0",
        });
        let mut connector = Self { name: name.to_owned(), config };
        connector.configure(&settings);
        connector
    }

    pub(crate) fn configure(&mut self, settings: &[&Json]) {
        let added = settings.iter().flat_map(|settings| settings.as_object().unwrap().clone());
        self.config.as_object_mut().unwrap().extend(added);
        self.call("PUT", "config", &self.config);
    }

    /// The worker listens before it serves, and refuses requests while it rebalances.
    fn call(&self, method: &str, path: &str, body: &Json) -> Json {
        let request = format!("{method} /connectors/{}/{path}", self.name);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let answer = poll(|| {
            let answer = http(&variable("CONNECT"), &request, &body);
            (![" 404 ", " 409 ", " 503 "].contains(&&answer[8..13])).then_some(answer)
        });
        assert!(answer[8..].starts_with(" 20"), "{request}: {answer}");
        answer.split_once("\r\n\r\n").unwrap().1.parse().unwrap_or_default()
    }

    /// Stops it, and gives its offsets.
    pub(crate) fn stop(&self) -> Json {
        self.call("PUT", "stop", &Json::Null);
        poll(|| {
            let status = self.call("GET", "status", &Json::Null);
            (status["connector"]["state"] == "STOPPED" && status["tasks"] == json!([]))
                .then_some(())
        });
        self.call("GET", "offsets", &Json::Null)
    }

    /// Starts it again from these offsets, or without any with a new snapshot.
    pub(crate) fn resume_from(&self, offsets: Option<&Json>) {
        match offsets {
            Some(offsets) => self.call("PATCH", "offsets", offsets),
            None => self.call("DELETE", "offsets", &Json::Null),
        };
        self.call("PUT", "resume", &Json::Null);
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                http(&variable("CONNECT"), &format!("GET /connectors/{}/status", self.name), "")
            );
        }
        http(&variable("CONNECT"), &format!("DELETE /connectors/{}", self.name), "");
    }
}

pub(crate) fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    const PAUSE: Duration = Duration::from_millis(200);
    let attempts = 0..PATIENCE.div_duration_f32(PAUSE) as u32;
    let mut found = attempts.map(|_| attempt().ok_or_else(|| std::thread::sleep(PAUSE)));
    found.find_map(Result::ok).expect("it did not happen in time")
}

/// Adds, moves or removes a node. Each of `rows` starts with its id, and the first stays the root.
pub(crate) fn edit_at_random(
    editor: &mut Editor,
    rows: &[Vec<String>],
    random: &mut fastrand::Rng,
) {
    let ids: Vec<_> = rows.iter().map(|row| Id::from(row[0].as_str())).collect();
    let (node, other) = (random.choice(&ids[1..]), random.choice(&ids).unwrap().clone());
    let edited = match (node, random.u8(..10)) {
        (Some(node), 0) => editor.remove(node).map(drop),
        (Some(node), 1..=3) => editor.move_to(node, &Place::Under(other)).map(drop),
        (Some(node), 4..=5) => editor.move_to(node, &Place::After(other)).map(drop),
        _ => editor.add(Some("new"), &Row::default(), &Place::Under(other)).map(drop),
    };
    assert!(matches!(edited, Ok(()) | Err(Error::Edit(_))), "{edited:?}");
}
