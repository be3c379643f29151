//! Savepoints inside a consumer's store, each as the start record of a consumer that never runs.

use braidstream_core::rows::{ConsumerRow, ConsumerStage, Identity};

use super::{Error, Savepoint};
use crate::import::Positions;
use crate::{Generation, Store, StoreError, WorkerId};

const LONGEST_NAME: usize = 200;

/// The savepoints in a [`Store`], where everyone who has the store finds them.
///
/// They are lost with the store, so a backup belongs in [`Snapshots`](super::Snapshots).
#[derive(Clone, Debug)]
pub struct Shelf(Store);

impl Shelf {
    /// Those of this store.
    pub fn of(store: &Store) -> Self {
        Self(store.clone())
    }

    /// Stores one under a name of up to 200 bytes that no other has.
    pub async fn save(&self, savepoint: &Savepoint, name: &str) -> Result<(), Error> {
        let Savepoint { consumer, created, positions } = savepoint;
        let identity =
            Identity { source: positions.source.clone(), destination: consumer.as_str().into() };
        let mut row = ConsumerRow::new(identity, WorkerId(0), *created, Generation(positions.lead));
        row.stage = ConsumerStage::Starting(positions.seeds.clone());
        let is_stored = self.0.shelf().put(checked(name)?, row).await?;
        is_stored.then_some(()).ok_or_else(|| Error::Exists { name: name.to_owned() })
    }

    /// The one of that name.
    pub async fn load(&self, name: &str) -> Result<Savepoint, Error> {
        let damaged = |cause| Error::Damaged { name: name.to_owned(), cause };
        let row = self.0.shelf().get(checked(name)?).await.map_err(|error| match error {
            StoreError::Damaged { cause, .. } => damaged(cause),
            error => error.into(),
        });
        let row = row?.ok_or_else(|| self.not_found(name))?;
        let ConsumerStage::Starting(seeds) = row.stage else {
            return Err(damaged("it holds no positions".to_owned()));
        };
        let positions = Positions { source: row.identity.source, seeds, lead: row.generation.0 };
        Ok(Savepoint {
            consumer: row.identity.destination.to_string(),
            created: row.start_time,
            positions,
        })
    }

    /// The names of all, in order.
    pub async fn list(&self) -> Result<Vec<String>, Error> {
        Ok(self.0.shelf().labels().await?)
    }

    /// Deletes the one of that name.
    pub async fn delete(&self, name: &str) -> Result<(), Error> {
        let existed = self.0.shelf().remove(checked(name)?).await?;
        existed.then_some(()).ok_or_else(|| self.not_found(name))
    }

    fn not_found(&self, name: &str) -> Error {
        Error::NotFound { name: name.to_owned(), place: self.0.location().to_owned() }
    }
}

fn checked(name: &str) -> Result<&str, Error> {
    let fits = (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control);
    fits.then_some(name).ok_or_else(|| Error::Name { name: name.to_owned() })
}
