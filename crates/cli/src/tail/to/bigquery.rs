//! `--to bigquery://PROJECT/DATASET/TABLE`.

use std::time::Duration;

use anyhow::ensure;
use braidstream_bigquery::{BigQuery, Options, Partitions, Text};
use clap::{Args, ValueEnum};

use super::{Destination, Encoding, Kind, Tail};
use crate::tail::encoding::Format;

#[derive(Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Output to bigquery://PROJECT/DATASET/TABLE")]
#[group(id = "bigquery")]
pub(super) struct Flags {
    /// How keys, qualifiers and values go into STRING columns [default: utf8]
    #[arg(long, value_enum, value_name = "ENCODING")]
    bigquery_text: Option<Reading>,
    /// In a new table, make row_key a BYTES column.
    #[arg(long)]
    bigquery_row_key_bytes: bool,
    /// In a new table, make value a BYTES column.
    #[arg(long)]
    bigquery_value_bytes: bool,
    /// In a new table, make the cells' timestamps INT64 microseconds.
    #[arg(long)]
    bigquery_numeric_timestamps: bool,
    /// Columns that a new table does without, of is_gc, source_instance, source_cluster,
    /// source_table, tiebreaker and big_query_commit_timestamp.
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    bigquery_without: Vec<String>,
    /// How a new table is partitioned by commit time [default: day]
    #[arg(long, value_enum, value_name = "SPAN")]
    bigquery_partitions: Option<Span>,
    /// The age at which BigQuery deletes a new table's partitions, such as 90days.
    #[arg(long, value_name = "SPAN", value_parser = humantime::parse_duration)]
    bigquery_partition_expiry: Option<Duration>,
    /// How long a request may take before it is sent again [default: 1m]
    #[arg(long, value_name = "SPAN", value_parser = humantime::parse_duration)]
    bigquery_timeout: Option<Duration>,
    /// Another server than Google's for the REST API. With http://, no credentials are used.
    #[arg(long, value_name = "URL", requires = "bigquery_storage_endpoint")]
    bigquery_endpoint: Option<String>,
    /// The same for the Storage Write API.
    #[arg(long, value_name = "URL", requires = "bigquery_endpoint")]
    bigquery_storage_endpoint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Reading {
    /// Refuse a mutation whose bytes are not UTF-8.
    Utf8,
    /// Replace such bytes by U+FFFD, as Google's template does. They are lost.
    Utf8Lossy,
    /// Write each byte as the character of that number.
    Latin1,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Span {
    Hour,
    Day,
    Month,
    Year,
    None,
}

impl Destination for Flags {
    const KIND: Kind = Kind {
        schemes: &["bigquery"],
        form: "bigquery://PROJECT/DATASET/TABLE",
        repeats: Some("BigQuery's default stream cannot say afterwards what it has taken"),
        serial: None,
        refuses: true,
    };

    fn check_unused(&self) -> anyhow::Result<()> {
        ensure!(*self == Self::default(), "the --bigquery-... flags need --to bigquery://...");
        Ok(())
    }

    async fn run(&self, to: &str, tail: Tail<'_, impl Future>, _: Encoding) -> anyhow::Result<()> {
        let output = &tail.flags.output;
        ensure!(
            matches!(output.format, Format::Json),
            "a BigQuery changelog has its own columns; leave out --format"
        );
        let sink = BigQuery::new(to, self.options(tail.flags))?;
        let sink = output.dead_letters()?.into_iter().fold(sink, BigQuery::dead_letters);
        // Each request waits for a durable write, so it should take all that has gathered.
        let builder = tail.builder.buffer_bytes(4 << 20).batch_bytes(2 << 20);
        Tail { builder, ..tail }.run_lanes(4, || Ok(sink.lane())).await
    }
}

impl Flags {
    fn options(&self, tail: &crate::tail::Flags) -> Options {
        let mut options = Options::new(&tail.source.instance, &tail.source.table);
        options.omit_values = tail.filter.strip_values;
        options.text = match self.bigquery_text {
            None | Some(Reading::Utf8) => Text::Utf8,
            Some(Reading::Utf8Lossy) => Text::Utf8Lossy,
            Some(Reading::Latin1) => Text::Latin1,
        };
        options.timeout = self.bigquery_timeout.unwrap_or(options.timeout);
        options.endpoint = self.bigquery_endpoint.clone().unwrap_or(options.endpoint);
        options.storage_endpoint =
            self.bigquery_storage_endpoint.clone().unwrap_or(options.storage_endpoint);

        let table = &mut options.new_table;
        table.row_keys_as_bytes = self.bigquery_row_key_bytes;
        table.values_as_bytes = self.bigquery_value_bytes;
        table.numeric_timestamps = self.bigquery_numeric_timestamps;
        table.without_columns =
            self.bigquery_without.iter().map(|name| name.trim().to_lowercase()).collect();
        table.partition_expiry = self.bigquery_partition_expiry;
        table.partitions = match self.bigquery_partitions {
            Some(Span::Hour) => Partitions::Hour,
            None | Some(Span::Day) => Partitions::Day,
            Some(Span::Month) => Partitions::Month,
            Some(Span::Year) => Partitions::Year,
            Some(Span::None) => Partitions::None,
        };
        options
    }
}
