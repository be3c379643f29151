//! Which of `tail`'s formats and destinations take typed columns.

use anyhow::ensure;
use braidstream::sinks::JsonEncoder;

use super::Tail;
use super::encoding::{Encoding, Format};
use super::output::Flags;

impl Flags {
    /// Reads the columns if anything takes them, and sets the consumer and the encoder up for them.
    pub(super) fn typed<'a, Stop>(
        &self,
        mut tail: Tail<'a, Stop>,
        encoder: JsonEncoder,
        is_lake: bool,
    ) -> anyhow::Result<(Tail<'a, Stop>, Encoding)> {
        let flags = tail.flags;
        let user = match self.format {
            _ if is_lake => "--to acid:",
            _ if self.destinations.has_replica() => "--replica-table",
            Format::RowJson => "--format row-json",
            Format::Debezium => "--format debezium",
            Format::Json | Format::TemplateJson => {
                if self.columns.are_given() {
                    tracing::warn!("--column has no effect here; --format row-json would use it");
                }
                return Ok((tail, Encoding { json: encoder, columns: None }));
            }
        };
        ensure!(!flags.filter.strip_values, "{user} stores values; leave out --strip-values");
        let columns = self.columns.read(user)?;
        // The lake alone can follow what was done to each cell, but not on top of a backfill.
        let reads_rows = !is_lake || flags.whole.rows || flags.whole.backfill;
        if let Some(mapping) = flags.filter.leaves_out(columns.mappings()) {
            let cause = format!("a filter leaves out the cell of '{mapping}'");
            ensure!(!reads_rows, "{cause}, which would read as deleted; drop the one or the other");
            tracing::warn!("{cause}, so that column gets no values");
        }
        if reads_rows {
            ensure!(!flags.filter.skip_gc, "{user} reads whole rows; leave out --skip-gc");
            tail.builder = tail.builder.columns(&columns);
        }
        let crate::source::Flags { instance, table, .. } = &flags.source;
        let encoder = match self.format {
            Format::RowJson => encoder.row_json(columns.clone()),
            Format::Debezium => encoder.debezium(columns.clone(), instance, table),
            Format::Json | Format::TemplateJson => encoder,
        };
        Ok((tail, Encoding { json: encoder, columns: Some(columns) }))
    }
}
