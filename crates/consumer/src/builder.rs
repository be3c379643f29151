//! A consumer's settings, and their checks.

use std::time::{Duration, SystemTime};

use braidstream_bigtable::{Client, Options};
use braidstream_core::rows::Identity;
use braidstream_core::{Config, Timing};

use crate::setup::{LARGEST_BUFFER, Limits, Setup, check};
use crate::sinks::DeadLetters;
use crate::{
    Backfill, Consumer, Error, OnLostPosition, OnStart, Readiness, RowReader, Store, Timestamp,
    whole,
};

const SECOND: Duration = Duration::from_secs(1);
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);

/// The settings of a [`Consumer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    client: Options,
    table: String,
    name: Option<String>,
    start_time: Option<Timestamp>,
    end_time: Option<Timestamp>,
    on_start: OnStart,
    on_lost_position: OnLostPosition,
    lease: Duration,
    checkpoint_every: Duration,
    heartbeat: Duration,
    limits: Limits,
    whole: whole::Settings,
}

impl Consumer {
    /// Settings for this table, on Google's endpoint with Application Default Credentials, or on
    /// `BIGTABLE_EMULATOR_HOST` if that is set.
    pub fn builder(
        project: impl Into<String>,
        instance: impl Into<String>,
        table: impl Into<String>,
    ) -> Builder {
        Builder::new(Options::new(project, instance), table.into())
    }
}

impl Builder {
    fn new(client: Options, table: String) -> Self {
        let client = match std::env::var("BIGTABLE_EMULATOR_HOST") {
            Ok(host) if host.contains("://") => client.endpoint(host),
            Ok(host) if !host.is_empty() => client.endpoint(format!("http://{host}")),
            _ => client,
        };
        Self {
            client,
            table,
            name: None,
            start_time: None,
            end_time: None,
            on_start: OnStart::default(),
            on_lost_position: OnLostPosition::default(),
            lease: Duration::from_secs(10),
            checkpoint_every: Duration::from_secs(1),
            heartbeat: Duration::from_secs(1),
            limits: Limits {
                buffer_bytes: 2 << 20,
                batch_bytes: 512 << 10,
                turns: 512,
                linger: Duration::ZERO,
                stop_timeout: Duration::from_secs(5),
                stall_after: crate::status::STALL_AFTER,
            },
            whole: whole::Settings::default(),
        }
    }

    /// The app profile, which must route to a single cluster. `default` unless set.
    pub fn app_profile(self, id: impl Into<String>) -> Self {
        Self { client: self.client.app_profile(id), ..self }
    }

    /// Another server than Google's, or than the one in `BIGTABLE_EMULATOR_HOST`. With `http://`,
    /// no credentials are looked for.
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { client: self.client.endpoint(url), ..self }
    }

    /// The consumer's name in the store; the table's unless set. Workers with one name share the
    /// partitions.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Where a new consumer starts; now unless set. It is ignored on resuming.
    pub fn start_time(self, time: impl Into<Timestamp>) -> Self {
        Self { start_time: Some(time.into()), ..self }
    }

    /// Ends the run once every key has reached this time, which Google calls approximate. A later
    /// run goes on from the last acknowledged token.
    pub fn end_time(self, time: impl Into<Timestamp>) -> Self {
        Self { end_time: Some(time.into()), ..self }
    }

    /// Whether to start anew or to resume.
    pub fn on_start(self, on_start: OnStart) -> Self {
        Self { on_start, ..self }
    }

    /// What to do if the store has lost the position of some keys.
    pub fn on_lost_position(self, on_lost_position: OnLostPosition) -> Self {
        Self { on_lost_position, ..self }
    }

    /// How long this worker may be silent before others take its partitions: from a second to a
    /// year, and 10 seconds unless set.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// How often positions are stored, which bounds what a crash repeats. A second unless set.
    pub fn checkpoint_every(self, checkpoint_every: Duration) -> Self {
        Self { checkpoint_every, ..self }
    }

    /// How often the server reports progress on an idle partition. A second unless set.
    pub fn heartbeat(self, heartbeat: Duration) -> Self {
        Self { heartbeat, ..self }
    }

    /// How many bytes of changes may be unacknowledged: up to 1 GiB, and 2 MiB unless set. A
    /// larger change goes through alone.
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.limits.buffer_bytes = bytes;
        self
    }

    /// The size at which a batch is cut; 512 KiB unless set. A batch holds what is waiting when the
    /// sink is free, so raise this and the buffer for a sink that pays much for each call.
    pub fn batch_bytes(mut self, bytes: usize) -> Self {
        self.limits.batch_bytes = bytes;
        self
    }

    /// How many streams may wait for room with their calls open. For tests and the simulation.
    #[doc(hidden)]
    pub fn turns(mut self, streams: std::num::NonZeroU16) -> Self {
        self.limits.turns = streams.get().into();
        self
    }

    /// How long changes may wait for their [batch](Self::batch_bytes) to fill: up to an hour, and
    /// not at all unless set. They wait a second at most for a partition that has closed, and a stop
    /// sends them at once. The watermark trails by as much.
    pub fn linger(mut self, span: Duration) -> Self {
        self.limits.linger = span;
        self
    }

    /// How long a stop waits for the sink; 5 seconds unless set. A batch that takes longer is not
    /// acknowledged, and the next run delivers it again.
    pub fn stop_timeout(mut self, timeout: Duration) -> Self {
        self.limits.stop_timeout = timeout;
        self
    }

    /// How long keys may stand still before they are logged, counted and shown as
    /// [stalled](crate::status::Stall): from a second to a year, and 5 minutes unless set.
    pub fn stall_after(mut self, span: Duration) -> Self {
        self.limits.stall_after = span;
        self
    }

    /// Delivers every row that the table has, as a change of the kind
    /// [`Backfill`](crate::ChangeKind::Backfill), before that row's changes. Applying them all in
    /// order ends with exactly the table, though a state on the way may never have existed. If more
    /// than one cluster writes a row, that holds only with [`rows`](Self::rows).
    ///
    /// The workers share the scan, and resume it where it stopped. Nobody can tell which additions
    /// it has seen, so a change to an aggregate always comes as a whole [row](Self::rows).
    pub fn backfill(mut self, backfill: Backfill) -> Self {
        self.whole.backfill = Some(backfill);
        self
    }

    /// Delivers each changed row whole, as it is when it is looked up, as a change of the kind
    /// [`Row`](crate::ChangeKind::Row). Changes of one row that arrive together give one.
    pub fn rows(mut self, rows: bool) -> Self {
        self.whole.rows = rows || self.whole.columns.is_some();
        self
    }

    /// Delivers whole [rows](Self::rows) for these columns. Only their newest cells need be read,
    /// and changes to other cells are left out.
    ///
    /// A consumer with a backfill that is [reconfigured](Consumer::reconfigure) to other columns
    /// scans the table again.
    #[cfg(feature = "columns")]
    pub fn columns(mut self, columns: &crate::columns::Columns) -> Self {
        let cell =
            |it: &crate::columns::Mapping| (it.family().into(), it.qualifier().to_owned().into());
        self.whole.columns =
            Some((columns.to_string(), columns.mappings().iter().map(cell).collect()));
        self.rows(true)
    }

    /// Names a row that is too large to read there, and goes on without it, instead of failing.
    pub fn dead_letters(mut self, dead_letters: DeadLetters) -> Self {
        self.whole.dead_letters = Some(dead_letters.into());
        self
    }

    /// A reader of the table's rows as they are now, with the cells that a consumer would look up.
    pub fn row_reader(&self) -> Result<RowReader, Error> {
        let (client, table) = (Client::connect(self.client.clone())?, self.table.clone());
        Ok(RowReader { client, table, settings: self.whole.clone() })
    }

    /// Checks the settings. Nothing connects or is stored until the consumer runs.
    pub fn build(self, store: &Store) -> Result<Consumer, Error> {
        check("lease", self.lease, SECOND, YEAR)?;
        check("time until a stall", self.limits.stall_after, SECOND, YEAR)?;
        check("checkpoint interval", self.checkpoint_every, SHORTEST_INTERVAL, LONGEST_INTERVAL)?;
        check("heartbeat", self.heartbeat, SHORTEST_INTERVAL, LONGEST_INTERVAL)?;
        check("stop timeout", self.limits.stop_timeout, Duration::ZERO, LONGEST_INTERVAL)?;
        check("wait for a batch to fill", self.limits.linger, Duration::ZERO, LONGEST_INTERVAL)?;
        check("buffer size", self.limits.buffer_bytes, 1, LARGEST_BUFFER)?;
        check("batch size", self.limits.batch_bytes, 1, LARGEST_BUFFER)?;
        let now = Timestamp::from(SystemTime::now());
        let start_time = self.start_time.unwrap_or(now);
        if start_time > now {
            return Err(Error::Invalid(format!(
                "the start time {start_time} is in the future, which Bigtable refuses"
            )));
        }

        let client = Client::connect(self.client.clone())?;
        let readers = self.whole.readers(&client, self.client)?;
        let identity =
            Identity { source: client.table_name(&self.table)?.into(), ..Identity::default() };
        let mut config = Config::new(identity, start_time);
        config.end_time = self.end_time;
        config.on_start = self.on_start;
        config.on_lost_position = self.on_lost_position;
        config.timing = Timing::with_lease(self.lease);
        config.timing.checkpoint = self.checkpoint_every;
        config.timing.idle_checkpoint = config.timing.idle_checkpoint.max(self.checkpoint_every);

        let setup = Setup {
            metadata: store.table(self.name.as_ref().unwrap_or(&self.table))?,
            table: self.table,
            heartbeat: self.heartbeat,
            config,
            limits: self.limits,
            readiness: Readiness::default(),
        };
        Ok(Consumer { setup, client, whole: self.whole, readers })
    }
}
