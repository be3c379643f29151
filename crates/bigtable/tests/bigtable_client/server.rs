//! A gRPC server that answers each call from a script.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use braidstream_bigtable::*;
use futures::{StreamExt, stream};
use http::HeaderMap;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tonic::{Code, Status};

use crate::messages::proto;

/// One thing that the server does in a call. After the last, it stays silent.
#[derive(Clone)]
pub(crate) enum Step {
    Send(Bytes),
    End(Code, &'static str),
    /// Ends with a `google.rpc.Status`.
    Detailed(Code, Bytes),
    Reset,
}

/// A call as the server saw it.
#[derive(Clone)]
pub(crate) struct Received {
    pub(crate) connection: usize,
    pub(crate) headers: HeaderMap,
    message: Bytes,
}

pub(crate) struct Server {
    pub(crate) options: Options,
    calls: Arc<Mutex<Vec<Received>>>,
}

impl Received {
    pub(crate) fn request(&self) -> proto::ReadChangeStreamRequest {
        self.decode()
    }

    pub(crate) fn decode<M: Message + Default>(&self) -> M {
        M::decode(&self.message[5..]).unwrap()
    }
}

impl Server {
    /// Answers the calls in turn, and all later ones as the last.
    pub(crate) async fn scripted(script: Vec<Vec<Step>>) -> Self {
        Self::start(None, move |index, _| script[index.min(script.len() - 1)].clone()).await
    }

    pub(crate) async fn start(
        tls: Option<TlsAcceptor>,
        answer: impl Fn(usize, &Received) -> Vec<Step> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let server = Self { options: Options::new("p", "i").endpoint(url), calls: Arc::default() };
        let shared = Arc::new((server.calls.clone(), answer));
        tokio::spawn(async move {
            for connection in 0.. {
                let (socket, shared, tls) =
                    (listener.accept().await?.0, shared.clone(), tls.clone());
                let service = service_fn(move |request: http::Request<Incoming>| {
                    let shared = shared.clone();
                    async move {
                        let (head, body) = request.into_parts();
                        let message = body.collect().await.unwrap().to_bytes();
                        let call = Received { connection, headers: head.headers, message };
                        let mut calls = shared.0.lock().unwrap();
                        let steps = (shared.1)(calls.len(), &call);
                        calls.push(call);
                        Ok::<_, Infallible>(respond(steps))
                    }
                });
                let http = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => {
                            let socket = tls.accept(socket).await.ok()?;
                            http.serve_connection(TokioIo::new(socket), service).await.ok()
                        }
                        None => http.serve_connection(TokioIo::new(socket), service).await.ok(),
                    }
                });
            }
            io::Result::Ok(())
        });
        server
    }

    pub(crate) fn client(&self) -> Client {
        Client::connect(self.options.clone()).unwrap()
    }

    pub(crate) fn calls(&self) -> Vec<Received> {
        self.calls.lock().unwrap().clone()
    }
}

type Frames = stream::BoxStream<'static, io::Result<Frame<Bytes>>>;

fn respond(steps: Vec<Step>) -> http::Response<StreamBody<Frames>> {
    if let [Step::End(code, message)] = steps[..] {
        let response = Status::new(code, message).into_http::<()>();
        return response.map(|()| StreamBody::new(stream::empty().boxed()));
    }
    let frames = stream::iter(steps).then(async |step| match step {
        Step::Send(message) => {
            let length = (message.len() as u32).to_be_bytes();
            Ok(Frame::data([&[0][..], &length, &message].concat().into()))
        }
        Step::End(code, message) => {
            let mut trailers = HeaderMap::new();
            Status::new(code, message).add_header(&mut trailers).unwrap();
            Ok(Frame::trailers(trailers))
        }
        Step::Detailed(code, details) => {
            let mut trailers = HeaderMap::new();
            Status::with_details(code, "", details).add_header(&mut trailers).unwrap();
            Ok(Frame::trailers(trailers))
        }
        Step::Reset => Err(io::Error::other("reset")),
    });
    http::Response::new(StreamBody::new(frames.chain(stream::pending()).boxed()))
}

pub(crate) fn request() -> Request {
    Request {
        table: "orders".into(),
        range: KeyRange::ALL,
        cursor: Cursor::Time(Timestamp::from_micros(5)),
        end_time: None,
        heartbeat: Duration::from_millis(1),
    }
}

/// The token of the next change or heartbeat.
pub(crate) async fn next_token(stream: &mut ChangeStream) -> String {
    match tokio::time::timeout(Duration::from_secs(60), stream.next()).await {
        Ok(Ok(Record::Change { token, .. } | Record::Heartbeat { token, .. })) => token,
        other => panic!("no change or heartbeat: {other:?}"),
    }
}
