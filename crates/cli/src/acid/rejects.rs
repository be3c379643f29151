//! The file for the rows that a merge rejects.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use braidstream_acid::Error;
use clap::Args;
use serde_json::json;

#[derive(Debug, Args)]
#[command(next_help_heading = "Bad rows")]
#[group(id = "bad_rows")]
pub(super) struct Flags {
    /// Write bad rows to this file, as JSON lines with the reason, and merge the rest.
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    /// With more bad rows than this, merge nothing.
    #[arg(long, default_value_t = 100, value_name = "COUNT", requires = "rejects")]
    max_rejects: u64,
}

pub(super) struct Rejects<'a> {
    file: Option<(File, &'a PathBuf)>,
    count: u64,
    limit: u64,
}

impl<'a> Rejects<'a> {
    /// Empties the file, so that it never holds the rows of an earlier run.
    pub(super) fn open(flags: &'a Flags, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        let create = |path: &'a PathBuf| {
            let real = fs::canonicalize(path).ok();
            let is_input =
                real.is_some() && inputs.iter().any(|it| fs::canonicalize(it).ok() == real);
            ensure!(!is_input, "--rejects would overwrite the input {}", path.display());
            Ok((
                File::create(path).with_context(|| format!("cannot create {}", path.display()))?,
                path,
            ))
        };
        let file = flags.rejects.as_ref().map(create).transpose()?;
        Ok(Self { file, count: 0, limit: flags.max_rejects })
    }

    /// Without a file, or beyond the limit, the row's error is the merge's.
    pub(super) fn add(&mut self, input: &str, error: Error, record: &str) -> Result<(), Error> {
        let (Some((file, path)), Error::Input { line, column, reason, .. }) =
            (&mut self.file, &error)
        else {
            return Err(error);
        };
        let entry = json!({"file": input, "line": line, "column": column, "reason": reason, "record": record});
        file.write_all(format!("{entry}\n").as_bytes())
            .map_err(|error| Error::Invalid(format!("cannot write {}: {error}", path.display())))?;
        self.count += 1;
        if self.count > self.limit {
            let (limit, path) = (self.limit, path.display());
            return Err(Error::Invalid(format!(
                "more rows are bad than --max-rejects {limit} allows; see {path}. The last: {error}"
            )));
        }
        Ok(())
    }
}
