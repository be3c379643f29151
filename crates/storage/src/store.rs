//! Opening a store from its URL.

use std::sync::Arc;

use crate::adapters::IfAbsent;
use crate::adapters::memory::Memory;
use crate::deadline::{SCAN_DEADLINE, within};
use crate::{Adapter, Error};

/// A database that holds consumers. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Store(Arc<dyn Adapter>);

impl Store {
    /// Opens a store, and creates what is missing.
    ///
    /// The URL is `memory`, `sqlite:PATH`, `postgres://USER@HOST/DATABASE` or
    /// `bigtable://PROJECT/INSTANCE/TABLE[?endpoint=URL&app_profile=ID]`.
    pub async fn open(url: &str) -> Result<Self, Error> {
        Self::connect(url, IfAbsent::Create).await
    }

    /// Like [`open`](Self::open), but refuses a store that does not exist.
    pub async fn open_existing(url: &str) -> Result<Self, Error> {
        Self::connect(url, IfAbsent::Refuse).await
    }

    /// An empty store that lasts as long as its clones.
    pub fn memory() -> Self {
        Self::new(Memory::default())
    }

    /// A store in a database of your own.
    pub fn new(adapter: impl Adapter) -> Self {
        Self(Arc::new(adapter))
    }

    /// Where it is, in full and without secrets.
    pub fn location(&self) -> &str {
        self.0.location()
    }

    /// The adapter beneath.
    pub fn adapter(&self) -> &dyn Adapter {
        &*self.0
    }

    /// The names that have a consumer's row, in order. A reset leaves that row behind.
    pub async fn names(&self) -> Result<Vec<String>, Error> {
        let mut names = self.all_names().await?;
        names.retain(|name| !name.contains(char::is_control));
        Ok(names)
    }

    pub(crate) async fn all_names(&self) -> Result<Vec<String>, Error> {
        let mut names = within(self.location(), SCAN_DEADLINE, self.0.names()).await?;
        names.sort();
        Ok(names)
    }

    async fn connect(url: &str, if_absent: IfAbsent) -> Result<Self, Error> {
        match url.split_once(':').unwrap_or((url, "")) {
            ("memory", "") if if_absent == IfAbsent::Create => Ok(Self::memory()),
            ("memory", "") => {
                Err(Error::Invalid("the store \"memory\" is empty in every new process".to_owned()))
            }
            #[cfg(feature = "sqlite")]
            ("sqlite", path) => {
                let path = path.strip_prefix("//").unwrap_or(path).as_ref();
                Ok(Self::new(crate::adapters::sqlite::Sqlite::open(path, if_absent).await?))
            }
            #[cfg(feature = "postgres")]
            ("postgres" | "postgresql", _) => {
                Ok(Self::new(crate::adapters::postgres::Postgres::open(url, if_absent).await?))
            }
            #[cfg(feature = "bigtable")]
            ("bigtable", _) => {
                Ok(Self::new(crate::adapters::bigtable::Bigtable::open(url, if_absent).await?))
            }
            (kind, _) if ["sqlite", "postgres", "postgresql", "bigtable"].contains(&kind) => {
                Err(Error::Invalid(format!("this build lacks the cargo feature for {kind} stores")))
            }
            // The URL may hold a password, so it is not repeated.
            _ => Err(Error::Invalid(
                "the store is of no known kind; use sqlite:PATH, postgres://USER@HOST/DATABASE, \
                 bigtable://PROJECT/INSTANCE/TABLE or memory"
                    .to_owned(),
            )),
        }
    }
}
