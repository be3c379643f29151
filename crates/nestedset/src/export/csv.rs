//! CSV as databases and spreadsheets write it.

use std::sync::Arc;

use braidstream_tabular::{Likeness, Text};

use super::{Export, Fault};
use crate::{Columns, Row, Value};

pub(super) fn read(text: Text<'_>, columns: &Columns) -> Result<Export, Fault> {
    let found = text.csv(|names| Likeness::new(columns.has_numbers(names).into(), 0))?;
    let mut csv = found.ok_or(
        "the file is not JSON, and has no CSV header with a left and a right column such as lft \
         and rgt; name those columns",
    )?;

    let names: Vec<Arc<str>> = csv.names().iter().map(|name| name.as_str().into()).collect();
    let all: Vec<_> = names.iter().map(|name| &**name).collect();
    // Without an id column there is no layout yet, and the caller finds one.
    let layout = columns.resolve(&all, None).ok();
    let structure: Vec<_> = layout.iter().flat_map(|layout| layout.structure()).collect();
    if let Some(name) = structure.iter().find(|n| all.iter().filter(|other| other == n).count() > 1)
    {
        return Err(format!("the header has two columns {name:?}; rename one").into());
    }
    let is_label = |name: &str| layout.as_ref().is_some_and(|l| l.label.as_deref() == Some(name));

    let mut rows = Vec::new();
    while let Some(record) = csv.next_record()? {
        let texts = || record.cells().map(|cell| cell.text.trim());
        if texts().eq(all.iter().copied()) {
            continue;
        }
        if texts().skip(names.len()).any(|text| !text.is_empty()) {
            let line = record.line();
            return Err(format!(
                "line {line} has more cells than the header; put quotes around text with a separator"
            ).into());
        }
        let cells = names.iter().zip(texts()).map(|(name, text)| {
            let is_number = layout.is_none() || structure.contains(&&**name);
            let value = match text {
                "" => Value::Null,
                _ if is_number && !is_label(name) => structural(text),
                _ => text.into(),
            };
            (name.clone(), value)
        });
        rows.push(cells.collect::<Row>());
    }
    Ok(Export { names, rows })
}

/// An id or a number, which a spreadsheet may have dressed as `12.0`, `1,250` or `1.2E+01`.
fn structural(text: &str) -> Value {
    if ["NULL", "\\N", "None", "NaN", "NA", "N/A"]
        .iter()
        .any(|null| text.eq_ignore_ascii_case(null))
    {
        return Value::Null;
    }
    if text.contains("E+")
        && let Some(number) =
            text.replace(',', ".").parse().ok().and_then(|n| Value::Float(n).as_integer())
    {
        return number.into();
    }
    let whole = [".0", ".00", ",0", ",00"].iter().find_map(|zeros| text.strip_suffix(zeros));
    let groups: Vec<_> =
        whole.unwrap_or(text).split([',', '.', '\'', '’', ' ', '\u{a0}', '\u{202f}']).collect();
    let grouped = (1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|g| g.len() == 3);
    let digits = groups.concat();
    match digits.parse::<i64>() {
        Ok(number) if (grouped || groups.len() == 1) && number.to_string() == digits => {
            number.into()
        }
        _ => text.into(),
    }
}
