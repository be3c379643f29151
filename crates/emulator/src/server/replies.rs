//! Answering one gRPC call.

use futures::Stream;
use hyper::body::Incoming;
use prost::Message;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

use super::MAX_MESSAGE_BYTES;

/// The messages that answer one call.
pub(super) trait Replies<T>: Stream<Item = Result<T, Status>> + Send + 'static {}

impl<T, S: Stream<Item = Result<T, Status>> + Send + 'static> Replies<T> for S {}

/// Answers a call that has one request. On the wire, a unary reply is a stream of one.
pub(super) async fn serve<In, Out, S, F>(
    call: http::Request<Incoming>,
    handle: impl Fn(In) -> F + Send,
) -> http::Response<Body>
where
    In: Message + Default + 'static,
    Out: Message + 'static,
    S: Replies<Out>,
    F: Future<Output = Result<S, Status>> + Send,
{
    let service = tower::service_fn(move |request: Request<In>| {
        futures::TryFutureExt::map_ok(handle(request.into_inner()), Response::new)
    });
    let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_MESSAGE_BYTES);
    grpc.server_streaming(service, call).await
}
