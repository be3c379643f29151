//! A Pub/Sub that does next to no work: it counts messages, and gives each an id.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use braidstream::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use hyper::server::conn::http2;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// One entry of `message_ids`, as long as Google's.
const ID: &[u8] = b"\x0a\x1112345678901234567";
const SAMPLE_BYTES: usize = 8 << 20;
/// gRPC's flag byte and length.
const PREFIX: usize = 5;

#[derive(Message)]
struct PublishRequest {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    messages: Vec<Bytes>,
}

#[derive(Debug, Default)]
struct Tally {
    messages: usize,
    requests: usize,
    sample: Vec<u8>,
}

/// It stops when it is dropped.
#[derive(Debug)]
pub(crate) struct Server {
    port: u16,
    tally: Arc<Mutex<Tally>>,
    _accepting: JoinSet<()>,
}

impl Server {
    pub(crate) async fn start() -> anyhow::Result<Self> {
        let (listener, tally) = (TcpListener::bind("127.0.0.1:0").await?, Arc::default());
        let port = listener.local_addr()?.port();
        Ok(Self {
            port,
            _accepting: JoinSet::from_iter([accept(listener, Arc::clone(&tally))]),
            tally,
        })
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// How many messages have come, and in how many requests.
    pub(crate) fn counts(&self) -> [usize; 2] {
        let tally = self.tally.lock().unwrap();
        [tally.messages, tally.requests]
    }

    /// The first requests, one after another, which protobuf reads as one.
    pub(crate) fn sample(&self) -> Vec<u8> {
        self.tally.lock().unwrap().sample.clone()
    }
}

async fn accept(listener: TcpListener, tally: Arc<Mutex<Tally>>) {
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.max_concurrent_streams(100);
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let tally = tally.clone();
        let service = hyper::service::service_fn(move |request| publish(tally.clone(), request));
        connections.spawn(http.serve_connection(TokioIo::new(socket), service));
    }
}

async fn publish(
    tally: Arc<Mutex<Tally>>,
    request: Request<Incoming>,
) -> anyhow::Result<Response<impl Body<Data = Bytes, Error = Infallible>>> {
    let request = request.into_body().collect().await?.to_bytes().split_off(PREFIX);
    let count = PublishRequest::decode(request.clone())?.messages.len();
    let mut tally = tally.lock().unwrap();
    (tally.messages, tally.requests) = (tally.messages + count, tally.requests + 1);
    if tally.sample.len() < SAMPLE_BYTES {
        tally.sample.extend_from_slice(&request);
    }

    let ids = [&[0][..], &((ID.len() * count) as u32).to_be_bytes(), &ID.repeat(count)].concat();
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", 0.into());
    let frames =
        futures::stream::iter([Frame::data(ids.into()), Frame::trailers(trailers)].map(Ok));
    Ok(Response::builder()
        .header("content-type", "application/grpc")
        .body(StreamBody::new(frames))?)
}
