//! Single calls of Pub/Sub, and what their statuses mean.

use std::time::Duration;

use braidstream_bigtable::{Channel, routed};
use bytes::Bytes;
use http_body_util::Full;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::{Code, Response, Status};
use tonic_prost::ProstCodec;
use tower::ServiceExt;

use crate::requests::Request;
use crate::{Error, Topic};

pub(crate) const MAY_NOT_PUBLISH: &str = "needs the permission pubsub.topics.publish";
pub(crate) const GRANT: &str = "grant the account roles/pubsub.publisher on the topic";
pub(crate) const OTHER_FORMAT: &str = "choose the format and the encoding of its schema";

/// Its ids are only counted, so they need not become strings.
#[derive(prost::Message)]
struct PublishResponse {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    message_ids: Vec<Bytes>,
}

#[derive(Debug)]
pub(crate) struct Client {
    pub(crate) topic: Topic,
    pub(crate) channel: Channel,
    pub(crate) timeout: Duration,
}

impl Client {
    pub(crate) fn new(topic: Topic, timeout: Duration) -> Result<Self, Error> {
        let channel = Channel::to_service("Pub/Sub", topic.url());
        let channel = channel.map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Self { topic, channel, timeout })
    }

    pub(crate) fn reconnect(&mut self) -> Result<(), Error> {
        *self = Self::new(self.topic.clone(), self.timeout)?;
        Ok(())
    }

    pub(crate) async fn publish(&self, request: &Request) -> Result<(), Status> {
        // tonic would copy the messages once more, so it gets an empty request to replace.
        let fill = |empty: http::Request<Body>| {
            empty.map(|_| Body::new(Full::new(request.framed.clone())))
        };
        let mut grpc = tonic::client::Grpc::new(self.channel.clone().map_request(fill));
        let path = PathAndQuery::from_static("/google.pubsub.v1.Publisher/Publish");
        let call = async {
            grpc.ready().await?;
            let request = routed((), &[("topic", &self.topic.resource())]);
            grpc.unary(request, path, ProstCodec::default()).await
        };
        let PublishResponse { message_ids } = self.in_time(call).await?;
        let (taken, sent) = (message_ids.len(), request.messages);
        if taken != sent {
            return Err(Status::internal(format!("{taken} of {sent} messages were given an id")));
        }
        Ok(())
    }

    pub(crate) async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T, Status> {
        let silent = |_| Status::deadline_exceeded(format!("no answer in {:?}", self.timeout));
        Ok(tokio::time::timeout(self.timeout, call).await.map_err(silent)??.into_inner())
    }

    /// The error for a status that is not to be tried again.
    pub(crate) fn refusal(&self, status: &Status) -> Error {
        // The service's words, and those of Google's emulator.
        let is_about_a_schema = ["schema validation", "not parse message"]
            .iter()
            .any(|words| status.message().contains(words));
        let (cause, way_out) = match status.code() {
            Code::PermissionDenied => (MAY_NOT_PUBLISH, GRANT),
            Code::NotFound => ("does not exist", "create it, or check its name and its project's"),
            Code::Unauthenticated => (
                "does not take the login",
                "set GOOGLE_APPLICATION_CREDENTIALS to a valid file of credentials, or unset it \
                 and run `gcloud auth application-default login`",
            ),
            Code::InvalidArgument if is_about_a_schema => {
                ("has a schema that a message does not fit", OTHER_FORMAT)
            }
            _ if is_passing(status) => ("gives no answer", "check the endpoint, and the way to it"),
            _ => ("refuses the call", "check the endpoint, and the topic's settings"),
        };
        self.topic.refuses(format!("{cause} ({}); {way_out}", words(status)))
    }
}

/// Those that Google's own publishers try again.
pub(crate) fn is_passing(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::Aborted
            | Code::Cancelled
            | Code::DeadlineExceeded
            | Code::Internal
            | Code::ResourceExhausted
            | Code::Unavailable
            | Code::Unknown
    )
}

pub(crate) fn words(status: &Status) -> String {
    format!("{:?}: {:?}", status.code(), status.message())
}
