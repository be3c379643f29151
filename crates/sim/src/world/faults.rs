//! What can go wrong. A pause needs no method: it is a worker that is not given a turn.

use braidstream_core::rows::{Row, RowKey, WorkerWrite, Write};
use braidstream_core::{Event, Timer, WorkerId};

use super::table::{Table, Tear};
use super::{Request, Slot, World, story};
use crate::safeguard::Safeguard;
use crate::shared::Shared;

impl World {
    /// A request is carried out, but its answer is lost, so the driver will send it again.
    pub(crate) fn lose_answer(&mut self, index: usize, slot: &Slot) {
        self.carry_out(index, slot);
        self.tell(index, || "loses the answer".to_owned());
        // That alone is never sent twice.
        if *slot == Slot::Register {
            self.process_mut(index).map(|process| process.requests.remove(slot));
            self.handle(index, Event::Registered(false), None);
        }
    }

    /// A request is carried out now, and answered later.
    pub(crate) fn delay_answer(&mut self, index: usize, slot: &Slot) {
        if let Some(answer) = self.carry_out(index, slot) {
            self.replace_request(index, slot, Request::Answered(answer));
        }
    }

    /// A scan reads some of the rows now, and the rest later.
    pub(crate) fn tear_scan(&mut self, index: usize, tear: Tear) {
        let early = self.table.read(|key| tear.is_early(key));
        self.tell(index, || format!("begins a scan, and reads {} rows", early.len()));
        self.replace_request(index, &Slot::Scan, Request::Scan(Some((tear, early))));
    }

    fn replace_request(&mut self, index: usize, slot: &Slot, new: Request) {
        if let Some(request) = self.process_mut(index).and_then(|it| it.requests.get_mut(slot)) {
            *request = Shared::new(new);
        }
    }

    /// An abandoned write reaches the store after all.
    pub(crate) fn land_stray(&mut self, stray: usize) {
        let (writer, write) = self.strays.remove(stray);
        self.story.tell(|| "an abandoned write reaches the store:".to_owned());
        self.write(writer, &write);
    }

    pub(crate) fn crash(&mut self, index: usize) {
        self.tell(index, || "crashes".to_owned());
        if let Some(process) = self.processes[index].take() {
            self.ledger.edit().excuse(process.worker.id());
        }
    }

    /// Some worker decides that the lease of `id` has run out, rightly or not.
    pub(crate) fn expire(&mut self, id: WorkerId) {
        if let Some(Row::Worker(row)) = self.table.get(&RowKey::Worker(id)) {
            self.story.tell(|| format!("the lease of {} is declared expired", story::Worker(id)));
            self.table.apply(&Write::Worker(id, WorkerWrite::Expire(row.beat)), None);
            self.ledger.edit().excuse(id);
        }
    }

    /// A worker finds that it has not renewed its lease in time.
    pub(crate) fn lapse(&mut self, index: usize) {
        self.tell(index, || "finds that its lease has lapsed".to_owned());
        self.fire(index, Timer::Lease);
    }

    /// The sink finds that the lease has lapsed, and sends nothing of what it holds.
    pub(crate) fn withhold(&mut self, index: usize) {
        self.tell(index, || "has its sink give up what it holds".to_owned());
        self.process_mut(index).map(|process| std::mem::take(&mut process.in_sink));
        self.handle(index, Event::Withheld, None);
    }

    /// The store goes back to an earlier table. In a failover, its adapters notice.
    pub(crate) fn go_back(&mut self, table: Table, is_failover: bool) {
        self.story.tell(|| "the store goes back to its copy".to_owned());
        self.table = table;
        for (index, id) in Vec::from_iter(self.live().map(|(index, it)| (index, it.worker.id()))) {
            self.ledger.edit().excuse(id);
            if is_failover && self.without != Some(Safeguard::Epoch) {
                self.handle(index, Event::StoreReplaced, None);
            }
        }
        // They were on their way to the old server.
        self.strays.clear();
    }

    pub(crate) fn stop(&mut self, index: usize) {
        self.tell(index, || "is asked to stop".to_owned());
        self.handle(index, Event::Stop, None);
    }

    /// A sink call fails, after the sink has taken its changes or before.
    pub(crate) fn fail_sink(&mut self, index: usize, taken: bool) {
        let Some(process) = self.process(index) else { return };
        let (id, partitions) =
            (process.worker.id(), Vec::from_iter(process.in_sink.keys().cloned()));
        self.ledger.edit().excuse(id);
        for partition in partitions.iter().filter(|_| taken) {
            self.receive(index, partition);
        }
        self.tell(index, || "has a sink call fail".to_owned());
        self.process_mut(index).map(|process| std::mem::take(&mut process.in_sink));
        self.handle(index, Event::SinkFailed, None);
    }
}
