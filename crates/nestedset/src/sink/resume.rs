//! Taking a table over from the sink before.

use std::time::Duration;

use super::SinkOptions;
use super::catalog::Catalog;
use super::store::{FORMAT, Offsets, State, Store};
use crate::database::{Connection, SqlTable};
use crate::gate::{Gate, Log};
use crate::message::Action;
use crate::model::Layout;
use crate::{Error, Validator};

/// A sink that was just killed may take a moment to lose its lock.
const LOCK_TRIES: u32 = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(100);

/// Loads what the last sink left, and claims the table for `writer`.
pub(super) fn resume(
    connection: &mut dyn Connection,
    store: &Store,
    table: &str,
    options: &SinkOptions,
    writer: u64,
) -> Result<(Offsets, Catalog, Gate), Error> {
    let mut offsets = store.offsets(connection)?;
    let is_rebuilding = options.rebuild || offsets.state.is_rebuilding;
    let State { columns, mut stream, mut entries, .. } = std::mem::take(&mut offsets.state);
    let table = SqlTable::describe(connection, table)?;
    if is_rebuilding {
        store.forget(connection)?;
        (offsets.streams, stream, entries) = Default::default();
    } else if !table.exists() && !columns.is_empty() {
        let problem = "it is gone, but its offsets remain; rebuild the tree".into();
        return Err(Error::State { table: table.name, problem });
    }
    let catalog = Catalog::new(table, columns, &options.columns, connection.dialect())?;
    let layout = catalog.layout.as_ref();
    let applied = load(connection, &catalog.table.name, layout)?;
    let log = Log::new(applied, offsets.applied, options.independent_scopes);
    let mut gate = Gate { memory: stream, log };
    if !gate.restore(store.log(connection, offsets.applied, entries)?, layout) {
        store.clear_log(connection)?;
        store.append(connection, gate.log.ready().iter().chain(gate.log.pending_after(0)))?;
    }
    let state = State {
        format: FORMAT,
        writer,
        columns: &catalog.carried,
        stream: &gate.memory,
        entries: Some(gate.log.ready().len() + gate.log.pending()),
        is_rebuilding,
    };
    // This fences out an earlier sink that has lost its lock without noticing.
    store.claim(connection, offsets.commit, &state)?;
    // Until its first commit, a rebuild stores nothing but that it has begun.
    if is_rebuilding {
        gate.log.append(Action::Truncate);
    }
    offsets.state.is_rebuilding = is_rebuilding;
    Ok((offsets, catalog, gate))
}

pub(super) fn lock(connection: &mut dyn Connection, table: &str) -> Result<(), Error> {
    for _ in 0..LOCK_TRIES {
        if connection.try_lock_sink(table)? {
            return Ok(());
        }
        std::thread::sleep(LOCK_PAUSE);
    }
    Err(Error::Locked(table.to_owned()))
}

/// The tree that the table holds now.
pub(super) fn load(
    connection: &mut dyn Connection,
    table: &str,
    layout: Option<&Layout>,
) -> Result<Validator, Error> {
    let Some(layout) = layout else { return Ok(Validator::new(false)) };
    let (mut validator, mut without_id) = (Validator::by_rules(layout.rules()), Ok(()));
    let wanted = |name: &str| layout.structure().any(|column| column == name);
    SqlTable::describe(connection, table)?.scan(connection, wanted, |row| {
        match layout.id_of(&row) {
            Ok(id) => _ = validator.upsert(Layout::node_or_invalid(Some(layout), id, &row)),
            Err(error) => without_id = Err(error),
        }
    })?;
    Ok(without_id.map(|()| validator)?)
}
