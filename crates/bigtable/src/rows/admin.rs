//! How long a table's change stream is kept, which a backfill must not outlast.

use std::time::Duration;

use http::header::{CONTENT_TYPE, TE};
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, Full};
use prost::Message;
use tonic::body::Body;
use tower::Service;

use crate::channel::routing_headers;
use crate::{Client, framing};

const PATIENCE: Duration = Duration::from_secs(20);

/// Of `google.bigtable.admin.v2.Table`. Its first field alone is also a `GetTableRequest`.
#[derive(Message)]
struct Table {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, optional, tag = "8")]
    change_stream: Option<ChangeStream>,
}

#[derive(Message)]
struct ChangeStream {
    #[prost(message, optional, tag = "1")]
    retention: Option<prost_types::Duration>,
}

/// `None` if the server does not say, for whatever reason.
pub async fn retention(client: &Client, table: &str) -> Option<Duration> {
    let name = client.table_name(table).ok()?;
    let mut headers = routing_headers(&[("name", &name)]);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert(TE, HeaderValue::from_static("trailers"));
    let body = Body::new(Full::new(framing::frame(&Table { name, change_stream: None })));
    let path = "/google.bigtable.admin.v2.BigtableTableAdmin/GetTable";
    let mut request = Request::post(path).body(body).ok()?;
    *request.headers_mut() = headers;

    let mut channel = client.admin_channel().ok()?;
    let answer = async { channel.call(request).await.ok()?.into_body().collect().await.ok() };
    let mut deframer = framing::Deframer::default();
    deframer.feed(tokio::time::timeout(PATIENCE, answer).await.ok()??.to_bytes());
    Table::decode(deframer.next().ok()??).ok()?.change_stream?.retention?.try_into().ok()
}
