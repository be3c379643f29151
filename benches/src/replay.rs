//! A change-stream server that does next to no work: it sends the same encoded changes again and
//! again on every stream, whatever was asked for.

use std::convert::Infallible;
use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use braidstream::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2 as proto;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http2;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use proto::read_change_stream_response::data_change::Type;
use proto::read_change_stream_response::{DataChange, Heartbeat, MutationChunk, StreamRecord};
use proto::row_range::{EndKey, StartKey};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::payload::{framed, text};
use crate::rows::Rows;
use crate::tls::Access;

/// As at Google.
const STREAMS_PER_CONNECTION: u32 = 100;
/// HTTP/2's usual size. A server need not send larger frames, whatever the client allows.
const FRAME_BYTES: usize = 16 << 10;
const BLOCK_BYTES: usize = 256 << 10;
const TOKEN_BYTES: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Traffic {
    /// Changes of one cell each, as fast as flow control allows.
    Flood(Value),
    /// A flood that repeats itself only after 16 MiB, so that even large values are in many rows.
    ManyRows(Value),
    /// A heartbeat each second.
    Idle,
    /// A flood on the first partition, and heartbeats on the others.
    OneHot(Value),
    /// Heartbeats, and these rows in each partition. Each row that is sent counts as a change.
    Rows(Rows),
}

/// A cell's value, with its length.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value {
    Text(usize),
    Binary(usize),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Text(length @ ..1024) => write!(f, "{length} B"),
            Self::Text(length) => write!(f, "{} KiB", length >> 10),
            Self::Binary(length) => write!(f, "{} binary", Self::Text(length)),
        }
    }
}

/// It stops when it is dropped.
#[derive(Debug)]
pub(crate) struct Replay {
    port: u16,
    access: Option<Access>,
    table: Arc<Table>,
    _accepting: JoinSet<()>,
}

#[derive(Debug)]
struct Table {
    partitions: usize,
    /// Framed messages, and how many.
    block: Option<(Bytes, u64)>,
    is_one_hot: bool,
    rows: Option<Rows>,
    changes_sent: AtomicU64,
    streams_opened: AtomicUsize,
}

type Frames = BoxStream<'static, Frame<Bytes>>;

impl Replay {
    pub(crate) async fn start(partitions: usize, traffic: Traffic) -> anyhow::Result<Self> {
        Self::with(Some(Access::new().await?), partitions, traffic).await
    }

    pub(crate) async fn without_tls(partitions: usize, traffic: Traffic) -> anyhow::Result<Self> {
        Self::with(None, partitions, traffic).await
    }

    async fn with(
        access: Option<Access>,
        partitions: usize,
        traffic: Traffic,
    ) -> anyhow::Result<Self> {
        let tls = access.as_ref().map(Access::acceptor).transpose()?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let port = listener.local_addr()?.port();
        let block = match traffic {
            Traffic::Flood(value) | Traffic::OneHot(value) => Some(block(value, BLOCK_BYTES)),
            Traffic::ManyRows(value) => Some(block(value, 16 << 20)),
            Traffic::Idle | Traffic::Rows(_) => None,
        };
        let is_one_hot = matches!(traffic, Traffic::OneHot(_));
        let (changes_sent, streams_opened) = Default::default();
        let rows = if let Traffic::Rows(rows) = traffic { Some(rows) } else { None };
        let table =
            Arc::new(Table { partitions, block, is_one_hot, rows, changes_sent, streams_opened });
        let _accepting = JoinSet::from_iter([accept(listener, tls, table.clone())]);
        Ok(Self { port, access, table, _accepting })
    }

    pub(crate) fn url(&self) -> String {
        let scheme = if self.access.is_some() { "https" } else { "http" };
        format!("{scheme}://127.0.0.1:{}", self.port)
    }

    /// Gives a contender what it needs to connect.
    pub(crate) fn admit(&self, command: &mut Command) {
        if let Some(access) = &self.access {
            access.grant(command);
        }
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    pub(crate) fn changes_sent(&self) -> u64 {
        self.table.changes_sent.load(Relaxed)
    }

    pub(crate) fn streams_opened(&self) -> usize {
        self.table.streams_opened.load(Relaxed)
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, table: Arc<Table>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let (tls, table) = (tls.clone(), table.clone());
        connections.spawn(async move {
            match tls {
                Some(tls) => serve(tls.accept(socket).await?, table).await,
                None => serve(socket, table).await,
            }
        });
    }
}

async fn serve(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    table: Arc<Table>,
) -> anyhow::Result<()> {
    let service = hyper::service::service_fn(move |request| {
        let frames = table.clone().answer(request);
        async move {
            let frames = frames.await?.flat_map(|frame| stream::iter(cut(frame)));
            let response = Response::builder().header("content-type", "application/grpc");
            anyhow::Ok(response.body(StreamBody::new(frames.map(Ok::<_, Infallible>)))?)
        }
    });
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.max_concurrent_streams(STREAMS_PER_CONNECTION);
    Ok(http.serve_connection(TokioIo::new(socket), service).await?)
}

fn cut(frame: Frame<Bytes>) -> Vec<Frame<Bytes>> {
    match frame.into_data() {
        Ok(data) => data.chunks(FRAME_BYTES).map(|it| Frame::data(data.slice_ref(it))).collect(),
        Err(trailers) => vec![trailers],
    }
}

impl Table {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> anyhow::Result<Frames> {
        let (head, body) = request.into_parts();
        let message = body.collect().await?.to_bytes().split_off(5);
        Ok(match head.uri.path().rsplit('/').next() {
            Some("ReadChangeStream") => self.read(Message::decode(message)?),
            Some("GenerateInitialChangeStreamPartitions") => only(self.partitions()),
            Some("ReadRows") => self.scan(Message::decode(message)?),
            // Some clients call `PingAndWarm` first, whose answer is empty.
            _ => only(framed(&())),
        })
    }

    fn partitions(&self) -> Vec<u8> {
        let key = |n: usize| match n % self.partitions {
            0 => Bytes::new(),
            _ => format!("user{n:012}").into(),
        };
        let response = |n| {
            let (start, end) = (StartKey::StartKeyClosed(key(n)), EndKey::EndKeyOpen(key(n + 1)));
            let row_range = Some(proto::RowRange { start_key: Some(start), end_key: Some(end) });
            let partition = Some(proto::StreamPartition { row_range });
            framed(&proto::GenerateInitialChangeStreamPartitionsResponse { partition })
        };
        (0..self.partitions).flat_map(response).collect()
    }

    fn scan(self: Arc<Self>, request: proto::ReadRowsRequest) -> Frames {
        let Some(rows) = self.rows else { return only(Vec::new()) };
        let start = match request.rows.and_then(|mut rows| rows.row_ranges.pop()?.start_key) {
            Some(StartKey::StartKeyClosed(key) | StartKey::StartKeyOpen(key)) => key,
            None => Bytes::new(),
        };
        let messages = crate::rows::messages(&start, rows).map(move |message| {
            self.changes_sent.fetch_add(rows.per_message as u64, Relaxed);
            Frame::data(message)
        });
        stream::iter(messages).chain(only(Vec::new())).boxed()
    }

    fn read(self: Arc<Self>, request: proto::ReadChangeStreamRequest) -> Frames {
        self.streams_opened.fetch_add(1, Relaxed);
        let start = request.partition.as_ref().and_then(|it| it.row_range.clone()?.start_key);
        let is_hot = !self.is_one_hot || start == Some(StartKey::StartKeyClosed(Bytes::new()));
        let Some((block, changes)) = self.block.clone().filter(|_| is_hot) else {
            let beat = move |()| {
                let partition = request.partition.clone();
                async move {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    Frame::data(heartbeat(partition).into())
                }
            };
            return stream::repeat(()).then(beat).boxed();
        };
        let again = move || {
            self.changes_sent.fetch_add(changes, Relaxed);
            Frame::data(block.clone())
        };
        stream::repeat_with(again).boxed()
    }
}

/// These messages, and then the status OK.
fn only(messages: Vec<u8>) -> Frames {
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", 0.into());
    stream::iter([Frame::data(messages.into()), Frame::trailers(trailers)]).boxed()
}

fn block(value: Value, size: usize) -> (Bytes, u64) {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut bytes, mut changes) = (Vec::new(), 0);
    while bytes.len() < size {
        let cell = proto::mutation::SetCell {
            family_name: "items".into(),
            column_qualifier: "quantity".into(),
            timestamp_micros: 1_700_000_000_000_000,
            value: match value {
                Value::Text(length) => text(&mut random, length).into(),
                Value::Binary(length) => (0..length).map(|_| random.u8(..)).collect(),
            },
        };
        let mutation = proto::Mutation { mutation: Some(proto::mutation::Mutation::SetCell(cell)) };
        bytes.extend(record(StreamRecord::DataChange(DataChange {
            r#type: Type::User.into(),
            source_cluster_id: "us-east1-b".into(),
            row_key: format!("user{:012}", random.u32(..)).into(),
            commit_timestamp: Some(SystemTime::now().into()),
            tiebreaker: 1,
            chunks: vec![MutationChunk { chunk_info: None, mutation: Some(mutation) }],
            done: true,
            token: text(&mut random, TOKEN_BYTES),
            estimated_low_watermark: Some(SystemTime::now().into()),
        })));
        changes += 1;
    }
    (bytes.into(), changes)
}

fn heartbeat(partition: Option<proto::StreamPartition>) -> Vec<u8> {
    let token = text(&mut fastrand::Rng::new(), TOKEN_BYTES);
    record(StreamRecord::Heartbeat(Heartbeat {
        continuation_token: Some(proto::StreamContinuationToken { partition, token }),
        estimated_low_watermark: Some(SystemTime::now().into()),
    }))
}

fn record(record: StreamRecord) -> Vec<u8> {
    framed(&proto::ReadChangeStreamResponse { stream_record: Some(record) })
}
