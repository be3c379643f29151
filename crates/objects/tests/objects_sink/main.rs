//! The sink by itself: its files, its markers, and a bucket that misbehaves.

mod bucket;
mod files;
mod markers;
mod troubles;

use std::path::Path;

use braidstream::sinks::JsonEncoder;
use braidstream::{Batch, Change, Generation, KeyRange, Mutation, Partition, Timestamp};
use braidstream_objects::{Format, Location, Objects};

/// So many hours after the start of 1 March 2026.
fn at(hours: f64) -> Timestamp {
    Timestamp::from_micros(1_772_323_200_000_000 + (hours * 3.6e9) as i64)
}

fn change(key: &'static str, hours: f64) -> Change {
    Change::new(key, at(hours), vec![Mutation::DeleteFromRow])
}

fn batch(generation: u64, changes: impl IntoIterator<Item = Change>) -> Batch {
    let partition = Partition { range: KeyRange::ALL, generation: Generation(generation) };
    let mut batch = Batch::default();
    batch.push(partition, changes.into_iter().collect());
    batch
}

fn json() -> Format {
    Format::json_lines(JsonEncoder::default())
}

fn sink_in(folder: &Path, format: Format) -> Objects {
    Objects::new(&Location::open(folder.to_str().unwrap()).unwrap(), format).unwrap()
}

/// Every file below `folder`, in order.
fn names(folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        match entry.path().is_dir() {
            true => found.extend(names(&entry.path()).iter().map(|it| format!("{name}/{it}"))),
            false => found.push(name),
        }
    }
    found.sort();
    found
}
