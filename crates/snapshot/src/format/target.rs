//! The file that a node points to, and its checksum.

use super::FormatError;

/// The file with a node's latest value.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) snapshot_id: i64,
    pub(crate) url: &'a str,
    pub(super) checksum: Option<&'a str>,
}

impl<'a> Target<'a> {
    /// The same file in another place, if a checksum can show that it is the same.
    pub(crate) fn moved_to(self, url: &'a str) -> Option<Self> {
        (self.checksum.is_some() && url != self.url).then_some(Self { url, ..self })
    }

    pub(crate) fn verify(&self, contents: &[u8]) -> Result<(), FormatError> {
        let Some(expected) = self.checksum else { return Ok(()) };
        let actual = checksum(contents);
        if actual != expected {
            return Err(FormatError::Invalid(format!(
                "it was cut or changed: its checksum is {actual}, but its handle says {expected}"
            )));
        }
        Ok(())
    }
}

pub(super) fn checksum(contents: &[u8]) -> String {
    format!("crc32:{:08x}", crc32fast::hash(contents))
}
