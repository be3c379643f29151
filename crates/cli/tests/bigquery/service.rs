//! What the stand-in answers, by BigQuery's documentation and by what others have seen of it.

use std::collections::VecDeque;

use api::append_rows_request::Rows;
use api::append_rows_response::{AppendResult, Response};
pub(crate) use googleapis_tonic_google_cloud_bigquery_storage_v1::google::cloud::bigquery::storage::v1 as api;
use prost::Message;
use prost_types::DescriptorProto;
use serde_json::{Value, json};
use tonic::{Code, Status};

use crate::stored::{Stored, now};

const DATASET: &str = "projects/p/datasets/d";

/// What befalls one request to append.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    /// The call ends with this status.
    Ends(Code),
    /// The answer holds this error, and blames the row in that place.
    Answers(Code, Option<i64>),
    /// The answer holds nothing.
    Blank,
    /// The rows are written, and then the call ends.
    LosesAnswer,
    /// The call ends after the answer, as an idle one does.
    HangsUp,
    Silence,
}

#[derive(Default)]
pub(crate) struct Service {
    pub(crate) table_id: String,
    pub(crate) table: Option<Stored>,
    /// The last word of each permission that the account lacks.
    pub(crate) denied: Vec<&'static str>,
    pub(crate) faults: VecDeque<Fault>,
    /// The status and the reason with which the next requests of these methods fail.
    pub(crate) rest_faults: VecDeque<(&'static str, u16, &'static str)>,
    /// The bodies of the requests to create it.
    pub(crate) creations: Vec<Value>,
    pub(crate) calls: usize,
    pub(crate) requests: usize,
    /// Each call's protocol, token and quota project.
    pub(crate) logins: Vec<String>,
    /// How many more appends a new table denies.
    unready: usize,
}

/// One call of `AppendRows`.
#[derive(Default)]
pub(crate) struct Call {
    pub(crate) route: String,
    pub(crate) schema: Option<DescriptorProto>,
    pub(crate) is_over: bool,
}

impl Service {
    pub(crate) fn rest(&mut self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let error = |status: u16, reason: &str| {
            (status, json!({ "error": { "message": reason, "errors": [{ "reason": reason }] } }))
        };
        if let Some((_, status, reason)) = self.rest_faults.pop_front_if(|it| it.0 == method) {
            return error(status, reason);
        }
        let Some(path) = path.strip_prefix(&format!("/bigquery/v2/{DATASET}")) else {
            return error(404, "notFound");
        };
        let action = path.strip_prefix(&format!("/tables/{}", self.table_id));
        match (method, path, action, &self.table) {
            ("GET", "", ..) => (200, json!({})),
            ("GET", ..) if self.denied.contains(&"get") => error(403, "accessDenied"),
            ("GET", _, Some(""), Some(table)) => (200, table.resource.clone()),
            ("POST", "/tables", ..) if self.denied.contains(&"create") => {
                error(403, "accessDenied")
            }
            ("POST", "/tables", _, Some(_)) => error(409, "duplicate"),
            ("POST", "/tables", _, None) => {
                let id = json!({ "projectId": "p", "datasetId": "d", "tableId": self.table_id });
                assert_eq!(body["tableReference"], id);
                self.creations.push(body.clone());
                self.unready = 2;
                (200, self.table.insert(Stored::new(body, now())).resource.clone())
            }
            ("POST", _, Some(":testIamPermissions"), Some(_)) => {
                (200, if self.denied.contains(&"updateData") { json!({}) } else { body })
            }
            _ => error(404, "notFound"),
        }
    }

    pub(crate) fn stream(&self, name: &str) -> Result<api::WriteStream, Status> {
        let is_ours = name == format!("{DATASET}/tables/{}/streams/_default", self.table_id);
        self.table.as_ref().filter(|_| is_ours).map(|_| Default::default()).ok_or_else(denial)
    }

    /// `None` is silence.
    pub(crate) fn append(
        &mut self,
        call: &mut Call,
        request: api::AppendRowsRequest,
    ) -> Result<Option<api::AppendRowsResponse>, Status> {
        self.requests += 1;
        let invalid = |problem: &str| Status::invalid_argument(problem);
        if request.encoded_len() >= 10_000_000 {
            return Err(invalid("The request is too large"));
        } else if request.offset.is_some() {
            return Err(invalid("The default stream takes no offset"));
        } else if call.route != format!("write_stream={}", request.write_stream) {
            return Err(invalid("Cannot route the request"));
        }
        self.stream(&request.write_stream)?;
        if self.denied.contains(&"updateData") || self.unready > 0 {
            self.unready = self.unready.saturating_sub(1);
            return Err(denial());
        }
        let Some(Rows::ProtoRows(data)) = request.rows else { return Err(invalid("No rows")) };
        call.schema = call.schema.take().or(data.writer_schema.and_then(|it| it.proto_descriptor));
        let schema = call.schema.as_ref().ok_or_else(|| invalid("No writer schema"))?;
        let table = self.table.as_mut().unwrap();
        table.check(schema).map_err(Status::invalid_argument)?;
        let wire = data.rows.unwrap_or_default().serialized_rows;
        if wire.is_empty() {
            return Err(invalid("Rows must be specified"));
        }

        let fault = self.faults.pop_front();
        match fault {
            Some(Fault::Ends(code)) => return Err(Status::new(code, "as planned")),
            Some(Fault::Answers(code, row)) => {
                return Ok(Some(refusal(code, row.map(|index| (index, "as planned".to_owned())))));
            }
            Some(Fault::Blank) => return Ok(Some(Default::default())),
            Some(Fault::Silence) => return Ok(None),
            Some(Fault::HangsUp) => call.is_over = true,
            Some(Fault::LosesAnswer) | None => {}
        }
        let rows = Vec::from_iter(wire.into_iter().map(|row| table.decode(schema, row)));
        if rows.iter().any(Result::is_err) {
            let errors = (0..).zip(rows).filter_map(|(index, row)| Some((index, row.err()?)));
            // No order is promised.
            return Ok(Some(refusal(
                Code::InvalidArgument,
                Vec::from_iter(errors).into_iter().rev(),
            )));
        }
        table.rows.extend(rows.into_iter().flatten());
        if matches!(fault, Some(Fault::LosesAnswer)) {
            return Err(Status::unavailable("as planned"));
        }
        let response = Some(Response::AppendResult(AppendResult::default()));
        Ok(Some(api::AppendRowsResponse { response, ..Default::default() }))
    }
}

fn denial() -> Status {
    Status::permission_denied("Permission 'TABLES_UPDATE_DATA' denied (or it may not exist)")
}

fn refusal(code: Code, rows: impl IntoIterator<Item = (i64, String)>) -> api::AppendRowsResponse {
    let mut response = Response::Error(Default::default());
    if let Response::Error(error) = &mut response {
        error.code = code.into();
    }
    let row_error = |(index, message)| api::RowError { index, code: 1, message };
    let row_errors = rows.into_iter().map(row_error).collect();
    api::AppendRowsResponse { response: Some(response), row_errors, ..Default::default() }
}
