//! The stand-in's two ports: one for REST, and one for gRPC.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::StreamExt;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::scene::Scene;
use crate::service::{Call, Service, api};
use crate::stored::Stored;

type Shared = Arc<Mutex<Service>>;

pub(crate) struct Server {
    service: Shared,
    /// `None` while the server is down.
    connections: Arc<Mutex<Option<JoinSet<()>>>>,
    /// The flags that name both ports.
    pub(crate) endpoints: String,
}

impl Server {
    /// With the dataset `p.d`, in which the table `log` is missing.
    pub(crate) fn start(scene: &Scene) -> Self {
        Self::behind(scene, None)
    }

    pub(crate) fn with(scene: &Scene, table: Stored) -> Self {
        let server = Self::start(scene);
        server.service().table = Some(table);
        server
    }

    pub(crate) fn behind(scene: &Scene, tls: Option<TlsAcceptor>) -> Self {
        let (service, connections) = Default::default();
        let mut server = Self { service, connections, endpoints: String::new() };
        server.service().table_id = "log".to_owned();
        server.come_up();
        let [rest, grpc] = [false, true].map(|is_grpc| server.listen(scene, tls.clone(), is_grpc));
        server.endpoints = format!("--bigquery-endpoint {rest} --bigquery-storage-endpoint {grpc}");
        server
    }

    pub(crate) fn flags(&self, more: &str) -> String {
        format!("--to bigquery://p/d/log {} {more}", self.endpoints)
    }

    pub(crate) fn service(&self) -> MutexGuard<'_, Service> {
        self.service.lock().unwrap()
    }

    pub(crate) fn rows(&self) -> Vec<Value> {
        self.service().table.as_ref().map_or(Vec::new(), |table| table.rows.clone())
    }

    /// This column of each row.
    pub(crate) fn column(&self, name: &str) -> Vec<Value> {
        self.rows().iter().map(|row| row[name].clone()).collect()
    }

    /// Cuts every connection, and each new one.
    pub(crate) fn go_down(&self) {
        *self.connections.lock().unwrap() = None;
    }

    pub(crate) fn come_up(&self) {
        *self.connections.lock().unwrap() = Some(JoinSet::new());
    }

    fn listen(&self, scene: &Scene, tls: Option<TlsAcceptor>, is_grpc: bool) -> String {
        let listener = scene.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (service, connections) = (self.service.clone(), self.connections.clone());
        scene.runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (tls, service) = (tls.clone(), service.clone());
                let _ = socket.set_nodelay(true);
                let connection = async move {
                    let Some(tls) = tls else { return serve(socket, service, is_grpc).await };
                    if let Ok(socket) = tls.accept(socket).await {
                        serve(socket, service, is_grpc).await;
                    }
                };
                if let Some(connections) = &mut *connections.lock().unwrap() {
                    connections.spawn(connection);
                }
            }
        });
        url
    }
}

async fn serve(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    service: Shared,
    is_grpc: bool,
) {
    let answer = hyper::service::service_fn(move |call: http::Request<Incoming>| {
        let header = |name| call.headers().get(name).map_or("-", |it| it.to_str().unwrap());
        let protocol = if is_grpc { "gRPC" } else { "REST" };
        let login = [protocol, header("authorization"), header("x-goog-user-project")].join(" ");
        service.lock().unwrap().logins.push(login);
        let (route, service) = (decoded(header("x-goog-request-params")), service.clone());
        async move {
            Ok::<_, Infallible>(match is_grpc {
                true => grpc(service, route, call).await,
                false => rest(service, call).await,
            })
        }
    });
    let socket = TokioIo::new(socket);
    let _ = match is_grpc {
        true => http2::Builder::new(TokioExecutor::new()).serve_connection(socket, answer).await,
        false => http1::Builder::new().serve_connection(socket, answer).await,
    };
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8().unwrap().into_owned()
}

async fn rest(service: Shared, call: http::Request<Incoming>) -> http::Response<Body> {
    let (head, body) = call.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let (path, body) =
        (decoded(head.uri.path()), serde_json::from_slice(&body).unwrap_or_default());
    let (status, body) = service.lock().unwrap().rest(head.method.as_str(), &path, body);
    let body = Body::new(Full::<hyper::body::Bytes>::from(body.to_string()));
    http::Response::builder().status(status).body(body).unwrap()
}

async fn grpc(
    service: Shared,
    route: String,
    call: http::Request<Incoming>,
) -> http::Response<Body> {
    match call.uri().path().strip_prefix("/google.cloud.bigquery.storage.v1.BigQueryWrite/") {
        Some("GetWriteStream") => {
            let get = tower::service_fn(|request: Request<api::GetWriteStreamRequest>| {
                let stream = service.lock().unwrap().stream(&request.get_ref().name);
                std::future::ready(stream.map(Response::new))
            });
            Grpc::new(ProstCodec::default()).unary(get, call).await
        }
        Some("AppendRows") => {
            service.lock().unwrap().calls += 1;
            let append = tower::service_fn(|requests: Request<Streaming<_>>| {
                append_rows(service.clone(), route.clone(), requests.into_inner())
            });
            let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(64 << 20);
            grpc.streaming(append, call).await
        }
        _ => Status::unimplemented("").into_http(),
    }
}

type Answers = futures::stream::BoxStream<'static, Result<api::AppendRowsResponse, Status>>;

/// Sends no headers before it has an answer.
async fn append_rows(
    service: Shared,
    route: String,
    requests: Streaming<api::AppendRowsRequest>,
) -> Result<Response<Answers>, Status> {
    let mut call = Call { route, ..Call::default() };
    let answer = move |request: Result<_, Status>| {
        let answer = request.and_then(|it| service.lock().unwrap().append(&mut call, it));
        let end = call.is_over.then(|| Err(Status::aborted("It has been inactive")));
        futures::stream::iter(answer.transpose().into_iter().chain(end))
    };
    let mut answers = requests.flat_map(answer).boxed();
    let first = answers.next().await.transpose()?;
    Ok(Response::new(futures::stream::iter(first.map(Ok)).chain(answers).boxed()))
}
