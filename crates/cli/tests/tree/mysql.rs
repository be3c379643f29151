//! A real MySQL: the commands on its tables, and its binlog through Debezium.

use braidstream_nestedset::{Columns, Editor};
use mysql::prelude::Queryable;
use serde_json::{Value as Json, json};
use tempfile::tempdir;

use crate::connector::{Connector, edit_at_random};
use crate::services::{self, Postgres, fresh, variable};
use crate::{CLOTHING, CLOTHING_NODES, Running, run};

struct Mysql(mysql::Conn);

impl Mysql {
    fn connect() -> Self {
        let url = format!("{}?prefer_socket=false", variable("MYSQL"));
        Self(mysql::Conn::new(url.as_str()).unwrap())
    }

    /// The rows as text, with NULL as nothing.
    fn rows(&mut self, sql: &str) -> Vec<Vec<String>> {
        let text = |value| mysql::from_value::<Option<String>>(value).unwrap_or_default();
        self.0
            .query_map(sql, |row: mysql::Row| row.unwrap().into_iter().map(text).collect())
            .unwrap()
    }
}

#[test]
#[ignore = "needs MySQL"]
fn the_commands_read_and_edit_a_table() {
    let (folder, mut mysql, table) = (tempdir().unwrap(), Mysql::connect(), fresh("kind"));
    mysql.rows(&format!(
        "CREATE TABLE {table} (id int AUTO_INCREMENT PRIMARY KEY, parent_id int, title text, \
         `left` int unsigned NOT NULL UNIQUE, `right` int unsigned NOT NULL, updated_at datetime)"
    ));
    let url = variable("MYSQL");
    let at = |url: &str, command: &str, rest: &str| {
        run(folder.path(), &format!("{command} {url} --table {table} {rest}"))
    };
    for (label, parent) in CLOTHING_NODES {
        let place = parent.map_or(String::new(), |id| format!("--parent {id}"));
        at(&url, "add", &format!("{label} {place}")).success();
    }
    assert_eq!(at(&url, "show", "").success(), CLOTHING);
    let mut watcher = Running::start(folder.path(), &format!("show {url} --table {table} --watch"));
    watcher.until_printed("|11| Blouses");
    at(&url, "move", "3 --before 2").success();
    watcher.until_printed("|2| Women's");

    mysql.rows(&format!("DELETE FROM {table} WHERE id = 5"));
    assert_eq!(at(&url, "check", "").status, 1);
    assert!(at(&url, "repair", "").success().ends_with("renumbered: 6\n"));
    assert_eq!(at(&url, "check", "").success(), "valid: 6 nodes, 1 root\n");

    let ca = variable("MYSQL_CA");
    at(&format!("{url}?ssl-mode=DISABLED"), "check", "").success();
    at(&format!("{url}?ssl-ca={ca}"), "check", "").success();
    at(&format!("{url}?ssl-mode=VERIFY_CA"), "check", "").failure(2, "certificate");
    at(&format!("{url}?ssl-mode=VERIFY_IDENTITY&ssl-ca={ca}"), "check", "")
        .failure(2, "certificate");
    let log = at(&url.replace("-secret", "-hunter2"), "check", "").failure(2, "Access denied");
    assert!(!log.contains("hunter2"), "{log}");
    run(folder.path(), &format!("sync --from - --to {url} --table t")).failure(1, "cannot write");
}

/// Each column, its first value, and how MySQL and then Postgres spell it alike. `_` is the column.
const COLUMNS: [(&str, &str, &str, &str); 15] = [
    ("flag tinyint(1)", "1", "_", "_"),
    ("code int unsigned", "4294967295", "_", "_"),
    ("big bigint", "-9223372036854775808", "_", "_"),
    ("ratio double", "0.1", "_", "_"),
    ("price decimal(30, 2)", "-1234567890123456789012345678.90", "_", "_"),
    ("body longtext", "(repeat('é🌲', 2000))", "_", "_"),
    ("kind enum('a', 'b')", "'b'", "_", "_"),
    ("marks set('a', 'b')", "'a,b'", "_", "_"),
    ("image blob", "(0x00ff)", "lower(hex(_))", "encode(_, 'hex')"),
    ("doc json", r#"('{"a": [1, "x"]}')"#, "_", "_"),
    ("since date", "'2024-02-29'", "_", "_"),
    ("born year", "2024", "_", "_"),
    ("opens time(6)", "'23:59:59.999999'", "_", "_"),
    ("starts datetime(6)", "'1969-12-31 23:59:59.000001'", "_", "_"),
    ("seen timestamp", "'2024-03-31 02:30:00'", "_", "_ AT TIME ZONE 'UTC'"),
];

/// `NAME` in `flags` is the connector's.
fn the_copy_equals_the_source(settings: Json, flags: &str) {
    let (_up, folder) = (services::shared(), tempdir().unwrap());
    let (mut mysql, postgres, name) = (Mysql::connect(), Postgres::connect(), fresh("judge"));
    let columns = COLUMNS.map(|(column, value, ..)| format!("{column} DEFAULT {value}")).join(", ");
    mysql.rows(&format!(
        "CREATE TABLE {name} (id int AUTO_INCREMENT PRIMARY KEY, parent_id int, lft int, rgt int, \
         label text, {columns})"
    ));
    mysql.rows(&format!("INSERT INTO {name} (parent_id, lft, rgt) VALUES (NULL, 1, 4), (1, 2, 3)"));
    let [of_source, of_copy] = [0, 1].map(|side| {
        let spelled = COLUMNS
            .map(|(column, _, a, b)| [a, b][side].replace('_', column.split(' ').next().unwrap()));
        format!(
            "SELECT id, parent_id, lft, rgt, label, {} FROM {name} ORDER BY id",
            spelled.join(", ")
        )
    });
    let database = variable("MYSQL").parse().unwrap();
    let mut editor = Editor::open(&database, &name, &Columns::default()).unwrap();
    let (kafka, url) = (variable("KAFKA"), variable("POSTGRES"));
    let arguments = format!(
        "sync --from kafka://{kafka}/{name}.shop.{name} --to {url} --table {name} {}",
        flags.replace("NAME", &name)
    );
    let start = || Running::start(folder.path(), &arguments);
    let judge = |mysql: &mut Mysql, sink: &mut Running| {
        let source = mysql.rows(&of_source);
        sink.until(|_| postgres.try_rows(&of_copy).as_ref() == Some(&source));
    };
    let mut random = fastrand::Rng::with_seed(4);
    let mut work = |mysql: &mut Mysql, sink: &mut Running| {
        for step in 0..20 {
            edit_at_random(&mut editor, &mysql.rows(&of_source), &mut random);
            match step {
                7 => _ = mysql.rows("FLUSH BINARY LOGS"),
                14 => {
                    sink.child.kill().unwrap();
                    *sink = start();
                }
                _ => {}
            }
        }
    };

    let mut sink = start();
    let connector = Connector::mysql(&name, &name, &settings);
    judge(&mut mysql, &mut sink);
    mysql.rows(&format!("UPDATE {name} SET id = 1000, body = NULL, since = NULL WHERE id = 2"));
    work(&mut mysql, &mut sink);
    judge(&mut mysql, &mut sink);

    println!("the connector goes back to an earlier offset, and readers see nothing of that");
    let offsets = connector.stop();
    connector.resume_from(Some(&offsets));
    work(&mut mysql, &mut sink);
    judge(&mut mysql, &mut sink);
    connector.stop();
    let versions = format!("SELECT xmin::text FROM {name} WHERE id <> 1 ORDER BY id");
    let before = postgres.rows(&versions);
    // Without GTIDs, the rows of the last event may be applied again.
    mysql.rows(&format!("UPDATE {name} SET label = 'after the replay' WHERE id = 1"));
    connector.resume_from(Some(&offsets));
    judge(&mut mysql, &mut sink);
    assert!(sink.printed().contains("skipping replayed messages"));
    let rewritten = postgres.rows(&versions).iter().zip(&before).filter(|(a, b)| a != b).count();
    assert!(rewritten <= usize::from(flags.is_empty()), "{rewritten} rows were written again");

    println!("ALTER TABLE, and a new snapshot after changes that the connector never sees");
    mysql.rows(&format!("ALTER TABLE {name} MODIFY code varchar(20)"));
    mysql.rows(&format!("UPDATE {name} SET code = '00501' WHERE id = 1"));
    judge(&mut mysql, &mut sink);
    connector.stop();
    work(&mut mysql, &mut sink);
    connector.resume_from(None);
    judge(&mut mysql, &mut sink);
    work(&mut mysql, &mut sink);
    judge(&mut mysql, &mut sink);
}

#[test]
#[ignore = "needs MySQL, Postgres, Kafka and Kafka Connect"]
fn envelopes_with_gtids_and_a_transaction_topic() {
    let settings = json!({
        "provide.transaction.metadata": "true",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.replace.null.with.default": "false",
    });
    the_copy_equals_the_source(settings, "--transaction-topic NAME.transaction");
}

#[test]
#[ignore = "needs MySQL, Postgres, Kafka and Kafka Connect"]
fn flattened_rows_with_only_binlog_positions() {
    let settings = json!({
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.replace.null.with.default": "false",
        "transforms": "flatten",
        "transforms.flatten.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.flatten.replace.null.with.default": "false",
        "transforms.flatten.delete.tombstone.handling.mode": "rewrite",
        "transforms.flatten.add.fields": "op,source.file,source.pos,source.snapshot",
    });
    the_copy_equals_the_source(settings, "");
}
