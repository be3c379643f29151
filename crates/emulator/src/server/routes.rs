//! Which call goes where, and to which table.

use std::sync::Arc;

use futures::stream;
use hyper::body::Incoming;
use tonic::Status;
use tonic::body::Body;

use super::proxy::Upstream;
use super::replies::{Replies, serve};
use super::session::Session;
use super::tables::Tables;
use super::{Config, Refusal, Table, proto, wire};
use crate::KeyRange;

#[derive(Debug)]
pub(super) struct Routes {
    pub(super) tables: Arc<Tables>,
    upstream: Option<Upstream>,
}

impl Routes {
    pub(super) fn new(config: Config, upstream: Option<Upstream>) -> Self {
        Self { tables: Tables::new(config).into(), upstream }
    }

    pub(super) async fn answer(
        self: Arc<Self>,
        call: http::Request<Incoming>,
    ) -> http::Response<Body> {
        // By the method alone: whatever comes before it, these two would crash Google's emulator.
        let method = call.uri().path().rsplit('/').next().unwrap_or_default();
        match (method, self.upstream.clone()) {
            ("GenerateInitialChangeStreamPartitions", _) => {
                serve(call, move |request| self.clone().list_partitions(request)).await
            }
            ("ReadChangeStream", _) => serve(call, move |request| self.clone().read(request)).await,
            (_, Some(upstream)) => upstream.answer(self.tables.clone(), call).await,
            ("ReadRows", None) => serve(call, move |request| self.clone().rows(request)).await,
            ("SampleRowKeys", None) => serve(call, move |it| self.clone().samples(it)).await,
            (_, None) => Status::unimplemented(
                "without an upstream, only the change-stream calls and reads are served",
            )
            .into_http(),
        }
    }

    async fn list_partitions(
        self: Arc<Self>,
        request: proto::GenerateInitialChangeStreamPartitionsRequest,
    ) -> Result<impl Replies<proto::GenerateInitialChangeStreamPartitionsResponse>, Status> {
        let table = self.find(&request.table_name).await?;
        table.state().faults.admit(|refused| *refused == KeyRange::ALL)?;
        Ok(stream::iter(table.partitions().into_iter().map(|range| {
            let partition = Some(wire::partition(&range));
            Ok(proto::GenerateInitialChangeStreamPartitionsResponse { partition })
        })))
    }

    async fn read(
        self: Arc<Self>,
        request: proto::ReadChangeStreamRequest,
    ) -> Result<impl Replies<proto::ReadChangeStreamResponse>, Status> {
        let table = self.find(&request.table_name).await?;
        Session::open(table, request).map(Session::into_stream)
    }

    async fn rows(
        self: Arc<Self>,
        request: proto::ReadRowsRequest,
    ) -> Result<impl Replies<proto::ReadRowsResponse>, Status> {
        self.find(&request.table_name).await?.read_rows(request)
    }

    async fn samples(
        self: Arc<Self>,
        request: proto::SampleRowKeysRequest,
    ) -> Result<impl Replies<proto::SampleRowKeysResponse>, Status> {
        Ok(stream::iter(self.find(&request.table_name).await?.samples()?.into_iter().map(Ok)))
    }

    async fn find(&self, name: &str) -> Result<Table, Status> {
        let ["projects", _, "instances", _, "tables", id] = name.split('/').collect::<Vec<_>>()[..]
        else {
            return Err(Status::invalid_argument(
                "table_name must be projects/P/instances/I/tables/T",
            ));
        };
        let known = [name, id].iter().find_map(|key| self.tables.existing(key));
        match (known, &self.upstream) {
            (Some(table), _) => Ok(table),
            (None, Some(upstream)) => {
                upstream.check_table(name).await.map(|()| self.tables.table(name))
            }
            (None, None) => Err(Refusal::NoSuchTable.status()),
        }
    }
}
