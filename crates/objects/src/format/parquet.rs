//! How Parquet is written.

use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use super::VERSION_KEY;
use crate::VERSION;

pub(super) fn writer(schema: SchemaRef) -> Result<ArrowWriter<Vec<u8>>> {
    let version = KeyValue::new(VERSION_KEY.to_owned(), VERSION.to_string());
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_key_value_metadata(Some(vec![version]));
    ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))
}
