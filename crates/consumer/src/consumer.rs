//! One worker of a consumer, ready to run.

use braidstream_bigtable::Client;
use braidstream_bigtable::rows::Reads;
use braidstream_core::Flights;
use braidstream_core::rows::Identity;
use futures::future::try_join_all;

use crate::driver::Driver;
use crate::ports::{Environment, Exact, Plain, Source, System};
use crate::reconfigure::reconfigure;
use crate::setup::{self, Setup};
use crate::transactional::{Setback, Transactional};
use crate::whole::{self, Whole};
use crate::{Ending, Error, Readiness, Sink, backfill_log};

/// Reads one table's change stream into a [`Sink`], alone or beside others of the same name.
#[derive(Debug)]
pub struct Consumer {
    pub(crate) setup: Setup,
    pub(crate) client: Client,
    pub(crate) whole: whole::Settings,
    /// For scans, and for look-ups.
    pub(crate) readers: [Client; 2],
}

impl Consumer {
    /// Its name in the store.
    pub fn name(&self) -> &str {
        self.setup.metadata.name()
    }

    /// A handle that tells, while the consumer runs, whether it is fit to.
    pub fn readiness(&self) -> Readiness {
        self.setup.readiness.clone()
    }

    /// Makes the [destination](Sink::destination) of `sink` the one that the stored consumer's
    /// workers must have. The positions stay, so a [backfill](crate::Builder::backfill) with the
    /// same columns does not scan again.
    ///
    /// It refuses while a worker runs, and may watch a crashed one's row for a lease to be sure. It
    /// does nothing if the consumer has that destination already, or does not exist. A consumer that
    /// has delivered exactly once must have no [unsettled](Error::Unsettled) worker.
    pub fn reconfigure(&self, sink: &impl Sink) -> impl Future<Output = Result<(), Error>> + Send {
        let (table, wanted) = (self.setup.metadata.clone(), self.identity(sink.destination(), ""));
        async move { reconfigure(&table, &wanted, |_| async { Ok(false) }).await }
    }

    /// Like [`reconfigure`](Self::reconfigure), for [`run_exactly_once`](Self::run_exactly_once).
    /// Crashed workers are no obstacle if `sink` finds their receipts.
    pub async fn reconfigure_exactly_once(&self, sink: &impl Transactional) -> Result<(), Error> {
        let wanted = self.identity(sink.destination(), Identity::EXACTLY_ONCE);
        let has_receipts = |crashed: Vec<_>| async move {
            // Registering creates whatever a fence reads, so an error is never that it is absent.
            let own = System.worker_id()?;
            let look = async {
                sink.register(own).await?;
                let found = try_join_all(crashed.into_iter().map(|id| sink.fence(id))).await?;
                sink.forget(own, 0).await?;
                Ok(found.iter().any(|receipts| !receipts.is_empty()))
            };
            look.await.map_err(|setback: Setback| Error::Sink(setback.into()))
        };
        reconfigure(&self.setup.metadata, &wanted, has_receipts).await
    }

    fn identity(&self, sink: String, last_mark: &str) -> Identity {
        let destination = sink + &self.whole.mark() + last_mark;
        Identity { destination: destination.into(), ..self.setup.config.identity.clone() }
    }

    /// Its client, and what it would store as its source and destination, for `braidstream doctor`.
    #[doc(hidden)]
    pub fn examined(&self, sink: String, exactly_once: bool) -> (&Client, Identity) {
        (&self.client, self.identity(sink, if exactly_once { Identity::EXACTLY_ONCE } else { "" }))
    }

    /// Reads until the end time, or for ever. Outages of the server and the store are waited out.
    ///
    /// Dropping the future is as safe as a crash, and repeats as much.
    pub async fn run(self, sink: impl Sink) -> Result<Ending, Error> {
        self.run_until(sink, std::future::pending::<()>()).await
    }

    /// Like [`run`](Self::run), but when `stop` resolves, waits for the sink, stores the positions
    /// and releases the partitions. The next run then repeats nothing.
    pub async fn run_until(self, sink: impl Sink, stop: impl Future) -> Result<Ending, Error> {
        self.run_lanes(vec![sink], stop).await
    }

    /// Like [`run_until`](Self::run_until), with a call of each of 1 to 64 sinks under way at once.
    ///
    /// The sinks are *lanes* to one destination. A key's changes all go through one of them, in
    /// order, and the keys of one partition through all. A position passes only what has been
    /// acknowledged without a gap. Each sink hears the watermark, and each adds a
    /// [buffer](crate::Builder::buffer_bytes). When one fails, the others end their calls and begin no more.
    pub async fn run_lanes(
        self,
        sinks: Vec<impl Sink>,
        stop: impl Future,
    ) -> Result<Ending, Error> {
        let (source, watch) = (self.source(), self.watch_backfill());
        beside(watch, self.run_in(System, source, sinks, stop)).await
    }

    /// Like [`run_until`](Self::run_until), but every change is committed exactly once, through any
    /// crashes and pauses. All workers of the consumer must run this way.
    pub async fn run_exactly_once(
        self,
        sink: impl Transactional,
        stop: impl Future,
    ) -> Result<Ending, Error> {
        let (source, watch) = (self.source(), self.watch_backfill());
        beside(watch, self.run_exactly_once_in(System, source, sink, stop)).await
    }

    fn source(&self) -> Whole<Client, System> {
        let chunk_bytes = self.setup.limits.chunk_bytes();
        Whole::new(&self.whole, chunk_bytes, self.client.clone(), self.readers.clone(), System)
    }

    fn watch_backfill(&self) -> Option<impl Future<Output = ()> + use<>> {
        let watch = || {
            backfill_log::watch(
                self.setup.metadata.clone(),
                self.client.clone(),
                self.setup.table.clone(),
            )
        };
        self.whole.backfill.is_some().then(watch)
    }

    /// The stream of `server`, with the backfill and the look-ups that the consumer asks for.
    #[doc(hidden)]
    pub fn source_in<E: Environment, R: Reads>(
        &self,
        environment: E,
        server: R,
    ) -> impl Source + use<E, R> {
        let chunk_bytes = self.setup.limits.chunk_bytes();
        Whole::new(&self.whole, chunk_bytes, server.clone(), [server.clone(), server], environment)
    }

    /// Like [`run_exactly_once`](Self::run_exactly_once), in another world.
    #[doc(hidden)]
    pub async fn run_exactly_once_in(
        mut self,
        environment: impl Environment,
        source: impl Source,
        sink: impl Transactional,
        stop: impl Future,
    ) -> Result<Ending, Error> {
        self.setup.config.identity = self.identity(sink.destination(), Identity::EXACTLY_ONCE);
        self.setup.config.exactly_once = true;
        Driver::new(self.setup, source, Exact(sink), environment)?.run(stop).await
    }

    /// Like [`run_lanes`](Self::run_lanes), in another world.
    #[doc(hidden)]
    pub async fn run_in(
        mut self,
        environment: impl Environment,
        source: impl Source,
        sinks: Vec<impl Sink>,
        stop: impl Future,
    ) -> Result<Ending, Error> {
        setup::check("number of lanes", sinks.len(), 1, Flights::MOST_LANES)?;
        let destination = sinks[0].destination();
        if let Some(other) = sinks.iter().map(Sink::destination).find(|it| *it != destination) {
            let cause = format!("one lane goes to {destination:?}, and another to {other:?}");
            return Err(Error::Invalid(cause));
        }
        self.setup.config.identity = self.identity(destination, "");
        let buffers = self.setup.limits.buffer_bytes.saturating_mul(sinks.len());
        self.setup.limits.buffer_bytes = buffers.min(setup::LARGEST_BUFFER);
        Driver::new(self.setup, source, Plain::new(sinks), environment)?.run(stop).await
    }
}

/// Runs `task` for as long as `run` lasts.
async fn beside<T>(
    task: Option<impl Future<Output = ()> + Send + 'static>,
    run: impl Future<Output = T>,
) -> T {
    let _task = tokio::task::JoinSet::from_iter(task);
    run.await
}
