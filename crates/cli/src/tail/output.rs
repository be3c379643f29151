//! Where `tail` writes, and in what form.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use braidstream::Builder;
use braidstream::sinks::{ByteEncoding, DeadLetters, JsonEncoder};
use clap::{Args, ValueEnum};

use super::Tail;
use super::encoding::Format;
use super::examine::{Notes, check_appendable};
use super::to::{self, Kind};

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
#[group(id = "output")]
pub(super) struct Flags {
    #[arg(long, value_name = "DESTINATION")]
    #[arg(help = format!("Where changes go instead of standard output: {}. Needs --store", to::forms()))]
    to: Option<String>,
    /// Deliver each change exactly once, in Kafka's transactions. Postgres always gets that.
    #[arg(long)]
    pub(super) exactly_once: bool,
    /// How many calls of the destination may be under way at once; each row's changes stay in order
    /// [default: 1, unless the destination says otherwise]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    pub(super) in_flight: Option<u8>,
    /// What each line holds.
    #[arg(long, value_enum, default_value = "json")]
    pub(super) format: Format,
    /// How keys, qualifiers and values are written. With auto, only bytes that are not UTF-8 go in
    /// base64, under the field's name plus _base64.
    #[arg(long, value_enum, default_value = "auto", value_name = "ENCODING")]
    bytes: Bytes,
    /// Append a change that the destination cannot take to this file, or the key of a row that is
    /// too large to read, and go on.
    #[arg(long, value_name = "PATH")]
    dead_letter: Option<PathBuf>,
    #[cfg(feature = "acid")]
    #[command(flatten)]
    pub(super) columns: crate::columns::Flags,
    #[command(flatten)]
    pub(super) destinations: to::Flags,
    /// With these, `tail` is only examined, and must create nothing.
    #[arg(skip)]
    pub(super) notes: Option<Notes>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Bytes {
    Auto,
    Base64,
}

impl Flags {
    pub(super) async fn run(&self, tail: Tail<'_, impl Future>) -> anyhow::Result<()> {
        let to = self.to.as_deref();
        self.check(to.map_or(Ok(to::stdout::KIND), Kind::of)?, tail.flags)?;
        self.destinations.check_unused(to)?;
        let json = self.encoder(tail.flags);
        let builder = self.dead_letters()?.into_iter().fold(tail.builder, Builder::dead_letters);
        let tail = Tail { builder, ..tail };
        #[cfg(feature = "acid")]
        let (tail, encoding) =
            self.typed(tail, json, to.is_some_and(|to| to.starts_with("acid:")))?;
        #[cfg(not(feature = "acid"))]
        let encoding = super::encoding::Encoding { json };
        let Some(to) = to else { return to::stdout::run(tail, encoding.json).await };
        // The default store lies in the working folder, which a deployment seldom keeps.
        ensure!(
            tail.flags.store.is_some(),
            "--to needs an explicit --store, such as sqlite:PATH on a disk that lasts"
        );
        self.destinations.run(to, tail, encoding).await
    }

    fn check(&self, kind: Kind, tail: &super::Flags) -> anyhow::Result<()> {
        let whole = &tail.whole;
        ensure!(
            self.dead_letter.is_none() || kind.refuses || whole.backfill || whole.rows,
            "--dead-letter works only with a destination that can refuse a change, such as Kafka \
             or HTTP, or with --backfill or --rows"
        );
        ensure!(
            !(whole.rows && tail.filter.skip_gc),
            "--rows reads rows as they are, after any collection; leave out --skip-gc"
        );
        if let Some(why) = kind.repeats.filter(|_| self.exactly_once) {
            bail!("--exactly-once works only with Kafka or Postgres: {why}");
        }
        let transactions =
            self.exactly_once.then_some("--exactly-once commits one batch after another");
        if let Some(why) = kind.serial.or(transactions).filter(|_| self.in_flight > Some(1)) {
            bail!("--in-flight must be 1 here: {why}");
        }
        Ok(())
    }

    pub(super) fn is_terminal(&self) -> bool {
        self.to.is_none() && std::io::stdout().is_terminal()
    }

    pub(super) fn is_kafka(&self) -> bool {
        self.to.as_ref().is_some_and(|to| to.starts_with("kafka:"))
    }

    pub(super) fn dead_letters(&self) -> anyhow::Result<Option<DeadLetters>> {
        let Some(path) = &self.dead_letter else { return Ok(None) };
        if self.notes.is_some() {
            return check_appendable(path).map(|()| None);
        }
        let file = DeadLetters::append(path);
        file.map(Some).with_context(|| format!("cannot append dead letters to {}", path.display()))
    }

    fn encoder(&self, tail: &super::Flags) -> JsonEncoder {
        let mut encoder = JsonEncoder::new(match self.bytes {
            Bytes::Auto => ByteEncoding::Auto,
            Bytes::Base64 => ByteEncoding::Base64,
        });
        if tail.filter.strip_values {
            encoder = encoder.omit_values();
        }
        match self.format {
            Format::TemplateJson => encoder.template(&tail.source.instance, &tail.source.table),
            _ => encoder,
        }
    }
}
