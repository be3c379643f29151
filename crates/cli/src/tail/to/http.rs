//! `--to https://HOST/PATH`.

use std::fmt;

use anyhow::{Context, ensure};
use braidstream::sinks::Http;
use clap::Args;

use super::{Destination, Encoding, Kind, Tail};

#[derive(Args)]
#[command(next_help_heading = "Output to https://HOST/PATH")]
#[group(id = "http")]
pub(super) struct Flags {
    /// A header for every HTTP request, such as 'Authorization: Bearer ...'. Repeatable.
    #[arg(long, value_name = "NAME:VALUE")]
    http_header: Vec<String>,
    /// Sign every request as Standard Webhooks does. Give two, separated by a comma, while you
    /// replace one. Prefer the variable, which other users cannot see.
    #[arg(long, value_name = "whsec_BASE64", value_delimiter = ',')]
    http_secret: Vec<String>,
    /// Compress every request.
    #[arg(long)]
    http_gzip: bool,
    /// Send a Google identity token for this audience. For Cloud Run, give the service's URL.
    #[arg(long, value_name = "URL")]
    http_audience: Option<String>,
    /// Also set aside a line that the HTTP server refuses with one of these statuses: 400,422
    #[arg(long, value_name = "STATUSES", value_delimiter = ',', requires = "dead_letter")]
    dead_letter_on: Vec<u16>,
    /// Stop instead if the server refuses more than this many of the last 100 lines in that way.
    #[arg(long, value_name = "LINES", default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=100))]
    dead_letter_limit: u8,
}

/// Headers and secrets stay out of logs.
impl fmt::Debug for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flags").finish_non_exhaustive()
    }
}

impl Destination for Flags {
    const KIND: Kind = Kind {
        schemes: &["http", "https"],
        form: "https://HOST/PATH",
        repeats: Some("an HTTP server cannot say afterwards what it has taken"),
        serial: None,
        refuses: true,
    };

    fn check_unused(&self) -> anyhow::Result<()> {
        ensure!(self.dead_letter_on.is_empty(), "--dead-letter-on works only with HTTP");
        ensure!(
            self.http_secret.is_empty() && !self.http_gzip && self.http_audience.is_none(),
            "--http-secret, --http-gzip and --http-audience work only with HTTP"
        );
        Ok(())
    }

    async fn run(
        &self,
        to: &str,
        tail: Tail<'_, impl Future>,
        Encoding { json, .. }: Encoding,
    ) -> anyhow::Result<()> {
        let output = &tail.flags.output;
        tail.run_lanes(1, || {
            let sink = Http::new(to, json.clone())?;
            let mut sink = sink.set_aside_on(&self.dead_letter_on, self.dead_letter_limit)?;
            for header in &self.http_header {
                let header = header.split_once(':').context("write --http-header NAME:VALUE")?;
                sink = sink.header(header.0.trim(), header.1.trim())?;
            }
            for secret in &self.http_secret {
                sink = sink.signing_secret(secret.trim())?;
            }
            if let Some(audience) = &self.http_audience {
                sink = sink.google_audience(audience)?;
            }
            let sink = if self.http_gzip { sink.gzip() } else { sink };
            Ok(output.dead_letters()?.into_iter().fold(sink, Http::dead_letters))
        })
        .await
    }
}
