//! The status with which Bigtable refuses to send a row.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bytes::Bytes;
use http::HeaderMap;
use prost::Message;

/// `google.rpc.Status`.
#[derive(Message)]
struct Status {
    #[prost(message, repeated, tag = "3")]
    details: Vec<prost_types::Any>,
}

/// `google.rpc.ErrorInfo`.
#[derive(Message)]
struct ErrorInfo {
    #[prost(string, tag = "1")]
    reason: String,
    #[prost(map = "string, string", tag = "3")]
    metadata: HashMap<String, String>,
}

/// The key of the row that a call's status calls too large to read.
pub(crate) fn large_row(trailers: &HeaderMap) -> Option<Bytes> {
    let decode = |text: &str| STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok();
    let status = decode(trailers.get("grpc-status-details-bin")?.to_str().ok()?)?;
    let details = Status::decode(&status[..]).ok()?.details;
    let info = details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.ErrorInfo"))?;
    let info = ErrorInfo::decode(&info.value[..]).ok()?;
    let key =
        info.metadata.get("rowKeyBase64Encoded").filter(|_| info.reason == "LargeRowReadError");
    decode(key?).map(Bytes::from)
}
