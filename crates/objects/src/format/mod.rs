//! What a file holds. A [`Schema`] turns changes into Arrow's arrays, for Avro and Parquet alike.

mod avro;
mod entry;
mod lines;
mod mutations;
mod parquet;
mod rows;
mod template;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use braidstream::columns::Columns;
use braidstream::sinks::JsonEncoder;
use braidstream::{Change, SinkError};
use braidstream_files::object_store::PutPayload;

use crate::Error;
pub use template::Base64;

const GENERATION: &str = "__generation";
const SEQUENCE: &str = "__sequence";
/// Where an Avro or Parquet file's metadata has its version.
const VERSION_KEY: &str = "braidstream.objects";
/// So many records, or bytes of values, become columns at once. The processor's cache holds them.
const CHUNK: usize = 1024;
const CHUNK_BYTES: usize = 128 << 10;

/// A change, and its place in its key's order. Its records count up from `sequence`.
#[derive(Clone, Copy)]
pub(crate) struct Numbered<'a> {
    pub(crate) change: &'a Change,
    pub(crate) generation: i64,
    pub(crate) sequence: i64,
}

/// The columns of an Avro or Parquet file.
#[derive(Clone, Debug)]
pub struct Schema(Option<Columns>);

impl Schema {
    /// One record for each mutation, with the names that JSON lines have.
    pub fn mutations() -> Self {
        Self(None)
    }

    /// One record for each changed row, with these typed columns. The consumer must be built with
    /// the same [columns](braidstream::Builder::columns).
    pub fn rows(columns: Columns) -> Result<Self, Error> {
        rows::check_names(&columns)?;
        Ok(Self(Some(columns.limited_by(rows::limit))))
    }

    fn arrow(&self) -> Result<SchemaRef, SinkError> {
        let empty = self
            .0
            .as_ref()
            .map_or_else(|| mutations::Chunk::default().take(), |it| rows::batch(it, &[]));
        Ok(empty?.schema())
    }

    fn each_batch(
        &self,
        changes: &[Numbered<'_>],
        has_values: bool,
        mut take: impl FnMut(RecordBatch) -> Result<(), SinkError>,
    ) -> Result<(), SinkError> {
        if let Some(columns) = &self.0 {
            return changes.chunks(CHUNK).try_for_each(|chunk| take(rows::batch(columns, chunk)?));
        }
        let mut chunk = mutations::Chunk::default();
        entry::each(changes, has_values, |entry| {
            if chunk.is_full() {
                take(chunk.take()?)?;
            }
            chunk.push(&entry);
            Ok(())
        })?;
        take(chunk.take()?)
    }

    fn destination(&self, place: &str, kind: &str) -> String {
        match &self.0 {
            Some(columns) => format!("{place} format={kind} ({columns})"),
            None => format!("{place} format={kind}"),
        }
    }
}

/// The kind of file, and what its records hold.
#[derive(Clone, Debug)]
pub struct Format {
    kind: Kind,
    has_values: bool,
}

#[derive(Clone, Debug)]
enum Kind {
    Lines(JsonEncoder),
    Avro(Schema, Box<apache_avro::Schema>),
    Parquet(Schema),
    TemplateAvro,
    TemplateText(Base64),
}

impl Format {
    /// The encoder's lines, each with `__generation` and `__sequence` added. For typed columns,
    /// [`json_rows`](Self::json_rows) also checks their names.
    pub fn json_lines(encoder: JsonEncoder) -> Self {
        Self::of(Kind::Lines(encoder))
    }

    /// The lines of [`JsonEncoder::row_json`].
    pub fn json_rows(columns: Columns) -> Result<Self, Error> {
        rows::check_names(&columns)?;
        Ok(Self::json_lines(JsonEncoder::default().row_json(columns)))
    }

    /// Avro, compressed with deflate. It fails for a column's name that Avro does not allow.
    pub fn avro(schema: Schema) -> Result<Self, Error> {
        let name = if schema.0.is_some() { "Row" } else { "Mutation" };
        let avro = schema.arrow().and_then(|arrow| avro::schema(name, &arrow));
        let avro = avro.map_err(|it| Error::Invalid(format!("Avro cannot hold the columns: {it}")));
        Ok(Self::of(Kind::Avro(schema, avro?.into())))
    }

    /// Parquet, compressed with zstd.
    pub fn parquet(schema: Schema) -> Self {
        Self::of(Kind::Parquet(schema))
    }

    /// The `ChangelogEntry` records of Google's Cloud Storage template, in Avro.
    pub fn template_avro() -> Self {
        Self::of(Kind::TemplateAvro)
    }

    /// The same records as that template's lines of JSON.
    pub fn template_text(base64: Base64) -> Self {
        Self::of(Kind::TemplateText(base64))
    }

    /// Leaves out mutations' values and inputs, so that one which a filter has stripped does not
    /// read as empty.
    #[must_use]
    pub fn omit_values(self) -> Self {
        let kind = match self.kind {
            Kind::Lines(encoder) => Kind::Lines(encoder.omit_values()),
            other => other,
        };
        Self { kind, has_values: false }
    }

    fn of(kind: Kind) -> Self {
        Self { kind, has_values: true }
    }

    pub(crate) fn encode(&self, changes: &[Numbered<'_>]) -> Result<PutPayload, SinkError> {
        let has_values = self.has_values;
        Ok(match &self.kind {
            Kind::Lines(encoder) => lines::encode(encoder.clone(), changes)?.into(),
            Kind::Avro(schema, avro) => {
                let mut file = avro::File::new(avro)?;
                schema.each_batch(changes, has_values, |batch| file.add_batch(&batch))?;
                file.finish()?.into()
            }
            Kind::Parquet(schema) => {
                let mut file = parquet::writer(schema.arrow()?)?;
                schema.each_batch(changes, has_values, |batch| Ok(file.write(&batch)?))?;
                file.into_inner()?.into()
            }
            Kind::TemplateAvro => template::avro(changes, has_values)?.into(),
            Kind::TemplateText(base64) => template::text(changes, has_values, *base64)?.into(),
        })
    }

    pub(crate) fn extension(&self) -> &'static str {
        match self.kind {
            Kind::Lines(_) => "jsonl",
            Kind::Avro(..) | Kind::TemplateAvro => "avro",
            Kind::Parquet(_) => "parquet",
            Kind::TemplateText(_) => "txt",
        }
    }

    /// Consumers store this text, so it must not change.
    pub(crate) fn destination(&self, place: &str) -> String {
        match &self.kind {
            Kind::Lines(encoder) => encoder.destination(place),
            Kind::Avro(schema, _) => schema.destination(place, "avro"),
            Kind::Parquet(schema) => schema.destination(place, "parquet"),
            Kind::TemplateAvro => format!("{place} format=template-avro"),
            Kind::TemplateText(base64) => format!("{place} format=template-text{}", base64.words()),
        }
    }
}
