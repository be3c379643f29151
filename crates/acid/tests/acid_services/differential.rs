//! Hive is the judge. It and we take turns on a random table, and both read it after each turn.
//!
//! `BRAIDSTREAM_TEST_SEEDS=FIRST..END` chooses the seeds.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::hive::{metastore, sql};
use super::random::{self, ZONES};
use super::*;

const TURNS: usize = 6;
const IDS: i64 = 12;

/// Rows by their `id`.
type Rows = BTreeMap<i64, Vec<Value>>;

struct Game {
    random: Rng,
    subject: Subject,
    /// What the table should hold, so that Hive and we cannot be wrong together.
    model: Rows,
    history: Vec<String>,
}

#[test]
#[ignore = "needs Hive"]
fn hive_and_we_agree_after_every_turn() {
    let seeds = std::env::var("BRAIDSTREAM_TEST_SEEDS").unwrap_or("0..4".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let database = format!("judge{}", std::process::id());
    sql(&format!("create database {database}"));
    let play = |seed: &u64| std::panic::catch_unwind(|| play(&database, *seed)).is_err();
    let failed: Vec<_> = (first.parse().unwrap()..end.parse().unwrap()).filter(play).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

#[test]
#[ignore = "needs Hive"]
fn every_change_of_type_that_we_read_gives_what_hive_gives() {
    let texts = "string varchar(5) char(4)";
    let numbers = format!("decimal(5,1) decimal(38,0) decimal(20,12) float double {texts}");
    let changes = [
        ("tinyint int bigint", format!("tinyint smallint int {numbers}")),
        ("decimal(9,2) decimal(38,10)", numbers),
        ("float double", format!("float double {texts}")),
        ("string varchar(8) char(8)", format!("double {texts}")),
        ("date timestamp", format!("date timestamp {texts}")),
        ("boolean", texts.into()),
    ];
    let pairs = changes.iter().flat_map(|(from, to)| {
        from.split(' ').flat_map(move |from| to.split(' ').map(move |to| [from, to]))
    });
    let columns = |side: usize| -> String {
        pairs.clone().zip(0..).map(|(pair, n)| format!(", c{n} {}", pair[side])).collect()
    };
    let table = table(&format!("id bigint{}", columns(0)));
    let subject = Subject::create(&metastore("HIVE4"), "converted.t", &table);
    let mut game =
        Game { random: Rng::with_seed(1), subject, model: Rows::new(), history: Vec::new() };
    let mut merge = Merge::new(&table, &["id"], Spill::default()).unwrap();
    (0..300).for_each(|id| merge.upsert(&game.row(&table, id)).unwrap());
    let mut transaction = game.subject.begin();
    merge.apply(&mut transaction, |_| ()).unwrap();
    transaction.commit().unwrap();
    game.hive(format!("alter table converted.t replace columns (id bigint{})", columns(1)));

    let snapshot = game.subject.catalog.read(&game.subject.name).unwrap();
    let mut differences = BTreeMap::new();
    for (ours, theirs) in
        snapshot.rows().map(Result::unwrap).zip(game.read_in_hive().0.into_values())
    {
        let cells = pairs.clone().zip(ours.values.into_iter().zip(theirs).skip(1));
        differences.extend(cells.filter(|(_, (ours, theirs))| ours != theirs));
    }
    game.history.clear();
    assert!(snapshot.rows().count() == 300 && differences.is_empty(), "{differences:?}");
}

fn play(database: &str, seed: u64) {
    let name = format!("{database}.t{seed}").parse().unwrap();
    let subject = Subject { catalog: metastore("HIVE4"), name };
    let mut game =
        Game { random: Rng::with_seed(seed), subject, model: Rows::new(), history: Vec::new() };
    if !game.create() {
        game.load();
    }
    for turn in 0..TURNS {
        match (turn % 2, game.random.u8(..6)) {
            (0, _) => game.merge(),
            (_, 0..2) => game.insert(),
            (_, 2) => game.update_or_delete(),
            _ => game.alter(),
        }
        game.compare();
    }
    game.hive(format!("drop table {}", game.subject.name));
    game.history.clear();
}

impl Drop for Game {
    fn drop(&mut self) {
        self.history.iter().for_each(|step| eprintln!("{}: {step}", self.subject.name));
    }
}

impl Game {
    /// Runs a statement in some zone.
    fn hive(&mut self, statement: String) -> Vec<String> {
        let statement = format!("in {} {statement}", ZONES[self.random.usize(..ZONES.len())]);
        self.history.push(statement.clone());
        sql(&statement)
    }

    fn table(&self) -> Table {
        self.subject.catalog.table(&self.subject.name).unwrap()
    }

    /// Returns whether the table has buckets or partitions.
    fn create(&mut self) -> bool {
        let random = &mut self.random;
        let extra: String = (0..random.usize(1..5))
            .map(|n| format!(", c{n} {}", random::kind(random, 2)))
            .collect();
        let partitions: Vec<_> = (0..random.usize(..4).saturating_sub(1))
            .map(|n| format!("p{n} {}", random::partition_kind(random)))
            .collect();
        let mut shape = String::new();
        if !partitions.is_empty() {
            shape += &format!("partitioned by ({}) ", partitions.join(", "));
        }
        if random.u8(..3) == 0 {
            let by = ["id", "d", "d, id"][random.usize(..3)];
            shape += &format!("clustered by ({by}) into {} buckets", random.u8(1..4));
        }
        let codec = ["ZLIB", "SNAPPY", "NONE", "LZ4", "ZSTD"][random.usize(..5)];
        self.hive(format!(
            "create table {} (id bigint, t timestamp, d date{extra}) {shape} stored as orc \
             tblproperties ('transactional'='true', 'orc.compress'='{codec}')",
            self.subject.name
        ));
        !shape.is_empty()
    }

    /// Loads a file that Java's ORC wrote in some zone.
    fn load(&mut self) {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("000000_0").display().to_string();
        let time = |id| format!("{id},{}", random::timestamp(&mut self.random));
        let rows: Vec<_> = (0..IDS).chain(100..300).map(time).collect();
        self.hive(format!("file {path} {}", rows.join(";")));
        self.hive(format!("load data local inpath '{path}' into table {}", self.subject.name));
        self.trust_hive(rows.len());
        self.compare();
    }

    fn row(&mut self, table: &Table, id: i64) -> Vec<Value> {
        let data =
            table.data_columns()[1..].iter().map(|c| random::value(&mut self.random, &c.kind));
        let mut row: Vec<_> = [Value::Integer(id)].into_iter().chain(data).collect();
        // Few partitions, so that both sides write to the same ones.
        let mut few =
            Rng::with_seed(self.random.u64(..3) + table.columns()[3].kind.to_string().len() as u64);
        row.extend(
            table.partition_columns().iter().map(|c| random::partition_value(&mut few, &c.kind)),
        );
        row
    }

    fn merge(&mut self) {
        let (table, mut options, mut input) = (self.table(), InputOptions::default(), Vec::new());
        options.partial = self.random.bool();
        for _ in 0..self.random.usize(1..8) {
            let id = self.random.i64(0..IDS);
            if self.random.u8(..4) == 0 {
                self.model.remove(&id);
                input.push(format!(r#"{{"id":{id},"__deleted":true}}"#));
                continue;
            }
            let row = self.row(&table, id);
            let kept = self.model.entry(id).or_insert_with(|| vec![Value::Null; row.len()]);
            let mut members = Vec::new();
            for ((column, value), kept) in table.columns().iter().zip(row).zip(kept) {
                let is_needed =
                    column.name == "id" || (column.name.starts_with('p') && *kept == Value::Null);
                if !options.partial || is_needed || self.random.bool() {
                    members.push(format!(
                        "{:?}:{}",
                        column.name,
                        random::json(&column.kind, &value)
                    ));
                    *kept = value;
                }
            }
            input.push(format!("{{{}}}", members.join(",")));
        }
        self.history.push(format!("merge, partial {}: {}", options.partial, input.join(" ")));
        self.subject.merge_with(input.join("\n"), &options).unwrap();
    }

    fn insert(&mut self) {
        let table = self.table();
        let absent: Vec<_> =
            (0..IDS + 2 * TURNS as i64).filter(|id| !self.model.contains_key(id)).collect();
        let mut selects = Vec::new();
        for &id in &absent[..2] {
            let row = self.row(&table, id);
            let cells = table.columns().iter().zip(&row);
            let cells = cells
                .map(|(c, value)| format!("{} as {}", random::literal(&c.kind, value), c.name));
            selects.push(format!("select {}", cells.collect::<Vec<_>>().join(", ")));
            self.model.insert(id, row);
        }
        self.hive(format!("insert into {} {}", self.subject.name, selects.join(" union all ")));
    }

    fn update_or_delete(&mut self) {
        let (name, rest) = (self.subject.name.clone(), self.random.i64(0..3));
        if self.random.bool() {
            self.hive(format!("delete from {name} where id % 3 = {rest}"));
            self.model.retain(|id, _| id % 3 != rest);
        } else {
            let time = random::value(&mut self.random, &Type::Timestamp);
            let literal = random::literal(&Type::Timestamp, &time);
            self.hive(format!("update {name} set t = {literal} where id % 3 = {rest}"));
            let rows = self.model.iter_mut().filter(|(id, _)| *id % 3 == rest);
            rows.for_each(|(_, row)| row[1] = time.clone());
        }
    }

    fn alter(&mut self) {
        let (table, random) = (self.table(), &mut self.random);
        let Column { name, kind, .. } =
            &table.data_columns()[random.usize(3..table.data_columns().len())];
        let change = match random.u8(..5) {
            0 => format!(
                "add columns (c{} {})",
                table.data_columns().len() + 10,
                random::kind(random, 1)
            ),
            1 => format!("change {name} {name}x {kind}"),
            _ => format!("change {name} {name} {}", random::altered(random, kind)),
        };
        let cascade =
            if table.partition_columns().is_empty() || random.bool() { "" } else { "cascade" };
        self.hive(format!("alter table {} {change} {cascade}", self.subject.name));
        self.trust_hive(self.model.len());
    }

    /// After a conversion, only Hive knows the right values.
    fn trust_hive(&mut self, rows: usize) {
        self.model = self.read_in_hive().0;
        assert_eq!(self.model.len(), rows);
    }

    fn read_in_hive(&mut self) -> (Rows, BTreeMap<i64, String>) {
        let table = self.table();
        let cells = table.columns().iter().map(|Column { name, kind, .. }| match kind {
            Type::Binary => format!("base64({name})"),
            _ => name.clone(),
        });
        let cells = cells.collect::<Vec<_>>().join(", ");
        let lines = self.hive(format!("select {cells}, row__id from {}", self.subject.name));
        let (mut rows, mut ids) = (Rows::new(), BTreeMap::new());
        for line in &lines {
            let cells: Vec<_> = line.split('|').collect();
            let values = table.columns().iter().zip(&cells).map(|(column, text)| match *text {
                "NULL" => Ok(Value::Null),
                _ if column.kind.is_primitive() => column.kind.parse_value(text),
                _ => column.kind.parse_json(text),
            });
            let id = cells[0].parse().unwrap();
            rows.insert(id, values.collect::<Result<_, _>>().expect(line));
            ids.insert(id, cells[cells.len() - 1].to_owned());
        }
        assert_eq!(rows.len(), lines.len(), "Hive has a key twice");
        (rows, ids)
    }

    fn compare(&mut self) {
        let (theirs, ids) = self.read_in_hive();
        let snapshot = self.subject.catalog.read(&self.subject.name).unwrap();
        let ours: Vec<_> = snapshot.rows().map(Result::unwrap).collect();
        assert!(theirs.keys().eq(self.model.keys()), "Hive has {:?}", theirs.keys());
        assert_eq!(ours.len(), theirs.len());
        for Row { id: RowId { write_id, bucket_property, row }, values, .. } in ours {
            let Value::Integer(id) = values[0] else { panic!("{values:?}") };
            assert_eq!(values, theirs[&id], "we and Hive differ");
            assert_eq!(values, self.model[&id], "both differ from what was written");
            let row_id =
                format!(r#"{{"writeid":{write_id},"bucketid":{bucket_property},"rowid":{row}}}"#);
            assert_eq!(row_id, ids[&id]);
        }
        if !snapshot.table().partition_columns().is_empty() {
            // The coordinator refuses to name a row in a partition that is spelled in two ways.
            let mut transaction = self.subject.begin();
            for row in self.model.values() {
                let partition = &row[snapshot.table().data_columns().len()..];
                transaction.coordinator().delete(partition, &[], None).unwrap();
            }
            transaction.commit().unwrap();
        }
    }
}
