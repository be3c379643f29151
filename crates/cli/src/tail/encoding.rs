//! The form in which `tail` writes.

#[cfg(feature = "acid")]
use braidstream::columns::Columns;
use braidstream::sinks::JsonEncoder;
use clap::ValueEnum;

/// What the flags ask a destination to make of each change.
pub(super) struct Encoding {
    pub(super) json: JsonEncoder,
    /// The typed columns, if the format or the destination takes them.
    #[cfg(feature = "acid")]
    pub(super) columns: Option<Columns>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum Format {
    /// One line for each change.
    Json,
    /// One line for each mutation, with the field names of Google's Pub/Sub template.
    TemplateJson,
    /// One flat object for each changed row, with its typed columns.
    #[cfg(feature = "acid")]
    RowJson,
    /// Debezium's envelope for each changed row, with its typed columns and no true before.
    #[cfg(feature = "acid")]
    Debezium,
}
