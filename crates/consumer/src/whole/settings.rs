//! Whether a consumer asks for a backfill or for look-ups, and of which cells.

use std::num::NonZeroU32;
use std::sync::Arc;

use braidstream_bigtable::{Client, Options};

use super::progress;
use super::token::Edition;
use crate::sinks::DeadLetters;
use crate::{Bytes, StreamError};

/// How a consumer reads the rows that the table has already. See
/// [`Builder::backfill`](crate::Builder::backfill).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Backfill {
    pub(super) rows_per_second: Option<NonZeroU32>,
    pub(super) app_profile: Option<String>,
}

impl Backfill {
    /// The most that this worker scans. There is no limit unless this is set.
    pub fn rows_per_second(self, rows: NonZeroU32) -> Self {
        Self { rows_per_second: Some(rows), ..self }
    }

    /// Another app profile for the scan, such as one of low priority. It must route to the cluster
    /// of the stream's. A worker stops before it scans if the server says that it routes to another,
    /// and warns if that cannot be told.
    pub fn app_profile(self, id: impl Into<String>) -> Self {
        Self { app_profile: Some(id.into()), ..self }
    }
}

/// What a consumer asks for beyond the stream as it is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) backfill: Option<Backfill>,
    pub(crate) rows: bool,
    /// The typed columns in words, and the family and qualifier of each.
    pub(crate) columns: Option<(String, Cells)>,
    pub(crate) dead_letters: Option<Arc<DeadLetters>>,
}

type Cells = Arc<[(String, Bytes)]>;

impl Settings {
    /// What follows a sink's own destination in the store. A worker that would deliver otherwise
    /// is therefore refused, and so is a release that knows nothing of this.
    pub(crate) fn mark(&self) -> String {
        let marks = [
            self.rows.then(|| " +rows".to_owned()),
            self.columns.as_ref().map(|_| format!(" +columns={}", self.edition())),
            self.backfill.as_ref().map(|_| progress::MARK.to_owned()),
        ];
        marks.into_iter().flatten().collect()
    }

    /// The clients for scans and for look-ups. Those get connections of their own, since the
    /// streams have taken the wide windows of theirs.
    pub(crate) fn readers(
        &self,
        stream: &Client,
        options: Options,
    ) -> Result<[Client; 2], StreamError> {
        let is_needed = self.rows || self.backfill.is_some();
        let lookups = if is_needed { Client::connect(options.clone())? } else { stream.clone() };
        Ok(match self.backfill.as_ref().and_then(|it| it.app_profile.as_ref()) {
            Some(profile) => [Client::connect(options.app_profile(profile))?, lookups],
            None => [lookups.clone(), lookups],
        })
    }

    pub(super) fn edition(&self) -> Edition {
        Edition::of(self.columns.as_ref().map_or("", |(words, _)| words))
    }

    pub(super) fn cells(&self) -> Option<Cells> {
        self.columns.as_ref().map(|(_, cells)| cells.clone())
    }
}
