//! The emulator behind TLS, as Google's front end puts the service, with the admin calls it lacks.

use std::convert::Infallible;
use std::process::Command;
use std::sync::{Arc, Mutex};

use admin::app_profile::{
    Isolation, MultiClusterRoutingUseAny, RoutingPolicy, SingleClusterRouting,
};
use googleapis_tonic_google_bigtable_admin_v2::google::bigtable::admin::v2 as admin;
use http::HeaderMap;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpListener;
use tonic::body::Body;
use tonic::{Code, Status};

use crate::scene::{Scene, variable};
use crate::tokens::Tokens;

/// Answers a call in the emulator's place, by its method and headers.
type Rule = dyn Fn(&str, &HeaderMap) -> Option<Status> + Send + Sync;

pub(crate) struct Front {
    pub(crate) address: String,
    pub(crate) tokens: Tokens,
    shared: Arc<Shared>,
}

struct Shared {
    stream: String,
    rule: Box<Rule>,
    calls: Mutex<Vec<(String, HeaderMap)>>,
    clock_behind: Mutex<jiff::SignedDuration>,
}

impl Front {
    pub(crate) fn start(scene: &Scene) -> Self {
        Self::with(scene, Tokens::start(), |_, _| None)
    }

    pub(crate) fn with(
        scene: &Scene,
        tokens: Tokens,
        rule: impl Fn(&str, &HeaderMap) -> Option<Status> + Send + Sync + 'static,
    ) -> Self {
        let (calls, clock_behind) = Default::default();
        let shared = Arc::new(Shared {
            stream: scene.endpoint(),
            rule: Box::new(rule),
            calls,
            clock_behind,
        });
        let listener = scene.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (tls, served) = (crate::tls::acceptor(&["h2"]), shared.clone());
        scene.runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (tls, shared) = (tls.clone(), served.clone());
                let service = hyper::service::service_fn(move |call| shared.clone().answer(call));
                tokio::spawn(async move {
                    let socket = TokioIo::new(tls.accept(socket).await.ok()?);
                    let http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                    http.serve_connection(socket, service).await.ok()
                });
            }
        });
        Self { address, tokens, shared }
    }

    /// The program, with the flags that name the scene's table behind this front.
    pub(crate) fn command(&self, scene: &Scene, name: &str, flags: &str) -> Command {
        let mut command = scene.program(&format!("{name} --project p --instance main {flags}"));
        command.env("BRAIDSTREAM_TABLE", "orders");
        command.env("BRAIDSTREAM_ENDPOINT", format!("https://{}", self.address));
        self.tokens.confine(scene, &mut command).env("SSL_CERT_FILE", variable("KAFKA_CA"));
        command
    }

    /// `tail`, over all that has been written so far.
    pub(crate) fn tail(&self, scene: &Scene, flags: &str) -> Command {
        let times = format!("--start-time {} --end-time {}", scene.start, scene.table.now());
        let mut command = self.command(scene, "tail", &format!("{times} {flags}"));
        command.env("BRAIDSTREAM_STORE", "memory");
        command
    }

    pub(crate) fn set_clock_back(&self, span: jiff::SignedDuration) {
        *self.shared.clock_behind.lock().unwrap() = span;
    }

    /// This header of the last call of this method.
    pub(crate) fn header(&self, method: &str, name: &str) -> Option<String> {
        let calls = self.shared.calls.lock().unwrap();
        let (_, headers) = calls.iter().rfind(|(it, _)| it == method).expect(method);
        headers.get(name).map(|value| value.to_str().unwrap().to_owned())
    }
}

impl Shared {
    async fn answer(
        self: Arc<Self>,
        call: http::Request<Incoming>,
    ) -> Result<http::Response<Body>, Infallible> {
        let method = call.uri().path().rsplit('/').next().unwrap().to_owned();
        self.calls.lock().unwrap().push((method.clone(), call.headers().clone()));
        let route = call.headers()["x-goog-request-params"].to_str().unwrap().to_owned();
        let mut response = match ((self.rule)(&method, call.headers()), &*method) {
            (Some(status), _) => status.into_http(),
            (_, "GetAppProfile") => profile(route.rsplit("%2F").next().unwrap()),
            (_, "GetTable") if route.ends_with("orders") => reply(table(3)),
            (_, "GetTable") if route.ends_with("plain") => reply(admin::Table::default()),
            (_, "GetTable") if route.ends_with("absent") => Status::not_found("no").into_http(),
            (_, "ReadChangeStream" | "GenerateInitialChangeStreamPartitions") => {
                pass(&self.stream, call).await
            }
            _ => pass(&format!("http://{}", variable("CBTEMULATOR")), call).await,
        };
        let now = jiff::Timestamp::now() - *self.clock_behind.lock().unwrap();
        let date = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&now);
        response.headers_mut().insert("date", date.unwrap().parse().unwrap());
        Ok(response)
    }
}

async fn pass(url: &str, call: http::Request<Incoming>) -> http::Response<Body> {
    let channel = tonic::transport::Endpoint::from_shared(url.to_owned()).unwrap().connect_lazy();
    tower::ServiceExt::oneshot(channel, call.map(Body::new)).await.unwrap()
}

fn table(days: i64) -> admin::Table {
    let mut table = admin::Table::default();
    let stream = table.change_stream_config.get_or_insert_default();
    stream.retention_period.get_or_insert_default().seconds = days * 24 * 3600;
    table
}

fn profile(id: &str) -> http::Response<Body> {
    let routing = match id {
        "anywhere" => {
            RoutingPolicy::MultiClusterRoutingUseAny(MultiClusterRoutingUseAny::default())
        }
        _ => RoutingPolicy::SingleClusterRouting(SingleClusterRouting {
            cluster_id: if id == "west" { "west" } else { "east" }.into(),
            allow_transactional_writes: true,
        }),
    };
    let isolation =
        (id == "boost").then(|| Isolation::DataBoostIsolationReadOnly(Default::default()));
    reply(admin::AppProfile { routing_policy: Some(routing), isolation, ..Default::default() })
}

fn reply(message: impl Message) -> http::Response<Body> {
    let framed =
        [&[0][..], &(message.encoded_len() as u32).to_be_bytes(), &message.encode_to_vec()];
    let mut trailers = HeaderMap::new();
    Status::new(Code::Ok, "").add_header(&mut trailers).unwrap();
    let body = http_body_util::Full::new(hyper::body::Bytes::from(framed.concat()));
    http::Response::new(Body::new(body.with_trailers(async { Some(Ok(trailers)) })))
}
