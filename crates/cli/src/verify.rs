//! `braidstream verify`: compare a replica or a lake table with Bigtable.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use braidstream::{Consumer, Store};
use braidstream_postgres_sink::ReplicaTable;
use braidstream_verify::{Difference, Fault, Lake, Summary, Verifier};
use serde_json::{Value, json};

use crate::acid::CatalogFlags;
use crate::consumer::DEFAULT_STORE;
use crate::{columns, source, stop};

const ABOUT: &str = "\
It prints a line of JSON for each missing row, extra row and differing column. It exits with 0 if
the copy is equal, 1 if it differs, even if --repair has then mended it, and 2 if it cannot tell.

Examples:
  braidstream verify --project shop --instance main --table users --columns-file users.columns \\
      --to postgres://db/shop --replica-table users --store postgres://db/shop --name replica
  braidstream verify --project shop --instance main --table users --column 'cf:age=age int' \\
      --to acid:shop.users --warehouse lake --repair";

const DIFFERS: u8 = 1;
const CANNOT_TELL: u8 = 2;

#[derive(Debug, clap::Args)]
#[command(after_help = ABOUT)]
pub(crate) struct Flags {
    #[command(flatten)]
    source: source::Flags,
    /// The app profile, which must route to the consumer's cluster.
    #[arg(long, default_value = "default", value_name = "ID")]
    app_profile: String,
    /// Another server than Google's; also from BIGTABLE_EMULATOR_HOST.
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// The copy: postgres://HOST/DATABASE or acid:DB.TABLE.
    #[arg(long, value_name = "DESTINATION")]
    to: String,
    /// The table of --to postgres://...
    #[arg(long, value_name = "[SCHEMA.]TABLE")]
    replica_table: Option<String>,
    /// Where the positions of the copy's consumer are kept. Without this or --name, a write that is
    /// on its way counts as a difference.
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// The consumer's name [default: the table's]
    #[arg(long)]
    name: Option<String>,
    /// How long to wait for the consumer to catch up.
    #[arg(long, default_value = "15m", value_name = "SPAN", value_parser = humantime::parse_duration)]
    wait: Duration,
    /// Write each differing row into the copy as Bigtable has it then. For a replica it needs the
    /// consumer's --store or --name.
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    columns: columns::Flags,
    #[command(flatten)]
    catalog: CatalogFlags,
}

impl Flags {
    /// Only a finished check may exit with 0, and only a difference with 1.
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let outcome = tokio::select! {
            () = stop::requested()? => Err(anyhow!("the check was stopped before its end")),
            outcome = self.check() => outcome,
        };
        Ok(outcome.map(|summary| self.conclude(summary)).unwrap_or_else(|error| {
            tracing::error!("{}", crate::remedy::explain(&error));
            CANNOT_TELL.into()
        }))
    }

    async fn check(&self) -> anyhow::Result<Summary> {
        let (columns, verifier) = (self.columns.read("verify")?, self.verifier().await?);
        Ok(match self.to.split_once(':') {
            Some(("postgres" | "postgresql", _)) => {
                let table = self.replica_table.as_ref();
                let table = table.context("--to postgres://... needs --replica-table")?;
                // A lake table knows its columns, but only the consumer knows a replica's.
                ensure!(
                    !self.repair || self.names_a_consumer(),
                    "--repair of a replica needs its consumer's --store or --name, to check the \
                     columns; with other columns it would delete correct rows"
                );
                let copy = ReplicaTable::open(&self.to, table, columns).await;
                verifier.run(&mut copy.map_err(anyhow::Error::from_boxed)?, print).await?
            }
            Some(("acid", table)) => {
                ensure!(self.replica_table.is_none(), "--replica-table needs --to postgres://...");
                let (name, catalog) = (table.parse()?, self.catalog.clone());
                let open = move || anyhow::Ok(Lake::open(catalog.open()?, name, columns)?);
                verifier.run(&mut tokio::task::spawn_blocking(open).await??, print).await?
            }
            // The value is not repeated, since it may hold a password.
            _ => bail!("--to names no copy; write postgres://HOST/DATABASE or acid:DB.TABLE"),
        })
    }

    async fn verifier(&self) -> anyhow::Result<Verifier> {
        let source::Flags { project, instance, table } = &self.source;
        let builder = Consumer::builder(project, instance, table).app_profile(&self.app_profile);
        let builder = self.endpoint.iter().fold(builder, braidstream::Builder::endpoint);
        let verifier = Verifier::new(builder).repair(self.repair).patience(self.wait);
        if !self.names_a_consumer() {
            return Ok(verifier);
        }
        let store = Store::open_existing(self.store.as_deref().unwrap_or(DEFAULT_STORE)).await?;
        Ok(verifier.kept_by(&store, self.name.as_ref().unwrap_or(table)))
    }

    fn names_a_consumer(&self) -> bool {
        self.store.is_some() || self.name.is_some()
    }

    fn conclude(&self, Summary { rows, differing, busy, undecided, .. }: Summary) -> ExitCode {
        if busy > 0 {
            tracing::info!(busy, "some rows changed too fast to compare; the copy followed them");
        }
        if undecided > 0 {
            let remedy = "run the consumer, or raise --wait";
            tracing::warn!(undecided, "some rows have writes that are not yet delivered; {remedy}");
        }
        match (differing, undecided) {
            (0, 0) => tracing::info!(rows, "the copy is equal"),
            (0, _) => return CANNOT_TELL.into(),
            _ if self.repair => tracing::warn!(rows, differing, "the copy differed, and is mended"),
            _ if self.names_a_consumer() => tracing::warn!(rows, differing, "the copy differs"),
            _ => tracing::warn!(rows, differing, "the copy differs, or lags; give --store to tell"),
        }
        if differing == 0 { ExitCode::SUCCESS } else { DIFFERS.into() }
    }
}

fn print(Difference { row_key, fault, .. }: Difference) -> io::Result<()> {
    let key = match str::from_utf8(&row_key) {
        Ok(text) => format!("\"row_key\":{}", json!(text)),
        Err(_) => format!("\"row_key_base64\":\"{}\"", STANDARD.encode(&row_key)),
    };
    let rest = match fault {
        Fault::Missing => "\"missing\"".to_owned(),
        Fault::Extra => "\"extra\"".to_owned(),
        Fault::Changed { column, bigtable, copy, .. } => {
            let [column, bigtable, copy] = [Some(column), bigtable, copy].map(Value::from);
            format!(r#""changed","column":{column},"bigtable":{bigtable},"copy":{copy}"#)
        }
        other => json!(format!("{other:?}")).to_string(),
    };
    writeln!(io::stdout(), "{{{key},\"difference\":{rest}}}")
}
