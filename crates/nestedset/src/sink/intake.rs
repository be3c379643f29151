//! From a message to a change on the log. A message that is refused changes nothing.

use super::Sink;
use super::catalog::Catalog;
use super::resume::load;
use crate::database::SqlTable;
use crate::gate::Partial;
use crate::message::{Action, Event, Origin, Refusal};
use crate::{Error, Message, Node, Row};

impl Sink {
    /// Like `push`, for an input that keeps the offsets itself.
    pub(crate) fn take(
        &mut self,
        message: &Message,
        position: impl Fn() -> String,
    ) -> Result<bool, Error> {
        let admitted = match self.admit(message) {
            // The column that refused it may have been altered since.
            Err(Refusal::Malformed(_)) if self.refresh_catalog()? => self.admit(message),
            outcome => outcome,
        };
        admitted.map_err(|refusal| match refusal {
            Refusal::Malformed(reason) => Error::Malformed { position: position(), reason },
            Refusal::Failed(Error::Setup(problem)) => {
                Error::Setup(format!("cannot read the message at {}: {problem}", position()))
            }
            Refusal::Failed(error) => error,
        })
    }

    fn admit(&mut self, message: &Message) -> Result<bool, Refusal> {
        let inline = !self.is_transaction_stream(&message.stream);
        let (action, origin) = match self.decoder.decode(message)? {
            Event::Change(action, origin) if inline => (action, origin),
            Event::Change(..) => return Err("it is no transaction event".to_owned().into()),
            Event::Begin(transaction) => {
                self.gate.begin(transaction, inline);
                return Ok(true);
            }
            Event::End(end) => {
                self.gate.end(&end, inline);
                return Ok(true);
            }
            Event::Nothing => return Ok(true),
        };
        self.gate.admits(&action, &origin)?;
        let is_attributed = origin.transaction.is_some() || origin.snapshot.is_some();
        let is_counted =
            self.options.transaction_stream.is_some() && matches!(action, Action::Upsert(_));
        if is_counted && origin.is_binlog && origin.snapshot.is_none() && origin.order.is_none() {
            let problem = "a repeat of it would count twice, so the topic of transactions cannot apply; \
                           add transaction.data_collection_order,transaction.total_order to add.fields";
            return Err(Error::Setup(problem.into()).into());
        }
        if is_counted && !is_attributed {
            let problem = "it names no transaction, so the topic of transactions cannot apply; \
                           send Debezium's envelope, or flatten with add.fields=op,transaction.id";
            return Err(Error::Setup(problem.into()).into());
        }
        // One more must get in, or a log that is just full could never see its end.
        if self.pending() > self.options.max_pending {
            let (limit, reason) = (self.options.max_pending, self.reason().unwrap_or_default());
            return Err(Error::TooManyPending { limit, reason }.into());
        }
        let action = match action {
            Action::Upsert(cells) => {
                let mut evolved = None;
                if !self.catalog.takes(&cells) {
                    self.refresh_catalog()?;
                    evolved = Some(self.catalog.evolved(&cells)?);
                }
                let (node, mut partial) = evolved.as_ref().unwrap_or(&self.catalog).row(cells)?;
                if !partial.unavailable.is_empty() {
                    self.inherit(&node, &mut partial, &origin)?;
                }
                evolved.map_or(Ok(()), |catalog| self.adopt_catalog(catalog))?;
                Action::Upsert((node, partial))
            }
            Action::Delete(key) => Action::Delete(self.catalog.id(&key)?),
            Action::Tombstone(key) => {
                Action::Tombstone(key.map(|key| self.catalog.id(&key)).transpose()?)
            }
            Action::Truncate => Action::Truncate,
        };
        let is_new = self.gate.change(action, &origin);
        if self.is_rebuilding {
            self.gate.log.compact();
        }
        Ok(is_new)
    }

    fn refresh_catalog(&mut self) -> Result<bool, Error> {
        let mut connection = self.connection()?;
        let stored = SqlTable::describe(&mut *connection, &self.catalog.table.name)?;
        self.connection = Some(connection);
        Ok(self.catalog.refresh(stored))
    }

    /// A change of key is a delete and then an insert, whose unavailable values are the old row's.
    fn inherit(&mut self, node: &Node, new: &mut Partial, origin: &Origin) -> Result<(), Error> {
        let deleted = self.gate.log.just_deleted();
        let old = deleted.filter(|&(_, left)| origin.is_insert.unwrap_or(left == node.left));
        let (Some((id, _)), Some(layout)) = (old, &self.catalog.layout) else { return Ok(()) };
        let (id, key) = (id.clone(), layout.id.clone());
        let (logged, is_stored) = self.gate.log.before_deletion(&id);
        let mut old = Row::default();
        if is_stored {
            let mut connection = self.connection()?;
            let table = SqlTable::describe(&mut *connection, &self.catalog.table.name)?;
            old = table.row(&mut *connection, &key, &id)?.unwrap_or_default();
            self.connection = Some(connection);
        }
        old.overlay(logged);
        let Partial { row, unavailable } = new;
        unavailable
            .retain(|name| old.get(name).map(|value| row.set(name, value.clone())).is_none());
        Ok(())
    }

    /// A new parent, depth or scope column changes what every node is.
    fn adopt_catalog(&mut self, mut catalog: Catalog) -> Result<(), Error> {
        if catalog.layout != self.catalog.layout {
            let queued = self.catalog.statements.len();
            let mut connection = self.connection()?;
            let applied = load(&mut *connection, &catalog.table.name, catalog.layout.as_ref())?;
            self.connection = Some(connection);
            // Connecting may have shown that a commit in doubt ran some of the statements.
            catalog.statements.drain(..queued - self.catalog.statements.len());
            self.gate.log.revalidate(applied, catalog.layout.as_ref());
        }
        self.catalog = catalog;
        Ok(())
    }
}
