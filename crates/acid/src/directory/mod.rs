//! Blocking access to a directory on a disk, in HDFS or in a bucket.

mod opened;

use std::ops::Range;
use std::sync::OnceLock;
use std::{fmt, io};

use braidstream_files::Location;
use braidstream_files::object_store::path::Path;
use braidstream_files::object_store::{self, MultipartUpload, ObjectMeta, ObjectStoreExt};
use bytes::{Bytes, BytesMut};
use futures::TryStreamExt;
pub(crate) use opened::Opened;
use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};

/// Above S3's least size for a part. Some stores want all parts but the last to be equal.
const PART_BYTES: usize = 16 << 20;

/// Runs a store's future on this thread. A runtime of our own drives its sockets and timers, so
/// that callers need none, and may have one.
fn wait<T, E>(place: impl fmt::Display, work: impl Future<Output = Result<T, E>>) -> Result<T>
where
    E: std::error::Error + Send + Sync + 'static,
{
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    let runtime = match RUNTIME.get() {
        Some(runtime) => runtime,
        None => {
            let built = Builder::new_multi_thread().worker_threads(1).enable_all().build();
            if let Err(spare) = RUNTIME.set(built.map_err(|error| Error::storage(&place, error))?) {
                spare.shutdown_background();
            }
            RUNTIME.wait()
        }
    };
    let _context = runtime.enter();
    futures::executor::block_on(tokio::task::coop::unconstrained(work))
        .map_err(|error| Error::storage(place, error))
}

#[derive(Clone, Debug)]
pub(crate) struct Directory {
    location: Location,
    path: Path,
}

impl Directory {
    /// Opens a directory or URL as a person writes it.
    pub(crate) fn open(text: &str) -> Result<Self> {
        let location = wait("the files", async { Location::open(text) })?;
        Ok(Self { path: location.prefix().clone(), location })
    }

    /// Opens a URL as Hadoop writes it, in which `%` stands for itself.
    pub(crate) fn open_hadoop(url: &str) -> Result<Self> {
        let local = url.strip_prefix("file://").or_else(|| url.strip_prefix("file:"));
        Self::open(local.filter(|path| path.starts_with('/')).unwrap_or(url))
    }

    /// Like `open_hadoop`, but shares this directory's connections if it can.
    pub(crate) fn resolve(&self, url: &str) -> Result<Self> {
        match self.location.path_of(url) {
            Some(path) => Ok(Self { location: self.location.clone(), path }),
            None => Self::open_hadoop(url),
        }
    }

    /// A directory within this one. The name is taken literally, and cannot lead upward.
    pub(crate) fn join(&self, relative: &str) -> Result<Self> {
        let below = Path::parse(relative).map_err(|error| Error::storage(self, error))?;
        let path = self.path.parts().chain(below.parts()).collect();
        Ok(Self { location: self.location.clone(), path })
    }

    pub(crate) fn local(&self) -> Option<std::path::PathBuf> {
        let root = self.location.local_directory()?;
        let below = self.path.prefix_match(self.location.prefix())?;
        Some(below.fold(root, |path, part| path.join(part.as_ref())))
    }

    /// The names of the directories directly within this one, and its own files, both sorted.
    pub(crate) fn list(&self) -> Result<(Vec<String>, Vec<File>)> {
        let (mut names, mut files) = match self.local() {
            Some(local) => self.list_local(&local).map_err(|error| Error::storage(self, error))?,
            None => {
                let all = wait(self, self.location.store().list_with_delimiter(Some(&self.path)))?;
                let names = all.common_prefixes.iter().filter_map(Path::filename);
                let files = all.objects.into_iter().map(|object| self.file(object));
                (names.map(str::to_owned).collect(), files.collect())
            }
        };
        names.sort();
        files.sort_by(|a, b| a.relative.cmp(&b.relative));
        Ok((names, files))
    }

    /// A merge lists every delta, and the store would pass each call to another thread.
    fn list_local(&self, local: &std::path::Path) -> io::Result<(Vec<String>, Vec<File>)> {
        let (mut names, mut files) = (Vec::new(), Vec::new());
        for entry in unless_missing(std::fs::read_dir(local))?.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name().into_string();
            let name = name.map_err(|name| io::Error::other(format!("{name:?} is not UTF-8")))?;
            // The store writes a file under such a name until it is whole.
            let is_staged = name.rsplit_once('#').is_some_and(|(_, n)| n.parse::<u64>().is_ok());
            if entry.file_type()?.is_dir() {
                names.push(name);
                continue;
            }
            match unless_missing(std::fs::metadata(entry.path()))? {
                Some(linked) if linked.is_dir() => names.push(name),
                Some(found) if !is_staged => {
                    let place = self.join(&name).map_err(io::Error::other)?;
                    files.push(File { place, relative: name, size: found.len() });
                }
                _ => {}
            }
        }
        Ok((names, files))
    }

    /// The files at any depth, sorted by path.
    pub(crate) fn files(&self) -> Result<Vec<File>> {
        if self.local().is_some()
            && let (below, files) = self.list()?
            && below.is_empty()
        {
            return Ok(files);
        }
        let listing = async { self.location.store().list(Some(&self.path)).try_collect().await };
        let mut objects: Vec<ObjectMeta> = wait(self, listing)?;
        objects.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(objects.into_iter().map(|object| self.file(object)).collect())
    }

    fn file(&self, object: ObjectMeta) -> File {
        File {
            relative: object.location.as_ref()[self.path.as_ref().len()..].trim_matches('/').into(),
            place: Self { location: self.location.clone(), path: object.location },
            size: object.size,
        }
    }

    /// Writes a small file.
    pub(crate) fn put(&self, name: &str, text: &str) -> Result<()> {
        let mut upload = self.create(name)?;
        upload.write(text.as_bytes())?;
        upload.finish()
    }

    /// Starts a file, which appears when it is finished.
    pub(crate) fn create(&self, name: &str) -> Result<Upload> {
        Ok(Upload { place: self.join(name)?, buffer: BytesMut::new(), parts: None })
    }

    /// Removes the directory with all that is in it.
    pub(crate) fn remove(&self) -> Result<()> {
        if let Some(local) = self.local() {
            let removed = unless_missing(std::fs::remove_dir_all(local));
            return removed.map(drop).map_err(|error| Error::storage(self, error));
        }
        let store = self.location.store();
        self.files()?.iter().try_for_each(|file| wait(file, store.delete(&file.place.path)))?;
        // HDFS has directories, and keeps them when they are empty. A bucket has nothing to delete.
        let _ = wait(self, store.delete(&self.path));
        Ok(())
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl fmt::Display for Directory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.location.url_of(&self.path))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct File {
    place: Directory,
    /// The path below the directory that was listed.
    pub(crate) relative: String,
    pub(crate) size: u64,
}

impl File {
    pub(crate) fn name(&self) -> &str {
        self.place.path.filename().unwrap_or_default()
    }

    fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start > range.end || range.end > self.size {
            return Err(Error::unreadable(self, "it is damaged: an offset points beyond its end"));
        }
        Ok(())
    }

    pub(crate) fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.check(&range)?;
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        wait(self, self.place.location.store().get_range(&self.place.path, range))
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.fmt(f)
    }
}

pub(crate) struct Upload {
    place: Directory,
    buffer: BytesMut,
    parts: Option<Box<dyn MultipartUpload>>,
}

impl Upload {
    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let Self { place, buffer, parts } = self;
        buffer.extend_from_slice(bytes);
        if buffer.len() < PART_BYTES {
            return Ok(());
        }
        wait(&*place, async {
            let parts = match parts {
                Some(parts) => parts,
                None => parts.insert(place.location.store().put_multipart(&place.path).await?),
            };
            while buffer.len() >= PART_BYTES {
                parts.put_part(buffer.split_to(PART_BYTES).freeze().into()).await?;
            }
            Ok::<_, object_store::Error>(())
        })
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        let Self { place, buffer, parts } = &mut self;
        let rest = buffer.split().freeze();
        wait(&*place, async {
            let Some(parts) = parts else {
                return place.location.store().put(&place.path, rest.into()).await;
            };
            if !rest.is_empty() {
                parts.put_part(rest.into()).await?;
            }
            parts.complete().await
        })?;
        self.parts = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        // A bucket keeps, and bills for, the parts of an upload that is neither ended nor aborted.
        if let Some(mut parts) = self.parts.take() {
            let _ = wait(&self.place, async move { parts.abort().await });
        }
    }
}
