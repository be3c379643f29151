//! Routing headers, and an authenticated channel for calls other than the stream's.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use braidstream_credentials::{Credentials, Token};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tonic::body::Body;
use tonic::metadata::MetadataMap;
use tonic::{Code, Status};
use tower::Service;

use crate::ErrorKind;
use crate::error::chain;
use crate::proxy::Proxy;
use crate::retry::Failure;
use crate::server::Server;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A connection that adds the client's credentials to each call, for a generated `tonic` client.
///
/// It connects at the first call and again after a failure. It neither retries nor sets deadlines.
/// A network failure is `UNAVAILABLE`; after `UNAUTHENTICATED`, the next call has a fresh token.
#[derive(Clone, Debug)]
pub struct Channel {
    pub(crate) transport: tonic::transport::Channel,
    pub(crate) credentials: Option<Credentials>,
    pub(crate) proxy: Option<Proxy>,
}

/// A request with the header by which Google routes it.
///
/// Data calls name `table_name` and `app_profile_id`; admin calls name `name` or `parent`.
pub fn routed<T>(message: T, parameters: &[(&str, &str)]) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    *request.metadata_mut() = MetadataMap::from_headers(routing_headers(parameters));
    request
}

pub(crate) fn routing_headers(parameters: &[(&str, &str)]) -> HeaderMap {
    let encode = |text| utf8_percent_encode(text, RESERVED);
    let pairs = parameters.iter().map(|(key, value)| format!("{}={}", encode(key), encode(value)));
    let value = HeaderValue::try_from(pairs.collect::<Vec<_>>().join("&"));
    let mut headers = HeaderMap::new();
    headers.insert("x-goog-request-params", value.expect("percent-encoded text is a valid header"));
    headers
}

/// The status in a response's headers or trailers, if there is one.
pub(crate) fn status_code(headers: &HeaderMap) -> Option<Code> {
    headers.get("grpc-status").map(|code| Code::from_bytes(code.as_bytes()))
}

/// The token that a call was made with.
#[derive(Debug)]
pub(crate) struct Authorization(Option<(Credentials, Token)>);

impl Authorization {
    pub(crate) fn refused(&self) {
        if let Some((credentials, token)) = &self.0 {
            credentials.refused(token);
        }
    }
}

impl Channel {
    /// A channel to another of Google's services, by the same rules: the process's login unless
    /// `url` is `http://`, and `HTTPS_PROXY`. For the Pub/Sub and BigQuery sinks.
    #[doc(hidden)]
    pub fn to_service(service: &str, url: &str) -> Result<Self, crate::Error> {
        Server::of(service, url).map(|server| Self::new(&server, server.connect()))
    }

    pub(crate) fn new(server: &Server, transport: tonic::transport::Channel) -> Self {
        let credentials = (!server.is_plaintext()).then(Credentials::google);
        Self { transport, credentials, proxy: server.proxy.clone() }
    }

    pub(crate) async fn authorize(
        &self,
        headers: &mut HeaderMap,
    ) -> Result<Authorization, Failure> {
        let Some(credentials) = &self.credentials else { return Ok(Authorization(None)) };
        let fatal = |cause| Failure::Fatal(ErrorKind::Credentials, cause);
        let token = credentials.token().await.map_err(|error| match error.is_transient() {
            true => Failure::Transient(error.to_string()),
            false => fatal(error.to_string()),
        })?;
        let value = |what, text: &str| {
            HeaderValue::try_from(text).map_err(|_| fatal(format!("the {what} is not plain text")))
        };
        let mut bearer = value("access token", &format!("Bearer {}", token.secret()))?;
        bearer.set_sensitive(true);
        headers.insert(AUTHORIZATION, bearer);
        if let Some(project) = token.quota_project() {
            headers.insert("x-goog-user-project", value("quota project", project)?);
        }
        Ok(Authorization(Some((credentials.clone(), token))))
    }

    pub(crate) async fn send(
        &mut self,
        request: http::Request<Body>,
    ) -> Result<http::Response<Body>, Failure> {
        let broken = |error| {
            let way = self.proxy.as_ref().map(|it| format!("through the proxy {}: ", it.address()));
            Failure::Transient(way.unwrap_or_default() + &chain(&error))
        };
        poll_fn(|cx| self.transport.poll_ready(cx)).await.map_err(broken)?;
        self.transport.call(request).await.map_err(broken)
    }
}

impl Service<http::Request<Body>> for Channel {
    type Response = http::Response<Body>;
    type Error = Status;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Status>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: http::Request<Body>) -> Self::Future {
        let mut channel = self.clone();
        Box::pin(async move {
            let authorization = channel.authorize(request.headers_mut()).await?;
            let response = channel.send(request).await?;
            if status_code(response.headers()) == Some(Code::Unauthenticated) {
                authorization.refused();
            }
            Ok(response)
        })
    }
}
