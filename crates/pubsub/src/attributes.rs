//! What a subscription can filter on, as the encoded `attributes` of a `PubsubMessage`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use braidstream_sink::kit::type_name;
use braidstream_sink::{Change, Generation, SinkError};
use jiff::fmt::temporal::DateTimePrinter;

use crate::wire;

const LONGEST_VALUE: usize = 1024;

/// Those of one change. Its buffers serve the next.
#[derive(Debug, Default)]
pub(crate) struct Attributes {
    encoded: Vec<u8>,
    time: String,
}

impl Attributes {
    pub(crate) fn describe(
        &mut self,
        change: &Change,
        generation: Generation,
    ) -> Result<(), SinkError> {
        self.encoded.clear();
        // A key is never cut short, since a filter would take it for another row's.
        match str::from_utf8(&change.row_key) {
            Ok(text) if text.len() <= LONGEST_VALUE => add(&mut self.encoded, "row_key", text),
            Err(_) if change.row_key.len() <= LONGEST_VALUE / 4 * 3 => {
                add(&mut self.encoded, "row_key_base64", &STANDARD.encode(&change.row_key));
            }
            _ => {}
        }

        let nanos = change.commit_timestamp.as_nanos();
        let printer =
            DateTimePrinter::new().precision(Some(if nanos % 1_000 == 0 { 6 } else { 9 }));
        self.time.clear();
        printer
            .print_timestamp(&jiff::Timestamp::from_nanosecond(nanos.into())?, &mut self.time)?;
        add(&mut self.encoded, "commit_timestamp", &self.time);

        add(&mut self.encoded, "type", type_name(change.kind)?);
        add(&mut self.encoded, "generation", itoa::Buffer::new().format(generation.0));
        Ok(())
    }

    pub(crate) fn encoded(&self) -> &[u8] {
        &self.encoded
    }

    /// Lends them to `borrower` with one more.
    pub(crate) fn with<T>(
        &mut self,
        name: &str,
        value: &str,
        borrower: impl FnOnce(&[u8]) -> T,
    ) -> T {
        let length = self.encoded.len();
        add(&mut self.encoded, name, value);
        let outcome = borrower(&self.encoded);
        self.encoded.truncate(length);
        outcome
    }
}

fn add(out: &mut Vec<u8>, name: &str, value: &str) {
    wire::head(out, 2, wire::size(name.len()) + wire::size(value.len()));
    wire::bytes(out, 1, name.as_bytes());
    wire::bytes(out, 2, value.as_bytes());
}
