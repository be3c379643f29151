//! The socket beneath TLS and HTTP/2.

use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tonic::transport::{Channel, Endpoint};
use tower::{BoxError, Service, ServiceExt};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Opens sockets straight to a URL's host.
pub(crate) fn direct() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    // It divides this among the host's addresses, so that a dead one leaves time for the others.
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector
}

/// A connection that reads up to `bytes` ahead.
///
/// TLS and HTTP/2 each ask for one record or frame at a time, often less. A system call for each
/// of those costs more than copying them once more.
pub(crate) fn reading_ahead<C>(endpoint: &Endpoint, connector: C, bytes: usize) -> Channel
where
    C: Service<Uri, Response = TokioIo<TcpStream>> + Send + 'static,
    C::Future: Send,
    C::Error: Send,
    BoxError: From<C::Error>,
{
    let buffered = move |socket: TokioIo<TcpStream>| {
        TokioIo::new(BufReader::with_capacity(bytes, socket.into_inner()))
    };
    endpoint.connect_with_connector_lazy(connector.map_response(buffered))
}
