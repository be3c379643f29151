//! From a batch to requests, and what follows each answer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use braidstream_sink::kit::{self, Backoff};
use braidstream_sink::{Batch, Bytes, DeadLetters, Lease, Probe, Sink, SinkError};
use tonic::{Code, Status};

use crate::layout::Layout;
use crate::row::{Misfit, Row};
use crate::stream::{self, FRAMING, Failure, ROOM, Stream};
use crate::table::{RIGHT_TO_WRITE, Table};
use crate::trouble::Trouble;
use crate::{Error, Options};

/// How often a login that has never worked is tried again.
const LOGINS: u8 = 3;

/// Appends one row for each mutation to a table's default stream, one request at a time.
///
/// The first batch reads the table's schema, and creates the table if it is missing. Outages and
/// quotas are waited out for ever. A request whose answer was lost is sent again, so rows may repeat.
/// Nothing is sent once the worker's lease has lapsed.
#[derive(Debug)]
pub struct BigQuery {
    table: Arc<Table>,
    dead_letters: Option<Arc<DeadLetters>>,
    stream: Stream,
}

impl BigQuery {
    /// A sink for `bigquery://PROJECT/DATASET/TABLE`. It contacts nobody yet.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn new(url: &str, options: Options) -> Result<Self, Error> {
        let table = Arc::new(Table::new(url, options)?);
        stream::connect(&table).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Self { table, dead_letters: None, stream: Stream::default() })
    }

    /// Keeps a mutation that the table cannot take there, as a change of its own, instead of failing.
    #[must_use]
    pub fn dead_letters(self, dead_letters: DeadLetters) -> Self {
        Self { dead_letters: Some(Arc::new(dead_letters)), ..self }
    }

    /// Another like it, with a connection of its own, for `Consumer::run_lanes`.
    #[must_use]
    pub fn lane(&self) -> Self {
        Self {
            table: self.table.clone(),
            dead_letters: self.dead_letters.clone(),
            stream: Stream::default(),
        }
    }

    /// Sends one request, and takes from `waiting` what has been written or set aside.
    async fn advance(
        &mut self,
        waiting: &mut VecDeque<Row<'_>>,
        lease: &Lease,
    ) -> Result<(), Trouble> {
        let layout = under(lease, self.table.layout()).await??;
        let (rows, misfits) = self.encode(waiting, &layout);
        if !misfits.is_empty() {
            return self.set_aside(waiting, misfits, &layout, lease).await;
        }
        let count = rows.len();
        match under(lease, self.stream.append(&self.table, &layout, rows)).await? {
            Ok(()) => {
                self.table.has_taken_rows.store(true, Relaxed);
                waiting.drain(..count);
                Ok(())
            }
            Err(Failure::Rows(refused)) => {
                let misfit = |(index, words): (usize, String)| {
                    let cause = format!("BigQuery refused it ({words:?})");
                    (index, Misfit::Alone { cause, remedy: "filter it out" })
                };
                let misfits = refused.into_iter().map(misfit).collect();
                self.set_aside(waiting, misfits, &layout, lease).await
            }
            Err(Failure::Call(status)) => {
                Err(under(lease, diagnose(&self.table, &status, &layout)).await?)
            }
        }
    }

    /// As many of the first rows as one request holds, and those among them that cannot be sent.
    ///
    /// Each row repeats its change's key, so a whole batch of them could be far larger than the batch.
    fn encode(
        &self,
        waiting: &VecDeque<Row<'_>>,
        layout: &Layout,
    ) -> (Vec<Bytes>, Vec<(usize, Misfit)>) {
        let (mut encoded, mut places, mut misfits) = (Vec::new(), Vec::new(), Vec::new());
        for (index, row) in waiting.iter().enumerate() {
            let start = encoded.len();
            let outcome = row.encode(layout, &self.table.options, &mut encoded);
            match outcome.and_then(|()| check_size(encoded.len() - start)) {
                Ok(()) if encoded.len() + (places.len() + 1) * FRAMING > ROOM => break,
                Ok(()) => places.push(start..encoded.len()),
                Err(misfit) => {
                    encoded.truncate(start);
                    misfits.push((index, misfit));
                }
            }
        }
        let encoded = Bytes::from(encoded);
        (places.into_iter().map(|place| encoded.slice(place)).collect(), misfits)
    }

    /// `misfits` is in the order of its places in `waiting`. They stay there if the table is no longer
    /// as `used` has it, since they may fit now.
    async fn set_aside(
        &mut self,
        waiting: &mut VecDeque<Row<'_>>,
        misfits: Vec<(usize, Misfit)>,
        used: &Layout,
        lease: &Lease,
    ) -> Result<(), Trouble> {
        let Table { name, options, .. } = &*self.table;
        if *under(lease, self.table.recent_layout()).await?? != *used {
            tracing::info!("{name} has changed, so the rows that did not fit are tried again");
            return Ok(());
        }
        for (index, misfit) in &misfits {
            let line = waiting[*index].line(options)?;
            let refusal = |cause: &str| format!("{name} cannot take {}: {cause}", kit::name(&line));
            match misfit {
                Misfit::Alone { cause, remedy } => {
                    let file = self.dead_letters.as_deref();
                    kit::set_aside(&line, &refusal(cause), remedy, file).await?;
                }
                Misfit::Final(cause) => return Err(Trouble::refusal(refusal(cause))),
            }
        }
        let (mut gone, mut places) = (misfits.iter().map(|(index, _)| *index).peekable(), 0..);
        waiting.retain(|_| places.next().and_then(|place| gone.next_if_eq(&place)).is_none());
        Ok(())
    }

    async fn look(&mut self) -> Result<Probe, Trouble> {
        let (table, name) = (&self.table, &self.table.name);
        let layout = table.read().await?;
        match self.stream.look(table).await {
            Ok(()) => {}
            // A missing table, a new one and a missing right all look alike here.
            Err(status) if matches!(status.code(), Code::PermissionDenied | Code::NotFound) => {
                if layout.as_ref().is_some_and(|layout| !layout.is_young()) {
                    return Err(Trouble::refusal(failure(table, &status)));
                }
            }
            Err(status) => return Err(Trouble::refusal(failure(table, &status))),
        }
        let Some(layout) = layout else {
            table.check_dataset().await?;
            return Ok(Probe::Ready(format!("the first worker will create the table {name}")));
        };
        Ok(match (table.may_write().await?, table.departures(&layout)) {
            (Some(false), _) => {
                let refusal = format!("cannot write to {name}: the account needs {RIGHT_TO_WRITE}");
                return Err(Trouble::refusal(refusal));
            }
            (_, Some(departures)) => Probe::Doubtful(departures),
            (None, _) => Probe::Doubtful(format!("{name} fits, but does not say who may write")),
            (Some(true), _) => Probe::Ready(format!("{name} fits, and may be written")),
        })
    }
}

impl Sink for BigQuery {
    async fn write(&mut self, batch: Batch) -> Result<(), SinkError> {
        let mut waiting = VecDeque::from_iter(Row::all_of(&batch));
        let (mut backoff, mut logins_left) = (Backoff::default(), LOGINS);
        while !waiting.is_empty() {
            let trouble = match self.advance(&mut waiting, batch.lease()).await {
                Ok(()) => {
                    backoff = Backoff::default();
                    continue;
                }
                Err(Trouble::Passing(trouble)) => trouble,
                Err(Trouble::Login(trouble)) if self.table.has_taken_rows.load(Relaxed) => trouble,
                Err(Trouble::Login(trouble)) if logins_left > 0 => {
                    logins_left -= 1;
                    trouble
                }
                Err(trouble) => return Err(trouble.into_error()),
            };
            backoff.pause(&trouble, Duration::ZERO, batch.lease()).await?;
        }
        Ok(())
    }

    async fn probe(&mut self) -> Result<Probe, SinkError> {
        self.look().await.map_err(Trouble::into_error)
    }

    fn destination(&self) -> String {
        self.table.name.to_string()
    }
}

/// Starts `work` only while the lease holds, and drops it when the lease lapses.
async fn under<T>(lease: &Lease, work: impl Future<Output = T>) -> Result<T, Trouble> {
    tokio::select! {
        biased;
        lapsed = lease.lapsed() => Err(lapsed.into()),
        outcome = work => Ok(outcome),
    }
}

/// What a failed append means. Before it gives up, it looks whether the table is still the same.
async fn diagnose(table: &Table, status: &Status, used: &Arc<Layout>) -> Trouble {
    let message = failure(table, status);
    let layout = match status.code() {
        code if stream::is_passing(code) => return Trouble::Passing(message),
        Code::Unauthenticated => return Trouble::Login(message),
        _ => match table.layout_after(used).await {
            Ok(layout) => layout,
            Err(trouble) => return trouble,
        },
    };
    match status.code() {
        _ if layout != *used => Trouble::Passing(format!("{message}; the table has changed")),
        // The table exists, so the Write API has yet to hear of it.
        Code::NotFound => Trouble::Passing(format!("{message}; the table may be too new")),
        Code::PermissionDenied if layout.is_young() => Trouble::Passing(format!(
            "{message}; the table is too new, or the account lacks {RIGHT_TO_WRITE}"
        )),
        Code::PermissionDenied => {
            Trouble::refusal(format!("{message}; the account needs {RIGHT_TO_WRITE} on the table"))
        }
        _ => Trouble::refusal(message),
    }
}

fn failure(table: &Table, status: &Status) -> String {
    format!("cannot write to {}: {:?} ({:?})", table.name, status.code(), status.message())
}

fn check_size(size: usize) -> Result<(), Misfit> {
    if size + FRAMING <= ROOM {
        return Ok(());
    }
    let cause = format!("at {size} bytes, its row is too large for a request of 10 MB");
    Err(Misfit::Alone { cause, remedy: "filter out its column" })
}
