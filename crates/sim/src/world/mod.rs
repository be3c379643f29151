//! The shipped workers, in a modelled world: a server, a store, a network and a sink.
//!
//! Each method is one thing that can happen. The model checker tries every order of them, and the
//! seeded simulation a random one.

pub(crate) mod audit;
mod convergence;
pub(crate) mod destination;
mod driver;
mod faults;
mod lanes;
mod memo;
pub(crate) mod probe;
pub(crate) mod server;
pub(crate) mod story;
pub(crate) mod table;

use std::collections::{BTreeMap, VecDeque};

use braidstream_core::rows::{Row, RowKey, StreamWrite, WorkerWrite, Write};
use braidstream_core::{
    Close, Config, Event, Moment, Partition, Receipt, Timer, Timestamp, Worker, WorkerId,
};
use braidstream_emulator::{Bookmark, Layout};

use crate::safeguard::Safeguard;
use crate::shared::Shared;
use audit::{Guarantee, Ledger, Violation};
use destination::{Destination, Fate};
use lanes::Lanes;
use probe::Probe;
use server::{Message, Place, Server};
use story::{Story, list};
use table::{Table, Tear};

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct World {
    pub(crate) server: Server,
    /// The last place that a worker asks for, unless it has an end time of its own.
    pub(crate) end: Option<Place>,
    pub(crate) table: Table,
    /// Every process that was ever started; `None` once it has crashed or exited.
    pub(crate) processes: Vec<Option<Shared<Process>>>,
    /// Writes that their worker has abandoned, and that may yet reach the store.
    pub(crate) strays: Vec<(WorkerId, Write)>,
    /// The sink's transactions, if the workers deliver exactly once.
    pub(crate) destination: Option<Shared<Destination>>,
    pub(crate) has_lanes: bool,
    ledger: Shared<Ledger>,
    /// Whether a worker has exited because every key had reached the end time.
    pub(crate) finished: bool,
    without: Option<Safeguard>,
    /// The first guarantee to be broken.
    pub(crate) violation: Option<Violation>,
    pub(crate) story: Story,
}

/// A worker, and what its driver would hold.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Process {
    pub(crate) worker: Shared<Worker<Probe>>,
    pub(crate) now: Moment,
    pub(crate) end: Option<Place>,
    pub(crate) requests: BTreeMap<Slot, Shared<Request>>,
    pub(crate) streams: BTreeMap<Partition, Shared<Bookmark>>,
    /// What the sink has been handed and has not received yet. Partitions may overtake each other.
    pub(crate) in_sink: BTreeMap<Partition, VecDeque<Delivery>>,
    /// With several lanes, that is here instead.
    pub(crate) lanes: Option<Box<Lanes>>,
}

impl Process {
    pub(crate) fn busy_lanes(&self) -> impl Iterator<Item = usize> {
        self.lanes.iter().flat_map(|lanes| lanes.busy())
    }

    /// Whether it reads anything, or its sink holds anything.
    pub(crate) fn is_moving_changes(&self) -> bool {
        !self.streams.is_empty() || !self.in_sink.is_empty() || self.busy_lanes().next().is_some()
    }
}

/// Names a request. A worker has at most one of each under way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Slot {
    List,
    Row(RowKey),
    Scan,
    Watch,
    Register,
    Fence(WorkerId),
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) enum Request {
    List,
    Write(Write),
    /// With the rows that it has read already, if it is no snapshot.
    Scan(Option<(Tear, Vec<(RowKey, Row)>)>),
    Watch,
    Register,
    Fence(WorkerId),
    /// It has been carried out, and this answer is on its way.
    Answered(Event),
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Delivery {
    pub(crate) from: WorkerId,
    changes: Vec<Place>,
    receipt: Option<Receipt>,
    pub(crate) watermark: Timestamp,
}

impl World {
    pub(crate) fn new(server: Server, end: Option<Place>, without: Option<Safeguard>) -> Self {
        Self {
            ledger: Shared::new(Ledger::new(server.keys.len(), false)),
            destination: None,
            has_lanes: false,
            server,
            end,
            table: Table::default(),
            processes: Vec::new(),
            strays: Vec::new(),
            finished: false,
            without,
            violation: None,
            story: Story::default(),
        }
    }

    pub(crate) fn exactly_once(self) -> Self {
        let ledger = Shared::new(Ledger::new(self.server.keys.len(), true));
        Self { ledger, destination: Some(Shared::default()), ..self }
    }

    pub(crate) fn live(&self) -> impl Iterator<Item = (usize, &Process)> {
        self.processes.iter().enumerate().filter_map(|(index, it)| Some((index, &**it.as_ref()?)))
    }

    pub(crate) fn process(&self, index: usize) -> Option<&Process> {
        self.processes[index].as_deref()
    }

    pub(crate) fn process_mut(&mut self, index: usize) -> Option<&mut Process> {
        self.processes[index].as_mut().map(Shared::edit)
    }

    pub(crate) fn start_worker(&mut self, mut config: Config, mut planner: Probe) -> usize {
        let index = self.processes.len();
        let end = config.end_time.map(server::place_at).or(self.end);
        config.end_time = end.map(server::time_of);
        config.exactly_once = self.destination.is_some();
        if self.without == Some(Safeguard::Reconciler) {
            planner = planner.without_repairs();
        }
        self.processes.push(Some(Shared::new(Process {
            worker: Shared::new(Worker::new(config, story::Worker::first_of(index), planner)),
            now: Moment::ZERO,
            end,
            requests: BTreeMap::new(),
            streams: BTreeMap::new(),
            in_sink: BTreeMap::new(),
            lanes: self.has_lanes.then(Box::default),
        })));
        self.tell(index, || "starts".to_owned());
        index
    }

    pub(crate) fn repartition(&mut self, layout: Layout) {
        self.story.tell(|| format!("the server repartitions into {}", list(layout.partitions())));
        self.server.layout = layout;
    }

    pub(crate) fn fire(&mut self, index: usize, timer: Timer) {
        self.handle(index, Event::Timer(timer), None);
    }

    /// A request is carried out and answered.
    pub(crate) fn answer(&mut self, index: usize, slot: &Slot) {
        if let Some(answer) = self.carry_out(index, slot) {
            self.process_mut(index).map(|process| process.requests.remove(slot));
            self.handle(index, answer, None);
        }
    }

    /// Carries out a request, which stays under way, and gives its answer.
    fn carry_out(&mut self, index: usize, slot: &Slot) -> Option<Event> {
        let process = self.process(index)?;
        let (id, request) = (process.worker.id(), process.requests.get(slot)?.clone());
        Some(match &*request {
            Request::List => Event::Listed(self.server.layout.partitions()),
            Request::Write(write) => Event::Written(write.key(), self.write(id, write)),
            Request::Scan(None) => {
                self.tell(index, || "scans the table".to_owned());
                Event::Scanned(self.table.read(|_| true).into_iter().collect())
            }
            Request::Scan(Some((tear, early))) => {
                self.tell(index, || "ends its scan".to_owned());
                let late = self.table.read(|key| !tear.is_early(key));
                Event::Scanned(early.iter().cloned().chain(late).collect())
            }
            Request::Watch => Event::Watched(
                (self.table.workers())
                    .filter_map(|(id, row)| {
                        if let Row::Worker(row) = row { Some((id, row.clone())) } else { None }
                    })
                    .collect(),
            ),
            Request::Register => {
                self.register(id);
                Event::Registered(true)
            }
            Request::Fence(worker) => Event::Fenced(*worker, self.fence(id, *worker)),
            Request::Answered(answer) => {
                self.tell(index, || "gets its late answer".to_owned());
                answer.clone()
            }
        })
    }

    /// Applies a write to the table, and audits the table afterwards.
    fn write(&mut self, writer: WorkerId, write: &Write) -> Option<Row> {
        let old = self.table.get(&write.key());
        let (holder, held_at) = (audit::owner(old), audit::held_at(old));
        let watermark = self.table.consumer().map(|consumer| consumer.watermark);
        let (answer, changed) = self.table.apply(write, self.without);
        let who = story::Worker(writer);
        let outcome = if changed { "" } else { ", which changes nothing" };
        self.story.tell(|| format!("{who} {}{outcome}", story::deed(write)));
        if !changed {
            return answer;
        }
        match write {
            Write::Worker(id, WorkerWrite::Expire(_)) => self.ledger.edit().excuse(*id),
            Write::Stream(range, StreamWrite::Store { .. } | StreamWrite::Leave { .. })
                if holder != Some(writer) =>
            {
                let how =
                    format!("{who} has changed the position of {range}, which it does not hold");
                self.audit(Err(Guarantee::OneHolder.broken(how)));
            }
            Write::Stream(range, StreamWrite::Settle { .. })
                if audit::held_at(answer.as_ref()) < held_at =>
            {
                self.audit(Err(Guarantee::Watermark.broken(format!("that of {range} went back"))));
            }
            _ => {}
        }
        if let Some(keys) = table::reach(write) {
            self.audit(self.ledger.check_positions(&self.server, &self.table, keys));
        }
        if let Some(before) = watermark {
            self.audit(self.ledger.check_watermark(&self.server, &self.table, before));
        }
        answer
    }

    /// A stream brings its next message, of at most `most` changes. False if it has none.
    pub(crate) fn read(&mut self, index: usize, partition: &Partition, most: usize) -> bool {
        let Some(process) = self.process(index) else { return false };
        let stream = process.streams.get(partition);
        let Some((message, after)) = stream.and_then(|it| self.server.next(it, process.end, most))
        else {
            return false;
        };
        let (from, range) = (process.worker.id(), &partition.range);
        if let Some(process) = self.process_mut(index) {
            match message {
                Message::Close(_) => process.streams.remove(partition),
                _ => process.streams.insert(partition.clone(), Shared::new(after)),
            };
        }
        let who = story::Worker(from);
        match message {
            Message::Changes(changes, progress) => {
                let names = changes.iter().map(|place| story::change(&self.server, *place));
                self.story.tell(|| format!("{who} reads {} from {range}", list(names)));
                let delivery =
                    Delivery { from, changes, receipt: None, watermark: progress.watermark };
                self.handle(index, Event::Read(partition.clone(), progress), Some(delivery));
            }
            Message::Heartbeat(progress) => {
                self.story.tell(|| format!("{who} gets a heartbeat from {range}"));
                self.ledger.edit().hear(&self.server, range, progress.watermark);
                self.handle(index, Event::Heartbeat(partition.clone(), progress), None);
            }
            Message::Close(close) => {
                self.story.tell(|| match &close {
                    Close::Finished => format!("{who} reaches the end time on {range}"),
                    Close::Moved(children) => {
                        let children = list(children.iter().map(|child| &child.range));
                        format!("{who} hears that {range} is closed into {children}")
                    }
                });
                self.handle(index, Event::Closed(partition.clone(), close), None);
            }
        }
        true
    }

    /// The sink receives and acknowledges the oldest delivery of a partition.
    pub(crate) fn acknowledge(&mut self, index: usize, partition: &Partition) {
        match self.receive(index, partition) {
            Some(true) if self.without != Some(Safeguard::AckBeforeCheckpoint) => {
                self.handle(index, Event::Acknowledged(partition.clone()), None);
            }
            Some(false) => self.doubt(index, Fate::Committed),
            _ => {}
        }
    }

    /// Says whether the sink took it, if there was one.
    fn receive(&mut self, index: usize, partition: &Partition) -> Option<bool> {
        let in_sink = &mut self.process_mut(index)?.in_sink;
        let delivery = in_sink.get_mut(partition)?.pop_front()?;
        if in_sink[partition].is_empty() {
            in_sink.remove(partition);
        }
        Some(self.commit(partition, delivery))
    }

    fn commit(&mut self, partition: &Partition, delivery: Delivery) -> bool {
        if !self.admit(&delivery) {
            return false;
        }
        let Delivery { from, changes, watermark, .. } = delivery;
        let names = changes.iter().map(|place| story::change(&self.server, *place));
        self.story.tell(|| format!("the sink takes {} from {}", list(names), story::Worker(from)));
        let ledger = self.ledger.edit();
        ledger.hear(&self.server, &partition.range, watermark);
        let outcome =
            changes.iter().try_for_each(|at| ledger.receive(&self.server, &self.table, *at, from));
        self.audit(outcome);
        true
    }

    pub(crate) fn audit(&mut self, outcome: Result<(), Violation>) {
        self.violation = self.violation.take().or(outcome.err());
    }

    pub(crate) fn tell(&mut self, index: usize, deed: impl FnOnce() -> String) {
        if let Some(process) = &self.processes[index] {
            self.story.tell(|| format!("{} {}", story::Worker(process.worker.id()), deed()));
        }
    }
}
