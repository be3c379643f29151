//! One lane's connection to the table's default stream.
//!
//! Only a plain result acknowledges, and a call is reused only while it owes no answer.

use std::sync::Arc;

use braidstream_bigtable::{Channel, routed};
use braidstream_sink::Bytes;
use futures::FutureExt;
use googleapis_tonic_google_cloud_bigquery_storage_v1::google::cloud::bigquery::storage::v1 as api;
use tokio::sync::mpsc;
use tonic::{Code, Status, Streaming};

use self::api::append_rows_request::{ProtoData, Rows};
use self::api::append_rows_response::Response;
use self::api::big_query_write_client::BigQueryWriteClient;
use crate::layout::Layout;
use crate::table::Table;

/// What the rows of one request may take: its 10 MB, less room for the names and the schema.
pub(crate) const ROOM: usize = 10_000_000 - 10_000;
/// The most that a request adds to each row.
pub(crate) const FRAMING: usize = 5;

/// Why none of a request's rows is known to be written.
pub(crate) enum Failure {
    /// These are at fault, by their places in the request, in order and each once.
    Rows(Vec<(usize, String)>),
    Call(Status),
}

#[derive(Debug, Default)]
pub(crate) struct Stream {
    channel: Option<Channel>,
    /// A call is here only while it owes no answer, so a late one cannot pass for the next request's.
    idle: Option<Call>,
}

#[derive(Debug)]
struct Call {
    layout: Arc<Layout>,
    requests: mpsc::UnboundedSender<api::AppendRowsRequest>,
    responses: Streaming<api::AppendRowsResponse>,
}

pub(crate) fn connect(table: &Table) -> Result<Channel, braidstream_bigtable::Error> {
    Channel::to_service("BigQuery Storage", &table.options.storage_endpoint)
}

pub(crate) fn is_passing(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        Aborted
            | Cancelled
            | DeadlineExceeded
            | Internal
            | ResourceExhausted
            | Unavailable
            | Unknown
    )
}

impl Stream {
    /// Appends all of `rows`, or none.
    pub(crate) async fn append(
        &mut self,
        table: &Table,
        layout: &Arc<Layout>,
        rows: Vec<Bytes>,
    ) -> Result<(), Failure> {
        let (count, timeout) = (rows.len(), table.options.timeout);
        let Ok(outcome) = tokio::time::timeout(timeout, self.exchange(table, layout, rows)).await
        else {
            // The connection itself may be what is stuck.
            self.channel = None;
            return Err(Failure::Call(Status::deadline_exceeded(format!(
                "no answer in {timeout:?}"
            ))));
        };
        let (call, response) = outcome.map_err(Failure::Call)?;
        let verdict = judge(response, count);
        if !matches!(verdict, Err(Failure::Call(_))) {
            self.idle = Some(call);
        }
        verdict
    }

    /// Asks for the stream's description, which writes nothing.
    pub(crate) async fn look(&mut self, table: &Table) -> Result<(), Status> {
        let name = table.name.default_stream();
        let request = api::GetWriteStreamRequest { name: name.clone(), ..Default::default() };
        let mut client = self.client(table)?;
        let call = client.get_write_stream(routed(request, &[("name", &name)]));
        let outcome = tokio::time::timeout(table.options.timeout, call).await;
        outcome.map_err(|_| Status::deadline_exceeded("no answer"))?.map(drop)
    }

    async fn exchange(
        &mut self,
        table: &Table,
        layout: &Arc<Layout>,
        serialized_rows: Vec<Bytes>,
    ) -> Result<(Call, api::AppendRowsResponse), Status> {
        let open = self.idle.take().and_then(|mut call| {
            // The server ends a call that has been idle for long, which is no trouble.
            let has_ended = call.responses.message().now_or_never().is_some();
            (call.layout == *layout && !has_ended).then_some(call)
        });
        let schema = || api::ProtoSchema { proto_descriptor: Some(layout.descriptor()) };
        let stream = table.name.default_stream();
        let request = api::AppendRowsRequest {
            write_stream: stream.clone(),
            rows: Some(Rows::ProtoRows(ProtoData {
                writer_schema: open.is_none().then(schema),
                rows: Some(api::ProtoRows { serialized_rows }),
            })),
            ..Default::default()
        };
        // A send fails only if the call has ended, and then its responses say why.
        let mut call = match open {
            Some(call) => {
                let _ = call.requests.send(request);
                call
            }
            None => {
                // The server sends its headers only once it has a request.
                let (requests, mut queue) = mpsc::unbounded_channel();
                let _ = requests.send(request);
                let queue = futures::stream::poll_fn(move |context| queue.poll_recv(context));
                let mut client = self.client(table)?;
                let opened =
                    client.append_rows(routed(queue, &[("write_stream", &stream)])).await?;
                Call { layout: layout.clone(), requests, responses: opened.into_inner() }
            }
        };
        let response = call.responses.message().await?;
        Ok((call, response.ok_or_else(|| Status::unavailable("the call ended without an answer"))?))
    }

    fn client(&mut self, table: &Table) -> Result<BigQueryWriteClient<Channel>, Status> {
        let channel = self.channel.take().map_or_else(|| connect(table), Ok);
        let channel = channel.map_err(|error| Status::unavailable(error.to_string()))?;
        // An answer may quote every row of its request.
        let client = BigQueryWriteClient::new(self.channel.insert(channel).clone());
        Ok(client.max_decoding_message_size(8 * ROOM))
    }
}

/// Only a plain yes acknowledges the `count` rows of a request.
fn judge(response: api::AppendRowsResponse, count: usize) -> Result<(), Failure> {
    let status = match response.response {
        Some(Response::AppendResult(_)) if response.row_errors.is_empty() => return Ok(()),
        Some(Response::Error(error)) => Status::new(error.code.into(), error.message),
        _ => Status::unknown("the answer is neither a result nor an error"),
    };
    // What is said of rows during an outage need not be true of them.
    if response.row_errors.is_empty() || is_passing(status.code()) {
        return Err(Failure::Call(status));
    }
    let place = |error: api::RowError| {
        Some((usize::try_from(error.index).ok().filter(|index| *index < count)?, error.message))
    };
    let Some(mut rows) = response.row_errors.into_iter().map(place).collect::<Option<Vec<_>>>()
    else {
        return Err(Failure::Call(Status::data_loss("the answer blames a row that was not sent")));
    };
    rows.sort_by_key(|(index, _)| *index);
    rows.dedup_by_key(|(index, _)| *index);
    Err(Failure::Rows(rows))
}
