//! The bucket or folder: requests that are tried again until they succeed or are refused.

use std::fmt;
use std::time::Duration;

use braidstream::sinks::kit::Backoff;
use braidstream::{Bytes, Lease, SinkError};
use braidstream_files::object_store::path::Path;
use braidstream_files::object_store::{self, ObjectStoreExt, PutMode, PutPayload};

use crate::trouble::{Access, Trouble};
use crate::{Error, Location, staging};

/// How often the time for a request doubles.
const MOST_DOUBLINGS: u32 = 4;

#[derive(Clone, Debug)]
pub(crate) struct Place {
    location: Location,
    pub(crate) timeout: Duration,
}

impl Place {
    pub(crate) fn new(location: &Location) -> Result<Self, Error> {
        if location.to_string().starts_with("hdfs:") {
            return Err(Error::Invalid(format!("{location} is neither a bucket nor a folder")));
        }
        Ok(Self { location: location.without_retries()?, timeout: Duration::from_secs(20) })
    }

    /// Clears away what killed workers have left.
    pub(crate) async fn prepare(&self) {
        if let Some(folder) = self.location.local_directory() {
            let _ = tokio::task::spawn_blocking(move || staging::sweep(&folder)).await;
        }
    }

    /// Makes a file appear whole and durable. A retry puts the same bytes under the same name.
    pub(crate) async fn put(
        &self,
        name: &str,
        content: PutPayload,
        lease: &Lease,
    ) -> Result<(), SinkError> {
        let (path, store) = (&self.location.path(name)?, self.location.store());
        let staged = match self.location.local_directory() {
            Some(_) => &Some(self.location.path(&staging::name()?)?),
            None => &None,
        };
        let (size, content) = (content.content_length(), &content);
        let put = move || async move {
            store.put(staged.as_ref().unwrap_or(path), content.clone()).await?;
            match staged {
                Some(staged) => store.rename(staged, path).await,
                None => Ok(()),
            }
        };
        self.persist(Access::Write, path, size, lease, put).await
    }

    /// Creates an empty file, and says whether it is new. One that is there is left alone, so that
    /// the bucket announces it once.
    pub(crate) async fn touch(&self, name: &str, lease: &Lease) -> Result<bool, SinkError> {
        let (path, store) = (&self.location.path(name)?, self.location.store());
        // A local store creates by a hard link, which many file systems lack.
        if self.location.local_directory().is_some() {
            let is_new = self.get(name, lease).await?.is_none();
            if is_new {
                self.put(name, PutPayload::new(), lease).await?;
            }
            return Ok(is_new);
        }
        let touch = move || async move {
            match store.put_opts(path, PutPayload::new(), PutMode::Create.into()).await {
                Err(error) if Trouble::is_presence(&error) => Ok(false),
                Err(object_store::Error::NotImplemented { .. }) => {
                    store.put(path, PutPayload::new()).await.map(|_| true)
                }
                outcome => outcome.map(|_| true),
            }
        };
        self.persist(Access::Write, path, 0, lease, touch).await
    }

    pub(crate) async fn get(&self, name: &str, lease: &Lease) -> Result<Option<Bytes>, SinkError> {
        let path = &self.location.path(name)?;
        self.persist(Access::Read, path, 0, lease, || self.get_once(path)).await
    }

    /// Gets a file in one attempt, and looks whether a folder can be written.
    pub(crate) async fn probe(&self, name: &str) -> Result<Option<Bytes>, Error> {
        if let Some(folder) = self.location.local_directory() {
            staging::probe(&folder).map_err(|error| Error::Refused {
                action: Access::Write.verb(),
                url: self.to_string(),
                reason: error.to_string(),
            })?;
        }
        let path = &self.location.path(name)?;
        self.get_once(path).await.map_err(|error| {
            let (Trouble::Passing(reason) | Trouble::Lasting(reason)) =
                Trouble::of(&error, Access::Read, &self.location);
            self.refusal(Access::Read, path, reason)
        })
    }

    async fn get_once(&self, path: &Path) -> object_store::Result<Option<Bytes>> {
        match self.location.store().get(path).await {
            Err(error) if Trouble::is_absence(&error) => Ok(None),
            found => found?.bytes().await.map(Some),
        }
    }

    async fn persist<T, Attempt: Future<Output = object_store::Result<T>>>(
        &self,
        access: Access,
        path: &Path,
        size: usize,
        lease: &Lease,
        attempt: impl Fn() -> Attempt,
    ) -> Result<T, SinkError> {
        let (mut backoff, mut doublings) = (Backoff::default(), 0);
        let least = self.timeout.saturating_add(Duration::from_secs((size >> 20) as u64));
        loop {
            lease.check()?;
            let patience = least.saturating_mul(1 << doublings);
            let reason = match tokio::time::timeout(patience, attempt()).await {
                Ok(Ok(done)) => return Ok(done),
                Ok(Err(error)) => match Trouble::of(&error, access, &self.location) {
                    Trouble::Passing(reason) => reason,
                    Trouble::Lasting(reason) => {
                        return Err(self.refusal(access, path, reason).into());
                    }
                },
                Err(_) => {
                    doublings = MOST_DOUBLINGS.min(doublings + 1);
                    format!("no answer in {patience:?}")
                }
            };
            let trouble = self.refusal(access, path, reason).to_string();
            backoff.pause(&trouble, Duration::ZERO, lease).await?;
        }
    }

    fn refusal(&self, access: Access, path: &Path, reason: String) -> Error {
        Error::Refused { action: access.verb(), url: self.location.url_of(path), reason }
    }
}

/// Consumers store this text, so it must not change.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.location.local_directory() {
            Some(folder) => write!(f, "dir:{}", folder.display()),
            None => f.write_str(self.location.to_string().trim_end_matches('/')),
        }
    }
}
