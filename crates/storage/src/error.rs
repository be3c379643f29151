//! What can go wrong, sorted by what the caller can do about it.

const ABSENT: &str = "no store is there";

/// A failure of a store. `store` is its location, which holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Error {
    /// The store did not answer. A write may or may not have been applied; try it again.
    #[error("the store {store} is unavailable: {cause}")]
    Unavailable { store: String, cause: String },
    /// The store will not work until an operator changes something.
    #[error("cannot use the store {store}: {cause}")]
    Refused { store: String, cause: String },
    /// The store holds something that we did not write.
    #[error("the store {store} is damaged: {cause}; restore it from a backup or a savepoint")]
    Damaged { store: String, cause: String },
    /// A later release wrote the store.
    #[error(
        "the store {store} has format version {found}, newer than the {supported} that this \
         braidstream reads; upgrade braidstream"
    )]
    Newer { store: String, found: u32, supported: u32 },
    /// The caller passed something unusable, such as a URL or a name.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable { .. })
    }

    /// Whether [`Store::open_existing`](crate::Store::open_existing) found nothing, where
    /// [`Store::open`](crate::Store::open) would try to create a store.
    pub fn is_absence(&self) -> bool {
        matches!(self, Self::Refused { cause, .. } if cause.starts_with(ABSENT))
    }

    #[cfg(any(feature = "sqlite", feature = "postgres", feature = "bigtable"))]
    pub(crate) fn absent(store: &str, detail: &str) -> Self {
        Self::Refused { store: store.to_owned(), cause: format!("{ABSENT}: {detail}") }
    }

    pub(crate) fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. })
    }

    /// For a write that began in an earlier [epoch](crate::Adapter::epoch).
    pub(crate) fn replaced(store: &str) -> Self {
        let cause = "its server has been restarted or replaced".to_owned();
        Self::Unavailable { store: store.to_owned(), cause }
    }
}
