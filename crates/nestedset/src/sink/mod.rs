//! The sink: messages in, whole valid trees out.

mod catalog;
mod difference;
mod entries;
mod fit;
mod intake;
mod reason;
mod resume;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::time::SystemTime;

use catalog::Catalog;
use resume::{lock, resume};
pub(crate) use store::{Cursor, note_edit, tree_version};
use store::{FORMAT, State, Store};

use crate::database::{Access, Connection, SqlTable, transaction};
use crate::gate::{Gate, Hold};
use crate::message::Decoder;
use crate::{Columns, Database, Error, Message};

const MAX_NAME_BYTES: usize = 63 - "_log_offset".len();

/// How a [`Sink`] reads its messages.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SinkOptions {
    /// The columns that hold the tree.
    pub columns: Columns,
    /// How many records may wait for a valid tree. They are kept in memory as well as on the log.
    pub max_pending: usize,
    /// Forget the log and the stored offsets. The tree stays until the stream has given a new one.
    ///
    /// A [`Syncer`](crate::Syncer) first reads all that the stream has, so that the rows that are
    /// still there at its end are never deleted.
    pub rebuild: bool,
    /// Publish each scope by itself, so that a broken one holds up no other.
    pub independent_scopes: bool,
    /// The stream of Debezium's transaction events, if they do not come among the rows.
    pub transaction_stream: Option<String>,
    /// Where the schemas of Avro messages are.
    #[cfg(feature = "avro")]
    pub registry: Option<crate::Registry>,
}

impl Default for SinkOptions {
    fn default() -> Self {
        Self {
            columns: Columns::default(),
            max_pending: 2_000_000,
            rebuild: false,
            independent_scopes: false,
            transaction_stream: None,
            #[cfg(feature = "avro")]
            registry: None,
        }
    }
}

/// What the database holds after a commit.
#[derive(Clone, Debug)]
struct Durable {
    commit: i64,
    /// The last entry that is on the stored log, or need not be.
    logged: u64,
    /// The pages of remembered transactions.
    pages: Range<u64>,
    /// How many of the ready entries the commit applied.
    published: usize,
    /// How many of the catalog's statements it ran.
    statements: usize,
    has_changed_tree: bool,
}

/// Keeps a table equal to the newest valid tree of a stream of changes.
///
/// [`push`](Self::push) messages, then [`commit`](Self::commit): the log, the tree and the streams'
/// offsets change in one transaction. Or let [`Syncer`](crate::Syncer) do both. Calls block, so
/// make them outside async tasks.
pub struct Sink {
    database: Database,
    /// It holds the lock. `None` after a failure, until the next call connects again.
    connection: Option<Box<dyn Connection>>,
    store: Store,
    catalog: Catalog,
    gate: Gate,
    decoder: Decoder,
    options: SinkOptions,
    cursors: BTreeMap<String, Cursor>,
    /// The streams whose cursors have moved since the last commit.
    moved: BTreeSet<String>,
    writer: u64,
    durable: Durable,
    /// A commit whose answer was lost.
    in_doubt: Option<Durable>,
    /// Whether a commit has changed the tree, and its caller has not been told yet.
    has_news: bool,
    is_rebuilding: bool,
}

impl Sink {
    /// Locks the table against other sinks, makes the log and the offsets, and loads the tree.
    pub fn open(database: &Database, table: &str, options: SinkOptions) -> Result<Self, Error> {
        if table.rsplit('.').next().is_some_and(|name| name.len() > MAX_NAME_BYTES) {
            return Err(Error::Setup(format!(
                "{table:?} leaves no room for the name of its log; use at most {MAX_NAME_BYTES} bytes"
            )));
        }
        let mut connection = database.connect(Access::Create)?;
        SqlTable::describe(&mut *connection, table)?;
        lock(&mut *connection, table)?;
        let (store, writer) = (Store::of(table), fastrand::u64(1..));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
        let (offsets, catalog, gate) =
            transaction(&mut *connection, Access::Write, |connection| {
                store.create(connection, now)?;
                resume(connection, &store, table, &options, writer)
            })?;
        let is_rebuilding = offsets.state.is_rebuilding;
        Ok(Self {
            database: database.clone(),
            connection: Some(connection),
            store,
            catalog,
            durable: Durable {
                commit: offsets.commit + 1,
                logged: if is_rebuilding { offsets.applied } else { gate.log.head() },
                pages: gate.memory.replays.page_numbers(),
                published: 0,
                statements: 0,
                has_changed_tree: false,
            },
            gate,
            decoder: Decoder::new(
                #[cfg(feature = "avro")]
                options.registry.clone(),
            ),
            options,
            cursors: offsets.streams,
            moved: BTreeSet::new(),
            writer,
            in_doubt: None,
            has_news: false,
            is_rebuilding,
        })
    }

    /// The offset after the last message that was pushed or skipped, in this run or an earlier one.
    pub fn next_offset(&self, stream: &str) -> Option<u64> {
        self.cursors.get(stream).map(|cursor| cursor.next)
    }

    /// How many records wait for the end of a transaction, or for a valid tree.
    pub fn pending(&self) -> usize {
        self.gate.log.pending()
    }

    /// Why they wait, if any do. This sorts all the nodes.
    pub fn reason(&self) -> Option<String> {
        reason::of(&self.gate, self.catalog.layout.as_ref())
    }

    /// Takes a message, and says whether it was new rather than a replay.
    ///
    /// After an error the sink is as it was, and the message may be pushed again or skipped.
    pub fn push(&mut self, message: &Message) -> Result<bool, Error> {
        if self.next_offset(&message.stream).is_some_and(|next| message.offset < next) {
            return Ok(false);
        }
        let position = || format!("offset {} of {}", message.offset, message.stream);
        let is_new = self.take(message, position)?;
        self.skip(message);
        Ok(is_new)
    }

    /// Moves the stream's offset past a message without taking it.
    pub fn skip(&mut self, message: &Message) {
        let identity = self.cursor(&message.stream).map(|cursor| cursor.identity.clone());
        let next =
            message.offset.saturating_add(1).max(self.next_offset(&message.stream).unwrap_or(0));
        self.set_cursor(&message.stream, Cursor { next, identity: identity.unwrap_or_default() });
    }

    /// Stores what was pushed, publishes what is ready, and says whether the tree changed.
    ///
    /// After a [transient](Error::is_transient) error, call it again.
    pub fn commit(&mut self) -> Result<bool, Error> {
        let mut connection = self.connection()?;
        let mut next = Durable {
            commit: self.durable.commit + 1,
            logged: self.gate.log.head(),
            pages: self.gate.memory.replays.page_numbers(),
            published: self.gate.log.ready().len(),
            statements: self.catalog.statements.len(),
            has_changed_tree: false,
        };
        self.is_rebuilding = false;
        let written = transaction(&mut *connection, Access::Write, |connection| {
            self.write(connection).map(|has_changed| next.has_changed_tree = has_changed)
        });
        if let Err(error) = written {
            self.in_doubt = Some(next);
            return Err(error);
        }
        self.connection = Some(connection);
        self.moved.clear();
        self.adopt(next);
        Ok(std::mem::take(&mut self.has_news))
    }

    /// The writes of a commit. Says whether they change the tree.
    fn write(&self, connection: &mut dyn Connection) -> Result<bool, Error> {
        let Self { store, catalog, gate: Gate { memory, log }, durable, .. } = self;
        let state = State {
            format: FORMAT,
            writer: self.writer,
            columns: &catalog.carried,
            stream: memory,
            entries: Some(log.pending()),
            is_rebuilding: false,
        };
        store.claim(connection, durable.commit, &state)?;
        store.remember(connection, &durable.pages, memory)?;
        catalog.statements.iter().try_for_each(|sql| connection.execute(sql))?;
        // An entry that this commit applies would be trimmed by it too, and is never written.
        store.append(connection, log.pending_after(durable.logged))?;
        self.moved
            .iter()
            .try_for_each(|name| store.set_cursor(connection, name, &self.cursors[name]))?;
        if log.ready().is_empty() {
            return Ok(false);
        }
        let has_changed =
            difference::write(connection, catalog, &log.batch(), log.validator.len())?;
        let applied = log.released();
        let numbers = log.ready().iter().map(|entry| entry.number);
        let beyond = numbers.filter(|&number| number > applied && number <= durable.logged);
        store.publish(connection, durable.commit + 1, applied, beyond)?;
        Ok(has_changed)
    }

    /// Makes sure that the sink still has its connection, and with it the lock.
    pub(crate) fn probe(&mut self) -> Result<(), Error> {
        let mut connection = self.connection()?;
        connection.execute("SELECT 1")?;
        self.connection = Some(connection);
        Ok(())
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn expect_transactions_on(&mut self, stream: &str) {
        self.options.transaction_stream = Some(stream.to_owned());
    }

    pub(crate) fn is_transaction_stream(&self, stream: &str) -> bool {
        self.options.transaction_stream.as_deref() == Some(stream)
    }

    pub(crate) fn hold(&self) -> Option<Hold> {
        self.gate.hold()
    }

    /// Whether a commit would publish anything.
    pub(crate) fn has_ready(&self) -> bool {
        !self.gate.log.ready().is_empty()
    }

    /// A number that rises whenever the oldest pending record stops being so.
    pub(crate) fn released(&self) -> u64 {
        self.gate.log.released()
    }

    /// Whether a rebuild has yet to see its first commit.
    pub(crate) fn is_rebuilding(&self) -> bool {
        self.is_rebuilding
    }

    /// Whether a rebuild that ended now would delete a stored row that a pending record brings.
    pub(crate) fn rebuild_lacks_a_row(&mut self) -> Result<bool, Error> {
        let layout = self.catalog.layout.as_ref().filter(|_| self.is_rebuilding);
        let Some(key) = layout.map(|layout| layout.id.clone()) else { return Ok(false) };
        let mut connection = self.connection()?;
        let table = SqlTable::describe(&mut *connection, &self.catalog.table.name)?;
        let changes = self.gate.log.pending_after(0).filter_map(|entry| entry.row_change());
        let mut is_lacking = false;
        for new in changes.filter(|it| table.exists() && it.row.is_some() && !it.existed) {
            is_lacking = is_lacking || table.row(&mut *connection, &key, &new.id)?.is_some();
        }
        self.connection = Some(connection);
        Ok(is_lacking)
    }

    pub(crate) fn cursor(&self, stream: &str) -> Option<&Cursor> {
        self.cursors.get(stream)
    }

    pub(crate) fn set_cursor(&mut self, stream: &str, cursor: Cursor) {
        match self.cursors.get_mut(stream) {
            Some(old) if self.moved.contains(stream) => *old = cursor,
            _ => {
                self.cursors.insert(stream.to_owned(), cursor);
                self.moved.insert(stream.to_owned());
            }
        }
    }

    /// Takes the connection, to be put back unless it fails. A new one takes the lock again, and
    /// finds out what became of the last commit.
    fn connection(&mut self) -> Result<Box<dyn Connection>, Error> {
        if let Some(connection) = self.connection.take() {
            return Ok(connection);
        }
        let name = self.catalog.table.name.clone();
        let mut connection = self.database.connect(Access::Write)?;
        let locked = lock(&mut *connection, &name);
        let offsets = self.store.offsets(&mut *connection)?;
        if offsets.state.writer != self.writer {
            return Err(Error::Superseded(name));
        }
        // Nobody else has committed, so the holder is our old connection, which the server will end.
        locked.map_err(|error| Error::Service {
            what: "cannot lock the table again".into(),
            transient: true,
            source: error.into(),
        })?;
        match self.in_doubt.take() {
            Some(commit) if commit.commit == offsets.commit => self.adopt(commit),
            _ if self.durable.commit == offsets.commit => {}
            _ => return Err(Error::Superseded(name)),
        }
        Ok(connection)
    }

    fn adopt(&mut self, commit: Durable) {
        self.has_news |= commit.has_changed_tree;
        self.gate.log.trim(commit.published);
        self.catalog.statements.drain(..commit.statements);
        self.durable = commit;
    }
}

impl fmt::Debug for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sink = f.debug_struct("Sink");
        sink.field("database", &self.database).field("table", &self.catalog.table.name);
        sink.field("pending", &self.pending()).finish_non_exhaustive()
    }
}
