//! Writing a set of changed rows, in an order that the table's constraints allow.

use std::collections::HashMap;

use super::{Connection, SqlTable, quote};
use crate::model::Layout;
use crate::{Edit, Error, Id, Row, Value};

/// How many rows are unpacked at a time.
const CHUNK: usize = 4096;

/// Each row appears once. A `T` stands for a row, which is made only when it is written.
pub(crate) struct Writes<T> {
    /// Parents first.
    pub(crate) inserted: Vec<T>,
    pub(crate) updated: Vec<T>,
    /// Children first.
    pub(crate) deleted: Vec<Id>,
}

impl<T> Writes<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.inserted.is_empty() && self.updated.is_empty() && self.deleted.is_empty()
    }
}

pub(crate) struct Writer<'a> {
    pub(crate) connection: &'a mut dyn Connection,
    pub(crate) table: &'a SqlTable,
    pub(crate) layout: &'a Layout,
}

/// One write, while it waits for others to make way.
struct Step {
    id: Id,
    /// `None` deletes the row.
    new: Option<Row>,
    /// Its parent and its unique values, if the table has it.
    old: Option<Row>,
}

impl Writer<'_> {
    pub(crate) fn edit(&mut self, Edit { inserted, updated, deleted }: Edit) -> Result<(), Error> {
        self.write(&Writes { inserted, updated, deleted }, Row::clone)
    }

    /// Inserts, updates and then deletes, which suits a foreign key on the parent column. Only if a
    /// unique index refuses that order is another one looked for.
    pub(crate) fn write<T>(
        &mut self,
        writes: &Writes<T>,
        row: impl Fn(&T) -> Row,
    ) -> Result<(), Error> {
        let rows = |chunk: &[T]| chunk.iter().map(&row).collect::<Vec<_>>();
        let refusal = self.attempt(|writer| {
            writes.inserted.chunks(CHUNK).try_for_each(|chunk| writer.insert(&rows(chunk)))?;
            writes.updated.chunks(CHUNK).try_for_each(|chunk| writer.update(&rows(chunk)))?;
            writer.delete(&writes.deleted)
        })?;
        let Some(refusal) = refusal else { return Ok(()) };
        let mut unique = self.connection.unique_columns(&self.table.name)?;
        unique.retain(|column| *column != self.layout.id);
        if unique.is_empty() {
            return Err(refusal);
        }
        let deletes = writes.deleted.iter().map(|id| Ok((id.clone(), None)));
        let others = writes.updated.iter().chain(&writes.inserted).map(row);
        let others = others.map(|row| Ok((self.layout.id_of(&row)?, Some(row))));
        let steps = deletes.chain(others).collect::<Result<Vec<_>, Error>>()?;
        self.write_one_by_one(steps, &unique)
    }

    /// Only the database can evaluate its indexes, so each write is tried until it goes through.
    fn write_one_by_one(
        &mut self,
        writes: Vec<(Id, Option<Row>)>,
        unique: &[String],
    ) -> Result<(), Error> {
        let mut steps = self.with_old_values(writes, unique)?;
        // Deleting a row that stored rows still name as their parent could cascade to them.
        let old_parent = |step: &Step| self.layout.parent_of(step.old.as_ref()?);
        let mut children: HashMap<Id, usize> = HashMap::new();
        steps.iter().filter_map(old_parent).for_each(|id| *children.entry(id).or_default() += 1);

        let mut has_parked = false;
        while !steps.is_empty() {
            let (count, mut refusal, mut blocked) = (steps.len(), None, Vec::new());
            for step in steps {
                if step.new.is_none() && children.get(&step.id).is_some_and(|&count| count > 0) {
                    blocked.push(step);
                } else if let Some(error) = self.attempt(|writer| writer.take(&step))? {
                    refusal.get_or_insert(error);
                    blocked.push(step);
                } else if let Some(count) = old_parent(&step).and_then(|id| children.get_mut(&id)) {
                    *count -= 1;
                }
            }
            match refusal {
                _ if blocked.len() < count => {}
                // Only deletes are left, and they wait for each other.
                None => children.clear(),
                Some(refusal) if has_parked => return Err(refusal),
                Some(_) => {
                    self.park(&blocked, unique)?;
                    has_parked = true;
                }
            }
            // A chain of rows that each wait for the next is done in one pass from its other end.
            blocked.reverse();
            steps = blocked;
        }
        Ok(())
    }

    fn with_old_values(
        &mut self,
        writes: Vec<(Id, Option<Row>)>,
        unique: &[String],
    ) -> Result<Vec<Step>, Error> {
        let layout = self.layout;
        let mut old: HashMap<Id, Option<Row>> =
            writes.iter().map(|(id, _)| (id.clone(), None)).collect();
        let wanted = |name: &str| {
            layout.structure().chain(unique.iter().map(String::as_str)).any(|it| it == name)
        };
        self.table.scan(self.connection, wanted, |row| {
            if let Some(slot) = layout.id_of(&row).ok().and_then(|id| old.get_mut(&id)) {
                *slot = Some(row);
            }
        })?;
        let step = |(id, new)| Step { old: old.remove(&id).flatten(), id, new };
        Ok(writes.into_iter().map(step).collect())
    }

    /// Rows that wait for each other, as when two swap their slugs, give up the unique values that
    /// they are about to lose anyway. Each takes the first stand-in that its column accepts.
    fn park(&mut self, steps: &[Step], unique: &[String]) -> Result<(), Error> {
        for (Step { id, new, old }, n) in steps.iter().zip(1..) {
            let is_lost = |column: &&String| {
                let Some(old) = old.as_ref().and_then(|old| old.get(column)) else { return false };
                new.as_ref().is_none_or(|new| new.get(column).is_some_and(|new| !new.is_like(old)))
            };
            for column in unique.iter().filter(is_lost) {
                let far = i64::from(i32::MAX) - n;
                for stand_in in [Value::Int(-n), Value::Int(far), Value::Null] {
                    let row = Row::default().with(&self.layout.id, Some(id)).with(column, stand_in);
                    if self.attempt(|writer| writer.update(&[row]))?.is_none() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// If the database refuses `work`, undoes it and gives the refusal.
    fn attempt(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<Option<Error>, Error> {
        self.connection.execute("SAVEPOINT attempt")?;
        let refusal = match work(self) {
            Ok(()) => None,
            Err(refusal @ Error::Service { transient: false, .. })
                if self.connection.execute("ROLLBACK TO SAVEPOINT attempt").is_ok() =>
            {
                Some(refusal)
            }
            Err(error) => return Err(error),
        };
        self.connection.execute("RELEASE SAVEPOINT attempt")?;
        Ok(refusal)
    }

    fn take(&mut self, Step { id, new, old }: &Step) -> Result<(), Error> {
        match (new, old) {
            (None, _) => self.delete(std::slice::from_ref(id)),
            (Some(row), None) => self.insert(std::slice::from_ref(row)),
            (Some(row), Some(_)) => self.update(std::slice::from_ref(row)),
        }
    }

    fn insert(&mut self, rows: &[Row]) -> Result<(), Error> {
        let dialect = self.connection.dialect();
        let (table, overriding) = ((dialect.quote_table)(&self.table.name), dialect.overriding);
        for rows in rows.chunk_by(Row::has_columns_of) {
            let names: Vec<_> = rows[0].iter().map(|(name, _)| quote(name)).collect();
            let slots: Vec<_> = (1..=names.len()).map(dialect.slot).collect();
            let (names, slots) = (names.join(", "), slots.join(", "));
            let sql = format!("INSERT INTO {table} ({names}) {overriding} VALUES ({slots})");
            self.run(&sql, rows.iter().map(|row| row.iter().map(|cell| cell.1).collect()))?;
        }
        Ok(())
    }

    fn update(&mut self, rows: &[Row]) -> Result<(), Error> {
        let (dialect, id) = (self.connection.dialect(), self.layout.id.as_str());
        let table = (dialect.quote_table)(&self.table.name);
        for rows in rows.chunk_by(Row::has_columns_of) {
            let others = rows[0].iter().filter(|(name, _)| *name != id).zip(1..);
            let sets =
                others.map(|((name, _), n)| format!("{} = {}", quote(name), (dialect.slot)(n)));
            let sets: Vec<_> = sets.collect();
            let (key, slot) = (quote(id), (dialect.slot)(sets.len() + 1));
            let sql = format!("UPDATE {table} SET {} WHERE {key} = {slot}", sets.join(", "));
            let runs = rows.iter().map(|row| {
                row.iter().filter(|cell| cell.0 != id).map(|c| c.1).chain(row.get(id)).collect()
            });
            self.run(&sql, runs)?;
        }
        Ok(())
    }

    /// Each run must change one row.
    fn run<'v>(
        &mut self,
        sql: &str,
        runs: impl Iterator<Item = Vec<&'v Value>>,
    ) -> Result<(), Error> {
        let runs: Vec<_> = runs.collect();
        if self.connection.execute_each(sql, &runs)? != runs.len() as u64 {
            return Err(Error::Superseded(self.table.name.clone()));
        }
        Ok(())
    }

    fn delete(&mut self, ids: &[Id]) -> Result<(), Error> {
        let dialect = self.connection.dialect();
        let (table, key) = ((dialect.quote_table)(&self.table.name), quote(&self.layout.id));
        let sql = format!("DELETE FROM {table} WHERE {key} = {}", (dialect.slot)(1));
        let ids: Vec<_> = ids.iter().map(|id| Value::from(Some(id))).collect();
        let runs: Vec<_> = ids.iter().map(|id| vec![id]).collect();
        self.connection.execute_each(&sql, &runs).map(drop)
    }
}
