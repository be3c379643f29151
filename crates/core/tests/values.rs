//! The plain values, and the rows' conditions one at a time.

use std::time::{Duration, UNIX_EPOCH};

use braidstream_core::rows::*;
use braidstream_core::*;

#[test]
fn a_change_knows_its_size_and_what_it_touches() {
    let (family, qualifier, value) = ("fam".to_owned(), Bytes::from("qq"), Bytes::from("12345"));
    let aggregate = |input| Aggregate {
        family: family.clone(),
        qualifier: qualifier.clone(),
        timestamp_micros: 0,
        input,
    };
    let sum = Mutation::AddToCell(aggregate(AggregateInput::Int(1)));
    let sketch = Mutation::MergeToCell(aggregate(AggregateInput::Bytes(value.clone())));
    let cell = Mutation::SetCell {
        family: family.clone(),
        qualifier: qualifier.clone(),
        timestamp_micros: 0,
        value,
    };
    for (mutation, bytes, touches) in [
        (cell, 10, (Some("fam"), Some(&qualifier))),
        (sketch, 10, (Some("fam"), Some(&qualifier))),
        (sum, 5, (Some("fam"), Some(&qualifier))),
        (Mutation::DeleteFromFamily { family: family.clone() }, 3, (Some("fam"), None)),
        (Mutation::DeleteFromRow, 0, (None, None)),
    ] {
        assert_eq!((mutation.family(), mutation.qualifier()), touches);
        let mut change = Change::new("row-key", Timestamp::default(), vec![mutation]);
        change.source_cluster_id = "main".into();
        assert_eq!(change.size(), size_of::<Change>() + size_of::<Mutation>() + 11 + bytes);
    }
}

#[test]
fn times_convert_saturate_and_print() {
    let (time, second) = (Timestamp::from_nanos(1_500_000_999), Duration::from_secs(1));
    assert_eq!((time.as_nanos(), time.as_micros()), (1_500_000_999, 1_500_000));
    assert_eq!(time.saturating_sub(second).as_nanos(), 500_000_999);
    assert_eq!(time.since(time.saturating_sub(second)), second);
    assert_eq!(Timestamp::default().since(time), Duration::ZERO);
    assert_eq!(Timestamp::from(UNIX_EPOCH + second), Timestamp::from_micros(1_000_000));
    assert_eq!(Timestamp::from(UNIX_EPOCH - second), Timestamp::from_micros(-1_000_000));
    assert_eq!(format!("{time} {time:?}"), ["1970-01-01T00:00:01.500000999Z"; 2].join(" "));
}

#[test]
fn ids_tokens_and_failures_print() {
    let token = Token { range: KeyRange::ALL, text: "t".into() };
    assert_eq!(
        format!("{} {} {token:?}", Generation(7), WorkerId(255)),
        "7 00000000000000ff [,)@t"
    );
    let lost = |count| Failure::LostPosition(vec![KeyRange::ALL; count]).to_string();
    assert!(lost(2).ends_with("for [,), [,)") && lost(7).ends_with("[,) and 2 more ranges"));
}

#[test]
fn a_short_lease_shortens_the_intervals() {
    let intervals = |lease| {
        let timing = Timing::with_lease(Duration::from_secs(lease));
        (timing.renew.as_millis(), timing.watch.as_millis())
    };
    assert_eq!([intervals(1), intervals(10)], [(200, 200), (1_000, 250)]);
}

fn consumer(row: Option<Row>) -> ConsumerRow {
    let Some(Row::Consumer(row)) = row else { panic!("{row:?}") };
    row
}

#[test]
fn a_write_to_the_consumer_needs_its_generation_and_its_stage() {
    use ConsumerStage::{Removed, Resetting, Running, Starting};
    use ConsumerWrite::*;

    type Make = fn(Generation) -> ConsumerWrite;
    let cases: [(Make, ConsumerStage); 5] = [
        (|after| Rewind { after, generation: Generation(9), seeds: Vec::new() }, Running),
        (|generation| Started { generation }, Starting(Vec::new())),
        (|at| Advance { first_generation: at, watermark: Timestamp::from_micros(1) }, Running),
        (|first_generation| Reset { first_generation }, Running),
        (|first_generation| Remove { first_generation }, Resetting),
    ];
    let row = |stage| {
        let mut row =
            ConsumerRow::new(Identity::default(), WorkerId(1), Timestamp::default(), Generation(5));
        row.stage = stage;
        Some(Row::Consumer(row))
    };
    let changes = |write, stage: &ConsumerStage| {
        Write::Consumer(write).apply(row(stage.clone())) != row(stage.clone())
    };
    for (write, stage) in cases {
        assert!(changes(write(Generation(5)), &stage) && !changes(write(Generation(4)), &stage));
        assert!(!changes(write(Generation(5)), &Removed));
    }
    assert!(!changes(Adopt { destination: "a".into() }, &Running), "it has one already");
    assert!(changes(Reconfigure { destination: "a".into() }, &Running));
    let gap = MissingPartition { range: KeyRange::ALL, age: Duration::ZERO };
    assert!(changes(RecordMissing(vec![gap]), &Running));

    let start = |old| {
        let (identity, start_time, seeds) = Default::default();
        let start = Start { identity, founder: WorkerId(2), start_time, seeds };
        consumer(Write::Consumer(start).apply(old)).generation.0
    };
    assert_eq!([None, row(Removed), row(Running)].map(start), [0, 5 + (1 << 35), 5]);

    let start = |asked, old| {
        let (identity, start_time, seeds) = Default::default();
        let (founder, generation) = (WorkerId(2), Generation(asked));
        let start = StartAt { identity, founder, start_time, seeds, generation };
        consumer(Write::Consumer(start).apply(old)).generation.0
    };
    let generations = [start(3, None), start(6, row(Removed)), start(5, row(Removed))];
    assert_eq!((generations, start(6, row(Running))), ([3, 6, 5 + (1 << 35)], 5));
}

#[test]
fn a_restart_replaces_only_the_live_consumer_that_was_seen_and_keeps_its_identity() {
    let identity = Identity { source: "table".into(), destination: "topic".into() };
    let (early, late) = (Timestamp::from_micros(1), Timestamp::from_micros(9));
    let old = ConsumerRow::new(identity.clone(), WorkerId(1), late, Generation(5));
    let seeds = vec![Seed { range: KeyRange::ALL, position: Position::at(early) }];
    let restart = |seen, row: &ConsumerRow| {
        let (first_generation, generation) = (Generation(seen), Generation(70));
        let (founder, start_time, seeds) = (WorkerId(2), early, seeds.clone());
        let write =
            ConsumerWrite::Restart { first_generation, founder, start_time, seeds, generation };
        consumer(Write::Consumer(write).apply(Some(Row::Consumer(row.clone()))))
    };
    let mut expected = ConsumerRow::new(identity, WorkerId(2), early, Generation(70));
    expected.stage = ConsumerStage::Starting(seeds.clone());
    assert_eq!(restart(5, &old), expected);
    assert_eq!(restart(4, &old), old);
    let mut resetting = old;
    resetting.stage = ConsumerStage::Resetting;
    assert_eq!(restart(5, &resetting), resetting);
}

#[test]
fn a_consumer_starts_at_its_lowest_position_and_is_live_until_it_is_reset() {
    let (earlier, start_time) = (Timestamp::from_micros(1), Timestamp::from_micros(2));
    let seeds = vec![Seed { range: KeyRange::ALL, position: Position::at(earlier) }];
    let (identity, founder) = (Identity::default(), WorkerId(1));
    let start = ConsumerWrite::Start { identity, founder, start_time, seeds };
    let mut row = consumer(Write::Consumer(start).apply(None));
    assert_eq!((row.watermark, row.is_live()), (earlier, true));
    row.stage = ConsumerStage::Resetting;
    assert!(!row.is_live());
}

#[test]
fn a_write_to_a_partition_needs_its_generation_its_state_and_its_owner() {
    use StreamWrite::*;

    let (me, position) = (WorkerId(1), || Position::at(Timestamp::default()));
    let held = |holder| StreamState::Held { holder, position: position() };
    let leaving = StreamState::Leaving { children: Vec::new(), watermark: Timestamp::default() };
    let states =
        [held(Holder::Worker(me)), held(Holder::Worker(WorkerId(2))), leaving, StreamState::Gone];
    // Which of those states each write changes, at generation 5.
    let changed = |write: StreamWrite| {
        let write = Write::Stream(KeyRange::ALL, write);
        let row = |state| Some(Row::Stream(StreamRow { generation: Generation(5), state }));
        let mark = |state: StreamState| {
            if write.apply(row(state.clone())) == row(state) { '-' } else { 'x' }
        };
        String::from_iter(states.clone().map(mark))
    };
    let table = |at| {
        let (generation, owner, watermark) = (Generation(at), me, Timestamp::default());
        let writes = [
            Lock { generation, owner, position: position() },
            Claim { generation, owner },
            Reclaim { generation, owner },
            Store { generation, owner, position: position(), holder: Holder::Released },
            Settle { generation, owner, position: position() },
            Leave { generation, owner, children: Vec::new(), watermark },
            Bury { generation },
            Supersede { generation },
            Expire { generation },
        ];
        writes.map(changed).join(" ")
    };
    assert_eq!(table(4), "---- ---- ---- ---- ---- ---- ---- ---- ----");
    assert_eq!(table(5), "---- xx-- x--- x--- x--- x--- --x- xxx- ---x");
    assert_eq!(table(6), "xxxx ---- ---- ---- ---- ---- ---- ---- ----");
}

#[test]
fn a_write_to_a_share_needs_its_generation_and_its_state() {
    use ShareWrite::*;

    let bookmark = Bookmark { token: "t".into(), watermark: Timestamp::default() };
    let (all, to) = (|| KeyRange::ALL, || Destination::Stream(KeyRange::ALL));
    let leaving =
        ShareState::Leaving { bookmark: bookmark.clone(), to: to(), arrives_as: Generation(6) };
    let states = [ShareState::Parked(bookmark.clone()), leaving, ShareState::Gone];
    let changed = |write: ShareWrite| {
        let write = Write::New(all(), write);
        let row = |state| {
            let shares = [(all(), Share { generation: Generation(5), state })].into();
            Some(Row::New(NewPartitionRow { shares }))
        };
        let mark = |state: ShareState| {
            if write.apply(row(state.clone())) == row(state) { '-' } else { 'x' }
        };
        String::from_iter(states.clone().map(mark))
    };
    let table = |at| {
        let generation = Generation(at);
        let writes = [
            Park { share: all(), generation, bookmark: bookmark.clone() },
            Leave { shares: vec![(all(), generation)], to: to() },
            Bury { shares: vec![(all(), generation)] },
            Supersede { share: all(), generation },
            Expire { share: all(), generation },
        ];
        writes.map(changed).join(" ")
    };
    assert_eq!(
        [4, 5, 6].map(table),
        ["--- --- --- --- ---", "--- x-- -x- xx- --x", "xxx --- --- --- ---"]
    );
}

#[test]
fn a_lease_is_renewed_by_a_later_beat_and_expired_at_its_own() {
    let row = |beat, leaving| {
        let mut row = WorkerRow::new("".into(), Duration::ZERO);
        (row.beat, row.leaving) = (beat, leaving);
        row
    };
    let apply = |write| Write::Worker(WorkerId(1), write).apply(Some(Row::Worker(row(5, false))));
    let kept = Some(Row::Worker(row(5, false)));
    for late in
        [WorkerWrite::Renew(row(5, true)), WorkerWrite::Join(row(0, true)), WorkerWrite::Expire(4)]
    {
        assert_eq!(apply(late), kept);
    }
    assert_eq!(apply(WorkerWrite::Renew(row(6, true))), Some(Row::Worker(row(6, true))));
    assert_eq!(apply(WorkerWrite::Expire(5)), None);
}

#[test]
fn a_stored_destination_ends_by_saying_that_it_is_reached_exactly_once() {
    let identity = |to: &str| Identity { source: "table".into(), destination: to.into() };
    assert!(identity("topic +rows exactly-once").is_exactly_once());
    assert!(!identity("topic exactly-once +rows").is_exactly_once());
}
