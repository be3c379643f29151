//! Avro data, brought into the form that Kafka Connect's JSON has.

use std::collections::HashMap;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value as Json;

use super::Datum;
use super::schema::{Schema, logical, primitive};
use super::types::Encoding;

#[derive(Debug)]
pub(super) struct AvroSchema {
    /// Without logical types, which `fields` interprets as it does for JSON.
    wire: apache_avro::Schema,
    fields: Schema,
}

impl AvroSchema {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut json = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let fields = describe(&mut json, &mut HashMap::new())?;
        Ok(Self { wire: apache_avro::Schema::parse(json).map_err(|e| e.to_string())?, fields })
    }

    pub(super) fn decode(&self, mut body: &[u8]) -> Result<Datum, String> {
        let reader = GenericDatumReader::builder(&self.wire).build();
        let value = reader.and_then(|reader| reader.read_value(&mut body));
        let value = value.map_err(|error| format!("it does not match its Avro schema: {error}"))?;
        if !body.is_empty() {
            return Err("it is longer than its Avro schema allows".into());
        }
        Ok(Datum { json: to_json(value), schema: Some(self.fields.clone()) })
    }
}

/// Takes the logical types out of `json`. `named` holds the types whose definitions have ended,
/// so one that contains itself is refused, and data cannot nest without bound.
fn describe(json: &mut Json, named: &mut HashMap<String, Schema>) -> Result<Schema, String> {
    const PRIMITIVES: [&str; 8] =
        ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];
    let short = |name: &str| name.rsplit('.').next().unwrap_or(name).to_owned();
    let object = match json {
        Json::String(name) if PRIMITIVES.contains(&name.as_str()) => {
            return Ok(Schema::Leaf(primitive(name)));
        }
        Json::String(name) => {
            let known = named.get(&short(name)).cloned();
            return known.ok_or_else(|| format!("type {name} is recursive or defined elsewhere"));
        }
        Json::Array(union) => {
            let branches = union.iter_mut().filter(|branch| **branch != "null");
            let mut branches =
                branches.map(|b| describe(b, named)).collect::<Result<Vec<_>, _>>()?;
            let only = branches.pop().filter(|_| branches.is_empty());
            return Ok(only.unwrap_or(Schema::Leaf(Encoding::Nested)));
        }
        Json::Object(object) => object,
        _ => return Err("a type is missing".into()),
    };
    let logical_type = object.remove("logicalType").unwrap_or_default();
    let kind = json["type"].as_str().unwrap_or_default().to_owned();
    let plain = match kind.as_str() {
        "record" => {
            let fields = json["fields"].as_array_mut().into_iter().flatten().map(|field| {
                let name = field["name"].as_str().ok_or("a field has no name")?.to_owned();
                // A default plays no part in reading, and may not fit the bare type.
                field
                    .as_object_mut()
                    .map(|field| (field.remove("default"), field.remove("logicalType")));
                Ok((name, describe(&mut field["type"], named)?))
            });
            Schema::Struct(fields.collect::<Result<_, String>>()?)
        }
        "array" => Schema::Collection(describe(&mut json["items"], named)?.into()),
        "map" => Schema::Collection(describe(&mut json["values"], named)?.into()),
        "enum" | "fixed" => Schema::Leaf(primitive(&kind)),
        _ => describe(&mut json["type"], named)?,
    };
    let scale = json.get("scale").unwrap_or(&json["connect.parameters"]["scale"]);
    let meaning = [&json["connect.name"], &logical_type]
        .into_iter()
        .filter_map(Json::as_str)
        .find_map(|name| logical(name, scale));
    let narrow = json["connect.type"].as_str().map(primitive);
    let schema = meaning.or(narrow).map_or(plain, Schema::Leaf);
    if let Some(name) = json["name"].as_str() {
        named.insert(short(name), schema.clone());
    }
    Ok(schema)
}

fn to_json(value: Avro) -> Json {
    let float =
        |number: f64| if number.is_finite() { number.into() } else { number.to_string().into() };
    match value {
        Avro::Boolean(value) => value.into(),
        Avro::Int(number) => number.into(),
        Avro::Long(number) => number.into(),
        // By way of its shortest digits, so that 0.1 does not become 0.10000000149.
        Avro::Float(number) => float(number.to_string().parse().unwrap_or(number.into())),
        Avro::Double(number) => float(number),
        Avro::Bytes(bytes) | Avro::Fixed(_, bytes) => BASE64_STANDARD.encode(bytes).into(),
        Avro::String(text) | Avro::Enum(_, text) => text.into(),
        Avro::Union(_, value) => to_json(*value),
        Avro::Array(items) => items.into_iter().map(to_json).collect(),
        Avro::Map(entries) => entries.into_iter().map(|(k, v)| (k, to_json(v))).collect(),
        Avro::Record(fields) => fields.into_iter().map(|(k, v)| (k, to_json(v))).collect(),
        // The other variants are logical types, which the wire schema does not have.
        _ => Json::Null,
    }
}
