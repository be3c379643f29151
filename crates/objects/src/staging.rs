//! Where a local file lies until it is whole.
//!
//! The object store would write `NAME#1` beside `NAME`, where Spark and pyarrow would read it. They
//! pass over names that begin with `_` or a dot, and no glob for an extension matches these.

use std::io;
use std::path::Path;
use std::time::Duration;

const FOLDER: &str = "_staging";
/// A worker that was only paused for this long finds its file gone, and writes it again.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub(crate) fn name() -> io::Result<String> {
    let random = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{FOLDER}/.{random:016x}.tmp"))
}

/// Removes abandoned files. One that stays costs only room, so no failure matters.
pub(crate) fn sweep(root: &Path) {
    for file in root.join(FOLDER).read_dir().into_iter().flatten().flatten() {
        let age =
            file.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
        if age > Some(ABANDONED_AFTER) {
            let _ = std::fs::remove_file(file.path());
        }
    }
}

/// Fails as creating or filling `root` would, and leaves nothing behind.
pub(crate) fn probe(root: &Path) -> io::Result<()> {
    tempfile::tempfile_in(root.ancestors().find(|it| it.exists()).unwrap_or(root)).map(drop)
}
