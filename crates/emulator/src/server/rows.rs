//! A table's rows, for `ReadRows` and `SampleRowKeys` where there is no upstream to serve them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::ops::{Bound, RangeBounds};

use proto::column_range::{EndQualifier, StartQualifier};
use proto::mutation::Mutation as Kind;
use proto::read_rows_response::CellChunk;
use proto::read_rows_response::cell_chunk::RowStatus;
use proto::row_filter::Filter;
use proto::row_range::{EndKey, StartKey};
use tonic::Status;

use super::proto;
use crate::Bytes;

const ROWS_PER_MESSAGE: usize = 256;

/// A cell's family, qualifier and timestamp, in the order in which Bigtable gives cells.
type Place = (String, Bytes, Reverse<i64>);
type Span = (Bound<Bytes>, Bound<Bytes>);

#[derive(Default)]
pub(super) struct Rows(pub(super) BTreeMap<Bytes, BTreeMap<Place, Bytes>>);

impl Rows {
    pub(super) fn apply(&mut self, key: &Bytes, mutations: &[proto::Mutation]) {
        let row = self.0.entry(key.clone()).or_default();
        for mutation in mutations.iter().filter_map(|it| it.mutation.clone()) {
            match mutation {
                Kind::SetCell(it) => {
                    let place = (it.family_name, it.column_qualifier, Reverse(it.timestamp_micros));
                    row.insert(place, it.value);
                }
                Kind::DeleteFromColumn(it) => {
                    let range = it.time_range.unwrap_or_default();
                    let (start, end) = (range.start_timestamp_micros, range.end_timestamp_micros);
                    row.retain(|(family, qualifier, Reverse(time)), _| {
                        (family, qualifier) != (&it.family_name, &it.column_qualifier)
                            || *time < start
                            || (end != 0 && *time >= end)
                    });
                }
                Kind::DeleteFromFamily(it) => {
                    row.retain(|(family, ..), _| *family != it.family_name)
                }
                Kind::DeleteFromRow(_) => row.clear(),
                Kind::AddToCell(it) => {
                    add(row, it.family_name, [it.column_qualifier, it.timestamp, it.input])
                }
                Kind::MergeToCell(it) => {
                    add(row, it.family_name, [it.column_qualifier, it.timestamp, it.input])
                }
            }
        }
        if row.is_empty() {
            self.0.remove(key);
        }
    }

    /// The next rows of the first span, which it moves on or removes.
    pub(super) fn read(
        &self,
        spans: &mut VecDeque<Span>,
        filter: &proto::RowFilter,
    ) -> Result<Vec<CellChunk>, Status> {
        let mut chunks = Vec::new();
        for _ in 0..ROWS_PER_MESSAGE {
            let Some((start, end)) = spans.pop_front() else { break };
            let next = self.0.range((start, Bound::Unbounded)).next();
            let Some((key, row)) =
                next.filter(|(key, _)| (Bound::<Bytes>::Unbounded, end.clone()).contains(*key))
            else {
                continue;
            };
            spans.push_front((Bound::Excluded(key.clone()), end));
            let cells = filtered(filter, row.iter().collect())?;
            let count = cells.len();
            chunks.extend(cells.into_iter().enumerate().map(|(index, (place, value))| CellChunk {
                row_key: if index == 0 { key.clone() } else { Bytes::new() },
                family_name: Some(place.0.clone()),
                qualifier: Some(place.1.to_vec()),
                timestamp_micros: place.2.0,
                value: value.clone(),
                row_status: (index + 1 == count).then_some(RowStatus::CommitRow(true)),
                ..CellChunk::default()
            }));
        }
        Ok(chunks)
    }
}

/// Every aggregate is taken for a sum.
fn add(row: &mut BTreeMap<Place, Bytes>, family: String, values: [Option<proto::Value>; 3]) {
    use proto::value::Kind::{IntValue, RawTimestampMicros, RawValue};
    let number = |bytes: &[u8]| bytes.try_into().map_or(0, i64::from_be_bytes);
    let [Some(RawValue(qualifier)), Some(RawTimestampMicros(time)), Some(input)] =
        values.map(|value| value?.kind)
    else {
        return;
    };
    let input = match input {
        IntValue(input) => input,
        RawValue(state) => number(&state),
        _ => 0,
    };
    let sum = row.entry((family, qualifier, Reverse(time))).or_default();
    *sum = Bytes::copy_from_slice(&number(sum).wrapping_add(input).to_be_bytes());
}

type Cells<'a> = Vec<(&'a Place, &'a Bytes)>;

fn filtered<'a>(filter: &proto::RowFilter, mut cells: Cells<'a>) -> Result<Cells<'a>, Status> {
    match &filter.filter {
        None => {}
        Some(Filter::Chain(chain)) => {
            return chain.filters.iter().try_fold(cells, |cells, filter| filtered(filter, cells));
        }
        Some(Filter::Interleave(branches)) => {
            let branches = branches.filters.iter().map(|filter| filtered(filter, cells.clone()));
            cells = branches.collect::<Result<Vec<_>, _>>()?.concat();
            cells.sort();
        }
        Some(Filter::ColumnRangeFilter(range)) => {
            let start = range.start_qualifier.as_ref().map_or(Bound::Unbounded, |it| match it {
                StartQualifier::StartQualifierClosed(it) => Bound::Included(it.clone()),
                StartQualifier::StartQualifierOpen(it) => Bound::Excluded(it.clone()),
            });
            let end = range.end_qualifier.as_ref().map_or(Bound::Unbounded, |it| match it {
                EndQualifier::EndQualifierClosed(it) => Bound::Included(it.clone()),
                EndQualifier::EndQualifierOpen(it) => Bound::Excluded(it.clone()),
            });
            let span: Span = (start, end);
            cells.retain(|(it, _)| it.0 == range.family_name && span.contains(&it.1));
        }
        Some(Filter::CellsPerColumnLimitFilter(1)) => cells.dedup_by_key(|(it, _)| (&it.0, &it.1)),
        Some(_) => return Err(Status::unimplemented("this filter needs an upstream")),
    }
    Ok(cells)
}

pub(super) fn spans(rows: proto::RowSet) -> VecDeque<Span> {
    let range = |range: proto::RowRange| {
        let start = range.start_key.map_or(Bound::Unbounded, |key| match key {
            StartKey::StartKeyClosed(key) => Bound::Included(key),
            StartKey::StartKeyOpen(key) => Bound::Excluded(key),
        });
        let end = match range.end_key {
            Some(EndKey::EndKeyClosed(key)) if !key.is_empty() => Bound::Included(key),
            Some(EndKey::EndKeyOpen(key)) if !key.is_empty() => Bound::Excluded(key),
            _ => Bound::Unbounded,
        };
        (start, end)
    };
    let keys = std::collections::BTreeSet::from_iter(rows.row_keys).into_iter();
    let keys = keys.map(|key| (Bound::Included(key.clone()), Bound::Included(key)));
    let spans: VecDeque<_> = keys.chain(rows.row_ranges.into_iter().map(range)).collect();
    if spans.is_empty() { [(Bound::Unbounded, Bound::Unbounded)].into() } else { spans }
}
