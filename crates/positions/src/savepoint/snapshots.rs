//! Savepoints among the values of a snapshot store.

use super::{Error, Savepoint, SnapshotError, Snapshots, format};

/// What the names of savepoints start with, among the values of a snapshot store.
const PREFIX: &str = "savepoints/";

impl Savepoint {
    /// Stores it under a name that no other savepoint has. A name of 72 bytes always fits.
    pub async fn save(&self, snapshots: &Snapshots, name: &str) -> Result<(), Error> {
        let stored = snapshots.create(&value_name(name)?, &format::encode(self)).await;
        stored.map_err(|error| explain(name, error))
    }

    /// The savepoint of that name.
    pub async fn load(snapshots: &Snapshots, name: &str) -> Result<Self, Error> {
        let stored = snapshots.get(&value_name(name)?).await.map_err(|it| explain(name, it))?;
        format::decode(name, stored.ok_or_else(|| not_found(snapshots, name))?)
    }

    /// The names of all savepoints, in order.
    pub async fn list(snapshots: &Snapshots) -> Result<Vec<String>, Error> {
        let names = snapshots.list(PREFIX).await?;
        Ok(names.iter().filter_map(|name| name.strip_prefix(PREFIX)).map(str::to_owned).collect())
    }

    /// Deletes the savepoint of that name. Consumers that were started from it do not need it.
    pub async fn delete(snapshots: &Snapshots, name: &str) -> Result<(), Error> {
        let existed = snapshots.remove(&value_name(name)?).await.map_err(|it| explain(name, it))?;
        existed.then_some(()).ok_or_else(|| not_found(snapshots, name))
    }
}

fn value_name(name: &str) -> Result<String, Error> {
    if name.is_empty() || name.contains(char::is_control) {
        return Err(Error::Name { name: name.to_owned() });
    }
    Ok(format!("{PREFIX}{name}"))
}

fn explain(name: &str, error: SnapshotError) -> Error {
    match error {
        SnapshotError::Exists { .. } => Error::Exists { name: name.to_owned() },
        SnapshotError::Name { .. } => Error::Name { name: name.to_owned() },
        error => error.into(),
    }
}

fn not_found(snapshots: &Snapshots, name: &str) -> Error {
    Error::NotFound { name: name.to_owned(), place: snapshots.to_string() }
}
