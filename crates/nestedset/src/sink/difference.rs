//! What a batch changes in the table.
//!
//! A row that the table has and keeps is updated, even if the source has listed it anew. So the
//! rows that refer to it, its triggers and the user's own columns are left alone.

use std::cmp::Reverse;

use super::catalog::Catalog;
use crate::database::{Connection, Writer, Writes};
use crate::gate::{Batch, Net};
use crate::model::Layout;
use crate::{Error, Id, Row, Value};

/// What the table has of a row.
#[derive(Clone, Copy, PartialEq)]
enum Stored {
    Nothing,
    Other,
    Same,
}

/// Says whether any row changed. `size` is about how many rows the table has.
pub(super) fn write(
    connection: &mut dyn Connection,
    catalog: &Catalog,
    batch: &Batch<'_>,
    size: usize,
) -> Result<bool, Error> {
    let Catalog { table, layout: Some(layout), .. } = catalog else { return Ok(false) };
    let mut nets: Vec<_> = batch
        .nets()
        .map(|net| (net, if net.existed() { Stored::Other } else { Stored::Nothing }))
        .collect();
    // Reading the whole table pays only if much of it may be unchanged.
    let listed_anew = nets.iter().filter(|(net, _)| net.existed() && net.is_whole()).count();
    let mut deleted = match batch.is_whole_table || 8 * listed_anew > size {
        true => compare(connection, catalog, layout, &mut nets, batch.is_whole_table)?,
        false => Vec::new(),
    };

    // Parents come before children and go after them, which suits a foreign key.
    nets.sort_by_cached_key(|(net, _)| net.left());
    let mut writes = Writes { inserted: Vec::new(), updated: Vec::new(), deleted: Vec::new() };
    for (net, stored) in nets {
        match (net.is_deleted(), stored) {
            (true, Stored::Nothing) | (false, Stored::Same) => {}
            (true, _) => deleted.push((net.left(), net.id().clone())),
            (false, Stored::Nothing) => writes.inserted.push((net, stored)),
            (false, Stored::Other) => writes.updated.push((net, stored)),
        }
    }
    deleted.sort_by_key(|&(left, _)| Reverse(left));
    writes.deleted = deleted.into_iter().map(|(_, id)| id).collect();

    let row = |&(net, stored): &(Net<'_>, Stored)| match stored {
        Stored::Nothing => net.row(),
        _ => update(net, catalog),
    };
    Writer { connection, table, layout }.write(&writes, row)?;
    Ok(!writes.is_empty())
}

/// Notes what the table has of each of `nets`, which are in the order of their ids. If they are
/// the whole table, gives the left numbers and the ids of its other rows.
fn compare(
    connection: &mut dyn Connection,
    catalog: &Catalog,
    layout: &Layout,
    nets: &mut [(Net<'_>, Stored)],
    is_whole_table: bool,
) -> Result<Vec<(i64, Id)>, Error> {
    let mut others = Vec::new();
    let wanted =
        |name: &str| catalog.carried.contains_key(name) || layout.structure().any(|it| it == name);
    catalog.table.scan(connection, wanted, |stored| {
        let Ok(id) = layout.id_of(&stored) else { return };
        if let Ok(at) = nets.binary_search_by(|(net, _)| net.id().cmp(&id)) {
            let new = update(nets[at].0, catalog);
            let is_kept =
                |(name, new)| stored.get(name).is_some_and(|old: &Value| old.is_like(new));
            nets[at].1 = if new.iter().all(is_kept) { Stored::Same } else { Stored::Other };
        } else if is_whole_table {
            others.push((stored.get(&layout.left).and_then(Value::as_integer).unwrap_or(0), id));
        }
    })?;
    Ok(others)
}

/// What a stored row is set to. If the source has listed it anew, what the source left out is gone.
fn update(net: Net<'_>, catalog: &Catalog) -> Row {
    let mut row = net.row();
    if net.is_whole() {
        for column in catalog.table.columns.iter().filter(|column| column.is_nullable) {
            if catalog.carried.contains_key(&*column.name) && row.get(&column.name).is_none() {
                row.set(&column.name, Value::Null);
            }
        }
    }
    row
}
