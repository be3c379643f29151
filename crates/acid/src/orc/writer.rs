//! An ORC file as a series of byte strings: each stripe, and then the tail.

use arrow::array::{Array, StructArray};
use arrow::error::ArrowError;
use orc_rust::proto;
use prost::Message;

use super::codec::{BLOCK_BYTES, Codec};
use super::column::ColumnWriter;
use super::schema;
use super::stripe::Stripe;
use crate::{Column, Type};

const MAGIC: &str = "ORC";
/// We have no registered id. Readers take an unknown one for a future writer, with no known bugs.
pub(super) const WRITER_ID: u32 = u32::MAX;
/// The lowest version that a writer other than Java's may claim.
const WRITER_VERSION: u32 = 6;
/// How many rows an entry of the row index leads to. A search decodes them all to find one.
pub(super) const GROUP_ROWS: usize = 1024;

pub(crate) struct Writer {
    root: ColumnWriter,
    codec: Codec,
    footer: proto::Footer,
    metadata: proto::Metadata,
    rows_in_stripe: usize,
    /// How many bytes were handed out.
    length: u64,
}

impl Writer {
    pub(crate) fn new(columns: Vec<Column>, codec: Codec) -> Self {
        let root = Type::Struct(columns);
        let mut footer = proto::Footer {
            header_length: Some(MAGIC.len() as u64),
            row_index_stride: Some(GROUP_ROWS as u32),
            writer: Some(WRITER_ID),
            calendar: Some(proto::CalendarKind::ProlepticGregorian.into()),
            software_version: Some(concat!("braidstream ", env!("CARGO_PKG_VERSION")).into()),
            ..Default::default()
        };
        schema::flatten(&root, &mut footer.types);
        let (root, metadata) = (ColumnWriter::new(&root), proto::Metadata::default());
        Self { root, codec, footer, metadata, rows_in_stripe: 0, length: 0 }
    }

    /// Adds rows, whose arrays fit the columns, to the current stripe.
    pub(crate) fn append(&mut self, rows: &StructArray) -> Result<(), ArrowError> {
        let mut done = 0;
        while done < rows.len() {
            let taken = (GROUP_ROWS - self.rows_in_stripe % GROUP_ROWS).min(rows.len() - done);
            self.root.append(&rows.slice(done, taken))?;
            (done, self.rows_in_stripe) = (done + taken, self.rows_in_stripe + taken);
            if self.rows_in_stripe.is_multiple_of(GROUP_ROWS) {
                self.root.end_group();
            }
        }
        Ok(())
    }

    pub(crate) fn buffered_rows(&self) -> usize {
        self.rows_in_stripe
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.root.buffered_bytes()
    }

    /// Ends the stripe, which has at least one row, and returns the file's next bytes. They end
    /// with `padding`, which ORC's readers pass over.
    pub(crate) fn end_stripe(&mut self, padding: &[u8]) -> Vec<u8> {
        let rows = std::mem::take(&mut self.rows_in_stripe);
        if !rows.is_multiple_of(GROUP_ROWS) {
            self.root.end_group();
        }
        let mut out = Vec::from(if self.length == 0 { MAGIC } else { "" });
        let offset = Some(self.length + out.len() as u64);
        let mut stripe = Stripe::new(&mut self.codec, rows.div_ceil(GROUP_ROWS));
        self.root.encode(&mut stripe);
        let (lengths, statistics) = stripe.finish(&mut out);
        let number_of_rows = Some(rows as u64);
        self.footer.stripes.push(proto::StripeInformation { offset, number_of_rows, ..lengths });
        self.metadata.stripe_stats.push(statistics);
        out.extend_from_slice(padding);
        self.length += out.len() as u64;
        out
    }

    /// The file's last bytes, which follow its last stripe.
    pub(crate) fn finish(mut self, user_metadata: Vec<(&str, String)>) -> Vec<u8> {
        let mut footer = self.footer;
        footer.content_length = Some(self.length);
        footer.number_of_rows = Some(footer.stripes.iter().map(|s| s.number_of_rows()).sum());
        self.root.file_statistics(&mut footer.statistics);
        footer.metadata.extend(user_metadata.into_iter().map(|(name, value)| {
            proto::UserMetadataItem { name: Some(name.into()), value: Some(value.into()) }
        }));

        let mut out = Vec::new();
        let postscript = proto::PostScript {
            metadata_length: Some(self.codec.message(&self.metadata, &mut out)),
            footer_length: Some(self.codec.message(&footer, &mut out)),
            compression: Some(self.codec.kind().into()),
            compression_block_size: Some(BLOCK_BYTES as u64),
            version: vec![0, 12],
            writer_version: Some(WRITER_VERSION),
            magic: Some(MAGIC.into()),
            ..Default::default()
        }
        .encode_to_vec();
        out.extend(&postscript);
        out.push(postscript.len() as u8);
        out
    }
}
