//! The rows that the replaying server has: one encoded message, again and again with new keys.

use braidstream::Bytes;
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2 as proto;
use proto::read_rows_response::CellChunk;
use proto::read_rows_response::cell_chunk::RowStatus;

use crate::payload::{framed, text};

const QUALIFIERS: [&str; 4] = ["city", "email", "name", "plan"];
/// What stands in each key for its message's number.
const BLANK: &[u8] = b"########";

/// The rows of one partition, each with four cells.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rows {
    pub(crate) count: usize,
    /// Of a row's values together.
    pub(crate) bytes: usize,
    pub(crate) per_message: usize,
}

/// The messages with the rows after `start`.
pub(crate) fn messages(start: &[u8], rows: Rows) -> impl Iterator<Item = Bytes> + use<> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut chunks = Vec::new();
    for row in 0..rows.per_message {
        let key = [start, b"/", BLANK, format!("{row:03}").as_bytes()].concat();
        chunks.extend(QUALIFIERS.into_iter().enumerate().map(|(place, qualifier)| CellChunk {
            row_key: if place == 0 { key.clone().into() } else { Bytes::new() },
            family_name: (place == 0).then(|| "profile".into()),
            qualifier: Some(qualifier.into()),
            timestamp_micros: 1_700_000_000_000_000,
            value: text(&mut random, rows.bytes / QUALIFIERS.len()).into(),
            row_status: (place + 1 == QUALIFIERS.len()).then_some(RowStatus::CommitRow(true)),
            ..CellChunk::default()
        }));
    }
    let model = framed(&proto::ReadRowsResponse { chunks, ..Default::default() });
    let blanks = Vec::from_iter((0..model.len()).filter(|at| model[*at..].starts_with(BLANK)));
    (0..rows.count / rows.per_message).map(move |number| {
        let (mut message, number) = (model.clone(), format!("{number:08}"));
        blanks
            .iter()
            .for_each(|at| message[*at..][..BLANK.len()].copy_from_slice(number.as_bytes()));
        message.into()
    })
}
