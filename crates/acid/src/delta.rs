//! One `bucket_N` file of a delta or base: inserts or deletes, wrapped as Hive's events.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, NullArray, RecordBatch, StructArray};

use crate::directory::{Directory, Upload};
use crate::error::{Error, Result};
use crate::rules::layout::Content;
use crate::rules::row_id::bucket_property;
use crate::{Column, RowId, Table, Type, arrays, orc};

/// Hive knows an ACID file by these names, in this case.
pub(crate) const EVENT_FIELDS: [&str; 6] =
    ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"];
pub(crate) const INSERT: i32 = 0;
pub(crate) const UPDATE: i32 = 1;
pub(crate) const DELETE: i32 = 2;
const ACID_VERSION: &str = "2";
/// Before encoding and compression.
const STRIPE_BYTES: usize = 64 << 20;
/// A stripe's size is checked after this many rows.
const SLICE_ROWS: usize = 1024;

/// The row that an insert or delete is about, and the write that made it.
#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub(crate) id: RowId,
    pub(crate) by: i64,
}

/// Says that a directory is in the layout of Hive 3 and later.
pub(crate) fn mark_layer(layer: &Directory) -> Result<()> {
    layer.put("_orc_acid_version", ACID_VERSION)
}

pub(crate) struct DeltaFile {
    content: Content,
    bucket: u32,
    /// With the types of the key's columns.
    keys: Option<(orc::KeyIndexer, Vec<Type>)>,
    writer: orc::Writer,
    upload: Upload,
    stripe_bytes: usize,
    events: i64,
    /// The last key of each ended stripe.
    key_index: String,
    /// The last key of the open stripe.
    last_key: Option<RowId>,
}

impl DeltaFile {
    /// `key` has the places of the data columns by which rows will be searched for, if any.
    pub(crate) fn create(
        table: &Table,
        layer: &Directory,
        content: Content,
        bucket: u32,
        key: &[usize],
    ) -> Result<Self> {
        let row = Type::Struct(table.spelled.as_deref().unwrap_or(table.data_columns()).to_vec());
        let kinds = [Type::Int, Type::BigInt, Type::Int, Type::BigInt, Type::BigInt, row];
        let columns = EVENT_FIELDS.into_iter().zip(kinds);
        let columns = columns.map(|(name, kind)| Column { name: name.into(), kind }).collect();
        let stripe_bytes = table.property("orc.stripe.size").and_then(|size| size.parse().ok());
        Ok(Self {
            content,
            bucket,
            keys: (!key.is_empty()).then(|| {
                let kinds = key.iter().map(|place| table.columns[*place].kind.clone());
                (orc::KeyIndexer::new(key.to_vec()), kinds.collect())
            }),
            writer: orc::Writer::new(columns, orc::Codec::named(table.property("orc.compress"))),
            upload: layer.create(&format!("bucket_{bucket:05}"))?,
            stripe_bytes: stripe_bytes.unwrap_or(STRIPE_BYTES),
            events: 0,
            key_index: String::new(),
            last_key: None,
        })
    }

    /// Adds new rows of this write.
    pub(crate) fn insert(&mut self, write_id: i64, rows: &RecordBatch) -> Result<()> {
        let bucket_property = bucket_property(self.bucket, 0);
        let ids = (self.events..).take(rows.num_rows()).map(|row| RowId {
            write_id,
            bucket_property,
            row,
        });
        self.insert_as(&ids.map(|id| Event { id, by: write_id }).collect::<Vec<_>>(), rows)
    }

    /// Adds rows that have their identifiers already.
    pub(crate) fn insert_as(&mut self, events: &[Event], rows: &RecordBatch) -> Result<()> {
        let rows = StructArray::from(rows.clone());
        for (start, events) in (0..).step_by(SLICE_ROWS).zip(events.chunks(SLICE_ROWS)) {
            let slice = rows.slice(start, events.len());
            if let Some((indexer, kinds)) = &mut self.keys {
                let columns = indexer.places.iter().zip(&*kinds);
                let columns =
                    columns.map(|(place, kind)| (kind, arrays::values(kind, slice.column(*place))));
                indexer.add(&columns.collect::<Vec<_>>());
            }
            self.append(INSERT, events, Arc::new(slice))?;
        }
        Ok(())
    }

    pub(crate) fn delete(&mut self, events: &[Event]) -> Result<()> {
        let mut slices = events.chunks(SLICE_ROWS);
        slices
            .try_for_each(|slice| self.append(DELETE, slice, Arc::new(NullArray::new(slice.len()))))
    }

    fn append(&mut self, operation: i32, events: &[Event], rows: ArrayRef) -> Result<()> {
        let arrays: [ArrayRef; 6] = [
            Arc::new(Int32Array::from_value(operation, events.len())),
            Arc::new(Int64Array::from_iter_values(events.iter().map(|e| e.id.write_id))),
            Arc::new(Int32Array::from_iter_values(events.iter().map(|e| e.id.bucket_property))),
            Arc::new(Int64Array::from_iter_values(events.iter().map(|e| e.id.row))),
            Arc::new(Int64Array::from_iter_values(events.iter().map(|e| e.by))),
            rows,
        ];
        StructArray::try_from(EVENT_FIELDS.into_iter().zip(arrays).collect::<Vec<_>>())
            .and_then(|events| self.writer.append(&events))
            .map_err(|error| Error::Invalid(format!("cannot encode the batch: {error}")))?;
        self.events += events.len() as i64;
        self.last_key = events.last().map(|event| event.id);
        let is_full = self.writer.buffered_bytes() >= self.stripe_bytes
            || self.writer.buffered_rows() + SLICE_ROWS > orc::KeyIndexer::MAX_ROWS;
        if is_full { self.end_stripe() } else { Ok(()) }
    }

    pub(crate) fn end_stripe(&mut self) -> Result<()> {
        let Some(key) = self.last_key.take() else { return Ok(()) };
        let _ = write!(self.key_index, "{key};");
        let index = self.keys.as_mut().map(|(indexer, _)| indexer.end_stripe());
        self.upload.write(&self.writer.end_stripe(&index.unwrap_or_default()))
    }

    /// A file without events is not written.
    pub(crate) fn close(mut self) -> Result<()> {
        if self.events == 0 {
            return Ok(());
        }
        self.end_stripe()?;
        let counts = match self.content {
            Content::Deletes => format!("0,0,{}", self.events),
            _ => format!("{},0,0", self.events),
        };
        let mut metadata = vec![
            ("hive.acid.key.index", self.key_index),
            ("hive.acid.stats", counts),
            ("hive.acid.version", ACID_VERSION.into()),
        ];
        metadata.extend(self.keys.map(|(indexer, _)| indexer.metadata()));
        self.upload.write(&self.writer.finish(metadata))?;
        self.upload.finish()
    }
}
