//! Whole rows: the backfill and the look-up, each a source that wraps the change stream.
//!
//! The core knows of neither. A range's place in its scan is a [`token`], so checkpoints,
//! takeovers, savepoints and receipts all apply to it.
//!
//! `ReadRows` gives no commit time, and a change holds cells, not rows. A whole row is a change that
//! deletes the row and sets each cell, so every sink and filter takes it as it is.

mod backfill;
mod lookup;
pub(crate) mod progress;
mod reader;
mod settings;
#[cfg(test)]
mod tests;
mod token;

use std::collections::BTreeSet;
use std::sync::Arc;

use braidstream_bigtable::rows::Reads;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};

use self::backfill::Backfills;
use self::lookup::LookUps;
pub use self::reader::{RowReader, Rows};
pub use self::settings::Backfill;
pub(crate) use self::settings::Settings;
use self::token::Start;
use crate::ports::{Environment, Piece, Records, Request, Source};
use crate::{KeyRange, StreamError};

/// A change stream with the backfill and the look-ups that its consumer asks for.
pub(crate) struct Whole<S, R, E> {
    stream: S,
    backfills: Option<Arc<Backfills<R, E>>>,
    lookups: Option<Arc<LookUps<R>>>,
}

impl<S: Clone, R, E> Clone for Whole<S, R, E> {
    fn clone(&self) -> Self {
        let Self { stream, backfills, lookups } = self;
        Self { stream: stream.clone(), backfills: backfills.clone(), lookups: lookups.clone() }
    }
}

impl<S: Source, R: Reads, E: Environment> Whole<S, R, E> {
    pub(crate) fn new(settings: &Settings, stream: S, [scans, reads]: [R; 2], clock: E) -> Self {
        let backfills = settings.backfill.as_ref().map(|backfill| {
            Arc::new(Backfills::new(settings.clone(), backfill.rows_per_second, scans, clock))
        });
        // Nobody can tell which additions a scan has seen, so a backfill needs look-ups too.
        let needs_lookups = settings.rows || backfills.is_some();
        let lookups = needs_lookups.then(|| Arc::new(LookUps::new(settings.clone(), reads)));
        Self { stream, backfills, lookups }
    }
}

impl<S: Source, R: Reads, E: Environment> Source for Whole<S, R, E> {
    type Records = Opened<S::Records>;

    async fn partitions(&self, table: &str) -> Result<Vec<KeyRange>, StreamError> {
        self.stream.partitions(table).await
    }

    fn open(&self, mut request: Request) -> Self::Records {
        let start = match Start::of(&request.cursor, self.backfills.as_ref().map(|it| it.edition)) {
            Ok(start) => start,
            Err(error) => return Opened::Whole(stream::repeat(Err(error)).boxed()),
        };
        request.cursor = start.stream.clone();
        let Some(lookups) = self.lookups.clone() else {
            return Opened::Plain(self.stream.open(request));
        };
        let changes = lookups.apply(request.table.clone(), opened(&self.stream, request.clone()));
        Opened::Whole(match self.backfills.clone() {
            None => changes.boxed(),
            Some(backfills) => {
                let edition = backfills.edition;
                let scan = start.scan.map(|at| backfills.scan(self.stream.clone(), request, at));
                let changes = changes.map(move |record| record.map(|it| edition.stamp(it)));
                stream::iter(scan).flatten().chain(changes).boxed()
            }
        })
    }

    fn advancing(&self) -> BTreeSet<KeyRange> {
        self.backfills.as_ref().map(|backfills| backfills.advancing()).unwrap_or_default()
    }
}

/// The records of a range, which is opened when the first is asked for.
fn opened<S: Source>(source: &S, request: Request) -> BoxStream<'static, Piece> {
    fn each(records: impl Records) -> impl Stream<Item = Piece> + Send {
        stream::unfold(Box::new(records), |mut records| async {
            Some((records.next().await, records))
        })
    }
    let source = source.clone();
    stream::once(async move { each(source.open(request)) }).flatten().boxed()
}

pub(crate) enum Opened<Plain> {
    Plain(Plain),
    Whole(BoxStream<'static, Piece>),
}

impl<Plain: Records> Records for Opened<Plain> {
    async fn next(&mut self) -> Piece {
        match self {
            Self::Plain(records) => records.next().await,
            Self::Whole(records) => records.next().await.expect("a close or an error repeats"),
        }
    }
}
