//! Whole rows: the backfill and the look-up, each a source that wraps the change stream.
//!
//! The core knows of neither. A range's place in its scan is a [`token`], so checkpoints,
//! takeovers, savepoints and receipts all apply to it.
//!
//! `ReadRows` gives no commit time, and a change holds cells, not rows. A whole row is a change that
//! deletes the row and sets each cell, so every sink and filter takes it as it is.

mod backfill;
mod lookup;
mod pace;
pub(crate) mod progress;
mod reader;
mod routing;
mod settings;
#[cfg(test)]
mod tests;
mod token;

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::Arc;

use braidstream_bigtable::calls::{self, Calls, Resuming};
use braidstream_bigtable::rows::Reads;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use self::backfill::Backfills;
use self::lookup::LookUps;
pub use self::reader::{RowReader, Rows};
pub use self::settings::Backfill;
pub(crate) use self::settings::Settings;
use self::token::Start;
use crate::ports::{Arrival, Environment, Record, Records, Request, Source};
use crate::{KeyRange, StreamError};

/// What the change stream gives next.
type Piece = Result<Record, StreamError>;

/// A change stream with the backfill and the look-ups that its consumer asks for.
#[derive(Clone)]
pub(crate) struct Whole<R, E> {
    stream: R,
    backfills: Option<Arc<Backfills<R, E>>>,
    lookups: Option<Arc<LookUps<R>>>,
}

impl<R: Reads, E: Environment> Whole<R, E> {
    /// A scan's rows come in packs of up to `chunk_bytes`, and a larger row alone.
    pub(crate) fn new(
        settings: &Settings,
        chunk_bytes: usize,
        stream: R,
        [scans, reads]: [R; 2],
        clock: E,
    ) -> Self {
        let backfills = settings.backfill.as_ref().map(|backfill| {
            let rate = backfill.rows_per_second;
            Arc::new(Backfills::new(settings.clone(), rate, chunk_bytes, scans, clock))
        });
        // Nobody can tell which additions a scan has seen, so a backfill needs look-ups too.
        let needs_lookups = settings.rows || backfills.is_some();
        let lookups = needs_lookups.then(|| Arc::new(LookUps::new(settings.clone(), reads)));
        Self { stream, backfills, lookups }
    }
}

impl<R: Reads, E: Environment> Source for Whole<R, E> {
    type Records = Opened<R>;

    async fn partitions(&self, table: &str) -> Result<Vec<KeyRange>, StreamError> {
        calls::partitions(&self.stream, table).await
    }

    fn open(&self, mut request: Request) -> Self::Records {
        let start = match Start::of(&request.cursor, self.backfills.as_ref().map(|it| it.edition)) {
            Ok(start) => start,
            Err(error) => return Opened::Whole(failing(error)),
        };
        request.cursor = start.stream.clone();
        // Only a token moves a position. Without the last one, runs that end before an idle
        // partition's first heartbeat would leave it to fall out of retention.
        let records = Resuming::new(self.stream.clone(), request.clone()).with_last_token();
        let Some(lookups) = self.lookups.clone() else { return Opened::Plain(records.into()) };
        let changes = lookups.apply(request.table.clone(), each(records).boxed());
        Opened::Whole(match self.backfills.clone() {
            None => changes.map_ok(Arrival::Record).boxed(),
            Some(backfills) => {
                let edition = backfills.edition;
                let scan = start.scan.map(|at| backfills.scan(self.stream.clone(), request, at));
                let changes = changes.map_ok(move |it| Arrival::Record(edition.stamp(it)));
                stream::iter(scan).flatten().chain(changes).boxed()
            }
        })
    }

    fn advancing(&self) -> BTreeSet<KeyRange> {
        self.backfills.as_ref().map(|backfills| backfills.advancing()).unwrap_or_default()
    }
}

fn each(mut records: Resuming<impl Calls>) -> impl Stream<Item = Piece> + Send + Unpin {
    stream::poll_fn(move |cx| records.poll_next(cx).map(Some))
}

fn failing(error: StreamError) -> Arrivals {
    stream::repeat_with(move || Err(error.clone())).boxed()
}

type Arrivals = BoxStream<'static, Result<Arrival, StreamError>>;

pub(crate) enum Opened<C: Calls> {
    Plain(Box<Resuming<C>>),
    Whole(Arrivals),
}

impl<C: Calls> Records for Opened<C> {
    fn next(&mut self) -> impl Future<Output = Result<Arrival, StreamError>> + Send {
        poll_fn(move |cx| match self {
            Self::Plain(records) => records.poll_next(cx).map_ok(Arrival::Record),
            Self::Whole(arrivals) => {
                arrivals.poll_next_unpin(cx).map(|it| it.expect("a close or an error repeats"))
            }
        })
    }
}
