//! `--to gs://BUCKET/PATH`, `s3://BUCKET/PATH` and `dir:PATH`.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use braidstream_objects::{Base64, Format, Location, Objects, Schema};
use clap::{Args, ValueEnum};

use super::{Destination, Encoding, Kind, Tail};
use crate::tail::encoding::Format as Lines;

const SIZE: usize = 64 << 20;
const AGE: Duration = Duration::from_secs(60);

#[derive(Debug, Args)]
#[command(next_help_heading = "Output to gs://, s3:// or dir:PATH")]
#[group(id = "objects")]
pub(super) struct Flags {
    /// The kind of file [default: json]
    #[arg(long, value_enum, value_name = "FORMAT")]
    file_format: Option<FileFormat>,
    /// Write a file once its changes take this much memory; it is usually smaller [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    file_size: Option<usize>,
    /// Write a file once its oldest change has waited this long; up to 1h [default: 1m]
    #[arg(long, value_name = "SPAN", value_parser = age)]
    file_age: Option<Duration>,
    /// What the names of files begin with [default: changelog-]
    #[arg(long, value_name = "TEXT")]
    file_prefix: Option<String>,
    /// What template-text has in base64. Repeat the flag, or separate them with commas.
    #[arg(long, value_enum, value_name = "FIELDS", value_delimiter = ',')]
    file_base64: Vec<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum FileFormat {
    /// The lines of --format.
    Json,
    /// A record for each mutation, or with --format row-json for each row.
    Avro,
    /// The same records as avro.
    Parquet,
    /// The ChangelogEntry records of Google's Cloud Storage template.
    TemplateAvro,
    /// The same records as that template's lines of JSON.
    TemplateText,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Field {
    Keys,
    Qualifiers,
    Values,
}

impl Destination for Flags {
    const KIND: Kind = Kind {
        schemes: &["gs", "s3", "dir"],
        form: "gs://BUCKET/PATH, s3://BUCKET/PATH, dir:PATH",
        repeats: Some("a file that was written before a crash may have been read already"),
        serial: None,
        refuses: false,
    };

    fn check_unused(&self) -> anyhow::Result<()> {
        let given = [
            ("--file-format", self.file_format.is_some()),
            ("--file-size", self.file_size.is_some()),
            ("--file-age", self.file_age.is_some()),
            ("--file-prefix", self.file_prefix.is_some()),
            ("--file-base64", !self.file_base64.is_empty()),
        ];
        let Some((flag, _)) = given.iter().find(|(_, is_given)| *is_given) else { return Ok(()) };
        bail!("{flag} works only with --to gs://, s3:// or dir:")
    }

    async fn run(
        &self,
        to: &str,
        tail: Tail<'_, impl Future>,
        encoding: Encoding,
    ) -> anyhow::Result<()> {
        let mut format = self.format(tail.flags.output.format, encoding)?;
        if tail.flags.filter.strip_values {
            format = format.omit_values();
        }
        let sink = Objects::new(&location(to)?, format)?;
        let sink = self.file_prefix.iter().try_fold(sink, |sink, prefix| sink.prefix(prefix))?;
        let (size, age) = (self.file_size.unwrap_or(SIZE), self.file_age.unwrap_or(AGE));
        // A worker's buffer holds 1 GiB. Beyond that, files would be cut short to make room.
        let lanes = usize::from(tail.flags.output.in_flight.unwrap_or(1));
        ensure!(
            size <= (512 << 20) / lanes,
            "--file-size times --in-flight may be 512 MiB at most"
        );
        let builder = Objects::gather(tail.builder, size, age);
        Tail { builder, ..tail }.run_lanes(1, || Ok(sink.clone())).await
    }
}

impl Flags {
    fn format(&self, lines: Lines, Encoding { json, columns }: Encoding) -> anyhow::Result<Format> {
        let kind = self.file_format.unwrap_or(FileFormat::Json);
        ensure!(
            self.file_base64.is_empty() || kind == FileFormat::TemplateText,
            "--file-base64 works only with --file-format template-text; for json, see --bytes"
        );
        let columns = columns.filter(|_| matches!(lines, Lines::RowJson));
        let schema = || columns.clone().map_or(Ok(Schema::mutations()), Schema::rows);
        Ok(match (kind, lines) {
            (FileFormat::Json, _) => {
                columns.map_or(Ok(Format::json_lines(json)), Format::json_rows)?
            }
            (FileFormat::Avro, Lines::Json | Lines::RowJson) => Format::avro(schema()?)?,
            (FileFormat::Parquet, Lines::Json | Lines::RowJson) => Format::parquet(schema()?),
            (FileFormat::Avro | FileFormat::Parquet, _) => bail!(
                "Avro and Parquet take no other --format than json or row-json; for the records \
                 of Google's template, give --file-format template-avro alone"
            ),
            (FileFormat::TemplateAvro, Lines::Json) => Format::template_avro(),
            (FileFormat::TemplateText, Lines::Json) => {
                let mut base64 = Base64::default();
                [base64.keys, base64.qualifiers, base64.values] =
                    [Field::Keys, Field::Qualifiers, Field::Values]
                        .map(|field| self.file_base64.contains(&field));
                Format::template_text(base64)
            }
            _ => bail!("the template's files have records of their own; leave out --format"),
        })
    }
}

fn location(to: &str) -> anyhow::Result<Location> {
    let Some(path) = to.strip_prefix("dir:") else {
        // Anything else would be taken for a folder of that name.
        ensure!(
            to[2..].starts_with("://"),
            "--to names no bucket; write {}://BUCKET/PATH",
            &to[..2]
        );
        return Ok(Location::open(to)?);
    };
    let path = path.strip_prefix("//").filter(|rest| rest.starts_with('/')).unwrap_or(path);
    ensure!(
        !path.is_empty() && !path.starts_with("//") && !path.contains("://"),
        "--to names no folder; write dir:PATH or dir:///ABSOLUTE/PATH"
    );
    let path = std::path::absolute(path)?;
    Ok(Location::open(path.to_str().context("the folder's path is not UTF-8")?)?)
}

fn size(text: &str) -> Result<usize, &'static str> {
    let size = crate::size::parse(text).ok().filter(|size| *size <= 512 << 20);
    size.ok_or("write a size from 64KiB to 512MiB")
}

fn age(text: &str) -> Result<Duration, &'static str> {
    let age = humantime::parse_duration(text).ok().filter(|age| *age <= Duration::from_secs(3600));
    age.ok_or("write a span of up to 1h, such as 30s or 5m")
}
