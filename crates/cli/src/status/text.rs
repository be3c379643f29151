//! The status for people.

use braidstream::status::{BackfillProgress, HeldPartition, Status};
use braidstream::{KeyRange, Timestamp};

use crate::keyspace::{Axis, Pen, State, letter};
use crate::time::span;

const WIDEST_DRAWING: usize = 120;

pub(super) fn report(
    name: &str,
    status: &Status,
    now: Timestamp,
    width: usize,
    pen: Pen,
) -> Vec<String> {
    let number = |partition: &HeldPartition| {
        status.workers.iter().position(|worker| Some(worker.id) == partition.owner)
    };
    let lag = |watermark| span(now.since(watermark));
    let axis = Axis::fitting(status, width.saturating_sub(1).min(WIDEST_DRAWING));
    let field = |label: &str, text: &str| {
        // The store is shared, so its text must not get to steer this terminal.
        let text = text.replace(char::is_control, "\u{fffd}");
        format!("{} {text}", pen.dim(format!("{label:<11}")))
    };
    let mut lines = vec![
        field("consumer", name),
        field("source", &status.source),
        field("destination", &status.destination),
        field("watermark", &format!("{}, {} behind", status.watermark, lag(status.watermark))),
    ];
    lines.extend(status.backfill.as_ref().map(|it| field("backfill", &describe_backfill(it))));
    lines.extend([String::new(), axis.draw(status, number, pen), String::new()]);

    if !status.stalls.is_empty() {
        lines.push(pen.bold(format!("{:<9}  {:<11}  KEYS", "STALLED", "WAITING FOR")));
        lines.extend(status.stalls.iter().map(|stall| {
            let age = pen.write(State::Gap.style(), format!("{:<9}", lag(stall.since)));
            format!("{age}  {:<11}  {}", stall.waits_for.to_string(), stall.range)
        }));
        let more = status.unlisted_stalls;
        lines.extend((more > 0).then(|| format!("and {more} more ranges")));
        lines.push(String::new());
    }

    if status.exactly_once && status.has_crashed {
        let unsettled =
            "These workers have crashed, and may have committed beyond the positions below.";
        lines
            .extend([unsettled, "The next worker goes on from their receipts."].map(str::to_owned));
    }
    lines.push(match status.workers.is_empty() {
        true => "No worker is running.".to_owned(),
        false => pen.bold(format!("{:<18}  {:>10}  {:>7}  HOST", "WORKER", "PARTITIONS", "LEASE")),
    });
    for (number, worker) in status.workers.iter().enumerate() {
        let held = status.partitions.iter().filter(|it| it.owner == Some(worker.id)).count();
        let name = pen.write(State::Read(number).style(), letter(number));
        let (id, lease, host) = (worker.id, span(worker.lease), worker.label.escape_debug());
        lines.push(format!("{name} {id}  {held:>10}  {lease:>7}  {host}"));
    }

    let row = |range: &KeyRange, state: State, lag: &str, note: &str| {
        let word = match state {
            State::Read(worker) => &format!("read by {}", letter(worker)),
            State::Finished => "finished",
            State::Free => "no reader",
            State::Gap => "gap",
            State::Parked => "parked",
        };
        let word = pen.write(state.style(), format!("{word:<9}"));
        (range.clone(), format!("{word}  {lag:>7}  {range}{note}"))
    };
    let gaps = status.gaps.iter().map(|gap| row(gap, State::Gap, "", ""));
    let held = status.partitions.iter();
    let held = held.map(|it| row(&it.range, State::of(it, number(it)), &lag(it.watermark), ""));
    let parked = status.parked.iter().map(|it| {
        row(&it.range, State::Parked, &lag(it.watermark), &format!(", waiting for {}", it.child))
    });
    let mut rows: Vec<_> = gaps.chain(held).chain(parked).collect();
    rows.sort_by(|(a, _), (b, _)| a.start().cmp(b.start()));
    lines.extend([String::new(), pen.bold(format!("{:<9}  {:>7}  KEYS", "STATE", "LAG"))]);
    lines.extend(rows.into_iter().map(|(_, line)| line));
    lines
}

pub(crate) fn describe_backfill(progress: &BackfillProgress) -> String {
    let BackfillProgress { ranges_left, fraction, time_left, .. } = progress;
    let parts = [
        fraction.map(|done| format!("{:.0}% scanned", (done * 100.0).floor())),
        Some(format!("{ranges_left} range{} to go", if *ranges_left == 1 { "" } else { "s" })),
        time_left.map(|left| format!("about {} left", span(left))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}
