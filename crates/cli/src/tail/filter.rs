//! Which changes `tail` passes on, whatever its destination.

#[cfg(feature = "acid")]
use braidstream::columns::Mapping;
use braidstream::sinks::{Column, Filter};
use clap::Args;

#[derive(Debug, Args)]
#[command(next_help_heading = "Filters")]
#[group(id = "filters")]
pub(super) struct Flags {
    /// Keep only these column families. Repeat the flag, or separate them with commas.
    #[arg(long, value_delimiter = ',', value_parser = family)]
    family: Vec<String>,
    /// Leave out these column families.
    #[arg(long, value_name = "FAMILY", value_delimiter = ',', value_parser = family)]
    ignore_family: Vec<String>,
    /// Keep only these columns. \xNN stands for any byte, such as \x2c for a comma.
    #[arg(long, value_name = "[FAMILY:]QUALIFIER", value_delimiter = ',', value_parser = column)]
    qualifier: Vec<Column>,
    /// Leave out these columns.
    #[arg(long, value_name = "[FAMILY:]QUALIFIER", value_delimiter = ',', value_parser = column)]
    ignore_qualifier: Vec<Column>,
    /// Leave out the changes that garbage collection made.
    #[arg(long)]
    pub(super) skip_gc: bool,
    /// Leave out the values of cells and the inputs of aggregates.
    #[arg(long)]
    pub(super) strip_values: bool,
}

impl Flags {
    pub(super) fn filter(&self) -> Filter {
        let mut filter = self.family.iter().fold(Filter::default(), Filter::family);
        filter = self.ignore_family.iter().fold(filter, Filter::ignore_family);
        filter = self.qualifier.iter().cloned().fold(filter, Filter::column);
        filter = self.ignore_qualifier.iter().cloned().fold(filter, Filter::ignore_column);
        if self.skip_gc {
            filter = filter.skip_gc();
        }
        if self.strip_values {
            filter = filter.strip_values();
        }
        filter
    }

    /// The first of these columns that is left out.
    #[cfg(feature = "acid")]
    pub(super) fn leaves_out<'a>(&self, mappings: &'a [Mapping]) -> Option<&'a Mapping> {
        let filter = self.filter();
        mappings.iter().find(|mapping| {
            let (family, qualifier) =
                (mapping.family().into(), mapping.qualifier().to_owned().into());
            let value = Default::default();
            !filter.keeps(&braidstream::Mutation::SetCell {
                family,
                qualifier,
                timestamp_micros: 0,
                value,
            })
        })
    }
}

/// A name that no family can have would silently match nothing.
fn family(text: &str) -> Result<String, String> {
    let name = text.trim();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        return Err("a family's name is made of letters, digits, dots, _ and -".to_owned());
    }
    Ok(name.to_owned())
}

/// Blanks around a comma are no part of a name; `\x20` is.
fn column(text: &str) -> Result<Column, String> {
    let text = text.trim();
    if let Some((name, _)) = text.split_once(':').filter(|(name, _)| *name != "*") {
        family(name).map_err(|problem| format!("{problem}; for every family write *:{text}"))?;
    }
    text.parse().map_err(|error: braidstream::Error| error.to_string())
}
