//! What a backfill asks of the admin service. The messages have only the fields that it reads.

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

/// Where an app profile sends its calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Routing {
    /// To the cluster with this id.
    Cluster(String),
    /// To any of several clusters.
    Several,
    /// To Data Boost, which may not see the latest writes.
    DataBoost,
}

/// A `GetTableRequest` or a `GetAppProfileRequest`.
#[derive(Message)]
struct Named {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Message)]
struct Table {
    #[prost(message, optional, tag = "8")]
    change_stream: Option<ChangeStream>,
}

#[derive(Message)]
struct ChangeStream {
    #[prost(message, optional, tag = "1")]
    retention: Option<prost_types::Duration>,
}

#[derive(Message)]
struct AppProfile {
    #[prost(message, optional, tag = "6")]
    single_cluster: Option<SingleCluster>,
    #[prost(message, optional, tag = "10")]
    data_boost: Option<()>,
}

#[derive(Message)]
struct SingleCluster {
    #[prost(string, tag = "1")]
    cluster_id: String,
}

/// How long a table's change stream is kept. `None` if the server does not say, for whatever reason.
pub async fn retention(client: &Client, table: &str) -> Option<Duration> {
    let name = client.table_name(table).ok()?;
    let table: Table = get(client, "BigtableTableAdmin/GetTable", name).await?;
    table.change_stream?.retention?.try_into().ok()
}

pub(super) async fn routing(client: &Client) -> Option<Routing> {
    let name = format!("{}/appProfiles/{}", client.instance_name(), client.app_profile());
    Some(match get(client, "BigtableInstanceAdmin/GetAppProfile", name).await? {
        AppProfile { data_boost: Some(()), .. } => Routing::DataBoost,
        AppProfile { single_cluster: Some(only), .. } => Routing::Cluster(only.cluster_id),
        AppProfile { .. } => Routing::Several,
    })
}

async fn get<T: Message + Default>(client: &Client, method: &str, name: String) -> Option<T> {
    let mut headers = routing_headers(&[("name", &name)]);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert(TE, HeaderValue::from_static("trailers"));
    let body = Body::new(Full::new(framing::frame(&Named { name })));
    let path = format!("/google.bigtable.admin.v2.{method}");
    let mut request = Request::post(path).body(body).ok()?;
    *request.headers_mut() = headers;

    let mut channel = client.admin_channel().ok()?;
    let answer = async { channel.call(request).await.ok()?.into_body().collect().await.ok() };
    let mut deframer = framing::Deframer::default();
    deframer.feed(tokio::time::timeout(PATIENCE, answer).await.ok()??.to_bytes());
    T::decode(deframer.next().ok()??).ok()
}
