//! The library's status, as the classes of `_status.py`.

use braidstream::status::Status;
use braidstream::{KeyRange, Timestamp};
use pyo3::prelude::*;

pub(crate) fn to_python(py: Python<'_>, status: Status) -> PyResult<Bound<'_, PyAny>> {
    let (classes, times) = (py.import("braidstream._status")?, py.import("braidstream._values")?);
    let time = |time: Timestamp| times.call_method1("from_micros", (time.as_micros(),));
    let range = |range| key_range(py, range);

    let workers = each(&status.workers, |it| {
        classes.call_method1("Worker", (it.id.to_string(), &it.label, it.lease))
    })?;
    let partitions = each(&status.partitions, |it| {
        let (owner, finished) = (it.owner.map(|id| id.to_string()), it.finished.map(time));
        let watermark = time(it.watermark)?;
        let fields = (range(&it.range)?, it.generation.0, owner, watermark, finished.transpose()?);
        classes.call_method1("Partition", fields)
    })?;
    let parked = each(&status.parked, |it| {
        let fields = (range(&it.range)?, range(&it.child)?, time(it.watermark)?);
        classes.call_method1("ParkedShare", fields)
    })?;
    let stalls = each(&status.stalls, |it| {
        classes.call_method1("Stall", (range(&it.range)?, it.waits_for.name(), time(it.since)?))
    })?;
    let backfill = status.backfill.as_ref().map(|it| {
        classes.call_method1("BackfillProgress", (it.ranges_left, it.fraction, it.time_left))
    });
    let fields = (
        &status.source,
        &status.destination,
        time(status.watermark)?,
        workers,
        partitions,
        parked,
        each(&status.gaps, range)?,
        stalls,
        status.unlisted_stalls,
        backfill.transpose()?,
    );
    classes.call_method1("Status", fields)
}

pub(crate) fn key_range<'py>(py: Python<'py>, range: &KeyRange) -> PyResult<Bound<'py, PyAny>> {
    let bounds = (&range.start()[..], range.end().key().map(|key| &key[..]));
    py.import("braidstream._status")?.call_method1("KeyRange", bounds)
}

fn each<'a, T, U>(items: &'a [T], convert: impl Fn(&'a T) -> PyResult<U>) -> PyResult<Vec<U>> {
    items.iter().map(convert).collect()
}
