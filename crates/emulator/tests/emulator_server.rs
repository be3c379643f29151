//! The gRPC server, read by the real client.

use std::time::Duration;

use braidstream_bigtable::{ChangeStream, Client, Close, ErrorKind, Options, Record, Request};
use braidstream_emulator::*;
use tokio::time::{sleep, timeout};

const DEADLINE: Duration = Duration::from_secs(60);
const NEVER: Duration = Duration::from_secs(3_600);

struct Rig {
    emulator: Emulator,
    table: Table,
    client: Client,
    start: Cursor,
}

impl Rig {
    async fn new() -> Self {
        let emulator = Emulator::start().await.unwrap();
        let table = emulator.table("orders");
        let client = Client::connect(Options::new("p", "i").endpoint(emulator.endpoint())).unwrap();
        Self { start: Cursor::Time(table.now()), emulator, table, client }
    }

    fn request(&self, range: KeyRange) -> Request {
        let cursor = self.start.clone();
        Request { table: "orders".into(), range, cursor, end_time: None, heartbeat: NEVER }
    }

    fn read(&self, range: KeyRange) -> ChangeStream {
        self.client.read(self.request(range))
    }

    fn resume(&self, range: KeyRange, tokens: impl Into<Vec<Token>>) -> ChangeStream {
        self.client.read(Request { cursor: Cursor::Tokens(tokens.into()), ..self.request(range) })
    }

    /// Every change so far, by a stream that has to finish.
    async fn read_to_now(&self) -> Vec<Change> {
        let end_time = Some(self.table.now());
        let mut stream = self.client.read(Request { end_time, ..self.request(KeyRange::ALL) });
        let mut changes = Vec::new();
        loop {
            match next(&mut stream).await {
                Record::Change { change, .. } => changes.push(change),
                record => break assert_eq!(record, Record::Close(Close::Finished)),
            }
        }
        changes
    }
}

fn range(start: &'static str, end: &'static str) -> KeyRange {
    KeyRange::new(start, end).unwrap()
}

fn set(value: impl Into<Bytes>) -> Mutation {
    let (family, qualifier) = ("f".into(), "q".into());
    Mutation::SetCell { family, qualifier, timestamp_micros: 1_000, value: value.into() }
}

async fn next(stream: &mut ChangeStream) -> Record {
    timeout(DEADLINE, stream.next()).await.expect("a record in time").unwrap()
}

async fn next_key(stream: &mut ChangeStream) -> Bytes {
    match next(stream).await {
        Record::Change { change, .. } => change.row_key,
        other => panic!("no change: {other:?}"),
    }
}

async fn children(stream: &mut ChangeStream) -> Vec<Child> {
    match next(stream).await {
        Record::Close(Close::Moved(children)) => children,
        other => panic!("no close: {other:?}"),
    }
}

async fn refusal(mut stream: ChangeStream) -> ErrorKind {
    timeout(DEADLINE, stream.next()).await.unwrap().unwrap_err().kind()
}

/// Makes the call, without taking a record.
fn start(stream: &mut ChangeStream) {
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    assert!(stream.poll_next(&mut context).is_pending());
}

async fn until(condition: impl Fn() -> bool) {
    let waiting = async {
        while !condition() {
            sleep(Duration::from_millis(2)).await;
        }
    };
    timeout(DEADLINE, waiting).await.expect("the condition in time");
}

#[tokio::test]
async fn every_field_and_kind_of_mutation_arrives() {
    let rig = Rig::new().await;
    let aggregate = |input| Aggregate {
        family: "sum".into(),
        qualifier: "q".into(),
        timestamp_micros: 7,
        input,
    };
    let mutations = vec![
        set("v"),
        Mutation::DeleteFromColumn {
            family: "f".into(),
            qualifier: "q".into(),
            start_timestamp_micros: 1,
            end_timestamp_micros: Some(2),
        },
        Mutation::DeleteFromFamily { family: "f".into() },
        Mutation::DeleteFromRow,
        Mutation::AddToCell(aggregate(AggregateInput::Int(-1))),
        Mutation::AddToCell(aggregate(AggregateInput::Null)),
        Mutation::MergeToCell(aggregate(AggregateInput::Bytes("state".into()))),
    ];
    let mut late = Change::new(&b"\0\xff"[..], Timestamp::from_nanos(-1), mutations);
    (late.source_cluster_id, late.tiebreaker) = ("east".into(), -5);
    let mut collected = Change::new("old", rig.table.now(), vec![Mutation::DeleteFromRow]);
    collected.kind = ChangeKind::GarbageCollection;
    rig.table.append(late.clone());
    rig.table.append(collected.clone());
    assert_eq!(rig.read_to_now().await, [late, collected]);
}

#[tokio::test]
async fn start_and_end_times_are_inclusive() {
    let rig = Rig::new().await;
    let times = ["a", "b", "c", "d"].map(|key| rig.table.write(key, vec![set("v")]));
    let (cursor, end_time) = (Cursor::Time(times[1]), Some(times[2]));
    let mut stream = rig.client.read(Request { cursor, end_time, ..rig.request(KeyRange::ALL) });
    assert_eq!([next_key(&mut stream).await, next_key(&mut stream).await], ["b", "c"]);
    assert_eq!(next(&mut stream).await, Record::Close(Close::Finished));

    let now = rig.table.now();
    let end_time = Some(Timestamp::from_micros(now.as_micros() + 100_000));
    let request = Request { cursor: Cursor::Time(now), end_time, ..rig.request(KeyRange::ALL) };
    assert_eq!(next(&mut rig.client.read(request)).await, Record::Close(Close::Finished));
    assert!(Some(rig.table.now()) > end_time);
}

#[tokio::test]
async fn a_heartbeat_moves_the_watermark_and_resumes_the_stream() {
    let rig = Rig::new().await;
    let written = rig.table.write("a", vec![set("v")]);
    let heartbeat = Duration::from_millis(5);
    let mut stream = rig.client.read(Request { heartbeat, ..rig.request(KeyRange::ALL) });
    next_key(&mut stream).await;
    let Record::Heartbeat { token, watermark } = next(&mut stream).await else { panic!() };
    assert!(written < watermark && watermark <= rig.table.write("b", vec![set("v")]));
    let token = Token { range: KeyRange::ALL, text: token.into() };
    assert_eq!(next_key(&mut rig.resume(KeyRange::ALL, [token])).await, "b");
}

#[tokio::test]
async fn a_merge_resumes_each_parent_where_it_was() {
    let rig = Rig::new().await;
    rig.table.split("m");
    let (left, right) = (range("", "m"), range("m", ""));
    assert_eq!(
        rig.client.initial_partitions("orders").await.unwrap(),
        [left.clone(), right.clone()]
    );
    let mut ahead = rig.read(left.clone());
    start(&mut ahead);
    until(|| rig.table.streams() == [left.clone()]).await;
    for key in ["x", "a", "y"] {
        rig.table.write(key, vec![set("v")]);
    }
    assert_eq!(next_key(&mut ahead).await, "a");

    let _labels = rig.table.inject(Fault::ChildRangeLabels);
    rig.table.merge("m");
    rig.table.write("b", vec![set("v")]);
    let mut tokens = Vec::new();
    for (parent, mut stream) in [(left, ahead), (right.clone(), rig.read(right))] {
        let [Child { token, .. }] = children(&mut stream).await.try_into().unwrap();
        assert_eq!(token.range, KeyRange::ALL);
        let as_labelled = rig.resume(KeyRange::ALL, [token.clone()]);
        assert_eq!(refusal(as_labelled).await, ErrorKind::PositionRefused);
        tokens.push(Token { range: parent, ..token });
    }
    // Each change comes on a call of its own, so every token in between is put to use.
    let _ends = rig.table.inject(Fault::EndWithoutClose { every: 2 });
    let mut merged = rig.resume(KeyRange::ALL, tokens);
    for key in ["x", "y", "b"] {
        assert_eq!(next_key(&mut merged).await, key);
    }
}

#[tokio::test]
async fn a_held_stream_misses_an_abandoned_merge() {
    let rig = Rig::new().await;
    rig.table.split("m");
    let hold = rig.table.inject(Fault::Hold(range("m", "")));
    let mut held = rig.read(range("m", ""));
    start(&mut held);
    until(|| hold.hits() > 0).await;
    rig.table.merge("m");
    assert_eq!(children(&mut rig.read(range("", "m"))).await[0].range, KeyRange::ALL);
    rig.table.split("m");
    rig.table.write("x", vec![set("v")]);
    drop(hold);
    assert_eq!(next_key(&mut held).await, "x");
}

#[tokio::test]
async fn huge_changes_survive_being_cut() {
    let rig = Rig::new().await;
    let cuts = rig.table.inject(Fault::CutMidChange { every: 2 });
    let big: Vec<u8> = Vec::from_iter(0..=250).repeat((20 << 20) / 251 + 1);
    let written = [
        vec![set("small")],
        vec![set("before"), set(big), set(""), set("after")],
        (0..100_000).map(|n| set(n.to_string())).collect(),
    ];
    for mutations in &written {
        rig.table.write("row", mutations.clone());
    }
    let read = rig.read_to_now().await;
    assert!(read.iter().map(|change| &change.mutations).eq(&written));
    assert_eq!(cuts.hits(), 3);
}

#[tokio::test]
async fn dropped_connections_lose_and_repeat_nothing() {
    let rig = Rig::new().await;
    rig.table.set_chunking(100, 1);
    let keys: Vec<_> = (0..300).map(|n| n.to_string()).collect();
    keys.iter().for_each(|key| _ = rig.table.write(key.clone(), vec![set(vec![0; 250])]));
    let options = Options::new("p", "i").endpoint(rig.emulator.endpoint()).windows(4_096, 4_096);
    let mut stream = Client::connect(options).unwrap().read(rig.request(KeyRange::ALL));
    for (index, key) in keys.iter().enumerate() {
        assert_eq!(next_key(&mut stream).await, key);
        if index % 50 == 0 {
            rig.emulator.drop_connections();
        }
    }
    assert!(rig.table.calls() > 5);
}

#[tokio::test]
async fn an_unavailable_range_holds_up_no_other_and_recovers() {
    let rig = Rig::new().await;
    rig.table.split("m");
    let outage = rig.table.inject(Fault::Refuse(range("", "m"), Refusal::Unavailable));
    rig.table.write("a", vec![set("v")]);
    rig.table.write("x", vec![set("v")]);
    let mut left = rig.read(range("", "m"));
    let left = tokio::spawn(async move { next_key(&mut left).await });
    until(|| outage.hits() > 2).await;
    assert_eq!(next_key(&mut rig.read(range("m", ""))).await, "x");
    assert!(!left.is_finished());
    drop(outage);
    assert_eq!(left.await.unwrap(), "a");
}

#[tokio::test]
async fn refusals_reach_the_client_as_their_kinds() {
    let rig = Rig::new().await;
    let missing = rig.client.initial_partitions("other").await;
    assert_eq!(missing.unwrap_err().kind(), ErrorKind::NoSuchTable);
    for (status, kind) in [
        (Refusal::PermissionDenied, ErrorKind::PermissionDenied),
        (Refusal::NoSuchTable, ErrorKind::NoSuchTable),
        (Refusal::NotEnabled, ErrorKind::NotEnabled),
    ] {
        let _fault = rig.table.inject(Fault::Refuse(KeyRange::ALL, status));
        assert_eq!(rig.client.initial_partitions("orders").await.unwrap_err().kind(), kind);
        assert_eq!(refusal(rig.read(KeyRange::ALL)).await, kind);
    }
    let close = rig.table.inject(Fault::CloseWith(KeyRange::ALL, Refusal::PermissionDenied));
    assert_eq!(refusal(rig.read(KeyRange::ALL)).await, ErrorKind::UnexpectedClose);
    drop(close);

    let cursor = Cursor::Time(Timestamp::from_nanos(i64::MAX));
    let future = rig.client.read(Request { cursor, ..rig.request(KeyRange::ALL) });
    assert_eq!(refusal(future).await, ErrorKind::PositionRefused);
}

#[tokio::test]
async fn retention_refuses_old_positions_and_streams_that_fell_behind() {
    let rig = Rig::new().await;
    rig.table.write("a", vec![set("v")]);
    let mut slow = rig.read(KeyRange::ALL);
    let Record::Change { token, .. } = next(&mut slow).await else { panic!() };
    let hold = rig.table.inject(Fault::Hold(KeyRange::ALL));
    rig.table.write("b", vec![set("v")]);
    rig.table.expire();
    drop(hold);
    let token = Token { range: KeyRange::ALL, text: token.into() };
    for stream in [slow, rig.read(KeyRange::ALL), rig.resume(KeyRange::ALL, [token])] {
        assert_eq!(refusal(stream).await, ErrorKind::PositionRefused);
    }
}

#[tokio::test]
async fn stalled_streams_starve_no_other_on_their_connection() {
    let rig = Rig::new().await;
    let value = Bytes::from(vec![0; 64 << 10]);
    (0..64).for_each(|_| _ = rig.table.write("row", vec![set(value.clone())]));
    let mut stalled: Vec<_> = (0..15).map(|_| rig.read(KeyRange::ALL)).collect();
    stalled.iter_mut().for_each(start);
    until(|| rig.table.streams().len() == 15).await;
    assert_eq!(rig.read_to_now().await.len(), 64);
    assert_eq!(rig.emulator.connections(), 1);

    // Most of the backlog is still at the server, so the close overtakes it.
    rig.table.split("m");
    let mut buffered = 0;
    while let Record::Change { .. } = next(&mut stalled[0]).await {
        buffered += 1;
    }
    assert!(buffered <= 32, "{buffered} changes of 64 KiB, in a window of 1 MiB");
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_streams_spread_over_connections() {
    let rig = Rig::new().await;
    rig.table.set_boundaries((1..10_000).map(|n| format!("{n:04}")));
    let partitions = rig.client.initial_partitions("orders").await.unwrap();
    let mut streams: Vec<_> = partitions.into_iter().map(|range| rig.read(range)).collect();
    streams.iter_mut().for_each(start);
    until(|| rig.table.calls() == 10_000).await;
    assert_eq!(rig.emulator.connections(), 102);
    rig.table.write("9999", vec![set("v")]);
    assert_eq!(next_key(&mut streams[9_999]).await, "9999");
    drop(streams);
    until(|| rig.table.streams().is_empty()).await;
}

#[tokio::test]
async fn churn_closes_streams_at_the_given_keys() {
    let rig = Rig::new().await;
    let mut churn = Churn::new(Duration::from_millis(2), 1);
    churn.keys = vec!["m".into()];
    let _churning = rig.table.churn(churn);
    let children = children(&mut rig.read(KeyRange::ALL)).await;
    assert!(children.into_iter().map(|child| child.range).eq([range("", "m"), range("m", "")]));
}

#[tokio::test]
async fn a_taken_address_is_refused() {
    let rig = Rig::new().await;
    let mut config = Config::default();
    config.listen = rig.emulator.address().to_string();
    assert!(matches!(Emulator::start_with(config).await, Err(StartError::Listen { .. })));
}
