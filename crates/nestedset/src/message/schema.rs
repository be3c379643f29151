//! What a message's schema says about its fields.

use std::sync::Arc;

use serde_json::Value as Json;

use super::types::{ColumnType, Encoding};
use crate::Value;

const MICROSECOND: i64 = 1000;
const MILLISECOND: i64 = 1000 * MICROSECOND;
const DAY: i64 = 86_400_000 * MILLISECOND;

#[derive(Clone, Debug)]
pub(super) enum Schema {
    Struct(Arc<[(String, Schema)]>),
    /// An array or a map, with the schema of its values.
    Collection(Arc<Schema>),
    Leaf(Encoding),
}

impl Schema {
    /// Reads the `schema` that Kafka Connect's JSON converter writes.
    pub(super) fn from_connect(json: &Json) -> Result<Self, String> {
        let name = json["name"].as_str().unwrap_or_default();
        if let Some(encoding) = logical(name, &json["parameters"]["scale"]) {
            return Ok(Self::Leaf(encoding));
        }
        let kind = json["type"].as_str().ok_or("its schema has a field without a type")?;
        if let Some(values) = json.get("items").or(json.get("values")) {
            return Ok(Self::Collection(Self::from_connect(values)?.into()));
        }
        if kind != "struct" {
            return Ok(Self::Leaf(primitive(kind)));
        }
        let fields = json["fields"].as_array().into_iter().flatten().map(|field| {
            let name = field["field"].as_str().ok_or("its schema has a field without a name")?;
            Ok((name.to_owned(), Self::from_connect(field)?))
        });
        fields.collect::<Result<_, _>>().map(Self::Struct)
    }

    pub(super) fn fields(&self) -> &[(String, Self)] {
        match self {
            Self::Struct(fields) => fields,
            Self::Collection(_) | Self::Leaf(_) => &[],
        }
    }

    pub(super) fn field(&self, name: &str) -> Option<&Self> {
        self.fields().iter().find_map(|(field, schema)| (field == name).then_some(schema))
    }

    pub(super) fn column_type(&self) -> ColumnType {
        if let Self::Leaf(encoding) = self { encoding.column_type() } else { ColumnType::Json }
    }

    pub(super) fn decode(&self, json: Json) -> Result<Value, String> {
        match self {
            Self::Leaf(encoding) => encoding.decode(json),
            _ if json.is_null() => Ok(Value::Null),
            _ => self.spell(json).map(Value::Text),
        }
    }

    /// JSON in which decimals are numbers with all their digits, and dates and times are text.
    fn spell(&self, json: Json) -> Result<String, String> {
        let list = |items: Result<Vec<String>, String>| items.map(|items| items.join(","));
        Ok(match (self, json) {
            (Self::Collection(schema), Json::Array(items)) => {
                format!("[{}]", list(items.into_iter().map(|it| schema.spell_item(it)).collect())?)
            }
            (Self::Collection(_) | Self::Struct(_), Json::Object(entries)) => {
                let entry = |(name, json): (String, Json)| {
                    let schema = match self {
                        Self::Collection(values) => Some(&**values),
                        _ => self.field(&name),
                    };
                    let value = schema.unwrap_or(&Self::Leaf(Encoding::Nested)).spell(json)?;
                    Ok(format!("{}:{value}", Json::from(name)))
                };
                format!("{{{}}}", list(entries.into_iter().map(entry).collect())?)
            }
            (_, Json::Null) => "null".into(),
            (Self::Leaf(decimal @ Encoding::Unscaled(_)), json) if !json.is_array() => {
                decimal.decode(json)?.to_string()
            }
            (Self::Leaf(ticks @ Encoding::Ticks(..)), json @ Json::Number(_)) => {
                Json::from(ticks.decode(json)?.to_string()).to_string()
            }
            (_, json) => json.to_string(),
        })
    }

    /// Bytes in an array are spelled as Postgres spells them, so that a `bytea[]` can take them.
    fn spell_item(&self, json: Json) -> Result<String, String> {
        match self {
            Self::Leaf(bytes @ Encoding::Plain(ColumnType::Bytes)) if json.is_string() => {
                Ok(Json::from(bytes.decode(json)?.to_string()).to_string())
            }
            _ => self.spell(json),
        }
    }
}

/// By Connect's name for the type, or Avro's.
pub(super) fn primitive(name: &str) -> Encoding {
    Encoding::Plain(match name {
        "boolean" => ColumnType::Boolean,
        "int8" | "int16" => ColumnType::SmallInt,
        "int32" | "int" => ColumnType::Integer,
        "int64" | "long" => ColumnType::BigInt,
        "float" | "float32" => ColumnType::Real,
        "double" | "float64" => ColumnType::Double,
        "string" | "enum" | "null" => ColumnType::Text,
        "bytes" | "fixed" => ColumnType::Bytes,
        _ => return Encoding::Nested,
    })
}

/// By the name of a logical type of Connect, Debezium or Avro.
pub(super) fn logical(name: &str, scale: &Json) -> Option<Encoding> {
    use ColumnType::{Date, Time, Timestamp, Uuid, ZonedTime, ZonedTimestamp};
    use Encoding::{Plain, Ticks, Unscaled};

    let packages = ["org.apache.kafka.connect.data.", "io.debezium.time.", "io.debezium.data."];
    let class = packages.iter().find_map(|package| name.strip_prefix(package));
    // A record may well be called Date, but Avro's own names are in lower case.
    let name = class.or(name.starts_with(char::is_lowercase).then_some(name))?;
    Some(match name {
        "Date" | "date" => Ticks(Date, DAY),
        "Time" | "time-millis" => Ticks(Time, MILLISECOND),
        "MicroTime" | "time-micros" => Ticks(Time, MICROSECOND),
        "NanoTime" => Ticks(Time, 1),
        "Timestamp" | "timestamp-millis" | "local-timestamp-millis" => {
            Ticks(Timestamp, MILLISECOND)
        }
        "MicroTimestamp" | "timestamp-micros" | "local-timestamp-micros" => {
            Ticks(Timestamp, MICROSECOND)
        }
        "NanoTimestamp" | "timestamp-nanos" | "local-timestamp-nanos" => Ticks(Timestamp, 1),
        "IsoDate" => Plain(Date),
        "IsoTime" => Plain(Time),
        "IsoTimestamp" => Plain(Timestamp),
        "ZonedTime" => Plain(ZonedTime),
        "ZonedTimestamp" => Plain(ZonedTimestamp),
        "MicroDuration" => Plain(ColumnType::Microseconds),
        "Uuid" | "uuid" => Plain(Uuid),
        "Json" => Plain(ColumnType::Json),
        "Decimal" | "VariableScaleDecimal" | "decimal" => {
            Unscaled(scale.as_i64().or_else(|| scale.as_str()?.parse().ok()).unwrap_or(0))
        }
        _ => return None,
    })
}
