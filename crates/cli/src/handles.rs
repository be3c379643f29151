//! The flags that say where snapshots and savepoints are kept.

use std::time::Duration;

use braidstream_snapshot::Store;

use crate::consumer::DEFAULT_STORE;

const DEFAULT_FILES: &str = "braidstream-files";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Handles and files")]
#[group(id = "stores")]
pub(crate) struct Flags {
    /// Where the handles are: `zk://HOSTS/ROOT`, `sqlite:PATH` or `postgres://USER@HOST/DATABASE`
    /// [default: sqlite:braidstream.db]
    #[arg(long, global = true, value_name = "URL")]
    handles: Option<String>,
    /// Where the files go: a directory, or a `file://`, `s3://`, `gs://` or `hdfs://` URL
    /// [default: braidstream-files]
    #[arg(long, global = true, value_name = "URL")]
    files: Option<String>,
    /// How long to keep trying, for each table or step.
    #[arg(long, global = true, default_value = "1m", value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub(crate) timeout: Duration,
}

/// Whether the default place has ever been used from this folder.
pub(crate) fn default_exists() -> bool {
    std::path::Path::new(DEFAULT_FILES).exists()
}

impl Flags {
    pub(crate) fn are_given(&self) -> bool {
        self.handles.is_some() || self.files.is_some()
    }

    pub(crate) async fn open(&self, writes_files: bool) -> anyhow::Result<Store> {
        let handles = self.handles.as_deref().unwrap_or(DEFAULT_STORE);
        let files = self.files.as_deref().unwrap_or(DEFAULT_FILES);
        let store = Store::open(handles, files).await?.with_timeout(self.timeout);
        if writes_files && files == DEFAULT_FILES && !handles.starts_with("sqlite:") {
            tracing::warn!("files go to ./{files}, which other machines cannot read; see --files");
        }
        Ok(store)
    }

    /// Runs `work` on the store, and then waits for the deletes that it left to the background.
    pub(crate) async fn with_store<T>(
        &self,
        writes_files: bool,
        work: impl AsyncFnOnce(&Store) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let store = self.open(writes_files).await?;
        let outcome = work(&store).await;
        store.finish_deletes().await;
        outcome
    }
}
