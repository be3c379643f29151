//! `braidstream doctor`: whether a `tail` with the same flags would work.

use std::io::{self, Write};
use std::process::ExitCode;

use braidstream_doctor::{Finding, Verdict};
use serde_json::{Value, json};

use crate::tail;

const EXAMPLES: &str = "\
It takes the flags of `tail`, changes nothing, and exits with 1 if a check fails.

Examples:
  braidstream doctor --project shop --instance main --table orders
  braidstream doctor --project shop --instance main --table orders --name search \\
      --store postgres://db/state --to kafka://one:9092/orders --json";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(id = "doctor")]
pub(crate) struct Flags {
    /// Print the report as JSON. It holds names, and no secrets.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    tail: tail::Flags,
}

impl Flags {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let (findings, mut out) = (self.tail.examine().await?, io::stdout());
        let is_healthy = findings.iter().all(|finding| finding.verdict != Verdict::Failed);
        if self.json {
            writeln!(out, "{:#}", report(&findings, is_healthy))?;
        } else {
            for Finding { check, verdict, found, remedy, .. } in &findings {
                writeln!(out, "{:8} {check:12} {found}", verdict.name())?;
                remedy.iter().try_for_each(|remedy| writeln!(out, "{:21} -> {remedy}", ""))?;
            }
        }
        Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn report(findings: &[Finding], is_healthy: bool) -> Value {
    let check = |Finding { check, verdict, found, remedy, .. }: &Finding| json!({ "check": check, "verdict": verdict.name(), "found": found, "remedy": remedy });
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "platform": format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS),
        "time": crate::time::now().to_string(),
        "ok": is_healthy,
        "checks": Value::from_iter(findings.iter().map(check)),
    })
}
