//! Stands in front of Google's emulator, and turns the writes that it accepts into changes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::{TryStreamExt, stream};
use http::uri::PathAndQuery;
use hyper::body::Incoming;
use prost::Message;
use proto::mutation::{Mutation as Kind, SetCell};
use proto::row_filter::Filter;
use tokio::sync::Mutex;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;
use tower::ServiceExt;

use super::replies::serve;
use super::tables::Tables;
use super::{MAX_MESSAGE_BYTES, proto, wire};
use crate::{Bytes, KeyRange, Mutation, Timestamp};

const READ_ROWS: &str = "/google.bigtable.v2.Bigtable/ReadRows";
const MUTATE_ROW: &str = "/google.bigtable.v2.Bigtable/MutateRow";
const MUTATE_ROWS: &str = "/google.bigtable.v2.Bigtable/MutateRows";
const CHECK_AND_MUTATE_ROW: &str = "/google.bigtable.v2.Bigtable/CheckAndMutateRow";
const READ_MODIFY_WRITE_ROW: &str = "/google.bigtable.v2.Bigtable/ReadModifyWriteRow";
const DROP_ROW_RANGE: &str = "/google.bigtable.admin.v2.BigtableTableAdmin/DropRowRange";
const DELETE_TABLE: &str = "/google.bigtable.admin.v2.BigtableTableAdmin/DeleteTable";

/// `DropRowRangeRequest`, and by its first field also `DeleteTableRequest`.
#[derive(Clone, Message)]
struct AdminRequest {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(bytes = "bytes", optional, tag = "2")]
    row_key_prefix: Option<Bytes>,
    #[prost(bool, optional, tag = "3")]
    delete_all_data_from_table: Option<bool>,
}

#[derive(Clone, Debug)]
pub(super) struct Upstream {
    channel: Channel,
    /// Writes take turns, so that the log has them in the order in which they were applied.
    turn: Arc<Mutex<()>>,
}

/// One write, during its turn.
struct Write {
    upstream: Upstream,
    tables: Arc<Tables>,
    /// The families that have data, in the rows that this write may delete.
    families: BTreeMap<Bytes, BTreeSet<String>>,
}

impl Upstream {
    /// It connects at the first call, so Google's emulator may start later.
    pub(super) async fn new(address: &str, own: SocketAddr) -> io::Result<Self> {
        let address = address.strip_prefix("http://").unwrap_or(address).trim_end_matches('/');
        let is_own = |other: SocketAddr| {
            other == own
                || other.port() == own.port()
                    && own.ip().is_unspecified()
                    && other.ip().is_loopback()
        };
        if tokio::net::lookup_host(address).await?.any(is_own) {
            return Err(io::Error::other("this emulator listens there itself"));
        }
        let endpoint =
            Endpoint::from_shared(format!("http://{address}")).map_err(io::Error::other)?;
        let channel = endpoint.connect_timeout(Duration::from_secs(10)).connect_lazy();
        Ok(Self { channel, turn: Arc::default() })
    }

    pub(super) async fn answer(
        self,
        tables: Arc<Tables>,
        call: http::Request<Incoming>,
    ) -> http::Response<Body> {
        match call.uri().path() {
            MUTATE_ROW => self.write(tables, call, Write::mutate_row).await,
            MUTATE_ROWS => self.write(tables, call, Write::mutate_rows).await,
            CHECK_AND_MUTATE_ROW => self.write(tables, call, Write::check_and_mutate).await,
            READ_MODIFY_WRITE_ROW => self.write(tables, call, Write::read_modify_write).await,
            DROP_ROW_RANGE => self.write(tables, call, Write::drop_row_range).await,
            DELETE_TABLE => self.write(tables, call, Write::delete_table).await,
            _ => {
                let response = self.channel.oneshot(call.map(Body::new)).await;
                response.unwrap_or_else(|error| unreachable(error).into_http())
            }
        }
    }

    /// Fails as the upstream does if it has no such table.
    pub(super) async fn check_table(&self, name: &str) -> Result<(), Status> {
        let any_row = proto::RowSet { row_keys: vec!["\0".into()], row_ranges: Vec::new() };
        self.families(name, any_row).await.map(drop)
    }

    async fn write<In, Out, F>(
        self,
        tables: Arc<Tables>,
        call: http::Request<Incoming>,
        apply: fn(Write, In) -> F,
    ) -> http::Response<Body>
    where
        In: Message + Default + 'static,
        Out: Message + 'static,
        F: Future<Output = Result<Vec<Out>, Status>> + Send + 'static,
    {
        serve(call, move |request| {
            let write =
                Write { upstream: self.clone(), tables: tables.clone(), families: BTreeMap::new() };
            let turn = self.turn.clone();
            // In a task, so that a write is recorded even if its caller hangs up meanwhile.
            let task = tokio::spawn(async move {
                let _turn = turn.lock().await;
                apply(write, request).await
            });
            async move {
                let replies = task.await.map_err(|error| Status::internal(error.to_string()))??;
                Ok(stream::iter(replies.into_iter().map(Ok)))
            }
        })
        .await
    }

    async fn call<In, Out>(&self, path: &'static str, request: In) -> Result<Vec<Out>, Status>
    where
        In: Message + 'static,
        Out: Message + Default + 'static,
    {
        let grpc = tonic::client::Grpc::new(self.channel.clone());
        let mut grpc = grpc.max_decoding_message_size(MAX_MESSAGE_BYTES);
        grpc.ready().await.map_err(unreachable)?;
        let (request, path) = (tonic::Request::new(request), PathAndQuery::from_static(path));
        let replies = async {
            let replies = grpc.server_streaming(request, path, ProstCodec::default()).await?;
            replies.into_inner().try_collect().await
        };
        // A status that the upstream sent has no source.
        replies.await.map_err(|status: Status| match std::error::Error::source(&status) {
            Some(_) => unreachable(status.message()),
            None => status,
        })
    }

    /// The families that have data, in each of these rows that exists.
    async fn families(
        &self,
        table_name: &str,
        rows: proto::RowSet,
    ) -> Result<BTreeMap<Bytes, BTreeSet<String>>, Status> {
        let request = proto::ReadRowsRequest {
            table_name: table_name.into(),
            rows: Some(rows),
            filter: Some(proto::RowFilter { filter: Some(Filter::StripValueTransformer(true)) }),
            ..Default::default()
        };
        let replies: Vec<proto::ReadRowsResponse> = self.call(READ_ROWS, request).await?;
        let (mut families, mut row) = (BTreeMap::<_, BTreeSet<_>>::new(), Bytes::new());
        for chunk in replies.into_iter().flat_map(|reply| reply.chunks) {
            if !chunk.row_key.is_empty() {
                row = chunk.row_key;
            }
            families.entry(row.clone()).or_default().extend(chunk.family_name);
        }
        Ok(families)
    }
}

impl Write {
    async fn mutate_row(
        mut self,
        mut request: proto::MutateRowRequest,
    ) -> Result<Vec<proto::MutateRowResponse>, Status> {
        self.prepare(&request.table_name, vec![(&request.row_key, &mut request.mutations)]).await?;
        let replies = self.upstream.call(MUTATE_ROW, request.clone()).await?;
        self.record(&request.table_name, request.row_key, request.mutations);
        Ok(replies)
    }

    async fn mutate_rows(
        mut self,
        mut request: proto::MutateRowsRequest,
    ) -> Result<Vec<proto::MutateRowsResponse>, Status> {
        let rows = request.entries.iter_mut().map(|entry| (&entry.row_key, &mut entry.mutations));
        self.prepare(&request.table_name, rows.collect()).await?;
        let replies: Vec<proto::MutateRowsResponse> =
            self.upstream.call(MUTATE_ROWS, request.clone()).await?;
        let outcomes = replies.iter().flat_map(|reply| &reply.entries);
        let applied = outcomes.filter(|entry| entry.status.as_ref().is_none_or(|ok| ok.code == 0));
        let applied: BTreeSet<_> = applied.map(|entry| entry.index).collect();
        for (entry, _) in request.entries.into_iter().zip(0..).filter(|(_, n)| applied.contains(n))
        {
            self.record(&request.table_name, entry.row_key, entry.mutations);
        }
        Ok(replies)
    }

    async fn check_and_mutate(
        mut self,
        mut request: proto::CheckAndMutateRowRequest,
    ) -> Result<Vec<proto::CheckAndMutateRowResponse>, Status> {
        let branches = [&mut request.true_mutations, &mut request.false_mutations];
        self.prepare(&request.table_name, branches.map(|each| (&request.row_key, each)).into())
            .await?;
        let replies: Vec<proto::CheckAndMutateRowResponse> =
            self.upstream.call(CHECK_AND_MUTATE_ROW, request.clone()).await?;
        let matched = replies.iter().any(|reply| reply.predicate_matched);
        let mutations = if matched { request.true_mutations } else { request.false_mutations };
        self.record(&request.table_name, request.row_key, mutations);
        Ok(replies)
    }

    async fn read_modify_write(
        mut self,
        request: proto::ReadModifyWriteRowRequest,
    ) -> Result<Vec<proto::ReadModifyWriteRowResponse>, Status> {
        let replies: Vec<proto::ReadModifyWriteRowResponse> =
            self.upstream.call(READ_MODIFY_WRITE_ROW, request.clone()).await?;
        let mut mutations = Vec::new();
        for family in replies.iter().flat_map(|reply| &reply.row).flat_map(|row| &row.families) {
            for column in &family.columns {
                mutations.extend(column.cells.first().map(|cell| {
                    wire::mutation(Mutation::SetCell {
                        family: family.name.clone(),
                        qualifier: column.qualifier.clone(),
                        timestamp_micros: cell.timestamp_micros,
                        value: cell.value.clone(),
                    })
                }));
            }
        }
        self.record(&request.table_name, request.row_key, mutations);
        Ok(replies)
    }

    async fn drop_row_range(mut self, request: AdminRequest) -> Result<Vec<()>, Status> {
        let range = match (&request.row_key_prefix, request.delete_all_data_from_table) {
            (Some(prefix), _) => Some(with_prefix(prefix)),
            (None, all) => (all == Some(true)).then_some(KeyRange::ALL),
        };
        if let Some(range) = range {
            let mut rows = wire::partition(&range).row_range.unwrap_or_default();
            rows.end_key.take_if(|_| range.end().key().is_none());
            let rows = proto::RowSet { row_keys: Vec::new(), row_ranges: vec![rows] };
            self.families = self.upstream.families(&request.name, rows).await?;
        }
        let replies = self.upstream.call(DROP_ROW_RANGE, request.clone()).await?;
        for row_key in self.families.keys().cloned().collect::<Vec<_>>() {
            self.record(&request.name, row_key, vec![wire::mutation(Mutation::DeleteFromRow)]);
        }
        Ok(replies)
    }

    async fn delete_table(self, request: AdminRequest) -> Result<Vec<()>, Status> {
        let replies = self.upstream.call(DELETE_TABLE, request.clone()).await?;
        self.tables.delete_table(&request.name);
        Ok(replies)
    }

    /// Settles beforehand what the upstream would not tell: the timestamp of cells that leave it to
    /// the server, and the families of rows that may be deleted.
    async fn prepare(
        &mut self,
        table_name: &str,
        rows: Vec<(&Bytes, &mut Vec<proto::Mutation>)>,
    ) -> Result<(), Status> {
        let whole_millisecond = Timestamp::from(SystemTime::now()).as_micros() / 1_000 * 1_000;
        let mut deleted = proto::RowSet::default();
        for (row_key, mutations) in rows {
            for mutation in mutations {
                match &mut mutation.mutation {
                    Some(Kind::SetCell(SetCell { timestamp_micros: time @ -1, .. })) => {
                        *time = whole_millisecond;
                    }
                    Some(Kind::DeleteFromRow(_)) => deleted.row_keys.push(row_key.clone()),
                    _ => {}
                }
            }
        }
        if !deleted.row_keys.is_empty() {
            self.families = self.upstream.families(table_name, deleted).await?;
        }
        Ok(())
    }

    /// Logs what was applied. As in Bigtable, a row delete becomes one for each family with data.
    fn record(&mut self, table_name: &str, row_key: Bytes, applied: Vec<proto::Mutation>) {
        let families = self.families.entry(row_key.clone()).or_default();
        let mut mutations = Vec::with_capacity(applied.len());
        for mutation in applied {
            match &mutation.mutation {
                Some(Kind::DeleteFromRow(_)) => {
                    let delete = |family| wire::mutation(Mutation::DeleteFromFamily { family });
                    mutations.extend(std::mem::take(families).into_iter().map(delete));
                    continue;
                }
                Some(Kind::SetCell(cell)) => families.insert(cell.family_name.clone()),
                Some(Kind::AddToCell(cell)) => families.insert(cell.family_name.clone()),
                Some(Kind::MergeToCell(cell)) => families.insert(cell.family_name.clone()),
                Some(Kind::DeleteFromFamily(delete)) => families.remove(&delete.family_name),
                Some(Kind::DeleteFromColumn(_)) | None => false,
            };
            mutations.push(mutation);
        }
        // Google's emulator takes an empty key, which Bigtable and its readers refuse.
        if !mutations.is_empty() && !row_key.is_empty() {
            self.tables.table(table_name).commit(row_key, mutations);
        }
    }
}

fn with_prefix(prefix: &Bytes) -> KeyRange {
    let mut end = prefix.to_vec();
    while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
    if let Some(last) = end.last_mut() {
        *last += 1;
    }
    KeyRange::new(prefix.clone(), end).expect("the end is open or after the prefix")
}

fn unreachable(error: impl std::fmt::Display) -> Status {
    Status::unavailable(format!("cannot reach the upstream emulator: {error}"))
}
