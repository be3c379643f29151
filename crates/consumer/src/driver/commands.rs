//! Giving the core an event, and carrying out what comes of it.

use braidstream_core::{Command, Event, Notice, Output};

use super::Driver;
use super::pump::Payload;
use crate::ports::{Delivery, Environment, Request, Source};
use crate::{Error, Lease};

impl<S: Source, D: Delivery, E: Environment> Driver<S, D, E> {
    pub(super) fn handle(&mut self, event: Event) {
        self.handle_with(event, None);
    }

    /// `read` is the payload of an [`Event::Read`], which does not pass through the core.
    pub(super) fn handle_with(&mut self, event: Event, mut read: Option<Payload>) {
        let own_id = self.worker.id();
        for output in self.worker.step(self.origin.elapsed(), event) {
            match output {
                Output::Command(command) => self.carry_out(command, &mut read),
                Output::Register(worker) => self.fencing.register(worker),
                Output::Receipt(receipt) => {
                    let is_held = |range: &_| self.worker.holding(range).is_some();
                    let slot = self.slots.of(&receipt.partition.range, is_held);
                    self.deliveries.add_receipt(slot, receipt);
                }
                Output::Fence(worker) => self.fencing.fence(worker),
                Output::Forget(worker) if worker == own_id => {
                    self.fencing.forget(worker, std::mem::take(&mut self.slots).count());
                }
                Output::Forget(worker) => self.fencing.forget(worker, 0),
                other => unreachable!("the worker's settings ask for no {other:?}"),
            }
        }
    }

    fn carry_out(&mut self, command: Command, read: &mut Option<Payload>) {
        match command {
            Command::ListPartitions => {
                self.requests.list_partitions(self.source.clone(), self.setup.table.clone());
            }
            Command::Write(write) => self.requests.write(write),
            Command::Scan => self.requests.scan(),
            Command::Watch => self.requests.watch(),
            Command::Abandon => {
                self.requests.abandon();
                self.lease.take().iter().for_each(Lease::end);
            }
            Command::Open(partition, cursor) => {
                let request = Request {
                    table: self.setup.table.clone(),
                    range: partition.range.clone(),
                    cursor,
                    end_time: self.setup.config.end_time,
                    heartbeat: self.setup.heartbeat,
                };
                self.deliveries.disown(&partition);
                self.streams.open(partition, &self.source, request, &self.environment);
            }
            Command::Cancel(partition) => self.streams.cancel(&partition),
            Command::Deliver(partition) => {
                if let Some(payload) = read.take() {
                    self.deliveries.add(partition, payload);
                }
            }
            Command::Report(notice) => {
                if let Notice::Watermark(watermark) = notice {
                    self.deliveries.note_watermark(watermark);
                }
                self.environment.observe(&notice);
                self.reporter.report(&notice);
            }
            Command::Exit(exit) => {
                self.exit = Some(exit.map_err(|it| Error::of(&self.setup.metadata, it)));
            }
        }
    }
}
