//! The streams and the row indexes of one stripe that is being read.

use std::ops::Range;

use bytes::Bytes;
use foldhash::HashMap;
use orc_rust::proto::{self, stream::Kind as Stream};
use prost::Message;

use super::Fault;
use super::calendar::Calendar;
use super::input::{Input, Streams};
use super::tail::{self, Bounds, IndexEntry, MAX_FOOTER_BYTES};
use super::zone::Zone;
use crate::Value;
use crate::error::{Error, Result};

const MAX_GROUPS: u64 = 1 << 24;

/// A failure to fetch bytes stays what it is, since it may pass.
pub(super) fn blame(file: &impl ToString, fault: Fault) -> Error {
    match fault.downcast() {
        Ok(ours) => *ours,
        Err(fault) => Error::unreadable(file.to_string(), format!("as ORC: {fault}")),
    }
}

/// A stripe. Without a row index, all its rows are one group.
pub(crate) struct StripeReader {
    pub(super) streams: Streams,
    pub(super) footer: proto::StripeFooter,
    pub(super) spans: HashMap<(usize, i32), Range<u64>>,
    pub(super) indexes: HashMap<usize, Vec<Bytes>>,
    pub(super) calendar: Calendar,
    pub(super) rows: u64,
    pub(super) stride: u64,
}

impl StripeReader {
    pub(crate) fn rows_of(&self, group: u64) -> Range<u64> {
        let start = group.saturating_mul(self.stride);
        start..start.saturating_add(self.stride).min(self.rows)
    }

    /// The groups whose statistics admit, in each of these columns, one of its ascending values.
    pub(crate) fn groups_admitting(&mut self, columns: &[(usize, &[Value])]) -> Result<Vec<u64>> {
        let count = self.rows.div_ceil(self.stride);
        if count > MAX_GROUPS {
            return Err(blame(&self.streams.file, "a stripe claims too many rows".into()));
        }
        let mut groups: Vec<_> = (0..count).collect();
        for (id, values) in columns.iter().filter(|_| count > 1) {
            for group in std::mem::take(&mut groups) {
                let bounds = (self.index_entry(*id, group))
                    .and_then(|entry| Bounds::decode(entry.statistics))
                    .map_err(|fault| blame(&self.streams.file, fault))?;
                groups.extend(bounds.admit_any(values).then_some(group));
            }
        }
        Ok(groups)
    }

    pub(super) fn index_entry(&mut self, id: usize, group: u64) -> Result<IndexEntry, Fault> {
        if !self.indexes.contains_key(&id) {
            let span = self.spans.get(&(id, Stream::RowIndex.into())).cloned().unwrap_or_default();
            self.indexes.insert(id, tail::list(self.streams.whole(span, MAX_FOOTER_BYTES)?)?);
        }
        let entry = self.indexes[&id].get(group as usize).ok_or("its row index lacks a group")?;
        Ok(IndexEntry::decode(entry.clone())?)
    }

    pub(super) fn stream(&self, id: usize, kind: Stream) -> Option<Input> {
        self.spans.get(&(id, kind.into())).map(|span| self.streams.open(span.clone()))
    }

    pub(super) fn empty_stream(&self) -> Input {
        self.streams.open(0..0)
    }

    pub(super) fn encoding(&self, id: usize) -> Result<&proto::ColumnEncoding, Fault> {
        Ok(self.footer.columns.get(id).ok_or("a stripe lacks a column's encoding")?)
    }

    pub(super) fn zone(&self) -> Result<Zone, Fault> {
        Zone::named(self.footer.writer_timezone())
    }
}
