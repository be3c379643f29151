//! What is in a request, and that it keeps to Pub/Sub's limits.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use braidstream_pubsub::{Encoding, PubSub, Template, Topic};
use braidstream_sink::{ChangeKind, DeadLetters, JsonEncoder, Sink, Timestamp};
use prost::Message;

use crate::batches::{assert_counted, batch, counting, set, sink, topic};
use crate::strict::{Fate, Strict};

#[tokio::test]
async fn a_message_is_a_line_with_attributes_and_an_ordering_key_that_never_changes() {
    let server = Strict::start();
    let (first, mut second) = (set("123456789", "1"), set("123456789", "2"));
    second.kind = ChangeKind::GarbageCollection;
    second.commit_timestamp = Timestamp::from_nanos(1);
    let mut line = Vec::new();
    JsonEncoder::default().encode(&first, &mut line).unwrap();
    let mut sink = sink(&server);
    sink.write(batch([first, second])).await.unwrap();

    let messages = server.messages();
    assert_eq!(messages[0].data, line.trim_ascii_end());
    // The key's hash is 0x2E087946, whose top six bits are 11.
    assert_eq!(messages[0].ordering_key, "11");
    let attributes = |at: usize| format!("{:?}", BTreeMap::from_iter(&messages[at].attributes));
    assert_eq!(
        attributes(0),
        r#"{"commit_timestamp": "2023-11-14T22:13:20.500000Z", "generation": "7", "row_key": "123456789", "type": "USER"}"#
    );
    assert!(attributes(1).contains("00:00:00.000000001Z") && attributes(1).contains("GARBAGE_"));
    assert_eq!(sink.destination(), "pubsub://p/orders ordering-keys=64");
    let route = &server.state().headers[0]["x-goog-request-params"];
    assert_eq!(route, "topic=projects%2Fp%2Ftopics%2Forders");
}

#[tokio::test]
async fn each_line_of_one_change_is_a_message() {
    let (server, mut change) = (Strict::start(), set("a", "1"));
    change.mutations.extend(set("a", "2").mutations);
    let encoder = JsonEncoder::default().template("main", "orders");
    let mut sink = PubSub::lines(topic(&server.address(), "orders"), encoder).unwrap();
    sink.write(batch([change])).await.unwrap();
    let value = |data| serde_json::from_slice::<serde_json::Value>(data).unwrap()["value"].take();
    assert_eq!(Vec::from_iter(server.messages().iter().map(|it| value(&it.data))), ["1", "2"]);
}

#[tokio::test]
async fn a_row_key_is_an_attribute_only_where_all_of_it_fits() {
    let server = Strict::start();
    let (text, binary) = ("é".repeat(512), vec![0xff; 768]);
    let keys = [text.clone().into(), format!("{text}x").into(), binary.clone(), vec![0xff; 769]];
    let mut sink = sink(&server).ordering_keys(1.try_into().unwrap());
    sink.write(batch(keys.map(|key| set(key, "1")))).await.unwrap();

    let found = server.messages().into_iter().map(|mut message| {
        ["row_key", "row_key_base64"].map(|name| message.attributes.remove(name))
    });
    let base64 = Some(STANDARD.encode(binary));
    assert_eq!(
        Vec::from_iter(found),
        [[Some(text), None], [None, None], [None, base64], [None, None]]
    );
}

#[tokio::test]
async fn the_requests_of_one_ordering_key_go_in_turn_with_a_thousand_messages_each() {
    let server = Strict::with(|_| Fate::TakenSlowly);
    sink(&server).write(counting(1, 2_001)).await.unwrap();
    assert_eq!(assert_counted(&server, 1, 2_001), 0);
    let state = server.state();
    assert_eq!(Vec::from_iter(state.taken.iter().map(|it| it.messages.len())), [1_000, 1_000, 1]);
    assert_eq!(state.overlaps, 0);
}

#[tokio::test]
async fn rows_are_spread_over_as_many_ordering_keys_as_were_asked_for() {
    let server = Strict::start();
    sink(&server).ordering_keys(150.try_into().unwrap()).write(counting(3_000, 2)).await.unwrap();
    assert_eq!(assert_counted(&server, 3_000, 2), 0);
    let keys = BTreeSet::from_iter(server.messages().into_iter().map(|it| it.ordering_key));
    assert_eq!(keys, (0..150).map(|key| key.to_string()).collect());
    assert_eq!(server.state().taken.len(), 150);
}

#[tokio::test]
async fn a_request_holds_a_megabyte_or_one_message() {
    let server = Strict::start();
    let changes = [400_000, 400_000, 400_000, 3_000_000, 1, 1].map(|n| set("a", "x".repeat(n)));
    sink(&server).write(batch(changes)).await.unwrap();
    assert_eq!(
        Vec::from_iter(server.state().taken.iter().map(|it| it.messages.len())),
        [2, 1, 1, 2]
    );
}

#[tokio::test]
async fn ten_million_bytes_go_and_one_more_stops_the_batch_or_is_a_dead_letter() {
    let (server, folder) = (Strict::start(), tempfile::tempdir().unwrap());
    let of = |length| set("big", "x".repeat(length));
    let last_size = || server.state().taken.pop().unwrap().encoded_len();
    sink(&server).write(batch([of(3_000_000)])).await.unwrap();
    let largest = 3_000_000 + 10_000_000 - last_size();
    sink(&server).write(batch([of(largest)])).await.unwrap();
    assert_eq!(last_size(), 10_000_000);

    let changes = || batch([of(largest + 1), of(1)]);
    let error = sink(&server).write(changes()).await.unwrap_err().to_string();
    assert!(error.contains("row \"big\"") && error.contains("10000001 bytes"), "{error}");
    assert_eq!(server.messages().len(), 0);

    let path = folder.path().join("dead");
    let mut sink = sink(&server).dead_letters(DeadLetters::append(&path).unwrap());
    sink.write(changes()).await.unwrap();
    assert_eq!(server.messages().len(), 1);
    let dead: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(dead["mutations"][0]["value"].as_str().unwrap().len(), largest + 1);
}

#[tokio::test]
async fn nothing_of_a_batch_that_has_failed_goes_out_with_the_next() {
    let server = Strict::start();
    let mut sink = sink(&server);
    sink.write(batch([set("a", "1"), set("b", "x".repeat(10_000_000))])).await.unwrap_err();
    for (rows, each) in [(100, 3), (1, 2_500), (2, 1), (100, 3)] {
        sink.write(counting(rows, each)).await.unwrap();
        assert_eq!(assert_counted(&server, rows, each), 0);
        server.state().taken.clear();
    }
}

/// What stops the sink at the end of a batch shows how much had been sent before it was encoded.
#[tokio::test]
async fn a_large_batch_is_encoded_and_sent_in_parts_even_within_one_change() {
    let server = Strict::start();
    let changes = [5_000_000, 5_000_000, 1, 10_000_000].map(|n| set("a", "x".repeat(n)));
    sink(&server).write(batch(changes)).await.unwrap_err();
    assert_eq!(std::mem::take(&mut server.state().taken).len(), 2);

    // Each message repeats the key, so these come to 21 MB.
    let mut wide = set("k".repeat(4_000), "0");
    wide.mutations.extend((1..5_000).flat_map(|n| set("", n.to_string()).mutations));
    let template = Template::new(Encoding::Json, "main", "orders");
    let mut sink = PubSub::template(topic(&server.address(), "orders"), template).unwrap();
    sink.write(batch([wide.clone()])).await.unwrap();
    let value = |data| serde_json::from_slice::<serde_json::Value>(data).unwrap()["value"].take();
    let values = Vec::from_iter(server.messages().iter().map(|it| value(&it.data)));
    assert_eq!(values, Vec::from_iter((0..5_000).map(|n| n.to_string())));

    server.state().taken.clear();
    wide.mutations.extend(set("", &b"\xff"[..]).mutations);
    sink.write(batch([wide])).await.unwrap_err();
    assert!(server.messages().len() > 3_000);
}

#[test]
fn a_topic_is_named_in_two_ways_and_holds_nothing_else() {
    for text in ["pubsub://a.com:p/t~1", "pubsub://projects/a.com:p/topics/t~1"] {
        assert_eq!(text.parse::<Topic>().unwrap().to_string(), "pubsub://a.com:p/t~1");
    }
    for rest in ["", "p", "p/", "/orders", "p/ab", "p/1st", "p/a/b", "p/t?x=1", "me:hunter2@p/abc"]
    {
        let error = format!("pubsub://{rest}").parse::<Topic>().unwrap_err().to_string();
        assert!(error.contains("no Pub/Sub topic") && !error.contains("hunter2"), "{error}");
    }
}
