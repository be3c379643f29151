//! An encoder's lines of JSON, each with its place in its key's order.

use braidstream::SinkError;
use braidstream::sinks::{JsonEncoder, kit};

use super::{GENERATION, Numbered, SEQUENCE};

pub(super) fn encode(
    mut encoder: JsonEncoder,
    changes: &[Numbered<'_>],
) -> Result<Vec<u8>, SinkError> {
    let (mut file, mut lines) = (Vec::new(), Vec::new());
    for numbered in changes {
        lines.clear();
        encoder.encode(numbered.change, &mut lines)?;
        for (line, sequence) in kit::lines(&lines).zip(numbered.sequence..) {
            // Every line is an object with a member, and ends in `}` and a newline.
            file.extend_from_slice(&line[..line.len() - 2]);
            close(&mut file, numbered.generation, sequence);
        }
    }
    Ok(file)
}

/// Ends the object and the line.
pub(super) fn close(out: &mut Vec<u8>, generation: i64, sequence: i64) {
    number(out, GENERATION, generation);
    number(out, SEQUENCE, sequence);
    out.extend_from_slice(b"}\n");
}

/// A member that is not its object's first.
pub(super) fn number(out: &mut Vec<u8>, name: &str, value: i64) {
    for part in [",\"", name, "\":", itoa::Buffer::new().format(value)] {
        out.extend_from_slice(part.as_bytes());
    }
}
