//! Between Hive's types and the flat list of them in an ORC footer.

use orc_rust::proto::{self, r#type::Kind};

use super::Fault;
use crate::rules::types::MAX_NESTING;
use crate::{Column, Type};

/// A column lies within the struct of its row, and that within the struct of an ACID event.
const MAX_DEPTH: usize = MAX_NESTING + 2;

/// Appends the type, and then those within it, and returns its column number.
pub(super) fn flatten(kind: &Type, out: &mut Vec<proto::Type>) -> u32 {
    let mut entry = proto::Type::default();
    let code = match kind {
        Type::Boolean => Kind::Boolean,
        Type::TinyInt => Kind::Byte,
        Type::SmallInt => Kind::Short,
        Type::Int => Kind::Int,
        Type::BigInt => Kind::Long,
        Type::Float => Kind::Float,
        Type::Double => Kind::Double,
        Type::String => Kind::String,
        Type::Binary => Kind::Binary,
        Type::Date => Kind::Date,
        Type::Timestamp => Kind::Timestamp,
        Type::Instant => Kind::TimestampInstant,
        Type::Array(_) => Kind::List,
        Type::Map(..) => Kind::Map,
        Type::Decimal(precision, scale) => {
            (entry.precision, entry.scale) = (Some((*precision).into()), Some((*scale).into()));
            Kind::Decimal
        }
        Type::Varchar(length) | Type::Char(length) => {
            entry.maximum_length = Some(*length);
            if matches!(kind, Type::Char(_)) { Kind::Char } else { Kind::Varchar }
        }
        Type::Struct(fields) => {
            entry.field_names = fields.iter().map(|field| field.name.clone()).collect();
            Kind::Struct
        }
    };
    entry.set_kind(code);
    let number = out.len();
    out.push(entry);
    out[number].subtypes = kind.children().into_iter().map(|child| flatten(child, out)).collect();
    number as u32
}

/// A column of a file, or a part of one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field<'a> {
    /// Its number in the file.
    pub(super) id: usize,
    pub(crate) kind: &'a Type,
}

impl<'a> Field<'a> {
    /// The fields directly inside this one.
    pub(crate) fn children(self) -> impl Iterator<Item = Field<'a>> {
        fn count(kind: &Type) -> usize {
            1 + kind.children().into_iter().map(count).sum::<usize>()
        }
        self.kind.children().into_iter().scan(self.id + 1, |next, kind| {
            Some(Field { id: std::mem::replace(next, *next + count(kind)), kind })
        })
    }
}

/// The type of a file's rows.
pub(super) fn parse(types: &[proto::Type]) -> Result<Type, Fault> {
    match type_at(types, &mut 0, 0)? {
        root @ Type::Struct(_) => Ok(root),
        other => Err(format!("it holds values of type {other}, not rows").into()),
    }
}

/// Takes the `next` type of the list, and those within it, which must follow it in order.
fn type_at(types: &[proto::Type], next: &mut u32, depth: usize) -> Result<Type, Fault> {
    const NO_TREE: &str = "its types do not form a tree";
    if depth > MAX_DEPTH {
        return Err(format!("its types nest more than {MAX_NESTING} deep").into());
    }
    let entry = types.get(*next as usize).ok_or(NO_TREE)?;
    *next += 1;
    let mut inner = Vec::new();
    for child in &entry.subtypes {
        if child != next {
            return Err(NO_TREE.into());
        }
        inner.push(type_at(types, next, depth + 1)?);
    }
    let code = entry.kind.unwrap_or_default().try_into().map_err(|_| "it has an unknown type")?;
    Ok(match (code, &inner[..]) {
        (Kind::Boolean, []) => Type::Boolean,
        (Kind::Byte, []) => Type::TinyInt,
        (Kind::Short, []) => Type::SmallInt,
        (Kind::Int, []) => Type::Int,
        (Kind::Long, []) => Type::BigInt,
        (Kind::Float, []) => Type::Float,
        (Kind::Double, []) => Type::Double,
        (Kind::String, []) => Type::String,
        (Kind::Varchar, []) => Type::Varchar(entry.maximum_length.unwrap_or(65_535)),
        (Kind::Char, []) => Type::Char(entry.maximum_length.unwrap_or(255)),
        (Kind::Binary, []) => Type::Binary,
        (Kind::Date, []) => Type::Date,
        (Kind::Timestamp, []) => Type::Timestamp,
        (Kind::TimestampInstant, []) => Type::Instant,
        (Kind::Decimal, []) => match (entry.precision(), entry.scale()) {
            // Hive 0.11 had no precision. Later releases take its decimals for these.
            (0, _) => Type::Decimal(38, 18),
            (precision @ ..=38, scale @ ..=38) => Type::Decimal(precision as u8, scale as u8),
            _ => return Err("it has decimals of more than 38 digits".into()),
        },
        (Kind::List, [item]) => Type::Array(item.clone().into()),
        (Kind::Map, [key, value]) => Type::Map(key.clone().into(), value.clone().into()),
        (Kind::Struct, _) if inner.len() == entry.field_names.len() => {
            let fields = entry.field_names.iter().zip(inner);
            Type::Struct(fields.map(|(name, kind)| Column::new(name, kind)).collect())
        }
        (Kind::Union, _) => return Err("uniontype columns are not supported".into()),
        _ => return Err(NO_TREE.into()),
    })
}
