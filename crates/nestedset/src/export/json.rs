//! A JSON array of rows, JSON lines, a Django fixture in either form, or phpMyAdmin's export.

use std::collections::BTreeMap;
use std::sync::Arc;

use braidstream_tabular::Text;
use serde_json::{Map, Value as Json};

use super::{Export, Fault};
use crate::message::untyped;
use crate::{Columns, Row};

type Object = Map<String, Json>;

/// A list of nodes under another name, such as `ancestors`, repeats rows that stand elsewhere.
const CHILDREN: [&str; 2] = ["child", "nodes"];

pub(super) fn read(
    text: Text<'_>,
    columns: &Columns,
    model: Option<&str>,
) -> Result<Export, Fault> {
    // Rows by the model or key that they are filed under, if any.
    let mut tables: BTreeMap<String, Vec<Object>> = BTreeMap::new();
    for document in text.json_documents()? {
        match document {
            Json::Array(items) => file(&mut tables, columns, "", items)?,
            Json::Object(object) if is_wrapper(&object, columns) => {
                for (name, value) in object {
                    if let Json::Array(items) = value {
                        file(&mut tables, columns, &name, items)?;
                    }
                }
            }
            single => file(&mut tables, columns, "", vec![single])?,
        }
    }
    if tables.len() > 1 || (model.is_some() && tables.keys().any(|name| !name.is_empty())) {
        let all: Vec<_> = tables.keys().cloned().collect();
        tables.retain(|name, rows| {
            let wanted = model.is_none_or(|model| name.eq_ignore_ascii_case(model));
            wanted && rows.iter().any(|row| is_node(row, columns))
        });
        if tables.len() != 1 {
            return Err(format!(
                "the file does not hold exactly one tree; name the table, one of {all:?}"
            )
            .into());
        }
    }

    let mut export = Export { names: Vec::new(), rows: Vec::new() };
    let mut known: BTreeMap<String, Arc<str>> = BTreeMap::new();
    for object in tables.into_values().flatten() {
        let cells = object.into_iter().map(|(name, value)| {
            let name = known.entry(name.trim().to_lowercase()).or_insert_with(|| {
                export.names.push(name.as_str().into());
                name.into()
            });
            (name.clone(), untyped(value).0)
        });
        let row: Row = cells.collect();
        export.rows.push(row);
    }
    Ok(export)
}

fn is_node(object: &Object, columns: &Columns) -> bool {
    columns.has_numbers(&object.keys().map(String::as_str).collect::<Vec<_>>())
}

/// Database tools write `{"TABLE": [ROWS]}`. An empty list beside other values is no sign of a
/// table: an error from a server may have one.
fn is_wrapper(object: &Object, columns: &Columns) -> bool {
    let holds_rows = |value: &Json| {
        value.as_array().is_some_and(|a| !a.is_empty() && a.iter().all(Json::is_object))
    };
    let is_empty_list = |value: &Json| value.as_array().is_some_and(Vec::is_empty);
    let only_empty_tables = !object.is_empty() && object.values().all(is_empty_list);
    (only_empty_tables || object.values().any(holds_rows)) && !is_node(object, columns)
}

fn file(
    tables: &mut BTreeMap<String, Vec<Object>>,
    columns: &Columns,
    name: &str,
    items: Vec<Json>,
) -> Result<(), String> {
    for item in items {
        let Json::Object(mut object) = item else {
            return Err("the JSON holds something other than objects, one for each row".into());
        };
        let mut name = name.to_owned();
        // phpMyAdmin writes a header, a database, and then each table with its rows.
        match object.get("type").and_then(Json::as_str).filter(|_| !is_node(&object, columns)) {
            Some("header" | "database") => continue,
            Some("table" | "raw") if object.get("data").is_some_and(Json::is_array) => {
                let rows = object["data"].as_array_mut().map(std::mem::take).unwrap_or_default();
                let name = object.get("name").and_then(Json::as_str).unwrap_or_default();
                file(tables, columns, name, rows)?;
                continue;
            }
            _ => {}
        }
        if let (Some(Json::String(model)), Some(Json::Object(fields))) =
            (object.get("model"), object.get("fields"))
        {
            let mut row = fields.clone();
            row.extend(object.get("pk").map(|key| ("id".to_owned(), key.clone())));
            (name, object) = (model.clone(), row);
        }
        let children = take_children(&mut object, columns);
        tables.entry(name.clone()).or_default().push(object);
        file(tables, columns, &name, children)?;
    }
    Ok(())
}

/// Libraries write a tree with each node's children inside it, as `children` or `nodes`.
fn take_children(object: &mut Object, columns: &Columns) -> Vec<Json> {
    let is_child = |item: &Json| item.as_object().is_some_and(|item| is_node(item, columns));
    let (mut children, is_parent) = (Vec::new(), is_node(object, columns));
    for (name, value) in object {
        if let Json::Array(items) = value
            && is_parent
            && CHILDREN.iter().any(|word| name.to_lowercase().contains(word))
            && items.iter().all(is_child)
        {
            children.append(items);
        }
    }
    children
}
