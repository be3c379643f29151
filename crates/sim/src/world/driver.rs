//! What the real driver does with a worker's outputs.

use std::collections::VecDeque;

use braidstream_core::{Command, Ending, Event, Output, Partition, WorkerId};

use super::audit::Guarantee;
use super::server::Server;
use super::{Delivery, Request, Slot, World, memo, story};
use crate::safeguard::Safeguard;
use crate::shared::Shared;

impl World {
    /// Gives the real worker an event. `read` is the payload of an [`Event::Read`].
    pub(super) fn handle(&mut self, index: usize, event: Event, mut read: Option<Delivery>) {
        let Some(process) = self.processes[index].as_mut().map(Shared::edit) else { return };
        let (id, mut afterwards) = (process.worker.id(), Vec::new());
        for output in memo::handle(&mut process.worker, process.now, event) {
            let mut request = |slot, request| process.requests.insert(slot, Shared::new(request));
            let Output::Command(command) = output else {
                match output {
                    Output::Register(_) => drop(request(Slot::Register, Request::Register)),
                    Output::Fence(worker) => {
                        request(Slot::Fence(worker), Request::Fence(worker));
                        if self.without == Some(Safeguard::SettleFirst) && worker != id {
                            afterwards.push(Afterwards::Expire(worker));
                        }
                    }
                    Output::Receipt(receipt) => {
                        let held = process.in_sink.get_mut(&receipt.partition);
                        let delivery = held.and_then(VecDeque::back_mut);
                        delivery.expect("a receipt follows its delivery").receipt = Some(receipt);
                    }
                    Output::Forget(worker) => afterwards.push(Afterwards::Forget(worker)),
                    other => unreachable!("the model asks for no {other:?}"),
                }
                continue;
            };
            match command {
                Command::ListPartitions => drop(request(Slot::List, Request::List)),
                Command::Write(write) => {
                    let other = request(Slot::Row(write.key()), Request::Write(write));
                    assert!(other.is_none(), "two writes to one row are under way");
                }
                Command::Scan => drop(request(Slot::Scan, Request::Scan(None))),
                Command::Watch => drop(request(Slot::Watch, Request::Watch)),
                Command::Abandon => {
                    let is_to_store =
                        |slot: &_, _: &mut _| !matches!(slot, Slot::Register | Slot::Fence(_));
                    for (_, request) in process.requests.extract_if(.., is_to_store) {
                        if let Request::Write(write) = &*request {
                            self.strays.push((id, write.clone()));
                        }
                    }
                    self.strays.sort();
                    self.strays.dedup();
                }
                Command::Open(partition, cursor) => match Server::open(&partition.range, &cursor) {
                    Ok(stream) => drop(process.streams.insert(partition, Shared::new(stream))),
                    Err(error) => {
                        afterwards.push(Afterwards::Stuck(format!("is refused: {error}")))
                    }
                },
                Command::Cancel(partition) => drop(process.streams.remove(&partition)),
                Command::Deliver(partition) if self.has_lanes => {
                    afterwards.extend(read.take().map(|it| Afterwards::DealOut(partition, it)));
                }
                Command::Deliver(partition) => {
                    process.in_sink.entry(partition.clone()).or_default().extend(read.take());
                    if self.without == Some(Safeguard::AckBeforeCheckpoint) {
                        afterwards.push(Afterwards::Acknowledge(partition));
                    }
                }
                Command::Report(_) => {}
                Command::Exit(Ok(ending)) => afterwards.push(Afterwards::Exit(ending)),
                Command::Exit(Err(failure)) => {
                    afterwards.push(Afterwards::Stuck(format!("fails: the consumer {failure}")));
                }
            }
        }
        for next in afterwards {
            match next {
                Afterwards::Acknowledge(it) => self.handle(index, Event::Acknowledged(it), None),
                Afterwards::DealOut(partition, it) => self.deal_out(index, partition, it),
                Afterwards::Expire(worker) => self.expire(worker),
                Afterwards::Forget(worker) => self.forget(worker),
                Afterwards::Exit(ending) => {
                    self.tell(index, || "exits".to_owned());
                    self.finished |= ending == Ending::Finished;
                    self.processes[index] = None;
                }
                Afterwards::Stuck(how) => {
                    self.audit(Err(
                        Guarantee::Convergence.broken(format!("{} {how}", story::Worker(id)))
                    ));
                }
            }
        }
    }
}

/// What a command asks of the world beyond its own process.
enum Afterwards {
    Acknowledge(Partition),
    DealOut(Partition, Delivery),
    Expire(WorkerId),
    Forget(WorkerId),
    Exit(Ending),
    Stuck(String),
}
