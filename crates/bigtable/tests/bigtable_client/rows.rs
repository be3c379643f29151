//! `ReadRows`: Google's conformance cases, and resuming on a scripted server.

use base64::prelude::*;
use braidstream_bigtable::rows::*;
use braidstream_bigtable::*;
use prost::Message;
use proto::read_rows_response::CellChunk;
use proto::read_rows_response::cell_chunk::RowStatus;
use proto::row_range::StartKey;
use serde_json::{Value, json};
use tonic::Code;

use crate::messages::proto;
use crate::server::{Server, Step};

fn message(chunks: Vec<CellChunk>) -> Bytes {
    proto::ReadRowsResponse { chunks, ..Default::default() }.encode_to_vec().into()
}

fn chunk(json: &Value) -> CellChunk {
    let bytes = |name: &str| json[name].as_str().map(|text| BASE64_STANDARD.decode(text).unwrap());
    let commit = json["commitRow"].as_bool().map(RowStatus::CommitRow);
    CellChunk {
        row_key: bytes("rowKey").unwrap_or_default().into(),
        family_name: json["familyName"].as_str().map(str::to_owned),
        qualifier: bytes("qualifier"),
        timestamp_micros: json["timestampMicros"].as_str().map_or(0, |it| it.parse().unwrap()),
        labels: serde_json::from_value(json["labels"].clone()).unwrap_or_default(),
        value: bytes("value").unwrap_or_default().into(),
        value_size: json["valueSize"].as_i64().unwrap_or(0) as i32,
        row_status: json["resetRow"].as_bool().map(RowStatus::ResetRow).or(commit),
    }
}

/// Each cell's key, family, qualifier, timestamp and value, and null for an error.
fn assemble(messages: impl IntoIterator<Item = Bytes>) -> Vec<Value> {
    let (mut assembler, mut packs, mut cells) = (Assembler::default(), Vec::new(), Vec::new());
    let is_broken = messages.into_iter().any(|message| {
        let pushed = assembler.push(&message);
        if let Some(Found::Rows(pack)) = assembler.pop() {
            packs.push(pack);
        }
        pushed.is_err()
    });
    for row in packs.iter().flat_map(Pack::changes) {
        assert_eq!(row.mutations[0], Mutation::DeleteFromRow);
        for cell in &row.mutations[1..] {
            let Mutation::SetCell { family, qualifier, timestamp_micros, value } = cell else {
                panic!("{cell:?}");
            };
            let [key, qualifier, value] =
                [&row.row_key, qualifier, value].map(|it| str::from_utf8(it).unwrap());
            cells.push(json!([key, family, qualifier, timestamp_micros.to_string(), value]));
        }
    }
    cells.extend((is_broken || assembler.is_mid_row()).then_some(Value::Null));
    cells
}

#[test]
#[ignore = "needs Google's conformance cases"]
fn googles_forty_eight_cases() {
    let file = std::fs::read(std::env::var("BRAIDSTREAM_TEST_READ_ROWS_CASES").unwrap()).unwrap();
    let file: Value = serde_json::from_slice(&file).unwrap();
    let cases = file["readRowsTests"].as_array().unwrap();
    assert_eq!(cases.len(), 48);
    for case in cases {
        let cell = |it: &Value| match it.get("error") {
            Some(_) => Value::Null,
            None => {
                let time = it["timestampMicros"].as_str().unwrap_or("0");
                let value = it["value"].as_str().unwrap_or("");
                json!([it["rowKey"], it["familyName"], it["qualifier"], time, value])
            }
        };
        let expected = Vec::from_iter(case["results"].as_array().into_iter().flatten().map(cell));
        let chunks = Vec::from_iter(case["chunks"].as_array().unwrap().iter().map(chunk));
        for size in 1..=chunks.len() {
            let messages = chunks.chunks(size).map(|chunks| message(chunks.to_vec()));
            assert_eq!(assemble(messages), expected, "{}, by {size}", case["description"]);
        }
    }
}

/// Each field of a chunk, as the message that has no other.
fn fields(chunk: CellChunk) -> Vec<Vec<u8>> {
    let CellChunk {
        row_key,
        family_name,
        qualifier,
        timestamp_micros,
        labels,
        value,
        value_size,
        row_status,
    } = chunk;
    let none = CellChunk::default;
    let alone = [
        CellChunk { row_key, ..none() },
        CellChunk { family_name, ..none() },
        CellChunk { qualifier, ..none() },
        CellChunk { timestamp_micros, ..none() },
        CellChunk { labels, ..none() },
        CellChunk { value, ..none() },
        CellChunk { value_size, ..none() },
        CellChunk { row_status, ..none() },
    ];
    alone.iter().map(Message::encode_to_vec).collect()
}

fn holding(chunk: &[u8]) -> Bytes {
    [&[1 << 3 | 2, chunk.len() as u8], chunk].concat().into()
}

fn whole_row(timestamp_micros: i64) -> CellChunk {
    CellChunk {
        row_key: "k".into(),
        family_name: Some("f".into()),
        qualifier: Some("q".into()),
        timestamp_micros,
        labels: vec!["label".into()],
        value: "v".into(),
        value_size: 0,
        row_status: Some(RowStatus::CommitRow(true)),
    }
}

#[test]
fn fields_may_come_in_any_order_and_beside_unknown_ones_but_not_in_another_type() {
    let unknown =
        [&[10 << 3, 1][..], &[11 << 3 | 5, 1, 2, 3, 4], &[0x81, 1, 1, 2, 3, 4, 5, 6, 7, 8]];
    let mut parts = fields(whole_row(7));
    parts.extend(unknown.map(Vec::from));
    for _ in 0..2 {
        for _ in 0..parts.len() {
            assert_eq!(assemble([holding(&parts.concat())]), [json!(["k", "f", "q", "7", "v"])]);
            parts.rotate_left(1);
        }
        parts.reverse();
    }
    for odd in [&[6 << 3, 1][..], &[4 << 3 | 2, 0], &[10 << 3 | 3], &[6 << 3 | 2, 9]] {
        assert_eq!(assemble([holding(&[&parts.concat(), odd].concat())]), [Value::Null], "{odd:?}");
    }
}

/// Google's emulator neither splits values nor resets rows; the service does both.
#[test]
fn values_are_joined_and_broken_rows_are_never_returned() {
    let rest = |value: &'static str, status| CellChunk {
        value: value.into(),
        row_status: Some(status),
        ..CellChunk::default()
    };
    let (end, reset) =
        (rest("lo", RowStatus::CommitRow(true)), rest("", RowStatus::ResetRow(true)));
    let begin = CellChunk { value: "hel".into(), value_size: 5, row_status: None, ..whole_row(-1) };
    let read = |chunks: &[&CellChunk]| assemble(chunks.iter().map(|&it| message(vec![it.clone()])));
    assert_eq!(read(&[&begin, &reset, &begin, &end]), [json!(["k", "f", "q", "-1", "hello"])]);

    let of_another_row = CellChunk { row_key: "l".into(), ..end.clone() };
    let unfinished = CellChunk { value_size: 9, ..end.clone() };
    for broken in [&[&begin][..], &[&end], &[&begin, &of_another_row], &[&begin, &unfinished]] {
        assert_eq!(read(broken), [Value::Null]);
    }
}

#[test]
fn a_timestamp_of_every_width_comes_back() {
    for time in (0..64).flat_map(|bit| [1 << bit, !0 >> bit, 0x9E37_79B9_7F4A_7C15_u64 >> bit]) {
        let time = time.cast_signed();
        let expected = json!(["k", "f", "q", time.to_string(), "v"]);
        assert_eq!(assemble([message(vec![whole_row(time)])]), [expected]);
    }
}

#[test]
fn a_passed_key_is_told_after_the_rows_before_it_and_never_after_later_ones() {
    let row = |key: &'static str| message(vec![CellChunk { row_key: key.into(), ..whole_row(0) }]);
    let passed = |key: &'static str| {
        let response =
            proto::ReadRowsResponse { last_scanned_row_key: key.into(), ..Default::default() };
        Bytes::from(response.encode_to_vec())
    };
    for (messages, expected) in [
        (vec![row("a"), row("b"), passed("c")], &["ab", "cc"][..]),
        (vec![row("a"), passed("b"), row("c")], &["ac"]),
        (vec![row("b"), passed("a")], &["bb"]),
    ] {
        let mut assembler = Assembler::default();
        messages.iter().for_each(|message| assembler.push(message).unwrap());
        let found = std::iter::from_fn(|| assembler.pop()).map(|it| it.keys().concat());
        assert_eq!(Vec::from_iter(found.map(|keys| String::from_utf8(keys).unwrap())), expected);
    }
    assert_eq!(assemble([passed("b"), row("a")]), [Value::Null]);
}

fn row(key: &'static str, is_whole: bool) -> Step {
    Step::Send(message(vec![CellChunk {
        row_key: key.into(),
        family_name: Some("f".into()),
        qualifier: Some(Vec::new()),
        row_status: Some(RowStatus::CommitRow(is_whole)),
        ..CellChunk::default()
    }]))
}

/// What was found, as words, and the rows that each call asked for.
async fn read(keys: Keys, script: Vec<Vec<Step>>) -> (Result<String, Error>, Vec<proto::RowSet>) {
    let server = Server::scripted(script).await;
    let query = Query { keys, after: None, newest_of: None };
    let (mut rows, mut words) = (Rows::new(server.client(), "t", query).unwrap(), Vec::new());
    let outcome = loop {
        match rows.next().await {
            Ok(Some(Found::Rows(pack))) => {
                words.extend(pack.rows().map(|row| row.key.escape_ascii().to_string()))
            }
            Ok(Some(other)) => words.push(format!("{other:?}")),
            end => break end.map(|_| words.join(" ")),
        }
    };
    let asked = server.calls().into_iter().map(|call| call.decode::<proto::ReadRowsRequest>());
    (outcome, asked.map(|request| request.rows.unwrap()).collect())
}

const OK: Step = Step::End(Code::Ok, "");
const DOWN: Step = Step::End(Code::Unavailable, "down");

#[tokio::test]
async fn a_scan_resumes_after_the_last_whole_row_and_never_with_an_empty_range() {
    let passed = proto::ReadRowsResponse { last_scanned_row_key: "c".into(), ..Default::default() };
    let script = vec![
        vec![row("a", true), row("b", false), DOWN],
        vec![row("b", false), OK],
        vec![row("b", true), Step::Send(passed.encode_to_vec().into()), DOWN],
        vec![row("d", true), DOWN],
    ];
    let (found, asked) = read(Keys::Range(KeyRange::new("a", "d\0").unwrap()), script).await;
    assert_eq!(found.unwrap(), r#"a b Passed(b"c") d"#);
    let starts = asked.into_iter().map(|mut rows| rows.row_ranges.remove(0).start_key.unwrap());
    let after = ["a", "a", "c"].map(|key| StartKey::StartKeyOpen(key.into()));
    assert_eq!(
        Vec::from_iter(starts),
        [&[StartKey::StartKeyClosed("a".into())], &after[..]].concat()
    );
}

#[tokio::test]
async fn a_row_that_is_too_large_is_named_and_passed() {
    let field = |tag: u8, bytes: &[u8]| [&[tag << 3 | 2, bytes.len() as u8], bytes].concat();
    let key = [field(1, b"rowKeyBase64Encoded"), field(2, b"Yg==")].concat();
    let info = [field(1, b"LargeRowReadError"), field(3, &key)].concat();
    let any = [field(1, b"type.googleapis.com/google.rpc.ErrorInfo"), field(2, &info)].concat();
    let too_large = Step::Detailed(Code::FailedPrecondition, field(3, &any).into());
    let script = vec![vec![row("a", true), row("b", false), too_large], vec![row("c", true), DOWN]];
    let (found, asked) = read(Keys::Listed(["c", "a", "b"].map(Bytes::from).into()), script).await;
    assert_eq!(found.unwrap(), r#"a TooLarge(b"b") c"#);
    assert_eq!(Vec::from_iter(asked.iter().map(|rows| rows.row_keys.len())), [3, 1]);
}

#[tokio::test]
async fn what_cannot_be_waited_out_is_an_error() {
    for (script, message) in [
        (vec![vec![Step::End(Code::FailedPrecondition, "odd")]], "cannot read the rows of"),
        (vec![vec![row("b", true), DOWN], vec![row("a", true), OK]], "out of order"),
    ] {
        let error = read(Keys::Range(KeyRange::ALL), script).await.0.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert_eq!(read(Keys::Listed(Vec::new()), vec![vec![row("a", true), OK]]).await.1, []);
}

#[tokio::test]
async fn retention_is_known_only_if_the_server_says_it() {
    // Field 8 holds field 1, which holds 100 seconds.
    let table = Step::Send(Bytes::from_static(&[0x42, 4, 0x0a, 2, 0x08, 100]));
    let script = vec![vec![table, OK], vec![Step::End(Code::PermissionDenied, "no")]];
    let client = Server::scripted(script).await.client();
    assert_eq!(retention(&client, "t").await.map(|span| span.as_secs()), Some(100));
    assert_eq!(retention(&client, "t").await, None);
}
