//! Changes from a Parquet file.
//!
//! A primitive value goes through its text, so a column takes exactly what it would take from a
//! CSV: nothing is rounded or cut.

use std::collections::HashSet;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Schema, TimeUnit};
use arrow::util::display::array_value_to_string;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as Physical;

use super::{Field, Reading, Record};
use crate::error::{Error, Result, excerpt, refuse};
use crate::{EpochUnit, Type, Value, arrays, json};

type Fault = Box<dyn std::error::Error>;

impl Reading<'_> {
    pub(super) fn parquet(&mut self, mut input: impl Read) -> Result<()> {
        // The footer is at the end, and the input may be a pipe.
        let spill = &self.merge.spill;
        let mut file = tempfile::tempfile_in(&spill.directory).map_err(|e| spill.failed(e))?;
        std::io::copy(&mut input, &mut file).map_err(|error| Error::storage("the input", error))?;
        let mut batches = guarded(|| Batches::open(file))?;

        let (mut fields, mut line) = (Vec::new(), 0);
        for column in batches.schema.fields() {
            self.next_field(1, column.name(), &mut fields)?;
        }
        while let Some(batch) = guarded(|| batches.next())? {
            for row in 0..batch.num_rows() {
                line += 1;
                let record = self.parquet_record(line, &fields, &batch, row);
                self.add(record, || row_text(&batch, row))?;
            }
        }
        Ok(())
    }

    fn parquet_record(
        &self,
        line: u64,
        fields: &[Field],
        batch: &RecordBatch,
        row: usize,
    ) -> Result<Record> {
        let mut record = self.record(line);
        for (field, array) in fields.iter().zip(batch.columns()) {
            self.set(&mut record, *field, |kind| value(kind, array, row, self.options.epoch_unit))?;
        }
        Ok(record)
    }
}

/// The Parquet reader panics on some damaged files.
fn guarded<T>(read: impl FnOnce() -> Result<T, Fault>) -> Result<T> {
    let outcome =
        catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err("it is damaged".into()));
    outcome.map_err(|fault| Error::unreadable("the input as Parquet", fault))
}

/// Hive, Impala and Spark store a time as INT96. Arrow gives that either in nanoseconds, which wrap
/// around outside the years 1677 to 2262, or without them. So such columns are read both ways.
struct Batches {
    schema: Arc<Schema>,
    coarse: ParquetRecordBatchReader,
    /// The places of those columns, and their nanoseconds.
    fine: Option<(Vec<usize>, ParquetRecordBatchReader)>,
}

impl Batches {
    fn open(file: std::fs::File) -> Result<Self, Fault> {
        // Arrow's own note of the types would bring dictionaries, views and zones.
        let plain = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(
            file.try_clone()?,
            plain.clone(),
        )?;
        let (stored, mut fields) = (builder.parquet_schema(), builder.schema().fields().to_vec());
        let mut places = Vec::new();
        for leaf in (0..stored.num_columns())
            .filter(|n| stored.column(*n).physical_type() == Physical::INT96)
        {
            let place = stored.get_column_root_idx(leaf);
            if fields[place].data_type().is_nested() {
                return Err(format!(
                    "{:?} has INT96 times inside a collection",
                    fields[place].name()
                )
                .into());
            }
            let coarse = DataType::Timestamp(TimeUnit::Microsecond, None);
            fields[place] = fields[place].as_ref().clone().with_data_type(coarse).into();
            places.push(place);
        }
        let schema = Arc::new(Schema::new(fields));
        if places.is_empty() {
            return Ok(Self { schema, coarse: builder.build()?, fine: None });
        }
        let mask = ProjectionMask::roots(stored, places.iter().copied());
        let fine = Some((places, builder.with_projection(mask).build()?));
        let coarse = ParquetRecordBatchReaderBuilder::try_new_with_options(
            file,
            plain.with_schema(schema.clone()),
        )?;
        Ok(Self { schema, coarse: coarse.build()?, fine })
    }

    fn next(&mut self) -> Result<Option<RecordBatch>, Fault> {
        let Some(batch) = self.coarse.next().transpose()? else { return Ok(None) };
        let Some((places, fine)) = &mut self.fine else { return Ok(Some(batch)) };
        let (fine, mut columns) =
            (fine.next().ok_or("its columns differ in length")??, batch.columns().to_vec());
        for (place, wrapped) in places.iter().zip(fine.columns()) {
            let pairs = arrays::nanos(&columns[*place]).into_iter().zip(arrays::nanos(wrapped));
            let texts = pairs.enumerate().map(|(row, (near, nanos))| {
                let exact = Value::Timestamp(near + i128::from((nanos - near) as i64));
                wrapped.is_valid(row).then(|| Type::Timestamp.format(&exact))
            });
            columns[*place] = Arc::new(texts.collect::<StringArray>());
        }
        let names = self.schema.fields().iter().map(|field| field.name());
        Ok(Some(RecordBatch::try_from_iter(names.zip(columns))?))
    }
}

fn value(kind: &Type, array: &dyn Array, row: usize, epoch: Option<EpochUnit>) -> Result<Value> {
    let items = |kind, array: &dyn Array| -> Result<Vec<_>> {
        (0..array.len()).map(|row| value(kind, array, row, epoch)).collect()
    };
    let is_time = matches!(kind, Type::Timestamp | Type::Instant);
    let value = match (kind, array.data_type()) {
        (_, DataType::Null) => Value::Null,
        _ if array.is_null(row) => Value::Null,
        (Type::Array(item), DataType::List(_)) => {
            Value::Array(items(item, &array.as_list::<i32>().value(row))?)
        }
        (Type::Map(key_kind, kind), DataType::Map(..)) => {
            let entries = array.as_map().value(row);
            let (keys, mut seen) = (items(key_kind, entries.column(0))?, HashSet::new());
            if let Some(key) = keys.iter().find(|key| !seen.insert(key_kind.format(key))) {
                refuse!("the map has the key {} twice", excerpt(&key_kind.format(key)));
            }
            Value::Map(keys.into_iter().zip(items(kind, entries.column(1))?).collect())
        }
        (Type::Struct(fields), DataType::Struct(given)) => {
            let mut values = vec![Value::Null; fields.len()];
            for (name, array) in given.iter().map(|f| f.name()).zip(array.as_struct().columns()) {
                let Some(place) = fields.iter().position(|field| field.name == name.to_lowercase())
                else {
                    refuse!("{kind} has no field {}", excerpt(name));
                };
                values[place] = value(&fields[place].kind, array, row, epoch)?;
            }
            Value::Struct(values)
        }
        (_, DataType::Binary | DataType::FixedSizeBinary(_)) => {
            let bytes = match array.as_binary_opt::<i32>() {
                Some(all) => all.value(row),
                None => array.as_fixed_size_binary().value(row),
            };
            // Impala does not mark its strings as text.
            match (kind, str::from_utf8(bytes)) {
                (Type::String | Type::Varchar(_) | Type::Char(_), Ok(text)) => {
                    kind.parse_value(text)?
                }
                _ => Value::Binary(bytes.into()),
            }
        }
        (_, DataType::Timestamp(..)) if is_time => {
            Value::Timestamp(arrays::nanos(&array.slice(row, 1))[0])
        }
        (Type::Date | Type::Timestamp | Type::Instant, given) if given.is_numeric() => {
            match epoch {
                Some(unit) => json::since_1970(kind, &text(array, row)?, unit)?,
                None => refuse!("a number is no {kind}; name its epoch unit"),
            }
        }
        (_, DataType::Utf8) if !kind.is_primitive() => {
            json::parse_text(kind, &text(array, row)?, epoch)?
        }
        (Type::Double, DataType::Float32) => {
            arrays::values(&Type::Float, &array.slice(row, 1)).remove(0)
        }
        (_, given) if kind.is_primitive() && !given.is_nested() => {
            kind.parse_value(&text(array, row)?)?
        }
        (_, given) => refuse!("{given} is not of type {kind}"),
    };
    kind.check(&value).map(|()| value)
}

fn text(array: &dyn Array, row: usize) -> Result<String> {
    array_value_to_string(array, row).map_err(|error| Error::Invalid(error.to_string()))
}

/// A rejected row, as a JSON object of texts.
fn row_text(batch: &RecordBatch, row: usize) -> String {
    let cells = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, array)| {
        let cell = array.is_valid(row).then(|| text(array, row).unwrap_or_else(|e| e.to_string()));
        (field.name().clone(), cell.into())
    });
    serde_json::Value::Object(cells.collect()).to_string()
}
