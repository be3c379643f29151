//! Real workers on one table and one clock. A story says what happens, and reads what they do.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use braidstream_core::rows::*;
use braidstream_core::*;
use braidstream_reconcile::{Patience, Reconciler};

/// `a-c` is `[a,c)`, and either end may be left out.
pub(crate) fn range(text: &str) -> KeyRange {
    let (start, end) = text.split_once('-').unwrap();
    KeyRange::new(start.to_owned(), end.to_owned()).unwrap()
}

pub(crate) fn minute(minutes: i64) -> Timestamp {
    Timestamp::from_micros(minutes * 60_000_000)
}

pub(crate) fn until(minutes: i64) -> Config {
    let mut config = config();
    config.end_time = Some(minute(minutes));
    config
}

pub(crate) fn config() -> Config {
    Config::new(Identity { source: "orders".into(), destination: "stdout".into() }, minute(100))
}

#[derive(Clone, Default)]
pub(crate) struct Rig {
    pub(crate) rows: BTreeMap<RowKey, Row>,
    /// That of the workers that are added from now on.
    pub(crate) patience: Patience,
    /// What the server lists for a new consumer.
    partitions: Vec<KeyRange>,
    now: Moment,
    nodes: Vec<Node>,
    /// The latest receipt of each worker and range that has reached the destination.
    pub(crate) receipts: BTreeMap<(WorkerId, KeyRange), Receipt>,
}

#[derive(Clone)]
struct Node {
    worker: Worker<Reconciler>,
    state: State,
    /// How many more of its writes the store will take.
    writes_left: usize,
    requests: VecDeque<Command>,
    streams: BTreeMap<KeyRange, Partition>,
    did: Vec<String>,
    uncommitted: Vec<Receipt>,
    notices: Vec<Notice>,
    /// How many scans and writes to partitions' rows it has asked for.
    scans: usize,
    writes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Running,
    /// Also as good as dead.
    Paused,
    CutOff,
}

impl Rig {
    pub(crate) fn new(partitions: &[&str]) -> Self {
        Self { partitions: partitions.iter().map(|it| range(it)).collect(), ..Self::default() }
    }

    /// One worker that has opened every partition.
    pub(crate) fn running(partitions: &[&str], config: Config) -> (Self, usize) {
        let mut rig = Self::new(partitions);
        let node = rig.add(config);
        rig.wait(0.1);
        assert_eq!(rig.did(node).len(), partitions.len());
        rig.notices(node);
        (rig, node)
    }

    pub(crate) fn add(&mut self, config: Config) -> usize {
        let id = WorkerId(100 * self.nodes.len() as u64);
        let (requests, streams, did, uncommitted, notices, scans, writes) = Default::default();
        let worker = Worker::new(config, id, Reconciler::new(self.patience));
        let (state, writes_left) = (State::Running, usize::MAX);
        self.nodes.push(Node {
            worker,
            state,
            writes_left,
            requests,
            streams,
            did,
            uncommitted,
            notices,
            scans,
            writes,
        });
        self.nodes.len() - 1
    }

    pub(crate) fn set(&mut self, node: usize, state: State) {
        self.nodes[node].state = state;
    }

    /// Pauses the worker once the store has taken this many more of its writes.
    pub(crate) fn pause_after(&mut self, node: usize, writes: usize) {
        self.nodes[node].writes_left = writes;
    }

    /// Everything that the worker has done outside the table, since this was last asked.
    pub(crate) fn did(&mut self, node: usize) -> Vec<String> {
        std::mem::take(&mut self.nodes[node].did)
    }

    /// What the worker has reported since this was last asked, but for the watermark.
    pub(crate) fn notices(&mut self, node: usize) -> Vec<String> {
        let notices = self.nodes[node].notices.drain(..);
        notices
            .filter(|it| !matches!(it, Notice::Watermark(_)))
            .map(|it| format!("{it:?}"))
            .collect()
    }

    /// Its scans and its writes to partitions' rows, since this was last asked.
    pub(crate) fn load(&mut self, node: usize) -> (usize, usize) {
        let Node { scans, writes, .. } = &mut self.nodes[node];
        (std::mem::take(scans), std::mem::take(writes))
    }

    pub(crate) fn worker(&mut self, node: usize) -> &mut Worker<Reconciler> {
        &mut self.nodes[node].worker
    }

    /// What the worker has delivered reaches the destination. The worker does not hear so.
    pub(crate) fn commit(&mut self, node: usize) {
        let Node { worker, uncommitted, .. } = &mut self.nodes[node];
        let key = |receipt: &Receipt| (worker.id(), receipt.partition.range.clone());
        self.receipts.extend(uncommitted.drain(..).map(|receipt| (key(&receipt), receipt)));
    }

    /// The destination answers a worker's request to fence `id`.
    pub(crate) fn fenced(&mut self, node: usize, id: u64) {
        let receipts = self.receipts.iter().filter(|((worker, _), _)| worker.0 == id);
        let receipts = receipts.map(|(_, receipt)| receipt.clone()).collect();
        self.tell(node, Event::Fenced(WorkerId(id), receipts));
    }

    pub(crate) fn streams(&self, node: usize) -> usize {
        self.nodes[node].streams.len()
    }

    pub(crate) fn wait(&mut self, seconds: f64) {
        let until = self.now + Duration::from_secs_f64(seconds);
        while self.now < until {
            self.now += Duration::from_millis(50);
            for node in 0..self.nodes.len() {
                while self.nodes[node].state != State::Paused
                    && let Some(timer) = self.due(node)
                {
                    self.tell(node, Event::Timer(timer));
                }
                self.serve(node);
            }
        }
    }

    fn due(&self, node: usize) -> Option<Timer> {
        self.nodes[node].worker.timers().find(|(_, due)| *due <= self.now).map(|(timer, _)| timer)
    }

    pub(crate) fn read(&mut self, node: usize, partition: &str, token: &str) {
        let progress = Progress { token: token.into(), watermark: minute(100) };
        self.tell(node, Event::Read(self.partition(node, partition), progress));
    }

    pub(crate) fn heartbeat(&mut self, node: usize, partition: &str, token: &str, minutes: i64) {
        let progress = Progress { token: token.into(), watermark: minute(minutes) };
        self.tell(node, Event::Heartbeat(self.partition(node, partition), progress));
    }

    pub(crate) fn acknowledge(&mut self, node: usize, partition: &str) {
        self.tell(node, Event::Acknowledged(self.partition(node, partition)));
    }

    pub(crate) fn finish(&mut self, node: usize, partition: &str) {
        self.tell(node, Event::Closed(self.partition(node, partition), Close::Finished));
    }

    /// Each child's token has this text, and is labelled with the child's whole range.
    pub(crate) fn close(&mut self, node: usize, partition: &str, children: &[&str], token: &str) {
        let child = |it: &&str| Child {
            range: range(it),
            token: Token { range: range(it), text: token.into() },
        };
        let close = Close::Moved(children.iter().map(child).collect());
        self.tell(node, Event::Closed(self.partition(node, partition), close));
    }

    fn partition(&self, node: usize, text: &str) -> Partition {
        self.nodes[node].streams[&range(text)].clone()
    }

    pub(crate) fn tell(&mut self, node: usize, event: Event) {
        self.handle(node, event);
        self.serve(node);
    }

    fn handle(&mut self, node: usize, event: Event) {
        let node = &mut self.nodes[node];
        for output in node.worker.step(self.now, event) {
            let command = match output {
                Output::Command(command) => command,
                Output::Receipt(receipt) => {
                    node.uncommitted.push(receipt);
                    continue;
                }
                request => {
                    node.did
                        .push(format!("{request:?}").replace("(WorkerId(", " ").replace("))", ""));
                    continue;
                }
            };
            node.scans += usize::from(command == Command::Scan);
            node.writes += usize::from(matches!(command, Command::Write(Write::Stream(..))));
            match command {
                Command::Open(partition, cursor) => {
                    node.did.push(format!("open {} at {}", partition.range, show(&cursor)));
                    node.streams.insert(partition.range.clone(), partition);
                }
                Command::Cancel(partition) => node.did.push(format!("cancel {}", partition.range)),
                Command::Deliver(partition) => {
                    node.did.push(format!("deliver {}", partition.range))
                }
                Command::Exit(Ok(ending)) => node.did.push(format!("exit {ending:?}")),
                Command::Exit(Err(failure)) => node.did.push(format!("fail {failure:?}")),
                Command::Abandon => node.requests.clear(),
                Command::Report(notice) => node.notices.push(notice),
                request => node.requests.push_back(request),
            }
        }
    }

    pub(crate) fn serve(&mut self, node: usize) {
        while self.nodes[node].state == State::Running
            && let Some(request) = self.nodes[node].requests.pop_front()
        {
            let scan = || self.rows.clone().into_iter().collect::<Scan>();
            let answer = match request {
                Command::Scan => Event::Scanned(scan()),
                Command::Watch => Event::Watched(scan().workers),
                Command::Write(write) => {
                    let node = &mut self.nodes[node];
                    node.writes_left -= 1;
                    if node.writes_left == 0 {
                        (node.state, node.writes_left) = (State::Paused, usize::MAX);
                    }
                    Event::Written(write.key(), self.apply(&write))
                }
                _ => Event::Listed(self.partitions.clone()),
            };
            self.handle(node, answer);
        }
    }

    pub(crate) fn apply(&mut self, write: &Write) -> Option<Row> {
        let row = write.apply(self.rows.remove(&write.key()));
        self.rows.extend(row.clone().map(|row| (write.key(), row)));
        row
    }

    /// Every record but the tombstones.
    pub(crate) fn records(&self) -> Vec<String> {
        let mut records = Vec::new();
        for row in &self.rows {
            match row {
                (RowKey::Stream(range), Row::Stream(row)) => records.extend(match &row.state {
                    StreamState::Held { position, .. } => {
                        Some(format!("{range} at {}", show(&position.cursor)))
                    }
                    StreamState::Leaving { .. } => Some(format!("{range} leaving")),
                    StreamState::Gone => None,
                }),
                (RowKey::New(child), Row::New(row)) => {
                    let shares = row.shares.iter().filter(|(_, it)| it.state != ShareState::Gone);
                    records.extend(shares.map(|(share, _)| format!("{share} for {child}")));
                }
                _ => {}
            }
        }
        records
    }

    pub(crate) fn consumer(&self) -> &ConsumerRow {
        let Row::Consumer(row) = &self.rows[&RowKey::Consumer] else { unreachable!() };
        row
    }
}

fn show(cursor: &Cursor) -> String {
    match cursor {
        Cursor::Time(time) => format!("minute {}", time.as_micros() / 60_000_000),
        Cursor::Tokens(tokens) => tokens.iter().map(|it| &*it.text).collect::<Vec<_>>().join("+"),
    }
}
