//! The template's messages, as Java's Avro and protobuf read them.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use braidstream_pubsub::{Encoding, Field, PubSub, Template};
use braidstream_sink::{
    Aggregate, AggregateInput, Change, ChangeKind, DeadLetters, Mutation, Probe, Sink,
};
use serde_json::{Value, json};

use crate::batches::{batch, set, topic};
use crate::google::{self, Subscription};
use crate::strict::{Strict, proto};

const SYMBOLS: [&str; 4] = ["SET_CELL", "DELETE_FAMILY", "DELETE_CELLS", "UNKNOWN"];

fn avro_schema() -> String {
    let required = "rowKey:bytes modType:enum isGC:boolean tieBreaker:int columnFamily:string \
        commitTimestamp:long sourceInstance:string sourceCluster:string sourceTable:string";
    let unions = "column:bytes timestamp:long timestampFrom:long timestampTo:long value:bytes";
    let field = |text: &str| {
        let (name, kind) = text.split_once(':').unwrap();
        let kind = match kind {
            "enum" => json!({"type": "enum", "name": "ModType", "symbols": SYMBOLS}),
            _ if unions.contains(text) => json!(["null", kind]),
            _ => json!(kind),
        };
        json!({"name": name, "type": kind})
    };
    let fields = Value::from_iter(required.split(' ').chain(unions.split(' ')).map(field));
    json!({"type": "record", "name": "ChangelogEntryMessage", "fields": fields}).to_string()
}

/// A `FileDescriptorProto` as text, with `bytes` as the type of the row key, the column and the value.
fn protobuf_schema(bytes: &str) -> String {
    let fields = "rowKey:* modType:ENUM isGC:BOOL tieBreaker:INT32 commitTimestamp:INT64 \
        columnFamily:STRING column:* timestamp:INT64 timestampFrom:INT64 timestampTo:INT64 value:* \
        sourceInstance:STRING sourceCluster:STRING sourceTable:STRING";
    let field = |(number, text): (u8, &str)| {
        let (name, kind) = text.split_once(':').unwrap();
        let kind = kind.replace('*', bytes).replace("ENUM", "ENUM type_name: 'ModType'");
        let label = if (7..=11).contains(&number) { "OPTIONAL" } else { "REQUIRED" };
        format!(
            "field {{ name: '{name}' number: {number} label: LABEL_{label} type: TYPE_{kind} }}"
        )
    };
    let symbol = |(number, name)| format!("value {{ name: '{name}' number: {number} }}");
    let fields = String::from_iter((1..).zip(fields.split(' ')).map(field));
    let symbols = String::from_iter((0..).zip(SYMBOLS).map(symbol));
    format!(
        "name: 'e' message_type {{ name: 'E' {fields} enum_type {{ name: 'ModType' {symbols} }} }}"
    )
}

fn decode(encoding: &str, schema: &str, messages: &[proto::PubsubMessage]) -> Vec<Value> {
    let classpath = std::env::var("BRAIDSTREAM_TEST_DECODE_CLASSPATH").unwrap();
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &classpath, "Decode", encoding, schema]);
    let output = java.args(messages.iter().map(|it| STANDARD.encode(&it.data))).output().unwrap();
    assert!(output.status.success(), "{encoding}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

/// Every kind of mutation, in two changes of one row.
fn changes(key: &'static [u8], value: &'static [u8]) -> [Change; 2] {
    let (family, qualifier) = (|| "f".to_owned(), || "q".into());
    let delete = |start_timestamp_micros, end_timestamp_micros| Mutation::DeleteFromColumn {
        family: family(),
        qualifier: qualifier(),
        start_timestamp_micros,
        end_timestamp_micros,
    };
    let cell =
        |input| Aggregate { family: family(), qualifier: qualifier(), timestamp_micros: -1, input };
    let mut written = set(key, value);
    (written.source_cluster_id, written.tiebreaker) = ("east".into(), -3);
    written.mutations.extend(set(key, "").mutations);
    written.mutations.extend([
        delete(5, None),
        Mutation::DeleteFromFamily { family: family() },
        Mutation::DeleteFromRow,
        Mutation::AddToCell(cell(AggregateInput::Int(258))),
        Mutation::MergeToCell(cell(AggregateInput::Bytes("state".into()))),
    ]);
    let mut collected = Change::new(key, written.commit_timestamp, vec![delete(0, Some(i64::MAX))]);
    collected.kind = ChangeKind::GarbageCollection;
    [written, collected]
}

/// What [`changes`] must be read as.
fn expected(key: &str, value: &str, input: &str) -> Vec<Value> {
    let rest = [
        json!({"modType": "SET_CELL", "column": "q", "timestamp": "1000", "value": value}),
        json!({"modType": "SET_CELL", "column": "q", "timestamp": "1000", "value": ""}),
        json!({"modType": "DELETE_CELLS", "column": "q", "timestampFrom": "5"}),
        json!({"modType": "DELETE_FAMILY"}),
        json!({"modType": "UNKNOWN", "columnFamily": ""}),
        json!({"modType": "UNKNOWN", "column": "q", "timestamp": "-1", "value": input}),
        json!({"modType": "UNKNOWN", "column": "q", "timestamp": "-1", "value": "state"}),
        json!({
            "modType": "DELETE_CELLS", "column": "q", "timestampFrom": "0",
            "timestampTo": "9223372036854775807", "isGC": "true", "tieBreaker": "0", "sourceCluster": "",
        }),
    ];
    let whole = |mut rest: Value| {
        let mut all = json!({
            "rowKey": key, "isGC": "false", "tieBreaker": "-3", "commitTimestamp": "1700000000500000",
            "columnFamily": "f", "sourceInstance": "main", "sourceCluster": "east", "sourceTable": "orders",
        });
        all.as_object_mut().unwrap().append(rest.as_object_mut().unwrap());
        all
    };
    rest.map(whole).into()
}

fn template(encoding: Encoding) -> Template {
    Template::new(encoding, "main", "orders")
}

async fn published(template: Template, changes: [Change; 2]) -> Vec<proto::PubsubMessage> {
    let server = Strict::start();
    let mut sink = PubSub::template(topic(&server.address(), "orders"), template).unwrap();
    sink.write(batch(changes)).await.unwrap();
    server.messages()
}

#[tokio::test]
#[ignore = "needs Java's Avro and protobuf"]
async fn every_encoding_is_read_by_the_libraries_that_the_template_uses() {
    for (encoding, name, schema) in [
        (Encoding::Avro, "avro", avro_schema()),
        (Encoding::AvroJson, "avro-json", avro_schema()),
        (Encoding::Protobuf, "protobuf", protobuf_schema("BYTES")),
        (Encoding::ProtobufJson, "protobuf-json", protobuf_schema("BYTES")),
    ] {
        let messages =
            published(template(encoding), changes(b"k\xff\0", &[b'"', 0xfb, 0xff, b'\n'])).await;
        let wanted = expected("k\u{ff}\0", "\"\u{fb}\u{ff}\n", "\0\0\0\0\0\0\x01\x02");
        assert_eq!(decode(name, &schema, &messages), wanted, "{name}");
    }
    let messages = published(template(Encoding::Json), changes("é".as_bytes(), b"\"\n")).await;
    assert_eq!(decode("json", &protobuf_schema("STRING"), &messages), expected("é", "\"\n", "258"));
}

#[tokio::test]
async fn an_attribute_names_each_mutation_even_where_the_enum_cannot() {
    let messages = published(template(Encoding::Protobuf), changes(b"k", b"v")).await;
    let names = Vec::from_iter(messages.iter().map(|it| it.attributes["mod_type"].as_str()));
    assert_eq!(
        names.join(" "),
        "SET_CELL SET_CELL DELETE_CELLS DELETE_FAMILY DELETE_ROW ADD_TO_CELL MERGE_TO_CELL DELETE_CELLS"
    );
}

#[tokio::test]
async fn json_has_base64_where_it_is_asked_for_and_never_mangles_bytes() {
    let json = || template(Encoding::Json);
    let first = async |template, key, value| {
        String::from_utf8(published(template, changes(key, value)).await[0].data.to_vec()).unwrap()
    };
    assert_eq!(
        first(json().base64(Field::Value), b"k", b"\xff").await,
        r#"{"rowKey":"k","modType":"SET_CELL","isGC":false,"tieBreaker":-3,"commitTimestamp":"1700000000500000","columnFamily":"f","column":"q","timestamp":"1000","value":"/w==","sourceInstance":"main","sourceCluster":"east","sourceTable":"orders"}"#
    );
    let data =
        first(json().base64(Field::RowKey).base64(Field::Column).omit_values(), b"k", b"v").await;
    assert!(data.contains(r#""aw==""#) && data.contains(r#""cQ==""#) && !data.contains("value"));

    let (server, file) = (Strict::start(), tempfile::NamedTempFile::new().unwrap());
    let mut sink = PubSub::template(topic(&server.address(), "orders"), json()).unwrap();
    let error = sink.write(batch(changes(b"k", b"\xff"))).await.unwrap_err().to_string();
    assert!(error.contains("row \"k\"") && error.contains("its value is not UTF-8"), "{error}");
    let mut sink = sink.dead_letters(DeadLetters::append(&file).unwrap());
    sink.write(batch(changes(b"k", b"\xff"))).await.unwrap();
    let dead: Value = serde_json::from_reader(file).unwrap();
    assert_eq!((&dead["value_base64"], &dead["tieBreaker"]), (&json!("/w=="), &json!(-3)));
    assert_eq!(server.messages().len(), 7);
}

#[tokio::test]
#[ignore = "needs Google's Pub/Sub emulator"]
async fn a_topic_with_the_avro_schema_takes_its_encoding_and_a_look_finds_out_any_other() {
    use Encoding::*;
    for (id, encoding, right, wrong) in [
        ("avro-binary", proto::Encoding::Binary, Avro, [Protobuf, AvroJson]),
        ("avro-json", proto::Encoding::Json, AvroJson, [Json, Avro]),
    ] {
        let subscription = Subscription::create(id, Some((avro_schema(), encoding))).await;
        let sink = |it| PubSub::template(topic(&google::address(), id), template(it)).unwrap();
        for encoding in wrong {
            let error = sink(encoding).probe().await.unwrap_err().to_string();
            assert!(error.contains("which the messages do not fit"), "{error}");
            let error = sink(encoding).write(batch(changes(b"k", b"v"))).await.unwrap_err();
            assert!(error.to_string().contains("a message does not fit"), "{error}");
        }
        assert!(matches!(sink(right).probe().await.unwrap(), Probe::Ready(_)));
        sink(right).write(batch(changes(b"k\xff", b"\xff"))).await.unwrap();
        let sent = published(template(right), changes(b"k\xff", b"\xff")).await;
        let received = subscription.take(sent.len()).await;
        assert!(received.iter().map(|it| &it.data).eq(sent.iter().map(|it| &it.data)));
    }
}
