//! Which generations of a table are being read. Each compaction starts a new one.
//!
//! A reader holds a shared lock on a file that is named after its generation. The operating system
//! frees it when the reader ends, however that happens.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;

/// The reader must then check that the generation is still the newest: only those files stay.
pub(super) fn take(directory: &Path, generation: i64) -> io::Result<Option<File>> {
    let path = directory.join(generation.to_string());
    let create = |_| fs::create_dir_all(directory).and_then(|()| File::create(&path));
    match File::open(&path).or_else(create) {
        Ok(file) => file.lock_shared().map(|()| Some(file)),
        Err(e)
            if matches!(e.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) =>
        {
            tracing::warn!("the catalog is read-only, so a compaction can make this read fail");
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// The oldest generation that has a reader, or else the newest.
pub(super) fn oldest_in_use(directory: &Path, newest: i64) -> io::Result<i64> {
    let mut oldest = newest;
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let generation = entry.file_name().to_str().and_then(|name| name.parse().ok());
        let Some(generation) = generation.filter(|generation| *generation < newest) else {
            continue;
        };
        match File::open(entry.path())?.try_lock() {
            Ok(()) => fs::remove_file(entry.path())?,
            Err(TryLockError::WouldBlock) => oldest = oldest.min(generation),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Ok(oldest)
}
