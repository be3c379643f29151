//! How Parquet is written.

use std::io::{self, Write};

use arrow_schema::SchemaRef;
use braidstream_files::object_store::{PutPayload, PutPayloadMut};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use super::VERSION_KEY;
use crate::VERSION;

const BLOCK_BYTES: usize = 128 << 10;

/// A file in blocks. The writer keeps every page until the end, and frees each as it is copied here.
/// Blocks fit into that room, whereas one buffer would take as much fresh memory again.
pub(super) struct Blocks(PutPayloadMut);

pub(super) fn writer(schema: SchemaRef) -> Result<ArrowWriter<Blocks>> {
    let version = KeyValue::new(VERSION_KEY.to_owned(), VERSION.to_string());
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_key_value_metadata(Some(vec![version]));
    let blocks = Blocks(PutPayloadMut::new().with_block_size(BLOCK_BYTES));
    ArrowWriter::try_new(blocks, schema, Some(properties.build()))
}

impl Write for Blocks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl From<Blocks> for PutPayload {
    fn from(blocks: Blocks) -> Self {
        blocks.0.freeze()
    }
}
