//! `ReadRows` and `SampleRowKeys`, from the rows that a table keeps.

use futures::{Stream, stream};
use tonic::Status;

use super::rows::spans;
use super::{Table, proto};
use crate::Bytes;

const ROWS_PER_SAMPLE: usize = 1_000;

fn not_kept() -> Status {
    Status::unimplemented("without an upstream, only a table that keeps its rows can be read")
}

impl Table {
    /// From now on, also applies each change to rows in memory, which a backfill or a look-up can
    /// read where there is no upstream. Every aggregate is a sum, and nothing is collected.
    pub fn keep_rows(&self) {
        self.state().rows.get_or_insert_default();
    }

    pub(super) fn read_rows(
        self,
        request: proto::ReadRowsRequest,
    ) -> Result<impl Stream<Item = Result<proto::ReadRowsResponse, Status>>, Status> {
        let (rows, filter) = (request.rows.unwrap_or_default(), request.filter.unwrap_or_default());
        let is_one_kind = rows.row_ranges.len() + rows.row_keys.len().min(1) <= 1;
        if !is_one_kind || request.reversed || request.rows_limit != 0 {
            return Err(Status::unimplemented("all but one range or some keys needs an upstream"));
        }
        let mut spans = spans(rows);
        Ok(stream::iter(std::iter::from_fn(move || {
            spans.front()?;
            let chunks = self
                .state()
                .rows
                .as_ref()
                .ok_or_else(not_kept)
                .and_then(|it| it.read(&mut spans, &filter));
            Some(chunks.map(|chunks| proto::ReadRowsResponse { chunks, ..Default::default() }))
        })))
    }

    pub(super) fn samples(&self) -> Result<Vec<proto::SampleRowKeysResponse>, Status> {
        let (state, mut samples, mut offset_bytes) = (self.state(), Vec::new(), 0);
        for (index, (key, row)) in state.rows.as_ref().ok_or_else(not_kept)?.0.iter().enumerate() {
            if index % ROWS_PER_SAMPLE == ROWS_PER_SAMPLE - 1 {
                samples.push(proto::SampleRowKeysResponse { row_key: key.clone(), offset_bytes });
            }
            offset_bytes += row.values().map(|value| value.len() as i64).sum::<i64>();
        }
        samples.push(proto::SampleRowKeysResponse { row_key: Bytes::new(), offset_bytes });
        Ok(samples)
    }
}
