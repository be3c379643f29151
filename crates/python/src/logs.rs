//! A consumer's log lines, which wait here until Python has time for them.

use std::fmt::{self, Write};

use pyo3::prelude::*;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::watched::Watched;

const MOST_LINES: usize = 10_000;

/// One of `logging`'s levels, and the text.
type Line = (u8, String);

#[pyclass(frozen, module = "braidstream._native")]
#[derive(Clone, Debug, Default)]
pub(crate) struct Logs(Watched<Queue>);

#[derive(Debug, Default)]
struct Queue {
    lines: Vec<Line>,
    dropped: usize,
    is_over: bool,
}

impl Logs {
    pub(crate) fn end(&self) {
        self.0.update(|queue| queue.is_over = true);
    }
}

#[pymethods]
impl Logs {
    /// The lines so far, after a short wait if there are none. `None` after the last.
    fn take(&self, py: Python<'_>) -> Option<Vec<Line>> {
        self.0.wait(py, |queue| queue.is_over || !queue.lines.is_empty());
        self.0.with(|queue| {
            let mut lines = std::mem::take(&mut queue.lines);
            if let dropped @ 1.. = std::mem::take(&mut queue.dropped) {
                let text = format!("{dropped} log lines were dropped while Python was busy");
                lines.push((level(Level::WARN), text));
            }
            (!queue.is_over || !lines.is_empty()).then_some(lines)
        })
    }
}

impl Subscriber for Logs {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
            && *metadata.level() <= Level::DEBUG
            && metadata.target().starts_with("braidstream")
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        self.0.update(|queue| match queue.lines.len() {
            ..MOST_LINES => queue.lines.push((level(*event.metadata().level()), text)),
            _ => queue.dropped += 1,
        });
    }

    // No span is enabled.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

fn level(level: Level) -> u8 {
    match level {
        Level::ERROR => 40,
        Level::WARN => 30,
        Level::INFO => 20,
        _ => 10,
    }
}
