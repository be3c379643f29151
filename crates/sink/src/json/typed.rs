//! The formats that write a whole row's typed columns.

use std::sync::Arc;

use super::debezium::Debezium;
use super::{JsonEncoder, flat};
use crate::columns::Columns;
use crate::{Change, SinkError};

#[derive(Debug)]
pub(super) enum Typed {
    Flat(Columns),
    Debezium(Debezium),
}

impl JsonEncoder {
    /// Writes each row as one flat object instead: `row_key`, the columns, and `__deleted`. The
    /// consumer must be given the same `Builder::columns`.
    #[must_use]
    pub fn row_json(self, columns: Columns) -> Self {
        Self { typed: Some(Arc::new(Typed::Flat(columns))), ..self }
    }

    /// Writes each row in Debezium's envelope instead, with its schema, and with this instance and
    /// table as its source. On Kafka, keys are Debezium's too, and a tombstone follows each delete.
    /// The consumer must be given the same `Builder::columns`.
    ///
    /// There is no true `before`, since Bigtable keeps no old values.
    #[must_use]
    pub fn debezium(self, columns: Columns, instance: &str, table: &str) -> Self {
        let typed = Typed::Debezium(Debezium::new(columns, instance, table));
        Self { typed: Some(Arc::new(typed)), ..self }
    }

    /// Each change's key on Kafka and whether a tombstone follows it, if the format has its own.
    pub(crate) fn own_keys(
        &self,
        batch: &crate::Batch,
    ) -> Result<Option<Vec<(crate::Bytes, bool)>>, SinkError> {
        let Some(Typed::Debezium(debezium)) = self.typed.as_deref() else { return Ok(None) };
        batch.changes().map(|row| debezium.key(row).map(Some)).collect()
    }
}

impl Typed {
    pub(super) fn line(&self, row: &Change, out: &mut Vec<u8>) -> Result<(), SinkError> {
        match self {
            Self::Flat(columns) => flat::line(columns, row, out),
            Self::Debezium(debezium) => debezium.line(row, out),
        }
    }

    pub(super) fn destination(&self, place: &str) -> String {
        match self {
            Self::Flat(columns) => format!("{place} format=row-json ({columns})"),
            Self::Debezium(Debezium { columns, .. }) => {
                format!("{place} format=debezium ({columns})")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{ChangeKind, Mutation, Timestamp};

    const CELLS: [(&str, &str); 6] = [
        ("int", "7"),
        ("decimal(5,2)", "1.28"),
        ("date", "1970-01-03"),
        ("timestamp", "1970-01-01 00:00:01.5"),
        ("array<int>", "[1, 2]"),
        ("binary", "\0"),
    ];

    fn columns() -> Columns {
        let mapping = |(at, (kind, _))| format!("f:{at}=c{at} {kind}").parse().unwrap();
        Columns::new(CELLS.into_iter().enumerate().map(mapping)).unwrap()
    }

    fn encode(mut encoder: JsonEncoder, kind: ChangeKind, cells: usize) -> Value {
        let cell = |(at, (_, value)): (usize, (_, &'static str))| Mutation::SetCell {
            family: "f".into(),
            qualifier: at.to_string().into(),
            timestamp_micros: 0,
            value: value.into(),
        };
        let cells = CELLS.into_iter().enumerate().take(cells).map(cell);
        let mutations = [Mutation::DeleteFromRow].into_iter().chain(cells).collect();
        let (mut row, mut line) =
            (Change::new("k", Timestamp::from_micros(2_001), mutations), vec![]);
        row.kind = kind;
        encoder.encode(&row, &mut line).unwrap();
        assert_eq!(line.iter().position(|byte| *byte == b'\n'), Some(line.len() - 1));
        serde_json::from_slice(&line).unwrap()
    }

    #[test]
    fn a_flat_row_has_every_column() {
        let encoder = JsonEncoder::default().row_json(columns());
        assert_eq!(
            encode(encoder.clone(), ChangeKind::Row, 6),
            json!({"row_key": "k", "c0": 7, "c1": 1.28, "c2": "1970-01-03",
                "c3": "1970-01-01 00:00:01.5", "c4": [1, 2], "c5": "AA==", "__deleted": false})
        );
        let gone = encode(encoder, ChangeKind::Row, 0);
        assert_eq!((gone.get("c0"), &gone["__deleted"]), (Some(&Value::Null), &true.into()));
    }

    #[test]
    fn an_envelope_has_connects_forms_and_only_the_key_in_before() {
        let payload = |kind, cells| {
            encode(JsonEncoder::default().debezium(columns(), "i", "t"), kind, cells)["payload"]
                .take()
        };
        assert_eq!(
            payload(ChangeKind::Backfill, 6),
            json!({"before": null, "op": "r", "ts_ms": 2, "ts_us": 2001,
                "after": {"row_key": "k", "c0": 7, "c1": "AIA=", "c2": 2, "c3": 1_500_000,
                    "c4": "[1,2]", "c5": "AA=="},
                "source": {"connector": "bigtable", "name": "braidstream", "db": "i", "table": "t",
                    "snapshot": "true", "ts_ms": 2, "ts_us": 2001}})
        );
        assert_eq!(payload(ChangeKind::Row, 1)["op"], "u");
        let gone = payload(ChangeKind::Row, 0);
        let parts =
            json!([gone["op"], gone["before"]["row_key"], gone["before"]["c0"], gone["after"]]);
        assert_eq!(parts, json!(["d", "k", null, null]));
    }
}
