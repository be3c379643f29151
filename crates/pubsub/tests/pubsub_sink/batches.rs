//! Batches, and a sink to give them to.

use std::collections::BTreeMap;

use braidstream_pubsub::{PubSub, Topic};
use braidstream_sink::{
    Batch, Bytes, Change, Generation, JsonEncoder, KeyRange, Mutation, Partition, Timestamp,
};
use serde_json::Value;

use crate::strict::Strict;

pub(crate) fn topic(address: &str, id: &str) -> Topic {
    Topic::new("p", id).unwrap().endpoint(format!("http://{address}"))
}

pub(crate) fn sink(server: &Strict) -> PubSub {
    PubSub::lines(topic(&server.address(), "orders"), JsonEncoder::default()).unwrap()
}

pub(crate) fn set(key: impl Into<Bytes>, value: impl Into<Bytes>) -> Change {
    let (family, qualifier) = ("f".to_owned(), "q".into());
    let cell =
        Mutation::SetCell { family, qualifier, timestamp_micros: 1_000, value: value.into() };
    Change::new(key, Timestamp::from_micros(1_700_000_000_500_000), vec![cell])
}

pub(crate) fn batch(changes: impl IntoIterator<Item = Change>) -> Batch {
    let (mut batch, generation) = (Batch::default(), Generation(7));
    batch.push(Partition { range: KeyRange::ALL, generation }, changes.into_iter().collect());
    batch
}

/// Each of `rows` rows gets the values from 0 up to `each`.
pub(crate) fn counting(rows: usize, each: usize) -> Batch {
    batch((0..rows * each).map(|n| set(format!("k{}", n % rows), (n / rows).to_string())))
}

/// Checks that the server has just what [`counting`] makes, in order, and gives how many repeats.
#[track_caller]
pub(crate) fn assert_counted(server: &Strict, rows: usize, each: usize) -> usize {
    let (mut next, messages) = (BTreeMap::<String, usize>::new(), server.messages());
    for message in &messages {
        let line: Value = serde_json::from_slice(&message.data).unwrap();
        let value: usize = line["mutations"][0]["value"].as_str().unwrap().parse().unwrap();
        let next = next.entry(message.attributes["row_key"].clone()).or_default();
        assert!(value <= *next, "{line} came before {next}");
        *next += usize::from(value == *next);
    }
    assert_eq!(Vec::from_iter(next.into_values()), vec![each; rows]);
    messages.len() - rows * each
}
