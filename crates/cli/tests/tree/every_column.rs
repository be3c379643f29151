//! The source is the judge: every column of a Postgres table, through what operators do to it.

use braidstream_nestedset::{Columns, Editor};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::connector::{Connector, edit_at_random, poll};
use crate::services::{self, Postgres, fresh, variable};
use crate::{Running, run};

/// Each column, with the value that every row starts with.
const COLUMNS: [(&str, &str); 37] = [
    ("flag boolean", "true"),
    ("small int2", "-32768"),
    ("code int4", "7"),
    ("big int8", "9223372036854775807"),
    ("single float4", "0.1"),
    ("double float8", "'-Infinity'"),
    ("price numeric(30, 2)", "-1234567890123456789012345678.90"),
    ("ratio numeric", "0.000000000000000000000000000011"),
    ("cash money", "12.34"),
    ("letters char(4)", "'ab'"),
    ("note varchar(40)", r#"'é "''\ 🌲'"#),
    ("key uuid", "gen_random_uuid()"),
    ("since date", "'2024-02-29'"),
    ("until date", "'infinity'"),
    ("ever date", "'-infinity'"),
    ("opens time", "'23:59:59.999999'"),
    ("closes timetz", "'08:00:00+00'"),
    ("created timestamp", "'1969-12-31 23:59:59.000001'"),
    ("expires timestamp(3)", "'infinity'"),
    ("seen timestamptz", "'2024-03-31 02:30:00.5+02'"),
    ("span interval", "'26:03:04.5'"),
    ("host inet", "'::1'"),
    ("during int4range", "'[1,5)'"),
    ("page xml", "'<a/>'"),
    ("prices numeric(30, 2)[]", "'{1.50,NULL,12345678901234567890.1}'"),
    ("times timestamp[]", "'{2024-01-02 03:04:05.678}'"),
    ("flags boolean[]", "'{t,f}'"),
    // These are large, so Debezium sends a stand-in for each of them until it changes.
    ("body text", "repeat('x', 3000)"),
    ("blob bytea", "decode(repeat('00ff', 1500), 'hex')"),
    ("doc jsonb", "jsonb_build_object('a', repeat('x', 3000), 'b', 1.50)"),
    ("attrs hstore", r#"hstore(ARRAY['a"', repeat('x', 3000), 'b', NULL])"#),
    ("tags text[]", r#"array_fill('a "b", {c}'::text, ARRAY[200])"#),
    ("blobs bytea[]", r"array_fill('\x00ff'::bytea, ARRAY[300])"),
    ("counts int4[]", "array_fill(7, ARRAY[600])"),
    ("totals int8[]", "array_fill(7, ARRAY[300])"),
    ("days date[]", "array_fill('2024-01-02'::date, ARRAY[600]) || '{infinity,-infinity}'"),
    ("keys uuid[]", "array_fill(gen_random_uuid(), ARRAY[150])"),
];
const LARGE: usize = 10;

/// A source, a copy that the sink makes, and one that the user has made with the source's types.
struct Scene {
    postgres: Postgres,
    folder: TempDir,
    name: String,
    sinks: Vec<(&'static str, Running)>,
    editor: Editor,
    random: fastrand::Rng,
}

impl Scene {
    fn new() -> Self {
        let (postgres, name) = (Postgres::connect(), fresh("judge"));
        let columns = COLUMNS.map(|(column, value)| format!("{column} DEFAULT {value}")).join(", ");
        let large = COLUMNS.iter().rev().take(LARGE).map(|(column, _)| column.split(' ').next());
        let large: Vec<_> =
            large.flatten().map(|column| format!("ALTER {column} SET STORAGE EXTERNAL")).collect();
        postgres.rows(&format!(
            "CREATE EXTENSION IF NOT EXISTS hstore;
             CREATE TABLE {name} (id serial PRIMARY KEY, parent_id int, lft int, rgt int, label text,
                 {columns});
             ALTER TABLE {name} {};
             INSERT INTO {name} (parent_id, lft, rgt) VALUES (NULL, 1, 6), (1, 2, 3), (1, 4, 5);
             CREATE TABLE {name}_own (LIKE {name}, PRIMARY KEY (id), UNIQUE (lft), featured boolean,
                 FOREIGN KEY (parent_id) REFERENCES {name}_own ON DELETE CASCADE);
             CREATE TABLE {name}_product (category_id int REFERENCES {name}_own ON DELETE CASCADE)",
            large.join(", ")
        ));
        let database = variable("POSTGRES").parse().unwrap();
        let editor = Editor::open(&database, &name, &Columns::default()).unwrap();
        let (folder, random) = (tempdir().unwrap(), fastrand::Rng::with_seed(3));
        let mut scene = Self { postgres, folder, name, sinks: Vec::new(), editor, random };
        scene.start("own", "");
        scene.start("made", "");
        scene
    }

    /// `{}` stands for the source table.
    fn sql(&self, sql: &str) -> Vec<Vec<String>> {
        self.postgres.rows(&sql.replace("{}", &self.name))
    }

    fn sync(&self, copy: &str) -> String {
        let (name, kafka, url) = (&self.name, variable("KAFKA"), variable("POSTGRES"));
        format!(
            "sync --from kafka://{kafka}/{name}.public.{name} --transaction-topic {name}.transaction \
             --to {url} --table {name}_{copy}"
        )
    }

    /// Kills the sink of this copy, if it has one, and starts another.
    fn start(&mut self, copy: &'static str, flags: &str) {
        self.sinks.retain(|(name, _)| *name != copy);
        let arguments = format!("{} {flags}", self.sync(copy));
        self.sinks.push((copy, Running::start(self.folder.path(), &arguments)));
    }

    /// Edits the tree, and kills the sinks in the midst of it.
    fn work(&mut self) {
        for step in 0..12 {
            let rows = self.sql("SELECT id FROM {} ORDER BY id");
            edit_at_random(&mut self.editor, &rows, &mut self.random);
            if step == 8 {
                ["own", "made"].into_iter().for_each(|copy| self.start(copy, ""));
            }
        }
    }

    /// Waits until every column of every copy is as at the source.
    #[track_caller]
    fn judge(&mut self) {
        let Self { postgres, name, sinks, .. } = self;
        let texts = |row: &str, from: &str| {
            let cells = format!("jsonb_each_text(to_jsonb({row})) cell");
            postgres.try_rows(&format!("SELECT t.id, cell.* FROM {from}, {cells} ORDER BY 1, 2"))
        };
        let source = texts("t", &format!("{name} t")).unwrap();
        for (copy, sink) in sinks {
            let (row, from) = match *copy {
                "own" => ("to_jsonb(t) - 'featured'", format!("{name}_own t")),
                // The sink keeps an interval as microseconds, and arrays and an hstore as JSON.
                _ => ("cast_back", format!(
                    "{name}_{copy} t, jsonb_populate_record(NULL::{name}, to_jsonb(t) || jsonb_build_object(
                       'span', span * interval '1 microsecond',
                       'attrs', (SELECT hstore(array_agg(key), array_agg(value))::text
                                 FROM jsonb_each_text(attrs)))) cast_back"
                )),
            };
            let mut reported = None;
            sink.until(|_| {
                let copied = texts(row, &from).unwrap_or_default();
                let missing = source.iter().find(|cell| !copied.contains(cell));
                if std::mem::replace(&mut reported, missing) != missing {
                    println!("{copy} lacks {:.80}", format!("{missing:?}"));
                }
                copied == source
            });
        }
    }

    fn drop_slot(&self, slot: &str) {
        let sql = format!("SELECT pg_drop_replication_slot('{slot}')");
        poll(|| self.postgres.try_rows(&sql));
    }
}

#[test]
#[ignore = "needs Postgres, Kafka and Kafka Connect"]
fn both_copies_equal_the_source() {
    let (_up, mut scene) = (services::shared(), Scene::new());
    let name = scene.name.clone();
    let settings = json!({
        "provide.transaction.metadata": "true", "max.batch.size": "50",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.replace.null.with.default": "false",
    });
    let mut connector = Connector::postgres(&name, &name, &settings);
    scene.judge();

    println!("large values, a change of key, and nulls");
    scene.sql("UPDATE {} SET id = 1000 WHERE id = 3");
    let nulls = COLUMNS.map(|(column, _)| format!("{} = NULL", column.split(' ').next().unwrap()));
    scene.sql(&format!("UPDATE {{}} SET {} WHERE id = 2", nulls.join(", ")));
    scene.judge();
    scene.work();
    scene.judge();

    println!("the connector goes back to an earlier offset");
    let offsets = connector.stop();
    poll(|| {
        let sql = format!("SELECT pg_copy_logical_replication_slot('{name}', '{name}_earlier')");
        scene.postgres.try_rows(&sql)
    });
    connector.resume_from(Some(&offsets));
    scene.work();
    scene.judge();
    connector.stop();
    scene.drop_slot(&name);
    connector.configure(&[&json!({ "slot.name": format!("{name}_earlier") })]);
    connector.resume_from(Some(&offsets));
    scene.sinks[0].1.until_printed("skipping replayed messages");
    scene.sql("UPDATE {} SET label = 'after the replay' WHERE id = 1");
    scene.judge();
    scene.sql("UPDATE {}_own SET featured = true; INSERT INTO {}_product SELECT id FROM {}_own");

    println!("ALTER TABLE");
    let retype = "ALTER code TYPE text, ALTER since TYPE timestamp, ALTER small TYPE int8";
    scene.sql(&format!("ALTER TABLE {{}}_own {retype}"));
    scene.sql(&format!("ALTER TABLE {{}} {retype}, ADD added numeric(4, 1)"));
    scene.sql(
        "UPDATE {} SET code = '00501', since = '2024-03-04 15:30', small = 1e12, added = 1.0
         WHERE id = 1",
    );
    scene.judge();

    println!("a long transaction, which 300 others and a kill overtake");
    let slow = Postgres::connect();
    slow.rows(&format!("BEGIN; UPDATE {name} SET label = 'slow' WHERE id <> 1"));
    (0..300).for_each(|n| drop(scene.sql(&format!("UPDATE {{}} SET big = {n} WHERE id = 1"))));
    scene.judge();
    ["own", "made"].into_iter().for_each(|copy| scene.start(copy, ""));
    slow.rows("COMMIT");
    scene.judge();

    println!("a new snapshot, after changes that no log holds, and a rebuild");
    connector.stop();
    scene.drop_slot(&format!("{name}_earlier"));
    scene.sql("ALTER TABLE {} ADD visible boolean DEFAULT true");
    scene.work();
    connector.resume_from(None);
    scene.judge();
    let kept =
        "SELECT id FROM {}_own JOIN {}_product ON category_id = id WHERE featured ORDER BY 1";
    let old_rows = scene.sql("SELECT id FROM {} WHERE label = 'slow' OR id = 1 ORDER BY 1");
    assert!(old_rows.len() > 3);
    assert_eq!(scene.sql(kept), old_rows);
    scene.start("own", "--rebuild");
    scene.sql("UPDATE {} SET label = 'rebuilt'");
    scene.judge();
    assert_eq!(scene.sql(kept), old_rows);

    println!("a compacted topic, which has lost the large values");
    scene.sinks.retain(|(copy, _)| *copy == "made");
    services::compact(&format!("{name}.public.{name}"));
    poll(|| {
        scene.sql("UPDATE {} SET big = big + 1 WHERE id = 1");
        std::thread::sleep(std::time::Duration::from_secs(2));
        let arguments = format!("{} --until-end --rebuild", scene.sync("late"));
        run(scene.folder.path(), &arguments).log.contains("sent no value").then_some(())
    });
    scene.start("late", "");
    connector.stop();
    connector.resume_from(None);
    scene.judge();
}
