//! Any serde value, by name.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use super::driver::{Draft, Driver, Stored};
use super::series::{Family, Series};
use crate::Error;
use crate::format::value;
use crate::protocol::Commit;

/// A name is any text. It may take 255 bytes, where each byte outside `a-z`, `0-9`, `-` and `_`
/// counts three. Values are stored as JSON; one that cannot be read back is refused. Within an
/// `Option`, JSON turns a NaN, an infinity and a second `None` into `None`.
impl Store {
    /// The value of that name, or `None` if there is none.
    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        Driver::new(self, &Series::named(name)?)?.read(|stored| decode(stored).map(Some)).await
    }

    /// Stores a value, in place of any that has the name.
    pub async fn put<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        value: &T,
    ) -> Result<(), Error> {
        let contents = encode(name, value)?;
        self.commit_value(name, |_| Ok(contents.clone())).await
    }

    /// Stores a value, unless another has the name: that is [`Error::Exists`].
    /// Creating the very same value again succeeds, so a call can be repeated.
    pub async fn create<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        value: &T,
    ) -> Result<(), Error> {
        let contents = encode(name, value)?;
        self.commit_value(name, |stored| match stored {
            Some(stored) if stored.contents != contents.as_bytes() => {
                Err(Error::Exists { name: name.to_owned() })
            }
            _ => Ok(contents.clone()),
        })
        .await
    }

    /// Replaces a value with what `merge` makes of it, and loses no concurrent update.
    ///
    /// `merge` runs again whenever a rival gets in first. If the answer to a swap is lost just as
    /// a rival builds on it, `merge` sees a value that holds its own result, so make it idempotent:
    /// add to a set or take a maximum, and do not count.
    pub async fn update<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        mut merge: impl FnMut(Option<T>) -> T + Send,
    ) -> Result<(), Error> {
        self.commit_value(name, |stored| encode(name, &merge(stored.map(decode).transpose()?)))
            .await
    }

    /// The names that start with `prefix`, in order.
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>, Error> {
        let mut candidates = self.known(Family::Values).await?;
        candidates.retain(|series| series.name().is_some_and(|name| name.starts_with(prefix)));
        Ok(self
            .existing(candidates)
            .await?
            .iter()
            .filter_map(Series::name)
            .map(str::to_owned)
            .collect())
    }

    /// Removes a value and its files, and tells whether there was one. Writes that have begun fail.
    pub async fn remove(&self, name: &str) -> Result<bool, Error> {
        Driver::new(self, &Series::named(name)?)?.remove().await
    }

    async fn commit_value(
        &self,
        name: &str,
        mut next: impl FnMut(Option<Stored<'_>>) -> Result<String, Error> + Send,
    ) -> Result<(), Error> {
        let mut merge = |stored: Option<Stored<'_>>| {
            let contents = next(stored)?;
            if stored.is_some_and(|stored| stored.contents == contents.as_bytes()) {
                return Ok(None);
            }
            let previous = stored.and_then(|stored| stored.node.target());
            let snapshot_id = previous.map_or(1, |target| target.snapshot_id.wrapping_add(1));
            Ok(Some(Draft { snapshot_id, contents }))
        };
        Driver::new(self, &Series::named(name)?)?.commit(Commit::new(), &mut merge).await
    }
}

fn decode<T: DeserializeOwned>(stored: Stored<'_>) -> Result<T, Error> {
    value::decode(stored.contents).map_err(|source| stored.unreadable(source))
}

fn encode<T: Serialize + DeserializeOwned>(name: &str, value: &T) -> Result<String, Error> {
    value::encode(value)
        .map_err(|source| Error::Unwritable { subject: format!("{name:?}"), source })
}
