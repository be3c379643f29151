//! Reading, writing, listing and deleting the files of a series.

use std::io;
use std::path::{Path as LocalPath, PathBuf};
use std::time::{Duration, SystemTime};

use braidstream_files::Location;
use braidstream_files::object_store::path::Path;
use braidstream_files::object_store::{self, ObjectStoreExt};
use futures::{StreamExt, TryStreamExt};

use crate::error::Cause;
use crate::format::node::file_name;
use crate::format::target::Target;
use crate::{Error, FormatError};

/// A file is held in memory whole.
pub(super) const MAX_FILE_BYTES: u64 = 1 << 30;
const PARALLEL_DELETES: usize = 16;

/// One directory below the store's location.
#[derive(Clone)]
pub(super) struct Directory {
    location: Location,
    path: Path,
    /// The object store hides a local file that a crash left half-written, and will not delete
    /// it. So local directories are listed and emptied directly.
    local: Option<PathBuf>,
}

pub(super) fn fresh_name(snapshot_id: i64) -> String {
    format!("snapshot-{snapshot_id}-{}.json", uuid::Uuid::new_v4().simple())
}

/// Whether this is a snapshot's file, or one on its way there: `NAME#1`, or `.NAME.tmp.1` in HDFS.
fn is_ours(name: &str) -> bool {
    let numbered = name.trim_end_matches(|character: char| character.is_ascii_digit());
    let staged =
        numbered.strip_suffix('#').or_else(|| numbered.strip_prefix('.')?.strip_suffix(".tmp."));
    let name = staged.unwrap_or(name);
    name.starts_with("snapshot-") && name.ends_with(".json") && !name.contains(['/', '\\'])
}

fn failed<E: Into<Cause>>(action: &'static str, url: &str) -> impl FnOnce(E) -> Error {
    move |source| Error::Files {
        action,
        url: url.to_owned(),
        source: without_echoes(&*source.into()).into(),
    }
}

/// The object store's errors repeat some of their causes in their messages, and leave others out.
fn without_echoes(error: &dyn std::error::Error) -> String {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    message
}

/// Reads the file wherever the handle says it is, which need not be below `location`.
async fn read(location: &Location, target: Target<'_>) -> Result<Vec<u8>, Error> {
    let url = target.url;
    let unreadable = |source| Error::Unreadable { place: url.to_owned(), source };
    let missing_or_failed = |error| match error {
        object_store::Error::NotFound { .. } => Error::Missing { url: url.to_owned() },
        other => failed("read", url)(other),
    };
    let file = location.follow(url)?;
    let response = file.store().get(file.prefix()).await.map_err(missing_or_failed)?;
    if response.meta.size > MAX_FILE_BYTES {
        return Err(unreadable(too_large()));
    }
    let contents = response.bytes().await.map_err(missing_or_failed)?;
    target.verify(&contents).map_err(unreadable)?;
    Ok(contents.into())
}

pub(super) fn too_large() -> FormatError {
    FormatError::invalid("it is larger than the limit of 1 GiB")
}

impl Directory {
    pub(super) fn new(location: &Location, relative: &str) -> Result<Self, Error> {
        let local = location.local_directory().map(|directory| directory.join(relative));
        Ok(Self { location: location.clone(), path: location.path(relative)?, local })
    }

    pub(super) fn url(&self) -> String {
        self.location.url_of(&self.path)
    }

    pub(super) fn url_of(&self, name: &str) -> String {
        format!("{}/{name}", self.url())
    }

    fn path_of(&self, name: &str) -> object_store::Result<Path> {
        Ok(Path::parse(format!("{}/{name}", self.path))?)
    }

    /// Reads a handle's file. If it is gone from where the handle says, it may have moved here.
    pub(super) async fn read(&self, target: Target<'_>) -> Result<Vec<u8>, Error> {
        let name = file_name(target.url);
        let here = self.url_of(name);
        let moved = target.moved_to(&here).filter(|_| is_ours(name));
        match (read(&self.location, target).await, moved) {
            (Err(missing @ Error::Missing { .. }), Some(moved)) => {
                match read(&self.location, moved).await {
                    Err(Error::Missing { .. }) => Err(missing),
                    outcome => outcome,
                }
            }
            (outcome, _) => outcome,
        }
    }

    /// Returns once the file is durable.
    pub(super) async fn write(&self, name: &str, contents: String) -> Result<(), Error> {
        let put = async { self.location.store().put(&self.path_of(name)?, contents.into()).await };
        put.await.map(drop).map_err(failed("write", &self.url_of(name)))
    }

    pub(super) async fn subdirectories(&self) -> Result<Vec<String>, Error> {
        let listing = self.location.store().list_with_delimiter(Some(&self.path)).await;
        let directories = listing.map_err(failed("list", &self.url()))?.common_prefixes;
        Ok(directories.iter().filter_map(Path::filename).map(str::to_owned).collect())
    }

    /// The names of our files that are at least `min_age` old.
    pub(super) async fn list(&self, min_age: Duration) -> Result<Vec<String>, Error> {
        let files = self.list_with_times().await.map_err(failed("list", &self.url()))?;
        // A file from the future, by a clock ahead of ours, has the age zero.
        let is_old = |written: &SystemTime| written.elapsed().unwrap_or_default() >= min_age;
        let files = files.into_iter().filter(|(name, written)| is_ours(name) && is_old(written));
        Ok(files.map(|(name, _)| name).collect())
    }

    async fn list_with_times(&self) -> Result<Vec<(String, SystemTime)>, Cause> {
        if let Some(directory) = self.local.clone() {
            return Ok(tokio::task::spawn_blocking(move || list_local(&directory)).await??);
        }
        let files = self.location.store().list_with_delimiter(Some(&self.path)).await?.objects;
        let named =
            files.iter().filter_map(|file| Some((file.location.filename()?, file.last_modified)));
        Ok(named.map(|(name, written)| (name.to_owned(), written.into())).collect())
    }

    /// Deletes those of `names` that are ours and are still here.
    pub(super) async fn delete(&self, mut names: Vec<String>) -> Result<(), Error> {
        names.retain(|name| is_ours(name));
        let delete = |name: String| async move {
            self.delete_one(&name).await.map_err(failed("delete", &self.url_of(&name)))
        };
        futures::stream::iter(names)
            .map(delete)
            .buffer_unordered(PARALLEL_DELETES)
            .try_collect()
            .await
    }

    async fn delete_one(&self, name: &str) -> Result<(), Cause> {
        if let Some(file) = self.local.as_ref().map(|directory| directory.join(name)) {
            if_present(tokio::task::spawn_blocking(|| std::fs::remove_file(file)).await?)?;
            return Ok(());
        }
        match self.location.store().delete(&self.path_of(name)?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

fn list_local(directory: &LocalPath) -> io::Result<Vec<(String, SystemTime)>> {
    let mut files = Vec::new();
    for entry in if_present(directory.read_dir())?.into_iter().flatten() {
        let entry = entry?;
        let metadata = if_present(entry.metadata())?.filter(|metadata| metadata.is_file());
        if let (Ok(name), Some(metadata)) = (entry.file_name().into_string(), metadata) {
            files.push((name, metadata.modified()?));
        }
    }
    Ok(files)
}

fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_snapshots_and_their_leftovers_are_ours() {
        let name = fresh_name(-5);
        for ours in [&name, &format!("{name}#12"), &format!(".{name}.tmp.1"), "snapshot-17.json"] {
            assert!(is_ours(ours), "{ours}");
        }
        for other in [
            "README",
            "0b6f.offsets",
            "snapshot-1.json.bak",
            "snapshot-1.json2",
            "snapshot-/../x.json",
        ] {
            assert!(!is_ours(other), "{other}");
        }
    }
}
