//! One worker, and the other end of each of its ports.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use braidstream::ports::{Arrival, Record, Records, Request, Source, System};
use braidstream::status::Status;
use braidstream::*;
use braidstream_core::rows::{RowKey, RowKind};
use braidstream_core::{Child, Close, Cursor, Token};
use braidstream_storage::{Adapter, Stamp, Stamped};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::sleep;

/// `a-c` is `[a,c)`, and either end may be left out.
pub(crate) fn range(text: &str) -> KeyRange {
    let (start, end) = text.split_once('-').unwrap();
    KeyRange::new(start.to_owned(), end.to_owned()).unwrap()
}

/// `-00001`, `00001-00002` and so on.
pub(crate) fn ranges(count: usize) -> Vec<KeyRange> {
    let key = |at: usize| if at.is_multiple_of(count) { String::new() } else { format!("{at:05}") };
    (0..count).map(|at| KeyRange::new(key(at), key(at + 1)).unwrap()).collect()
}

pub(crate) async fn wait(seconds: f64) {
    sleep(Duration::from_secs_f64(seconds)).await;
}

pub(crate) fn builder() -> Builder {
    Consumer::builder("p", "i", "orders").endpoint("http://127.0.0.1:1").start_time(second(0))
}

pub(crate) fn second(seconds: i64) -> Timestamp {
    Timestamp::from_micros(seconds * 1_000_000)
}

#[derive(Clone)]
pub(crate) struct Server {
    partitions: Vec<KeyRange>,
    calls: Arc<Mutex<Calls>>,
}

/// The latest call of each range, and the token that it began at.
type Calls = BTreeMap<KeyRange, (mpsc::UnboundedSender<Record>, String)>;

pub(crate) struct Call(mpsc::UnboundedReceiver<Record>);

impl Source for Server {
    type Records = Call;

    async fn partitions(&self, _: &str) -> Result<Vec<KeyRange>, StreamError> {
        Ok(self.partitions.clone())
    }

    fn open(&self, request: Request) -> Call {
        let (sender, records) = mpsc::unbounded_channel();
        let start = match request.cursor {
            Cursor::Time(_) => "the start".to_owned(),
            Cursor::Tokens(tokens) => Vec::from_iter(tokens.iter().map(|it| &*it.text)).join("+"),
        };
        self.calls.lock().unwrap().insert(request.range, (sender, start));
        Call(records)
    }
}

impl Records for Call {
    async fn next(&mut self) -> Result<Arrival, StreamError> {
        match self.0.recv().await {
            Some(record) => Ok(Arrival::Record(record)),
            None => std::future::pending().await,
        }
    }
}

impl Server {
    /// Where the open call of `range` began.
    pub(crate) fn start_of(&self, range: &KeyRange) -> Option<String> {
        let calls = self.calls.lock().unwrap();
        calls.get(range).filter(|(call, _)| !call.is_closed()).map(|(_, start)| start.clone())
    }

    fn send(&self, range: &KeyRange, record: Record) {
        let _ = self.calls.lock().unwrap()[range].0.send(record);
    }

    /// A change whose key is its token.
    pub(crate) fn change(&self, range: &KeyRange, token: &str, seconds: i64) {
        let change = Change::new(token.to_owned(), second(seconds), Vec::new());
        self.send(
            range,
            Record::Change { change, token: token.into(), watermark: second(seconds) },
        );
    }

    pub(crate) fn heartbeat(&self, range: &KeyRange, seconds: i64) {
        let token = format!("beat {seconds}");
        self.send(range, Record::Heartbeat { token, watermark: second(seconds) });
    }

    pub(crate) fn close(&self, parent: &KeyRange, child: &KeyRange, token: &str) {
        let token = Token { range: parent.clone(), text: token.into() };
        self.send(parent, Record::Close(Close::Moved(vec![Child { range: child.clone(), token }])));
    }
}

#[derive(Debug, Default)]
pub(crate) struct Network {
    pub(crate) round_trip: Duration,
    pub(crate) is_down: bool,
    /// Calls hang, until one is given up and brings new connections.
    pub(crate) is_silent: bool,
    pub(crate) epoch: u64,
}

/// A store in memory, behind a network.
#[derive(Clone, Debug)]
struct Remote(Store, Arc<Mutex<Network>>);

struct Reconnect<'a>(&'a Mutex<Network>);

impl Drop for Reconnect<'_> {
    fn drop(&mut self) {
        self.0.lock().unwrap().is_silent = false;
    }
}

impl Remote {
    async fn reach(&self) -> Result<&dyn Adapter, StoreError> {
        let Network { round_trip, is_down, is_silent, .. } = *self.1.lock().unwrap();
        sleep(round_trip).await;
        if is_silent {
            let _when_dropped = Reconnect(&self.1);
            std::future::pending::<()>().await;
        }
        let down = || StoreError::Unavailable { store: "remote".into(), cause: "down".into() };
        if is_down { Err(down()) } else { Ok(self.0.adapter()) }
    }
}

type Answer<T> = Result<T, StoreError>;

#[async_trait]
impl Adapter for Remote {
    fn location(&self) -> &str {
        "remote"
    }

    fn epoch(&self) -> u64 {
        self.1.lock().unwrap().epoch
    }

    async fn get(&self, name: &str, key: &RowKey) -> Answer<Option<Stamped>> {
        self.reach().await?.get(name, key).await
    }

    async fn scan(&self, name: &str, kind: RowKind) -> Answer<Vec<(RowKey, Stamped)>> {
        self.reach().await?.scan(name, kind).await
    }

    async fn put(
        &self,
        name: &str,
        key: &RowKey,
        old: Option<Stamp>,
        new: &Stamped,
    ) -> Answer<bool> {
        self.reach().await?.put(name, key, old, new).await
    }

    async fn delete(&self, name: &str, key: &RowKey, old: Stamp) -> Answer<bool> {
        self.reach().await?.delete(name, key, old).await
    }
}

/// A call of the sink, which lasts until it is answered.
pub(crate) struct Written {
    pub(crate) batch: Batch,
    pub(crate) answer: oneshot::Sender<Result<(), SinkError>>,
}

impl Written {
    pub(crate) fn keys(&self) -> Vec<&str> {
        self.batch.changes().map(|change| str::from_utf8(&change.row_key).unwrap()).collect()
    }

    pub(crate) fn acknowledge(self) {
        self.answer.send(Ok(())).unwrap();
    }
}

pub(crate) struct Rig {
    pub(crate) server: Server,
    pub(crate) readiness: Readiness,
    pub(crate) calls: mpsc::UnboundedReceiver<Written>,
    remote: Remote,
    stop: Option<oneshot::Sender<()>>,
    run: JoinHandle<Result<Ending, Error>>,
}

impl Rig {
    /// A worker that has opened every partition.
    pub(crate) async fn start(builder: Builder, partitions: Vec<KeyRange>) -> Self {
        Self::with_lanes(builder, partitions, 1).await
    }

    pub(crate) async fn with_lanes(
        builder: Builder,
        partitions: Vec<KeyRange>,
        lanes: usize,
    ) -> Self {
        let server = Server { partitions, calls: Arc::default() };
        let remote = Remote(Store::memory(), Arc::default());
        let consumer = builder.build(&Store::new(remote.clone())).unwrap();
        let ((sender, calls), (stop, stopped)) = (mpsc::unbounded_channel(), oneshot::channel());
        let sink = move |batch| {
            let (answer, answered) = oneshot::channel();
            let _ = sender.send(Written { batch, answer });
            async { answered.await? }
        };
        let readiness = consumer.readiness();
        let run = tokio::spawn(consumer.run_in(System, server.clone(), vec![sink; lanes], stopped));
        wait(0.5).await;
        assert_eq!(server.calls.lock().unwrap().len(), server.partitions.len());
        Self { server, readiness, calls, remote, stop: Some(stop), run }
    }

    pub(crate) fn network(&self) -> MutexGuard<'_, Network> {
        self.remote.1.lock().unwrap()
    }

    pub(crate) async fn call(&mut self) -> Written {
        tokio::time::timeout(Duration::from_secs(60), self.calls.recv()).await.unwrap().unwrap()
    }

    pub(crate) async fn status(&self) -> Status {
        Status::read(&self.remote.0, "orders").await.unwrap()
    }

    pub(crate) fn ask_to_stop(&mut self) {
        self.stop = None;
    }

    pub(crate) async fn stop(&mut self) -> Result<Ending, Error> {
        self.ask_to_stop();
        self.ending().await
    }

    pub(crate) async fn ending(&mut self) -> Result<Ending, Error> {
        (&mut self.run).await.unwrap()
    }
}
