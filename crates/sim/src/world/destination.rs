//! The modelled transactional destination: who may commit, and the receipts.

use std::collections::{BTreeMap, BTreeSet};

use braidstream_core::rows::{Row, RowKey};
use braidstream_core::{Event, KeyRange, Partition, Receipt, WorkerId};

use super::{Delivery, World, story};
use crate::safeguard::Safeguard;
use crate::shared::Shared;

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Destination {
    /// Those that have registered, and have not been fenced.
    admitted: BTreeSet<WorkerId>,
    receipts: BTreeMap<(WorkerId, KeyRange), Receipt>,
    /// Commits that their worker has given up on, and that may yet arrive.
    pub(crate) late: Vec<(Partition, Delivery)>,
}

/// What has become of a commit that its worker hears nothing of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Committed,
    /// It may arrive at any later moment, or never.
    Late,
}

impl Destination {
    pub(crate) fn admits(&self, worker: WorkerId) -> bool {
        self.admitted.contains(&worker)
    }

    pub(crate) fn receipts(&self) -> impl Iterator<Item = (WorkerId, &Receipt)> {
        self.receipts.iter().map(|((worker, _), receipt)| (*worker, receipt))
    }
}

impl World {
    fn edit_destination(&mut self) -> &mut Destination {
        Shared::edit(self.destination.as_mut().expect("the world delivers exactly once"))
    }

    pub(super) fn register(&mut self, worker: WorkerId) {
        self.story.tell(|| format!("{} registers with the destination", story::Worker(worker)));
        self.edit_destination().admitted.insert(worker);
    }

    /// Keeps the delivery's receipt. False if its worker has been fenced.
    pub(super) fn admit(&mut self, delivery: &Delivery) -> bool {
        let (from, Some(receipt)) = (delivery.from, &delivery.receipt) else { return true };
        let destination = self.edit_destination();
        if !destination.admits(from) {
            self.story.tell(|| format!("the sink refuses a commit of {}", story::Worker(from)));
            return false;
        }
        destination.receipts.insert((from, receipt.partition.range.clone()), receipt.clone());
        true
    }

    pub(super) fn fence(&mut self, by: WorkerId, worker: WorkerId) -> Vec<Receipt> {
        let (without, destination) = (self.without, self.edit_destination());
        if without != Some(Safeguard::Fence) {
            destination.admitted.remove(&worker);
            destination.late.retain(|(_, delivery)| delivery.from != worker);
        }
        let is_read = without != Some(Safeguard::Doubt) || by != worker;
        let found = destination.receipts().filter(|(id, _)| *id == worker && is_read);
        let found = Vec::from_iter(found.map(|(_, receipt)| receipt.clone()));
        if without == Some(Safeguard::ForgetLast) {
            self.forget(worker);
        }
        let (by, worker) = (story::Worker(by), story::Worker(worker));
        self.story.tell(|| format!("{by} fences {worker}, and finds {} receipts", found.len()));
        found
    }

    /// It takes no time, since the sooner it happens, the more harm it could do.
    pub(super) fn forget(&mut self, worker: WorkerId) {
        let (without, destination) = (self.without, self.edit_destination());
        destination.receipts.retain(|(id, _), _| *id != worker);
        destination.admitted.extend((without == Some(Safeguard::LastingFence)).then_some(worker));
    }

    /// A worker decides that the lease of `id` has run out, rightly or not.
    pub(crate) fn suspect(&mut self, index: usize, id: WorkerId) {
        let Some(Row::Worker(row)) = self.table.get(&RowKey::Worker(id)).cloned() else { return };
        self.tell(index, || format!("finds that the lease of {} has run out", story::Worker(id)));
        self.handle(index, Event::Watched(vec![(id, row)]), None);
    }

    /// A worker stops waiting for its commit.
    pub(crate) fn doubt(&mut self, index: usize, fate: Fate) {
        self.tell(index, || "hears nothing of its commit".to_owned());
        let Some(process) = self.process_mut(index) else { return };
        for (partition, mut held) in std::mem::take(&mut process.in_sink) {
            let Some(oldest) = held.pop_front() else { continue };
            match fate {
                Fate::Committed => drop(self.commit(&partition, oldest)),
                Fate::Late => self.edit_destination().late.push((partition, oldest)),
            }
        }
        self.handle(index, Event::InDoubt, None);
    }

    pub(crate) fn land_commit(&mut self, late: usize) {
        self.story.tell(|| "a commit that was given up arrives:".to_owned());
        let (partition, delivery) = self.edit_destination().late.remove(late);
        self.commit(&partition, delivery);
    }
}
