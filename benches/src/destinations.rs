//! Each destination from end to end, beside its bare client.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use braidstream::Bytes;
use futures::StreamExt;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Buf, Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::Effort;
use crate::contenders::Contender;
use crate::destination::Destination;
use crate::replay::Value::Text;

/// An `AppendRowsResponse` with an empty `append_result`, in gRPC's framing.
const APPENDED: &[u8] = b"\0\0\0\0\x02\x0a\0";

pub(crate) async fn compare(effort: Effort) -> anyhow::Result<()> {
    let listen = || TcpListener::bind("127.0.0.1:0");
    let (web, calls) = (listen().await?, listen().await?);
    let (rest, grpc) = (web.local_addr()?, calls.local_addr()?);
    let mut servers = JoinSet::new();
    servers.spawn(serve_http(web));
    servers.spawn(serve_grpc(calls));
    for (name, destination) in [
        ("A file", Destination::File),
        ("HTTP", Destination::Http(rest)),
        ("BigQuery", Destination::BigQuery { rest, grpc }),
        #[cfg(feature = "kafka")]
        ("Kafka", Destination::Kafka),
        ("A folder", Destination::Folder),
    ] {
        println!("\n### {name}\n");
        let contenders = [Contender::TailTo(destination), Contender::Bare(destination)];
        crate::cost::compare(&contenders, &[Text(100), Text(10 << 10)], effort).await?;
    }
    Ok(())
}

/// Takes any changes. As BigQuery's REST API, it has the one table that it was asked to create.
async fn serve_http(listener: TcpListener) {
    let table = Arc::<OnceLock<Bytes>>::default();
    while let Ok((socket, _)) = listener.accept().await {
        let table = table.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let table = table.clone();
            async move {
                let (head, body) = request.into_parts();
                let (path, body) = (head.uri.path(), body.collect().await?);
                let answer = match head.method {
                    Method::POST if path.ends_with("/tables") => {
                        Some(table.get_or_init(|| body.to_bytes()).clone())
                    }
                    Method::GET if path.ends_with("/log") => table.get().cloned(),
                    _ => Some("{}".into()),
                };
                let response = Response::builder().status(if answer.is_some() { 200 } else { 404 });
                anyhow::Ok(response.body(http_body_util::Full::new(answer.unwrap_or_default()))?)
            }
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

/// As BigQuery's `AppendRows`, it answers each message when its last byte has come.
async fn serve_grpc(listener: TcpListener) {
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let service = service_fn(|request: Request<Incoming>| async {
            let mut ends = MessageEnds::default();
            let answers = request.into_body().into_data_stream().flat_map(move |data| {
                let answer = |_| Ok::<_, Infallible>(Frame::data(Bytes::from_static(APPENDED)));
                futures::stream::iter((0..ends.within(data.unwrap_or_default())).map(answer))
            });
            let response = Response::builder().header("content-type", "application/grpc");
            response.body(StreamBody::new(answers))
        });
        let http = http2::Builder::new(TokioExecutor::new());
        tokio::spawn(http.serve_connection(TokioIo::new(socket), service));
    }
}

#[derive(Default)]
struct MessageEnds {
    header: Vec<u8>,
    missing: usize,
}

impl MessageEnds {
    fn within(&mut self, mut data: Bytes) -> usize {
        let mut ends = 0;
        while !data.is_empty() {
            if self.missing == 0 {
                self.header.push(data.get_u8());
                if let [_, a, b, c, d] = self.header[..] {
                    self.missing = u32::from_be_bytes([a, b, c, d]) as usize;
                    self.header.clear();
                }
            } else {
                self.missing -= data.split_to(self.missing.min(data.len())).len();
                ends += usize::from(self.missing == 0);
            }
        }
        ends
    }
}
