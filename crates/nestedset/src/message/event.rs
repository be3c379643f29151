//! Flat rows, Debezium's envelope, its flattened form and its transaction events.

use serde::Deserialize;
use serde_json::Value as Json;

use super::unavailable::is_unavailable;
use super::{ColumnType, Datum, Refusal, Schema, untyped};
use crate::Value;

#[derive(Debug)]
pub(crate) enum Event {
    Change(Action<Vec<Cell>, Vec<Cell>>, Origin),
    /// A transaction's BEGIN, with its id.
    Begin(Option<String>),
    End(End),
    /// A heartbeat, or a message that an application wrote into the source's log.
    Nothing,
}

/// What happens to the table, by whole rows `R` and keys `K`.
#[derive(Debug)]
pub(crate) enum Action<R, K> {
    Upsert(R),
    Delete(K),
    /// A delete that says nothing about its transaction. In a file it may lack its key.
    Tombstone(Option<K>),
    Truncate,
}

#[derive(Debug)]
pub(crate) struct Cell {
    /// Empty for a key that is a bare value.
    pub(crate) name: String,
    /// `None` if the source left it out because it did not change.
    pub(crate) value: Option<Value>,
    /// `None` for a null without a schema.
    pub(crate) column_type: Option<ColumnType>,
    /// Whether the type comes from the value rather than from a schema.
    pub(crate) guessed: bool,
}

/// Where a change stands in the source's history.
#[derive(Debug, Default)]
pub(crate) struct Origin {
    pub(crate) table: Option<String>,
    pub(crate) transaction: Option<String>,
    pub(crate) snapshot: Option<Snapshot>,
    /// Postgres's LSN, or the file and the position in MySQL's binlog.
    pub(crate) position: Option<u64>,
    pub(crate) is_binlog: bool,
    /// When the source committed it, or took its snapshot.
    pub(crate) time_ms: Option<u64>,
    /// Whether the source inserted the row, if the message says.
    pub(crate) is_insert: Option<bool>,
    /// The LSN of the commit before this transaction.
    pub(crate) previous_commit: Option<u64>,
    /// Its number among the transaction's changes to this table.
    pub(crate) order: Option<u64>,
    /// Its number among all of the transaction's changes.
    pub(crate) total_order: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Snapshot {
    First,
    Within,
    Last,
    /// Read in chunks between transactions, with no marked start or end.
    Incremental,
}

#[derive(Debug)]
pub(crate) struct End {
    pub(crate) transaction: String,
    pub(crate) total: Option<u64>,
    /// How many rows of each table it changed.
    pub(crate) tables: Vec<(String, u64)>,
}

/// Debezium's envelope, without the many fields that play no part.
#[derive(Deserialize)]
pub(super) struct Envelope {
    op: String,
    #[serde(default)]
    before: Json,
    #[serde(default)]
    after: Json,
    source: Source,
    #[serde(default)]
    transaction: Json,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    schema: Json,
    table: Json,
    snapshot: Json,
    ts_ms: Json,
    #[serde(rename = "txId")]
    tx_id: Json,
    lsn: Json,
    sequence: Json,
    gtid: Json,
    file: Json,
    pos: Json,
}

impl Source {
    fn of<'a>(field: impl Fn(&str) -> &'a Json) -> Self {
        let field = |name| field(name).clone();
        Self {
            schema: field("schema"),
            table: field("table"),
            snapshot: field("snapshot"),
            ts_ms: field("ts_ms"),
            tx_id: field("txId"),
            lsn: field("lsn"),
            sequence: field("sequence"),
            gtid: field("gtid"),
            file: field("file"),
            pos: field("pos"),
        }
    }
}

pub(super) fn interpret(
    mut value: Datum,
    key: impl FnOnce() -> Result<Datum, Refusal>,
) -> Result<Event, Refusal> {
    let Some(object) = value.json.as_object() else {
        if !value.json.is_null() {
            return Err("it is not an object with a field for each column".to_owned().into());
        }
        let key = Some(key()?).filter(|key| !key.json.is_null());
        return Ok(Event::Change(
            Action::Tombstone(key.map(cells).transpose()?),
            Origin::default(),
        ));
    };
    let only = |names: &[&str]| object.keys().all(|name| names.contains(&name.as_str()));
    let json = &value.json;
    if only(&["status", "id", "event_count", "data_collections", "ts_ms", "ts_us", "ts_ns"]) {
        match json["status"].as_str() {
            Some("BEGIN") => return Ok(Event::Begin(transaction_id(&json["id"]))),
            Some("END") => return Ok(Event::End(end(json)?)),
            _ if object.len() == 1 && object.contains_key("ts_ms") => return Ok(Event::Nothing),
            _ => {}
        }
    }
    let is_envelope = json["op"].is_string()
        && (["before", "after", "source"].iter().any(|part| json[part].is_object())
            || only(&["op", "before", "after", "ts_ms"]));
    if !is_envelope {
        return Ok(flat(value)?);
    }

    let op = json["op"].as_str().unwrap_or_default().to_owned();
    let source = Source::of(|name| &json["source"][name]);
    let [before, after, transaction] =
        ["before", "after", "transaction"].map(|part| value.json[part].take());
    Envelope { op, before, after, source, transaction }.interpret(value.schema.as_ref(), key)
}

impl Envelope {
    pub(super) fn interpret(
        self,
        schema: Option<&Schema>,
        key: impl FnOnce() -> Result<Datum, Refusal>,
    ) -> Result<Event, Refusal> {
        let Self { op, before, after, source, transaction } = self;
        let row = |json, part| {
            cells(Datum { json, schema: schema.and_then(|it| it.field(part)).cloned() })
        };
        let action = match op.as_str() {
            "c" | "u" | "r" if after.is_object() => Action::Upsert(row(after, "after")?),
            "c" | "u" | "r" => return Err("it has no row in \"after\"".to_owned().into()),
            "d" if before.is_object() => Action::Delete(row(before, "before")?),
            "d" => Action::Delete(cells(key()?)?),
            "t" => Action::Truncate,
            "m" => return Ok(Event::Nothing),
            _ => return Err("its \"op\" is none of c, u, d, r, t and m".to_owned().into()),
        };
        Ok(Event::Change(action, origin(&op, &source, |name| &transaction[name])))
    }
}

/// Debezium's flattening adds `__op`, `__deleted`, `__lsn` or `__source_lsn`, and their like.
fn flat(row: Datum) -> Result<Event, String> {
    let json = &row.json;
    let added = |part: &str, name: &str| {
        // A bare `__ts_ms` is the connector's time, which a replay does not keep.
        let bare = || (name != "ts_ms").then(|| json.get(format!("__{name}")))?;
        json.get(format!("__{part}_{name}")).or_else(bare).unwrap_or(&Json::Null)
    };
    let operation = json["__op"].as_str().unwrap_or_default();
    let origin = match json.as_object().is_some_and(|row| row.keys().any(|name| is_added(name))) {
        true => origin(operation, &Source::of(|name| added("source", name)), |name| {
            added("transaction", name)
        }),
        false => Origin::default(),
    };
    let deleted = operation == "d" || text(&json["__deleted"]).is_some_and(|flag| flag == "true");
    let truncated = operation == "t";
    let mut cells = cells(row)?;
    cells.retain(|cell| !is_added(&cell.name));
    let action = match (truncated, deleted) {
        (true, _) => Action::Truncate,
        (_, true) => Action::Delete(cells),
        _ => Action::Upsert(cells),
    };
    Ok(Event::Change(action, origin))
}

fn is_added(name: &str) -> bool {
    const FIELDS: [&str; 19] = [
        "op",
        "deleted",
        "ts_ms",
        "ts_us",
        "ts_ns",
        "lsn",
        "txId",
        "table",
        "schema",
        "db",
        "snapshot",
        "sequence",
        "gtid",
        "file",
        "pos",
        "row",
        "name",
        "total_order",
        "data_collection_order",
    ];
    name.strip_prefix("__").is_some_and(|field| {
        FIELDS.contains(&field) || field.starts_with("source_") || field.starts_with("transaction_")
    })
}

fn origin<'a>(operation: &str, source: &Source, transaction: impl Fn(&str) -> &'a Json) -> Origin {
    let snapshot = match text(&source.snapshot).as_deref() {
        Some("incremental") => Some(Snapshot::Incremental),
        Some("first" | "first_in_data_collection") => Some(Snapshot::First),
        Some("last" | "last_in_data_collection") => Some(Snapshot::Last),
        Some("true") => Some(Snapshot::Within),
        _ => (operation == "r").then_some(Snapshot::Within),
    };
    let table = text(&source.table).map(|table| match text(&source.schema) {
        Some(schema) => format!("{schema}.{table}"),
        None => table,
    });
    // It is a JSON array within a string, such as `["24023128","24023184"]`.
    let previous_commit = source.sequence.as_str().and_then(|text| text.split(['[', ',']).nth(1));
    let id = [transaction("id"), &source.tx_id, &source.gtid].into_iter().find_map(transaction_id);
    let binlog = binlog_position(&source.file, &source.pos);
    Origin {
        table,
        transaction: id,
        snapshot,
        position: number(&source.lsn).or(binlog).or(source.gtid.as_str().map(|_| 0)),
        is_binlog: binlog.is_some() || source.gtid.is_string(),
        time_ms: number(&source.ts_ms),
        is_insert: (!operation.is_empty()).then_some(operation == "c"),
        previous_commit: previous_commit.and_then(|lsn| lsn.trim_matches(['"', ' ']).parse().ok()),
        order: number(transaction("data_collection_order")),
        total_order: number(transaction("total_order")),
    }
}

/// One number that rises through the files `NAME.000001`, `NAME.000002` and so on.
fn binlog_position(file: &Json, position: &Json) -> Option<u64> {
    const POSITION_BITS: u32 = 40;
    let file: u64 = file.as_str()?.rsplit('.').next()?.parse().ok()?;
    Some(file << POSITION_BITS | number(position)?)
}

fn end(json: &Json) -> Result<End, String> {
    let tables = json["data_collections"].as_array().into_iter().flatten();
    let counted = |table: &Json| text(&table["data_collection"]).zip(number(&table["event_count"]));
    Ok(End {
        transaction: transaction_id(&json["id"]).ok_or("it ends a transaction without an id")?,
        total: number(&json["event_count"]),
        tables: tables.filter_map(counted).collect(),
    })
}

/// Postgres's is `TXID:LSN`, with an LSN that changes from row to row. Others are kept whole.
fn transaction_id(json: &Json) -> Option<String> {
    let id = text(json)?;
    match id.split_once(':') {
        Some((txid, lsn)) if [txid, lsn].iter().all(|n| n.parse::<u64>().is_ok()) => {
            Some(txid.into())
        }
        _ => Some(id),
    }
}

fn text(json: &Json) -> Option<String> {
    match json {
        Json::String(text) => (!text.is_empty()).then(|| text.clone()),
        Json::Number(_) | Json::Bool(_) => Some(json.to_string()),
        _ => None,
    }
}

fn number(json: &Json) -> Option<u64> {
    json.as_u64().or_else(|| json.as_str()?.parse().ok())
}

/// The fields of a row, in the order of its schema.
fn cells(Datum { json, schema }: Datum) -> Result<Vec<Cell>, String> {
    let Json::Object(mut object) = json else {
        return Ok(vec![cell(String::new(), json, schema.as_ref())?]);
    };
    let mut cells = Vec::with_capacity(object.len());
    for (name, field) in schema.iter().flat_map(|schema| schema.fields()) {
        cells.push(cell(name.clone(), object.remove(name).unwrap_or_default(), Some(field))?);
    }
    for (name, json) in object {
        cells.push(cell(name, json, None)?);
    }
    Ok(cells)
}

fn cell(name: String, json: Json, schema: Option<&Schema>) -> Result<Cell, String> {
    let unavailable = is_unavailable(&json);
    let (value, column_type) = match schema {
        Some(schema) if unavailable => (Value::Null, Some(schema.column_type())),
        Some(schema) => {
            let value = schema.decode(json).map_err(|why| format!("column {name:?}: {why}"))?;
            (value, Some(schema.column_type()))
        }
        None if unavailable => (Value::Null, None),
        None => untyped(json),
    };
    Ok(Cell {
        name,
        value: (!unavailable).then_some(value),
        column_type,
        guessed: schema.is_none(),
    })
}
