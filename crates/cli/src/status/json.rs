//! The status for programs. Scripts rely on these names.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use braidstream::status::{HeldPartition, ParkedShare, Stall, Status, Worker};
use braidstream::{KeyRange, Timestamp};
use serde_json::{Value, json};

pub(super) fn report(name: &str, status: &Status, now: Timestamp) -> Value {
    let lag = |watermark| now.since(watermark).as_millis() as f64 / 1000.0;
    let worker = |worker: &Worker| {
        json!({
            "id": worker.id.to_string(),
            "label": worker.label,
            "lease_seconds": worker.lease.as_secs_f64(),
        })
    };
    let partition = |partition: &HeldPartition| {
        let fields = json!({
            "generation": partition.generation.0,
            "owner": partition.owner.map(|id| id.to_string()),
            "finished": partition.finished.map(|end| end.to_string()),
            "watermark": partition.watermark.to_string(),
            "lag_seconds": lag(partition.watermark),
        });
        with_range(fields, &partition.range)
    };
    let share = |share: &ParkedShare| {
        let fields = json!({
            "child": with_range(json!({}), &share.child),
            "watermark": share.watermark.to_string(),
            "lag_seconds": lag(share.watermark),
        });
        with_range(fields, &share.range)
    };
    let stall = |stall: &Stall| {
        let fields = json!({
            "waits_for": stall.waits_for.name(),
            "since": stall.since.to_string(),
            "seconds": lag(stall.since),
        });
        with_range(fields, &stall.range)
    };
    json!({
        "name": name,
        "source": status.source,
        "destination": status.destination,
        "exactly_once": status.exactly_once,
        "unsettled": status.exactly_once && status.has_crashed,
        "backfill": status.backfill.as_ref().map(|it| json!({
            "ranges_left": it.ranges_left,
            "fraction": it.fraction,
            "seconds_left": it.time_left.map(|left| left.as_secs()),
        })),
        "watermark": status.watermark.to_string(),
        "lag_seconds": lag(status.watermark),
        "workers": Value::from_iter(status.workers.iter().map(worker)),
        "partitions": Value::from_iter(status.partitions.iter().map(partition)),
        "parked": Value::from_iter(status.parked.iter().map(share)),
        "gaps": Value::from_iter(status.gaps.iter().map(|gap| with_range(json!({}), gap))),
        "stalls": Value::from_iter(status.stalls.iter().map(stall)),
        "unlisted_stalls": status.unlisted_stalls,
    })
}

/// Adds `start` and `end`, as `tail` writes keys. An open end is null.
fn with_range(mut object: Value, range: &KeyRange) -> Value {
    for (field, key) in [("start", Some(range.start())), ("end", range.end().key())] {
        match key.map(|key| str::from_utf8(key).map_err(|_| key)).transpose() {
            Ok(text) => object[field] = text.into(),
            Err(bytes) => object[format!("{field}_base64")] = STANDARD.encode(bytes).into(),
        }
    }
    object
}
