//! `snapshot commit`.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use braidstream_snapshot::{
    Bucket, CommitOptions, Error, LakeTableSnapshot, MergeError, Rewind, Store,
};
use clap::Args;

const MAX_BYTES: u64 = 1 << 30;
const TOO_LARGE: &str = "it is larger than the limit of 1 GiB";

#[derive(Debug, Args)]
pub(super) struct Commit {
    /// The table.
    #[arg(long, value_name = "N", required_unless_present = "from")]
    table_id: Option<i64>,
    /// The lake's id for the snapshot. It need not rise.
    #[arg(long, value_name = "N", required_unless_present = "from", allow_negative_numbers = true)]
    snapshot_id: Option<i64>,
    /// A bucket's new end offset. Give one for each bucket that moved.
    #[arg(
        long,
        value_name = "[PARTITION/]BUCKET=END",
        required_unless_present = "from",
        num_args = 1..,
        value_delimiter = ',',
        value_parser = parse_offset
    )]
    offset: Vec<(Bucket, i64)>,
    /// Take the ids and offsets from a version-1 document; `-` is standard input.
    #[arg(long, value_name = "FILE", conflicts_with = "offset")]
    from: Option<PathBuf>,
    /// Let offsets go backwards, and an earlier snapshot become the latest again.
    #[arg(long)]
    allow_rewind: bool,
    /// Refuse to start the table, so that a dropped one does not come back.
    #[arg(long)]
    must_exist: bool,
}

impl Commit {
    pub(super) async fn run(self, store: &Store) -> anyhow::Result<()> {
        let update = self.update()?;
        let LakeTableSnapshot { table_id, snapshot_id, .. } = update;
        let mut options = CommitOptions::default();
        options.rewind = if self.allow_rewind { Rewind::Allow } else { Rewind::Refuse };
        options.must_exist = self.must_exist;
        let latest = match store.commit_lake_table(table_id, &update, options).await {
            Err(error @ Error::Refused { source: MergeError::Rewind { .. }, .. }) => {
                bail!("{:#}; give --allow-rewind if you mean it", anyhow::Error::new(error))
            }
            Err(error @ Error::ListTooLong { .. }) => {
                bail!("{error} with `braidstream snapshot trim --table-id {table_id}`")
            }
            outcome => outcome?,
        };
        let late = (latest != snapshot_id).then(|| format!(", which stays at snapshot {latest}"));
        let late = late.unwrap_or_default();
        Ok(writeln!(io::stdout(), "committed snapshot {snapshot_id} of table {table_id}{late}")?)
    }

    fn update(&self) -> anyhow::Result<LakeTableSnapshot> {
        if let Some(path) = &self.from {
            let update = read_document(path, self.table_id);
            let update = update.with_context(|| format!("cannot read {}", path.display()))?;
            let found = update.snapshot_id;
            if let Some(given) = self.snapshot_id.filter(|given| *given != found) {
                bail!("{} is for snapshot {found}, not snapshot {given}", path.display());
            }
            return Ok(update);
        }
        let ids = self.table_id.zip(self.snapshot_id);
        let (table_id, snapshot_id) =
            ids.context("give --table-id and --snapshot-id, or --from")?;
        let mut update = LakeTableSnapshot::new(table_id, snapshot_id);
        for &(bucket, end) in &self.offset {
            let earlier = update.buckets.entry(bucket).or_default().log_end_offset.replace(end);
            ensure!(
                earlier.is_none_or(|earlier| earlier == end),
                "bucket {bucket} is given two offsets"
            );
        }
        Ok(update)
    }
}

fn parse_offset(text: &str) -> Result<(Bucket, i64), &'static str> {
    let parse = || {
        let (bucket, end) = text.split_once('=')?;
        let (partition_id, bucket_id) = match bucket.split_once('/') {
            Some((partition, bucket)) => (Some(partition.trim().parse().ok()?), bucket),
            None => (None, bucket),
        };
        let bucket = Bucket { partition_id, bucket_id: bucket_id.trim().parse().ok()? };
        Some((bucket, end.trim().parse().ok()?))
    };
    parse().ok_or(
        "write BUCKET=END or PARTITION/BUCKET=END in whole numbers, such as 0=700 or 501/1=64",
    )
}

fn read_document(path: &Path, table_id: Option<i64>) -> anyhow::Result<LakeTableSnapshot> {
    let mut json = Vec::new();
    if path != "-" && path.is_file() {
        ensure!(path.metadata()?.len() <= MAX_BYTES, TOO_LARGE);
        json = std::fs::read(path)?;
    } else {
        let mut pipe: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
        pipe.by_ref().take(MAX_BYTES).read_to_end(&mut json)?;
        ensure!(io::copy(&mut pipe.take(1), &mut io::sink())? == 0, TOO_LARGE);
    }
    Ok(LakeTableSnapshot::from_json(&json, table_id)?)
}
