//! Where savepoints are kept, and looked for.

use braidstream::Store;
use braidstream::savepoint::{Error, Savepoint, Shelf, Snapshots};

use crate::handles;
use crate::store::is_shared;

pub(super) enum Place {
    Shelf(Shelf),
    Snapshots(Snapshots),
}

impl Place {
    pub(super) async fn for_new(
        flags: &handles::Flags,
        url: &str,
        store: &Store,
    ) -> anyhow::Result<Self> {
        Ok(match is_shared(url) && !flags.are_given() {
            true => Self::Shelf(Shelf::of(store)),
            false => Self::Snapshots(flags.open(true).await?),
        })
    }

    /// A shared store comes before this machine's disk, where earlier releases put every savepoint.
    pub(super) async fn all(flags: &handles::Flags, url: &str) -> anyhow::Result<Vec<Self>> {
        let mut places = Vec::new();
        if is_shared(url) && !flags.are_given() {
            match Store::open_existing(url).await {
                Ok(store) => places.push(Self::Shelf(Shelf::of(&store))),
                Err(error) if error.is_absence() && handles::default_exists() => {}
                Err(error) if error.is_absence() => {
                    return Err(anyhow::Error::new(error).context("there is no savepoint"));
                }
                Err(error) => return Err(error.into()),
            }
        }
        if places.is_empty() || handles::default_exists() {
            places.push(Self::Snapshots(flags.open(false).await?));
        }
        Ok(places)
    }

    pub(super) async fn save(&self, savepoint: &Savepoint, name: &str) -> Result<(), Error> {
        match self {
            Self::Shelf(shelf) => shelf.save(savepoint, name).await,
            Self::Snapshots(snapshots) => {
                let saved = savepoint.save(snapshots, name).await;
                snapshots.finish_deletes().await;
                saved
            }
        }
    }

    pub(super) async fn load(&self, name: &str) -> Result<Savepoint, Error> {
        match self {
            Self::Shelf(shelf) => shelf.load(name).await,
            Self::Snapshots(snapshots) => Savepoint::load(snapshots, name).await,
        }
    }

    pub(super) async fn list(&self) -> Result<Vec<String>, Error> {
        match self {
            Self::Shelf(shelf) => shelf.list().await,
            Self::Snapshots(snapshots) => Savepoint::list(snapshots).await,
        }
    }

    pub(super) async fn delete(&self, name: &str) -> Result<(), Error> {
        match self {
            Self::Shelf(shelf) => shelf.delete(name).await,
            Self::Snapshots(snapshots) => {
                let deleted = Savepoint::delete(snapshots, name).await;
                snapshots.finish_deletes().await;
                deleted
            }
        }
    }
}

/// Does `action` in the first place that has the savepoint.
pub(super) async fn first<T>(
    places: &[Place],
    action: impl AsyncFn(&Place) -> Result<T, Error>,
) -> anyhow::Result<T> {
    let mut missed = Vec::new();
    for place in places {
        match action(place).await {
            Err(error @ Error::NotFound { .. }) => missed.push(error.to_string()),
            outcome => return Ok(outcome?),
        }
    }
    anyhow::bail!(missed.join(", and "))
}
