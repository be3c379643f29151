//! The flags that map cells to typed columns.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use braidstream::columns::{Columns, Mapping, read_mappings};
use clap::{Args, ValueEnum};

#[derive(Debug, Args)]
#[command(next_help_heading = "Typed columns")]
#[group(id = "typed")]
pub(crate) struct Flags {
    /// A cell to keep, such as 'cf:age=age int'; repeat it for each column. Cells are text, unless
    /// the type is binary or is followed by big-endian.
    #[arg(long = "column", value_name = "FAMILY:QUALIFIER=NAME TYPE")]
    columns: Vec<Mapping>,
    /// A file with one such column on each line. They come before those of --column.
    #[arg(long, value_name = "PATH")]
    columns_file: Option<PathBuf>,
    /// The type of the row_key column.
    #[arg(long, value_enum, default_value = "string", value_name = "TYPE")]
    row_key_type: KeyType,
    /// What to do with a cell that is not of its column's type.
    #[arg(long, value_enum, default_value = "fail", value_name = "RULE")]
    on_bad_value: BadValueRule,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum KeyType {
    String,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum BadValueRule {
    Fail,
    Null,
}

impl Flags {
    pub(crate) fn are_given(&self) -> bool {
        !self.columns.is_empty() || self.columns_file.is_some()
    }

    /// `user` is the flag that needs them.
    pub(crate) fn read(&self, user: &str) -> anyhow::Result<Columns> {
        let mut mappings = Vec::new();
        if let Some(path) = &self.columns_file {
            let read = || anyhow::Ok(read_mappings(&std::fs::read(path)?)?);
            mappings = read().with_context(|| format!("cannot read {}", path.display()))?;
        }
        mappings.extend(self.columns.clone());
        ensure!(!mappings.is_empty(), "{user} needs a --column, such as 'cf:age=age int'");
        Ok(Columns::new(mappings)?
            .binary_keys(self.row_key_type == KeyType::Binary)
            .bad_values_as_null(self.on_bad_value == BadValueRule::Null))
    }
}
