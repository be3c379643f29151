//! One row on both sides. No I/O.

use braidstream::Bytes;
use braidstream::columns::{Columns, Type, Value};

/// One way in which a row of the copy is wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// The row.
    pub row_key: Bytes,
    /// What is wrong with it.
    pub fault: Fault,
}

/// What is wrong with a row of the copy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Only Bigtable has it.
    Missing,
    /// Only the copy has it.
    Extra,
    /// One column differs. Values are given as text, and null as `None`.
    #[non_exhaustive]
    Changed {
        /// The column's name.
        column: String,
        /// Its value in Bigtable.
        bigtable: Option<String>,
        /// Its value in the copy.
        copy: Option<String>,
    },
}

/// A row in a form that is equal exactly if the rows are: the text of each column, and then one more
/// entry, which is there if the row is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Image(pub(crate) Vec<Option<String>>);

impl Image {
    pub(crate) fn of(columns: &Columns, values: Option<Vec<Value>>) -> Self {
        let presence = values.as_ref().map(|_| String::new());
        let mut values = values.into_iter().flatten();
        let texts = columns.mappings().iter().map(|it| text(it.kind(), values.next()?));
        Self(texts.chain([presence]).collect())
    }

    fn is_present(&self) -> bool {
        self.0.last().is_some_and(Option::is_some)
    }

    /// What to report, if these `places` of the copy's image are wrong.
    pub(crate) fn faults(&self, copy: &Self, places: &[usize], columns: &Columns) -> Vec<Fault> {
        let changed = |place: &usize| {
            let column = columns.mappings().get(*place)?.name().to_owned();
            let (bigtable, copy) = (self.0[*place].clone(), copy.0[*place].clone());
            Some(Fault::Changed { column, bigtable, copy })
        };
        match (self.is_present(), copy.is_present()) {
            (true, false) => vec![Fault::Missing],
            (false, true) => vec![Fault::Extra],
            _ => places.iter().filter_map(changed).collect(),
        }
    }
}

fn text(kind: &Type, mut value: Value) -> Option<String> {
    if value == Value::Null {
        return None;
    }
    normalise(&mut value);
    let mut json = Vec::new();
    Some(match !kind.is_primitive() && kind.write_json(&value, &mut json).is_ok() {
        true => String::from_utf8_lossy(&json).into_owned(),
        false => kind.format(&value),
    })
}

/// A destination need not keep the order of a map, or the sign of a zero.
fn normalise(value: &mut Value) {
    match value {
        Value::Float(number) => *number += 0.0,
        Value::Array(items) | Value::Struct(items) => items.iter_mut().for_each(normalise),
        Value::Map(entries) => {
            entries.iter_mut().for_each(|(_, value)| normalise(value));
            entries.sort_by_cached_key(|(key, _)| format!("{key:?}"));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_reader_could_tell_apart_differs() {
        let mappings = ["f:a=a double", "f:m=m map<string,double>"];
        let columns = Columns::new(mappings.map(|it| it.parse().unwrap())).unwrap();
        let image = |number, json| {
            let map = columns.mappings()[1].kind().parse_json(json).unwrap();
            Image::of(&columns, Some(vec![Value::Float(number), map]))
        };
        assert_eq!(image(f64::NAN, r#"{"a":1,"b":-0.0}"#), image(f64::NAN, r#"{"b":0,"a":1}"#));
        assert_ne!(image(0.0, r#"{"a":1}"#), image(0.0, r#"{"a":2}"#));
        assert_ne!(Image::of(&columns, Some(vec![Value::Null; 2])), Image::of(&columns, None));
    }
}
