//! Opens a place for files as an [`ObjectStore`] and a prefix in it. Start at [`Location`].
//!
//! | Location | Feature | Settings |
//! |---|---|---|
//! | a directory, or `file:///PATH` | | none; every write is flushed to disk |
//! | `s3://BUCKET/PREFIX` | `s3` | the `AWS_*` variables, such as `AWS_ENDPOINT` |
//! | `gs://BUCKET/PREFIX` | `gcs` | Application Default Credentials, and the `GOOGLE_*` variables |
//! | `hdfs://NAMENODE:PORT/PATH` | `hdfs` | `HADOOP_CONF_DIR`, `HADOOP_USER_NAME` |
//!
//! ```
//! use braidstream_files::Location;
//! use braidstream_files::object_store::ObjectStoreExt;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! let files = Location::open(&directory.path().to_string_lossy())?;
//! let path = files.path("notes/today.txt")?;
//! files.store().put(&path, "hello".into()).await?;
//! assert!(files.url_of(&path).ends_with("/notes/today.txt"));
//! # Ok(()) }
//! ```

mod address;
#[cfg(feature = "gcs")]
mod google;
mod stores;

use std::fmt;
use std::sync::Arc;

/// The storage library whose types appear in this crate's API.
pub use object_store;
use object_store::ObjectStore;
use object_store::path::Path;

use address::Address;
use stores::Retries;

/// A location that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text names no location that this build can open.
    #[error("cannot use {location:?} for files: {reason}")]
    #[non_exhaustive]
    Invalid {
        /// The text, without any credentials.
        location: String,
        /// What is wrong with it.
        reason: String,
    },
    /// The store's settings are wrong or incomplete.
    #[error("cannot open {location}")]
    #[non_exhaustive]
    Open {
        /// The location.
        location: String,
        /// The store's error.
        source: object_store::Error,
    },
}

/// A directory in a file system or bucket. Clones share their connections.
///
/// `Display` gives its absolute URL.
#[derive(Clone)]
pub struct Location {
    store: Arc<dyn ObjectStore>,
    address: Address,
    settings: stores::Settings,
    retries: Retries,
}

impl Location {
    /// Opens a location with the settings in the environment. It need not exist yet.
    ///
    /// Nothing is sent until the store is used. If S3 or Google Cloud Storage is given no keys,
    /// its first request asks the machine's metadata service for them.
    pub fn open(location: &str) -> Result<Self, Error> {
        Self::at(Address::parse(location)?, None, Retries::ByStore)
    }

    /// Opens a location with these settings in place of the `AWS_*` or `GOOGLE_*` variables.
    ///
    /// Settings have the names of those variables. For HDFS they are Hadoop properties.
    pub fn open_with(location: &str, settings: &[(&str, &str)]) -> Result<Self, Error> {
        let settings = settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        Self::at(Address::parse(location)?, Some(settings.collect()), Retries::ByStore)
    }

    /// Opens what a stored URL or absolute path names, with this location's settings.
    ///
    /// Nothing in it is percent-decoded. In the same bucket or file system, connections are shared.
    pub fn follow(&self, url: &str) -> Result<Self, Error> {
        let address = Address::parse_literal(url)?;
        if address.is_beside(&self.address) {
            return Ok(Self { address, ..self.clone() });
        }
        Self::at(address, self.settings.clone(), self.retries)
    }

    /// The same location, for a caller that times its requests and tries them again itself.
    ///
    /// S3 and Google Cloud Storage then get one attempt, which may take up to a day.
    pub fn without_retries(&self) -> Result<Self, Error> {
        Self::at(self.address.clone(), self.settings.clone(), Retries::ByCaller)
    }

    fn at(address: Address, settings: stores::Settings, retries: Retries) -> Result<Self, Error> {
        Ok(Self { store: stores::open(&address, &settings, retries)?, address, settings, retries })
    }

    /// The whole bucket or file system. Paths in it start with [`prefix`](Self::prefix).
    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store
    }

    /// Where this location is within [`store`](Self::store).
    pub fn prefix(&self) -> &Path {
        &self.address.path
    }

    /// The path in the store of `relative`, whose parts are separated by `/` and taken literally.
    ///
    /// # Errors
    ///
    /// If a part is empty, `.` or `..`, or holds a control character.
    pub fn path(&self, relative: &str) -> Result<Path, Error> {
        let parsed = Path::parse(relative).map_err(|error| address::invalid(relative, error))?;
        Ok(self.prefix().parts().chain(parsed.parts()).collect())
    }

    /// The absolute URL of a path in the store. As in Hadoop, nothing in it is percent-encoded.
    pub fn url_of(&self, path: &Path) -> String {
        self.address.url_of(path)
    }

    /// The path in the store that a URL names, or `None` if it is in another bucket or file system.
    pub fn path_of(&self, url: &str) -> Option<Path> {
        let other = Address::parse_literal(url).ok()?;
        other.is_beside(&self.address).then_some(other.path)
    }

    /// The directory on this machine, if the location is one.
    pub fn local_directory(&self) -> Option<std::path::PathBuf> {
        self.address.local_directory()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url_of(self.prefix()))
    }
}

// A store's own `Debug` may show its credentials.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Location({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_leads_back_to_its_path() {
        let files = Location::open("/no such/100%20 #1/é").unwrap();
        let path = files.path("day=a%2Fb/x?.json").unwrap();
        assert_eq!(files.url_of(&path), "file:///no such/100%20 #1/é/day=a%2Fb/x?.json");
        assert_eq!(files.path_of(&files.url_of(&path)), Some(path));
        assert_eq!(files.path_of("file:/a/b"), Some(Path::from("a/b")));
        assert_eq!(files.path_of("s3://bucket/a/b"), None);
    }

    #[test]
    fn a_stored_url_is_followed_literally() {
        let files = Location::open("/data").unwrap();
        for url in ["/a%20b/c", "file:/a%20b/c", "file:///a%20b/c"] {
            assert_eq!(files.follow(url).unwrap().to_string(), "file:///a%20b/c");
        }
        assert!(files.follow("relative/c").is_err());
    }

    #[test]
    fn a_relative_path_cannot_leave_the_location() {
        assert!(Location::open("/data").unwrap().path("../etc").is_err());
    }
}
