//! `--to file:PATH`.

use anyhow::{Context, ensure};
use braidstream::sinks::JsonLines;
use clap::Args;

use super::{Destination, Encoding, Kind, Tail};
use crate::tail::examine::{Unopened, check_appendable};

#[derive(Debug, Args)]
#[group(id = "to-file")]
pub(super) struct Flags {}

impl Destination for Flags {
    const KIND: Kind = Kind {
        schemes: &["file"],
        form: "file:PATH",
        repeats: Some("a file cannot take back a line that was written before a crash"),
        serial: Some("a file has one end"),
        refuses: false,
    };

    async fn run(
        &self,
        to: &str,
        tail: Tail<'_, impl Future>,
        Encoding { json, .. }: Encoding,
    ) -> anyhow::Result<()> {
        let path = &to["file:".len()..];
        let path = path.strip_prefix("//").filter(|rest| rest.starts_with('/')).unwrap_or(path);
        ensure!(
            !path.is_empty() && !path.starts_with("//"),
            "--to names no file; write file:PATH or file:///ABSOLUTE/PATH"
        );
        if tail.is_examined() {
            let path = std::path::absolute(path)?;
            check_appendable(&path)?;
            return tail.run(Unopened::writable(&format!("file:{}", path.display()), &json)).await;
        }
        let sink = JsonLines::append(path, json);
        tail.run(sink.with_context(|| format!("cannot append to {path}"))?).await
    }
}
