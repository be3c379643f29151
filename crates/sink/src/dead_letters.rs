//! A place for the lines that a server will not take.

use std::io;
use std::path::Path;

use super::line::Line;
use super::{JsonEncoder, JsonLines};
use crate::SinkError;

pub(super) const DEAD_LETTERS: &str = "braidstream_dead_letters_total";

/// A file for the lines that a destination refuses, as too large or as wrong.
///
/// Each is appended as it would have been sent, and synced before its batch is acknowledged.
#[derive(Debug)]
pub struct DeadLetters(JsonLines);

impl DeadLetters {
    /// Appends to the file at `path`, and creates it if need be. Workers may share it.
    pub fn append(path: impl AsRef<Path>) -> io::Result<Self> {
        JsonLines::append(path, JsonEncoder::default()).map(Self)
    }

    #[doc(hidden)]
    pub async fn keep(&self, line: &Line, refusal: &str) -> Result<(), SinkError> {
        let path = crate::Sink::destination(&self.0);
        let written = self.0.write_lines(line.text.clone()).await;
        written.map_err(|error| format!("{refusal}, and {path} cannot take it: {error}"))?;
        metrics::counter!(DEAD_LETTERS).increment(1);
        tracing::warn!("{refusal}; it is in {path}");
        Ok(())
    }
}

/// Puts a line that `place` refused among the dead letters, or fails if there are none.
pub async fn too_large(
    line: &Line,
    place: &str,
    remedy: &str,
    dead_letters: Option<&DeadLetters>,
) -> Result<(), SinkError> {
    let (change, size) = (name(line), line.text.len() - 1);
    let refusal = format!("{change} is too large for {place}, at {size} bytes of JSON");
    set_aside(line, &refusal, &format!("raise {remedy}"), dead_letters).await
}

/// Puts a line among the dead letters, or fails with `refusal` and `remedy` if there are none.
pub async fn set_aside(
    line: &Line,
    refusal: &str,
    remedy: &str,
    dead_letters: Option<&DeadLetters>,
) -> Result<(), SinkError> {
    match dead_letters {
        Some(file) => file.keep(line, refusal).await,
        None => Err(format!("{refusal}; {remedy}, or keep dead letters").into()),
    }
}

/// Words for the change that a line comes from.
pub fn name(line: &Line) -> String {
    format!("a change to row \"{}\"", printable(&line.row_key))
}

fn printable(key: &[u8]) -> String {
    let piece = |chunk: std::str::Utf8Chunk<'_>| {
        format!("{}{}", chunk.valid().escape_debug(), chunk.invalid().escape_ascii())
    };
    key.utf8_chunks().map(piece).collect()
}

impl DeadLetters {
    /// Names a row of which nothing could be read.
    #[doc(hidden)]
    pub async fn unreadable_row(&self, key: &crate::Bytes) -> Result<(), SinkError> {
        let mut line = Vec::new();
        JsonEncoder::default().unreadable_row(key, &mut line)?;
        self.0.write_lines(line).await?;
        metrics::counter!(DEAD_LETTERS).increment(1);
        Ok(())
    }
}
