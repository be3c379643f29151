//! Which record is each key's position: one sweep over a scan, in O(n log n).

use std::collections::BinaryHeap;

use braidstream_core::rows::{Bookmark, ConsumerStage, Holder, Scan, ShareState, StreamState};
use braidstream_core::{Bytes, Generation, KeyRange, Position, Timestamp};

/// The key space as one scan saw it.
#[derive(Clone, Debug)]
pub struct Survey<'a> {
    /// Sorted by start.
    records: Vec<Record<'a>>,
    /// They tile the key space.
    stretches: Vec<Stretch<'a>>,
}

/// A StreamPartition row, a share, or a seed of the start record.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The keys that it holds.
    pub range: &'a KeyRange,
    /// Its generation.
    pub generation: Generation,
    /// For a share, the child in whose row it is.
    pub child: Option<&'a KeyRange>,
    /// Its state.
    pub standing: Standing<'a>,
    // Copies of what the sweep asks for. A large scan does not fit the CPU's caches, and following
    // the references above would be most of the work.
    start: &'a [u8],
    end: Option<&'a [u8]>,
    watermark: Option<Timestamp>,
}

impl<'a> Record<'a> {
    fn new(range: &'a KeyRange, generation: Generation, standing: Standing<'a>) -> Self {
        let (start, end) = (&range.start()[..], range.end().key().map(|key| &key[..]));
        Self {
            range,
            generation,
            child: None,
            standing,
            start,
            end,
            watermark: standing.watermark(),
        }
    }
}

/// The state of a [`Record`], whatever its kind.
#[derive(Clone, Copy, Debug)]
pub enum Standing<'a> {
    /// A StreamPartition row that is read, or free to be.
    Held(Holder, &'a Position),
    /// A share that waits.
    Parked(&'a Bookmark),
    /// Its position, with this watermark, is on its way elsewhere.
    Leaving(Timestamp),
    /// A tombstone.
    Gone,
}

/// Adjacent keys whose highest generation is in one record, or in none.
#[derive(Clone, Copy, Debug)]
struct Stretch<'a> {
    start: &'a [u8],
    end: Option<&'a [u8]>,
    record: Option<usize>,
    /// Whether these are all of the record's keys.
    whole: bool,
}

impl Standing<'_> {
    /// The record's watermark; `None` for a tombstone.
    pub fn watermark(&self) -> Option<Timestamp> {
        match self {
            Self::Held(_, position) => Some(position.watermark),
            Self::Parked(bookmark) => Some(bookmark.watermark),
            Self::Leaving(watermark) => Some(*watermark),
            Self::Gone => None,
        }
    }
}

impl<'a> Survey<'a> {
    /// Finds, for every key, the record with the highest generation.
    pub fn of(scan: &'a Scan) -> Self {
        let mut records = records_of(scan);
        records.sort_by_key(|record| record.start);
        let stretches = sweep(&records);
        Self { records, stretches }
    }

    /// Every record, tombstones and stale ones included, sorted by start.
    pub fn records(&self) -> &[Record<'a>] {
        &self.records
    }

    /// The records that have the highest generation for all of their keys, in key order.
    pub fn current(&self) -> impl Iterator<Item = &Record<'a>> {
        self.stretches.iter().filter(|it| it.whole).filter_map(|it| self.record_of(it))
    }

    /// The records that have the highest generation for none of their keys.
    pub fn superseded(&self) -> impl Iterator<Item = &Record<'a>> {
        let mut on_top = vec![false; self.records.len()];
        for index in self.stretches.iter().filter_map(|stretch| stretch.record) {
            on_top[index] = true;
        }
        self.records.iter().zip(on_top).filter(|(_, on_top)| !on_top).map(|(record, _)| record)
    }

    /// The widest ranges whose position is not in a held StreamPartition row, in key order.
    pub fn gaps(&self) -> Vec<KeyRange> {
        let is_held = |stretch: &Stretch| matches!(self.standing_of(stretch), Standing::Held(..));
        let runs = self.stretches.split(is_held);
        runs.filter_map(range_of).collect()
    }

    /// The keys for which the scan saw no position, in key order, each with the generation of its
    /// tombstone if it has one. One scan may simply have missed a position that was moving.
    pub fn unaccounted(&self) -> Vec<(KeyRange, Option<Generation>)> {
        let gone =
            self.stretches.iter().filter(|it| matches!(self.standing_of(it), Standing::Gone));
        gone.filter_map(|it| Some((range_of(&[*it])?, self.record_of(it).map(|it| it.generation))))
            .collect()
    }

    /// The lowest watermark of any key, if the scan saw a position for every key.
    pub fn watermark(&self) -> Option<Timestamp> {
        // `None` is less than any time, so one missing key hides the minimum.
        self.stretches.iter().map(|stretch| self.record_of(stretch)?.watermark).min()?
    }

    /// The record with the highest generation for the first key of `range`.
    pub(crate) fn at_start_of(&self, range: &KeyRange) -> Option<&Record<'a>> {
        let after = self.stretches.partition_point(|it| it.start <= &range.start()[..]);
        self.record_of(&self.stretches[after - 1])
    }

    fn record_of(&self, stretch: &Stretch) -> Option<&Record<'a>> {
        stretch.record.map(|index| &self.records[index])
    }

    fn standing_of(&self, stretch: &Stretch) -> Standing<'a> {
        self.record_of(stretch).map_or(Standing::Gone, |record| record.standing)
    }
}

fn records_of(scan: &Scan) -> Vec<Record<'_>> {
    let mut records = Vec::with_capacity(scan.streams.len() + scan.new_partitions.len());
    if let Some(consumer) = &scan.consumer
        && let ConsumerStage::Starting(seeds) = &consumer.stage
    {
        records.extend(seeds.iter().map(|seed| {
            Record::new(
                &seed.range,
                consumer.generation,
                Standing::Leaving(seed.position.watermark),
            )
        }));
    }
    records.extend(scan.streams.iter().map(|(range, row)| {
        let standing = match &row.state {
            StreamState::Held { holder, position } => Standing::Held(*holder, position),
            StreamState::Leaving { watermark, .. } => Standing::Leaving(*watermark),
            StreamState::Gone => Standing::Gone,
        };
        Record::new(range, row.generation, standing)
    }));
    for (child, row) in &scan.new_partitions {
        records.extend(row.shares.iter().map(|(range, share)| {
            let standing = match &share.state {
                ShareState::Parked(bookmark) => Standing::Parked(bookmark),
                ShareState::Leaving { bookmark, .. } => Standing::Leaving(bookmark.watermark),
                ShareState::Gone => Standing::Gone,
            };
            Record { child: Some(child), ..Record::new(range, share.generation, standing) }
        }));
    }
    records
}

/// The keys of adjacent stretches. They are copied, so that a gap keeps no scan's memory alive.
fn range_of(run: &[Stretch]) -> Option<KeyRange> {
    let (start, end) = (run.first()?.start, run.last()?.end.unwrap_or_default());
    KeyRange::new(Bytes::copy_from_slice(start), Bytes::copy_from_slice(end)).ok()
}

/// Walks the key space from left to right, with the records that have begun in a heap by
/// generation. One that has ended is dropped when it comes to the top.
fn sweep<'a>(records: &[Record<'a>]) -> Vec<Stretch<'a>> {
    let mut stretches: Vec<Stretch> = Vec::with_capacity(records.len() + 1);
    let mut begun = BinaryHeap::<(Generation, usize)>::new();
    let mut ahead = records.iter().enumerate().peekable();
    let mut next_key = Some(&[][..]);
    while let Some(start) = next_key {
        while begun.peek().is_some_and(|&(_, top)| records[top].end.is_some_and(|end| end <= start))
        {
            begun.pop();
        }
        while let Some((index, record)) = ahead.next_if(|(_, it)| it.start <= start) {
            begun.push((record.generation, index));
        }
        let record = begun.peek().map(|&(_, top)| top);
        let top = record.map(|top| &records[top]);
        let next_begins = ahead.peek().map(|(_, record)| record.start);
        let end = top.and_then(|top| top.end).into_iter().chain(next_begins).min();

        let start = stretches.pop_if(|last| last.record == record).map_or(start, |last| last.start);
        let whole = top.is_some_and(|top| (top.start, top.end) == (start, end));
        stretches.push(Stretch { start, end, record, whole });
        next_key = end;
    }
    stretches
}
