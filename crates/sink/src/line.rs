//! A batch as separate lines, for the sinks that talk to a server.

use super::JsonEncoder;
use crate::{Batch, Bytes, Generation, SinkError};

/// One JSON line, with its newline.
#[derive(Clone, Debug)]
pub struct Line {
    /// The key of its change.
    pub row_key: Bytes,
    /// That of its partition.
    pub generation: Generation,
    /// The text.
    pub text: Bytes,
}

/// The lines that an encoder has written, each with its newline.
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || text.split_off(..=memchr::memchr(b'\n', text)?))
}

/// The lines of `batch`, in order.
pub fn encode(encoder: &mut JsonEncoder, batch: Batch) -> Result<Vec<Line>, SinkError> {
    let (mut text, mut places) = (Vec::new(), Vec::new());
    for (partition, changes) in batch.runs() {
        for change in changes {
            let mut start = text.len();
            encoder.encode(change, &mut text)?;
            for length in lines(&text[start..]).map(<[u8]>::len) {
                places.push((change.row_key.clone(), partition.generation, start..start + length));
                start += length;
            }
        }
    }
    let text = Bytes::from(text);
    let line = |(row_key, generation, span)| Line { row_key, generation, text: text.slice(span) };
    Ok(places.into_iter().map(line).collect())
}

/// Like [`encode`], with the keys and the tombstones of a format that has its own. A tombstone is an
/// empty line.
pub fn keyed(encoder: &mut JsonEncoder, batch: Batch) -> Result<Vec<Line>, SinkError> {
    #[cfg(feature = "columns")]
    if let Some(keys) = encoder.own_keys(&batch)? {
        let mut lines = Vec::new();
        for (line, (row_key, is_gone)) in encode(encoder, batch)?.into_iter().zip(keys) {
            let line = Line { row_key, ..line };
            let tombstone = is_gone.then(|| Line { text: "\n".into(), ..line.clone() });
            lines.extend([line].into_iter().chain(tombstone));
        }
        return Ok(lines);
    }
    encode(encoder, batch)
}
