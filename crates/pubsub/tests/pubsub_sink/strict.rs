//! A Pub/Sub that enforces the documented limits, as Google's emulator does not, and fails on request.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use googleapis_tonic_google_iam_v1::google::iam::v1 as iam;
pub(crate) use googleapis_tonic_google_pubsub_v1::google::pubsub::v1 as proto;
use hyper::body::Incoming;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use proto::publisher_client::PublisherClient;
use proto::{PublishRequest, PublishResponse, PubsubMessage};
use tokio::net::{TcpSocket, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::Channel;

/// What becomes of a request that keeps to the limits.
pub(crate) enum Fate {
    Taken,
    /// Long enough for a request that did not wait for it to arrive.
    TakenSlowly,
    TakenButUnanswered,
    AnsweredWithoutIds,
    Ignored,
    Refused(Status),
}

type Rule = dyn FnMut(&PublishRequest) -> Fate + Send;

#[derive(Default)]
pub(crate) struct State {
    pub(crate) taken: Vec<PublishRequest>,
    /// Of every request to publish.
    pub(crate) headers: Vec<HeaderMap>,
    pub(crate) connections: usize,
    /// How many requests of each ordering key are under way.
    pub(crate) open: BTreeMap<String, usize>,
    /// How many began beside another of their ordering key.
    pub(crate) overlaps: usize,
    pub(crate) withheld: Vec<&'static str>,
    pub(crate) schema: Option<proto::SchemaSettings>,
    /// It gets each request before this server takes it.
    pub(crate) upstream: Option<Channel>,
    pub(crate) tls: Option<TlsAcceptor>,
    rule: Option<Box<Rule>>,
}

type Shared = Arc<Mutex<State>>;

pub(crate) struct Strict {
    state: Shared,
    /// It keeps the port while the server is down.
    place: TcpSocket,
    runtime: Option<Runtime>,
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

impl Strict {
    pub(crate) fn start() -> Self {
        let place = bind(([127, 0, 0, 1], 0).into());
        let mut server = Self { state: Shared::default(), place, runtime: None };
        server.come_back();
        server
    }

    pub(crate) fn with(rule: impl FnMut(&PublishRequest) -> Fate + Send + 'static) -> Self {
        let server = Self::start();
        server.follow(rule);
        server
    }

    pub(crate) fn follow(&self, rule: impl FnMut(&PublishRequest) -> Fate + Send + 'static) {
        self.state().rule = Some(Box::new(rule));
    }

    /// Drops the port and every call. What was taken stays.
    pub(crate) fn crash(&mut self) {
        // An async test may not wait for a runtime on its own thread.
        let runtime = self.runtime.take();
        std::thread::spawn(|| drop(runtime)).join().unwrap();
    }

    pub(crate) fn come_back(&mut self) {
        let runtime = self.runtime.insert(Runtime::new().unwrap());
        let _entered = runtime.enter();
        let listener = bind(self.place.local_addr().unwrap()).listen(128).unwrap();
        let state = self.state.clone();
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, state.clone()));
            }
        });
    }

    pub(crate) fn address(&self) -> String {
        self.place.local_addr().unwrap().to_string()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn messages(&self) -> Vec<PubsubMessage> {
        self.state().taken.iter().flat_map(|request| request.messages.clone()).collect()
    }
}

impl Drop for Strict {
    fn drop(&mut self) {
        self.crash();
    }
}

async fn serve(socket: TcpStream, state: Shared) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    state.lock().unwrap().connections += 1;
    let tls = state.lock().unwrap().tls.clone();
    let service = hyper::service::service_fn(move |call| route(state.clone(), call));
    let mut http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    http.max_concurrent_streams(100);
    match tls {
        Some(tls) => {
            http.serve_connection(TokioIo::new(tls.accept(socket).await.ok()?), service).await
        }
        None => http.serve_connection(TokioIo::new(socket), service).await,
    }
    .ok()
}

async fn route(state: Shared, call: Request<Incoming>) -> Result<Response<Body>, Infallible> {
    let withheld = state.lock().unwrap().withheld.clone();
    let needs = |permission| match withheld.contains(&permission) {
        true => Err(Status::permission_denied("User not authorized to perform this action.")),
        false => Ok(()),
    };
    Ok(match call.uri().path() {
        "/google.pubsub.v1.Publisher/Publish" => {
            state.lock().unwrap().headers.push(call.headers().clone());
            let allowed = needs("pubsub.topics.publish");
            unary(call, move |request| publish(state.clone(), allowed.clone(), request)).await
        }
        "/google.pubsub.v1.Publisher/GetTopic" => {
            let schema_settings = state.lock().unwrap().schema.clone();
            let topic = needs("pubsub.topics.get")
                .map(|()| proto::Topic { schema_settings, ..Default::default() });
            unary(call, move |_: proto::GetTopicRequest| std::future::ready(topic.clone())).await
        }
        "/google.pubsub.v1.SchemaService/ValidateMessage" => {
            let verdict = needs("pubsub.schemas.validate");
            let judge = move |_: proto::ValidateMessageRequest| std::future::ready(verdict.clone());
            unary(call, judge).await
        }
        "/google.iam.v1.IAMPolicy/TestIamPermissions" => {
            let held = move |iam::TestIamPermissionsRequest { mut permissions, .. }| {
                permissions.retain(|permission| !withheld.contains(&permission.as_str()));
                std::future::ready(Ok(iam::TestIamPermissionsResponse { permissions }))
            };
            unary(call, held).await
        }
        _ => Status::unimplemented("").into_http(),
    })
}

async fn unary<In, Out, Answer>(
    call: Request<Incoming>,
    mut answer: impl FnMut(In) -> Answer,
) -> Response<Body>
where
    In: Message + Default + 'static,
    Out: Message + 'static,
    Answer: Future<Output = Result<Out, Status>>,
{
    let service = tower::service_fn(move |request: tonic::Request<In>| {
        let answer = answer(request.into_inner());
        async { answer.await.map(tonic::Response::new) }
    });
    let grpc = tonic::server::Grpc::new(tonic_prost::ProstCodec::<Out, In>::default());
    grpc.max_decoding_message_size(64 << 20).unary(service, call).await
}

/// Decoding has already refused any string that is not UTF-8.
fn check_limits(request: &PublishRequest) -> Result<(), Status> {
    let demand = |holds: bool, what| holds.then_some(()).ok_or(Status::invalid_argument(what));
    demand(request.topic.split('/').step_by(2).eq(["projects", "topics"]), "topic")?;
    demand(request.encoded_len() <= 10_000_000, "request_size")?;
    demand((1..=1_000).contains(&request.messages.len()), "message_count")?;
    for PubsubMessage { data, attributes, ordering_key, .. } in &request.messages {
        demand(*ordering_key == request.messages[0].ordering_key, "mixed ordering keys")?;
        demand(ordering_key.len() <= 1_000, "ordering_key")?;
        demand(!data.is_empty() || !attributes.is_empty(), "empty message")?;
        demand(attributes.len() <= 100, "attribute_count")?;
        for (name, value) in attributes {
            demand((1..=256).contains(&name.len()) && !name.starts_with("goog"), "attribute key")?;
            demand(value.len() <= 1_024, "attribute value")?;
        }
    }
    Ok(())
}

async fn publish(
    state: Shared,
    allowed: Result<(), Status>,
    request: PublishRequest,
) -> Result<PublishResponse, Status> {
    allowed?;
    check_limits(&request)?;
    let key = request.messages[0].ordering_key.clone();
    let (fate, upstream) = {
        let state = &mut *state.lock().unwrap();
        let open = state.open.entry(key.clone()).or_default();
        state.overlaps += usize::from(*open > 0);
        *open += 1;
        (state.rule.as_mut().map_or(Fate::Taken, |rule| rule(&request)), state.upstream.clone())
    };
    match fate {
        Fate::TakenSlowly => tokio::time::sleep(Duration::from_millis(100)).await,
        Fate::Ignored => std::future::pending().await,
        _ => {}
    }
    state.lock().unwrap().open.entry(key).and_modify(|open| *open -= 1);
    match fate {
        Fate::Refused(status) => return Err(status),
        Fate::AnsweredWithoutIds => return Ok(PublishResponse::default()),
        _ => {}
    }
    if let Some(upstream) = upstream {
        PublisherClient::new(upstream).publish(request.clone()).await?;
    }
    let message_ids = vec!["1".to_owned(); request.messages.len()];
    state.lock().unwrap().taken.push(request);
    match fate {
        Fate::TakenButUnanswered => Err(Status::unavailable("the answer was lost")),
        _ => Ok(PublishResponse { message_ids }),
    }
}
