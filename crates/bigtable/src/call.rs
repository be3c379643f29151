//! One attempt at a streaming call: its messages, and how it ended.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use http_body::Body as _;
use http_body_util::Full;
use percent_encoding::percent_decode;
use tokio::time::{Sleep, sleep, timeout};
use tonic::Code;
use tonic::body::Body;
use tonic::metadata::MetadataMap;

use crate::channel::{Authorization, routing_headers, status_code};
use crate::framing::Deframer;
use crate::large_row::large_row;
use crate::pool::Seat;
use crate::retry::{Failure, asked_delay};
use crate::{Client, ErrorKind};

/// Silence is counted in ticks that pass while the call is polled. However long the caller stays
/// away, that costs one tick, and a busy call never touches the timer.
const TICKS: u32 = 4;
/// `FeatureFlags { last_scanned_row_responses: true, retry_info: true }`, in web-safe base64. A flag
/// changes what the server sends, so only those that are honoured may be set.
const FEATURES: HeaderValue = HeaderValue::from_static("IAE4AQ==");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rpc {
    InitialPartitions,
    ReadChangeStream,
    ReadRows,
    SampleRowKeys,
}

/// What to call.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) rpc: Rpc,
    pub(crate) table_name: Arc<str>,
    pub(crate) framed_request: Bytes,
    /// How long the server may be silent.
    pub(crate) patience: Duration,
}

#[derive(Debug)]
pub(crate) struct Call {
    rpc: Rpc,
    table_name: Arc<str>,
    patience: Duration,
    authorization: Authorization,
    /// `None` once the call has ended with OK.
    body: Option<Body>,
    deframer: Deframer,
    tick: Pin<Box<Sleep>>,
    silent_ticks: u32,
    /// The row that has ended the call by its size. Such a call counts as ended with OK.
    pub(crate) large_row: Option<Bytes>,
    /// After `body`, so that the call is cancelled before its seat is free.
    seat: Seat,
}

impl Call {
    pub(crate) async fn open(client: &Client, plan: Plan) -> Result<Self, Failure> {
        let Plan { rpc, table_name, framed_request, patience } = plan;
        let mut request = http::Request::new(Body::new(Full::new(framed_request)));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = Uri::from_static(match rpc {
            Rpc::InitialPartitions => {
                "/google.bigtable.v2.Bigtable/GenerateInitialChangeStreamPartitions"
            }
            Rpc::ReadChangeStream => "/google.bigtable.v2.Bigtable/ReadChangeStream",
            Rpc::ReadRows => "/google.bigtable.v2.Bigtable/ReadRows",
            Rpc::SampleRowKeys => "/google.bigtable.v2.Bigtable/SampleRowKeys",
        });
        let headers = request.headers_mut();
        let route = [("table_name", &*table_name), ("app_profile_id", client.app_profile())];
        *headers = routing_headers(&route);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        headers.insert(TE, HeaderValue::from_static("trailers"));
        headers.insert("bigtable-features", FEATURES);

        let (seat, mut channel) = client.seat();
        let authorization = channel.authorize(headers).await?;
        let response = timeout(patience, channel.send(request)).await;
        let (head, body) = response.map_err(|_| silent(&seat, patience))??.into_parts();
        let mut call = Self {
            rpc,
            table_name,
            patience,
            authorization,
            body: Some(body),
            deframer: Deframer::default(),
            tick: Box::pin(sleep(patience / TICKS)),
            silent_ticks: 0,
            large_row: None,
            seat,
        };
        if status_code(&head.headers).is_some() {
            call.end(&head.headers)?;
        } else if head.status != StatusCode::OK {
            return Err(call.http_failure(head.status));
        }
        Ok(call)
    }

    /// The next message, or `None` if the call has ended with OK.
    pub(crate) fn poll_message(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, Failure>> {
        loop {
            if let Some(message) = self.deframer.next()? {
                return Poll::Ready(Ok(Some(message)));
            }
            let Some(body) = &mut self.body else { return Poll::Ready(Ok(None)) };
            let frame = match Pin::new(body).poll_frame(cx) {
                Poll::Pending => return self.poll_silence(cx).map(Err),
                Poll::Ready(None) => Err("the call ended without a status".into()),
                Poll::Ready(Some(frame)) => frame.map_err(|broken| broken.message().to_owned()),
            };
            self.silent_ticks = 0;
            match frame.map_err(Failure::Transient)?.into_data() {
                Ok(data) => self.deframer.feed(data),
                Err(frame) => self.end(&frame.into_trailers().unwrap_or_default())?,
            }
        }
    }

    fn poll_silence(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        // The first tick began before the silence did.
        while self.silent_ticks <= TICKS {
            ready!(self.tick.as_mut().poll(cx));
            self.silent_ticks += 1;
            self.tick.set(sleep(self.patience / TICKS));
        }
        Poll::Ready(silent(&self.seat, self.patience))
    }

    fn end(&mut self, trailers: &HeaderMap) -> Result<(), Failure> {
        self.body = None;
        self.large_row = large_row(trailers).filter(|_| self.rpc == Rpc::ReadRows);
        match status_code(trailers) {
            Some(_) if self.large_row.is_some() => Ok(()),
            Some(Code::Ok) if !self.deframer.is_mid_message() => Ok(()),
            Some(Code::Ok) | None => Err(Failure::Transient("the call was cut short".into())),
            Some(code) => {
                let message = trailers.get("grpc-message").map_or(&[][..], HeaderValue::as_bytes);
                let message = percent_decode(message).decode_utf8_lossy();
                let failure = self.failure(code, &message);
                Err(match details(trailers).as_deref().and_then(asked_delay) {
                    Some(delay) => Failure::Delayed(delay, format!("{code:?}: {message:?}")),
                    None => failure,
                })
            }
        }
    }

    /// An answer from something in front of the gRPC server, or from another kind of server.
    fn http_failure(&self, status: StatusCode) -> Failure {
        let message = format!("HTTP status {status}");
        match status.as_u16() {
            401 => self.failure(Code::Unauthenticated, &message),
            403 => self.failure(Code::PermissionDenied, &message),
            408 | 429 | 500.. => Failure::Transient(message),
            _ => Failure::Fatal(ErrorKind::Protocol, message),
        }
    }

    fn failure(&self, code: Code, message: &str) -> Failure {
        if code == Code::Unauthenticated {
            self.authorization.refused();
        }
        Failure::of_status(code, message, &self.table_name, self.rpc == Rpc::ReadChangeStream)
    }
}

fn details(trailers: &HeaderMap) -> Option<Bytes> {
    let metadata = MetadataMap::from_headers(trailers.clone());
    metadata.get_bin("grpc-status-details-bin")?.to_bytes().ok()
}

fn silent(seat: &Seat, patience: Duration) -> Failure {
    seat.distrust();
    Failure::Transient(format!("the server was silent for {patience:?}"))
}
