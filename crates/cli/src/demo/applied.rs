//! The table that results from applying `tail`'s lines in order, as any reader of them could.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use braidstream::{Change, Mutation};
use serde_json::Value;

/// Values, by family, qualifier and timestamp.
type Cells = BTreeMap<(String, Vec<u8>, i64), Vec<u8>>;
type Rows = BTreeMap<Vec<u8>, Cells>;

#[derive(Debug, Default)]
pub(super) struct Applied(Rows);

impl Applied {
    /// A kill can cut a line, which then comes again.
    pub(super) fn apply(&mut self, line: &[u8]) {
        let Ok(change) = serde_json::from_slice::<Value>(line) else { return };
        let key = bytes(&change, "row_key");
        let mut cells = self.0.remove(&key).unwrap_or_default();
        for it in change["mutations"].as_array().into_iter().flatten() {
            let (family, qualifier) = (it["family"].as_str().unwrap_or(""), bytes(it, "qualifier"));
            let time = |name: &str| it[name].as_i64().unwrap_or(i64::MAX);
            let span = time("start_timestamp_micros")..time("end_timestamp_micros");
            match it["op"].as_str() {
                Some("set_cell") => {
                    let place = (family.to_owned(), qualifier, time("timestamp_micros"));
                    cells.insert(place, bytes(it, "value"));
                }
                Some("delete_from_column") => {
                    cells.retain(|at, _| {
                        at.0 != family || at.1 != qualifier || !span.contains(&at.2)
                    });
                }
                Some("delete_from_family") => cells.retain(|at, _| at.0 != family),
                Some("delete_from_row") => cells.clear(),
                // With a backfill no addition comes as such. One that did would fail the audit.
                _ => {}
            }
        }
        self.0.extend(Some((key, cells)).filter(|(_, cells)| !cells.is_empty()));
    }

    pub(super) fn cells_of(row: &Change) -> Cells {
        let cells = row.mutations.iter().filter_map(|mutation| match mutation {
            Mutation::SetCell { family, qualifier, timestamp_micros, value } => {
                Some(((family.clone(), qualifier.to_vec(), *timestamp_micros), value.to_vec()))
            }
            _ => None,
        });
        cells.collect()
    }

    pub(super) fn rows(&self) -> usize {
        self.0.len()
    }

    /// How many rows are missing, extra or different.
    pub(super) fn differing_from(&self, table: &Rows) -> usize {
        let extra = self.0.keys().filter(|key| !table.contains_key(*key));
        table.iter().filter(|(key, cells)| self.0.get(*key) != Some(cells)).count() + extra.count()
    }
}

fn bytes(object: &Value, name: &str) -> Vec<u8> {
    let encoded = || STANDARD.decode(object[format!("{name}_base64")].as_str()?).ok();
    object[name].as_str().map(Vec::from).or_else(encoded).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_an_extra_and_a_different_row_are_each_counted() {
        let applied = |rows: [(&str, &str); 3]| {
            let mut applied = Applied::default();
            for (key, value) in rows {
                let set = serde_json::json!({"op": "set_cell", "value": value});
                let line = serde_json::json!({"row_key": key, "mutations": [set]});
                applied.apply(line.to_string().as_bytes());
            }
            applied
        };
        let table = applied([("a", "1"), ("b", "1"), ("c", "1")]);
        assert_eq!(table.differing_from(&table.0), 0);
        assert_eq!(applied([("a", "1"), ("b", "2"), ("d", "1")]).differing_from(&table.0), 3);
    }
}
