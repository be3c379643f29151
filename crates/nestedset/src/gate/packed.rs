//! A row in a fifth of its usual memory. A whole snapshot waits on the log.

use std::borrow::Cow;
use std::sync::Arc;

use bincode::config::standard;
use serde::{Deserialize, Serialize};

use crate::{Row, Value};

/// A row as a message gives it.
#[derive(Debug, Default)]
pub(crate) struct Partial {
    pub(crate) row: Row,
    /// The columns whose values the source left out, because they did not change.
    pub(crate) unavailable: Vec<Arc<str>>,
}

#[derive(Debug)]
pub(crate) struct Packed {
    names: Arc<Names>,
    values: Box<[u8]>,
}

#[derive(Debug, Default)]
struct Names {
    given: Vec<Arc<str>>,
    unavailable: Vec<Arc<str>>,
}

#[derive(Serialize, Deserialize)]
enum Cell<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

/// Lets a run of rows with the same columns share their names.
#[derive(Debug, Default)]
pub(super) struct Packer {
    names: Arc<Names>,
    buffer: Vec<u8>,
}

impl Packer {
    pub(super) fn pack(&mut self, Partial { row, unavailable }: Partial) -> Packed {
        let given = || row.0.iter().map(|(name, _)| name);
        if !given().eq(&self.names.given) || unavailable != self.names.unavailable {
            self.names = Arc::new(Names { given: given().cloned().collect(), unavailable });
        }
        self.buffer.clear();
        for (_, value) in row.iter() {
            let cell = match value {
                Value::Null => Cell::Null,
                Value::Bool(value) => Cell::Bool(*value),
                Value::Int(number) => Cell::Int(*number),
                Value::Float(number) => Cell::Float(*number),
                Value::Text(text) => Cell::Text(text.into()),
                Value::Bytes(bytes) => Cell::Bytes(bytes.into()),
            };
            bincode::serde::encode_into_std_write(cell, &mut self.buffer, standard())
                .expect("a vector takes any value");
        }
        Packed { names: self.names.clone(), values: self.buffer.as_slice().into() }
    }
}

impl Packed {
    pub(crate) fn unpack(&self) -> Partial {
        let mut rest = &*self.values;
        let cells = self.names.given.iter().map(|name| {
            let (cell, length) =
                bincode::serde::decode_from_slice(rest, standard()).expect("it was packed here");
            rest = &rest[length..];
            let value = match cell {
                Cell::Null => Value::Null,
                Cell::Bool(value) => Value::Bool(value),
                Cell::Int(number) => Value::Int(number),
                Cell::Float(number) => Value::Float(number),
                Cell::Text(text) => Value::Text(text.into()),
                Cell::Bytes(bytes) => Value::Bytes(bytes.into()),
            };
            (name.clone(), value)
        });
        Partial { row: Row(cells.collect()), unavailable: self.names.unavailable.clone() }
    }
}
