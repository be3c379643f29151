//! `braidstream list`: the consumers of a store.

use std::io::{self, Write};
use std::process::ExitCode;

use braidstream::status::Status;
use braidstream::{Error, Store};
use serde_json::json;

use crate::consumer::DEFAULT_STORE;
use crate::{remedy, time};

const HEADINGS: [&str; 5] = ["NAME", "LAG", "WORKERS", "TABLE", "DESTINATION"];

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  braidstream list --store postgres://db.internal/streams")]
pub(crate) struct Flags {
    /// Where their positions are kept.
    #[arg(long, default_value = DEFAULT_STORE, value_name = "URL")]
    store: String,
    /// Print one JSON object for each.
    #[arg(long)]
    json: bool,
}

impl Flags {
    /// One consumer that cannot be read does not hide the others.
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let store = Store::open_existing(&self.store).await?;
        let (mut consumers, mut outcome) = (Vec::new(), ExitCode::SUCCESS);
        for name in store.names().await? {
            match Status::read(&store, &name).await {
                Ok(status) => consumers.push((name, status)),
                Err(Error::NoSuchConsumer { .. }) => {}
                Err(error) => {
                    let error = anyhow::Error::new(error).context(format!("cannot read {name:?}"));
                    tracing::error!("{}", remedy::explain(&error));
                    outcome = ExitCode::FAILURE;
                }
            }
        }
        let lines = if self.json { objects(&consumers) } else { table(&consumers) };
        lines.iter().try_for_each(|line| writeln!(io::stdout(), "{line}"))?;
        Ok(outcome)
    }
}

fn objects(consumers: &[(String, Status)]) -> Vec<String> {
    let object = |(name, status): &(String, Status)| {
        json!({
            "name": name,
            "source": status.source,
            "destination": status.destination,
            "watermark": status.watermark.to_string(),
            "lag_seconds": time::now().since(status.watermark).as_millis() as f64 / 1000.0,
            "workers": status.workers.len(),
        })
    };
    consumers.iter().map(|it| object(it).to_string()).collect()
}

fn table(consumers: &[(String, Status)]) -> Vec<String> {
    let cells = |(name, status): &(String, Status)| {
        let Status { source, destination, watermark, workers, .. } = status;
        let lag = time::span(time::now().since(*watermark));
        let table = Vec::from_iter(source.split('/').skip(1).step_by(2)).join("/");
        [name.clone(), lag, workers.len().to_string(), table, destination.clone()]
    };
    let rows = Vec::from_iter(
        [HEADINGS.map(str::to_owned)].into_iter().chain(consumers.iter().map(cells)),
    );
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [_; HEADINGS.len()] = std::array::from_fn(width);
    let line = |row: &[String; 5]| {
        let padded = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        String::from_iter(padded).trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
