//! `tail` up to the point where it would change something, for `braidstream doctor`.

use std::cell::OnceCell;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use braidstream::sinks::JsonEncoder;
use braidstream::status::Status;
use braidstream::{
    Batch, Builder, Consumer, Error, Failure, Probe, Sink, SinkError, Store, WorkerId,
};
use braidstream_doctor::{Finding, Verdict};
use braidstream_storage::Stamp;
use braidstream_storage::braidstream_core::rows::{Identity, RowKey};

use super::{Flags, StartRule, Tail};
use crate::consumer::DEFAULT_STORE;
use crate::{remedy, time};

const PATIENCE: Duration = Duration::from_secs(15);

/// What a `tail` that is only examined would have stored of itself, and what its sink has found.
#[derive(Debug, Default)]
pub(super) struct Notes(OnceCell<(Identity, Result<Probe, String>)>);

/// Stands for a sink that opening would change.
pub(super) struct Unopened {
    pub(super) destination: String,
    pub(super) found: String,
}

impl Unopened {
    pub(super) fn writable(place: &str, encoder: &JsonEncoder) -> Self {
        Self { destination: encoder.destination(place), found: format!("{place} can be written") }
    }
}

impl Sink for Unopened {
    async fn write(&mut self, _: Batch) -> Result<(), SinkError> {
        Err("this sink is only for a look".into())
    }

    async fn probe(&mut self) -> Result<Probe, SinkError> {
        Ok(Probe::Ready(self.found.clone()))
    }

    fn destination(&self) -> String {
        self.destination.clone()
    }
}

/// Fails as appending to `path` would, and leaves it as it is.
pub(super) fn check_appendable(path: &Path) -> anyhow::Result<()> {
    let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    let opened = match path.metadata() {
        // Opening a pipe would wait for its reader.
        Ok(found) if !found.is_file() && !found.is_dir() => return Ok(()),
        Ok(_) => std::fs::File::options().append(true).open(path),
        Err(_) => tempfile::tempfile_in(folder),
    };
    opened.map(drop).with_context(|| format!("cannot append to {}", path.display()))
}

impl Notes {
    pub(super) async fn take(
        &self,
        builder: Builder,
        (destination, exactly_once): (String, bool),
        probe: impl Future<Output = Result<Probe, SinkError>>,
    ) -> anyhow::Result<()> {
        let (_, identity) = builder.build(&Store::memory())?.examined(destination, exactly_once);
        let probe = in_time(async { probe.await.map_err(anyhow::Error::from_boxed) }).await;
        self.0.get_or_init(|| (identity, probe.map_err(|error| format!("{error:#}"))));
        Ok(())
    }
}

impl Flags {
    /// Fails only for flags that name no table.
    pub(crate) async fn examine(mut self) -> anyhow::Result<Vec<Finding>> {
        self.output.notes = Some(Notes::default());
        let consumer = self.builder().build(&Store::memory())?;
        let (client, _) = consumer.examined(String::new(), false);
        let tail =
            Tail { flags: &self, builder: self.builder(), stop: std::future::pending::<()>() };
        let (source, prepared, (store, opened)) = tokio::join!(
            braidstream_doctor::examine(client, &self.source.table),
            self.output.run(tail),
            self.examine_store(&consumer),
        );
        let noted = self.output.notes.as_ref().and_then(|notes| notes.0.get());
        let wanted = noted.map(|(identity, _)| identity);
        let stored = match store.verdict {
            Verdict::Failed => Finding::skipped("consumer", "it needs the store"),
            _ => self.examine_consumer(opened, &consumer, wanted, source.retention).await,
        };
        const CHECK: &str = "destination";
        let destination = match prepared.map(|()| noted.map(|(_, probe)| probe.clone())) {
            Ok(Some(Ok(Probe::Ready(found)))) => Finding::ok(CHECK, found),
            Ok(Some(Ok(Probe::Doubtful(found)))) => {
                Finding::warning(CHECK, found, "check --to, and that the destination is prepared")
            }
            Ok(Some(Err(cause))) => failed(CHECK, cause, "check --to, the login and its rights"),
            Ok(_) => Finding::skipped(CHECK, "it cannot be looked at"),
            Err(error) => failed(CHECK, format!("{error:#}"), "correct the flags of the output"),
        };
        Ok(source.findings.into_iter().chain([store, stored, destination]).collect())
    }

    async fn examine_store(&self, consumer: &Consumer) -> (Finding, Option<Store>) {
        const CHECK: &str = "store";
        let url = self.store.as_deref().unwrap_or(DEFAULT_STORE);
        if url == "memory" {
            let remedy = "give --store, unless this is only a look at the stream";
            return (Finding::warning(CHECK, "positions end with the process", remedy), None);
        }
        let opening = async {
            self.check_name(url)?;
            let store = match Store::open_existing(url).await {
                Err(error) if error.is_absence() && self.on_start != StartRule::ResumeOrFail => {
                    let path =
                        url.strip_prefix("sqlite:").map(|it| it.strip_prefix("//").unwrap_or(it));
                    path.map(Path::new).into_iter().try_for_each(check_appendable)?;
                    return Ok(None);
                }
                outcome => outcome?,
            };
            // No row fits, but the store first looks whether this user may write.
            store.adapter().delete(consumer.name(), &RowKey::Worker(WorkerId(0)), Stamp(0)).await?;
            Ok(Some(store))
        };
        match in_time(opening).await {
            Ok(Some(store)) => {
                (Finding::ok(CHECK, format!("{} takes writes", store.location())), Some(store))
            }
            Ok(None) if crate::store::is_shared(url) => {
                let found = "it is not prepared, so the first worker needs the right to create it";
                (
                    Finding::warning(
                        CHECK,
                        found,
                        "run `braidstream store init` with this --store",
                    ),
                    None,
                )
            }
            Ok(None) => (Finding::ok(CHECK, "the first worker will create it"), None),
            Err(error) => {
                (failed(CHECK, format!("{error:#}"), "check --store, and the way to it"), None)
            }
        }
    }

    async fn examine_consumer(
        &self,
        store: Option<Store>,
        consumer: &Consumer,
        wanted: Option<&Identity>,
        retention: Option<Duration>,
    ) -> Finding {
        const CHECK: &str = "consumer";
        let (name, now) = (consumer.name(), time::now());
        let is_retained = |time| retention.is_none_or(|retention| now.since(time) < retention);
        let reading = async {
            let Some(store) = store else { return Ok(None) };
            match Status::read(&store, name).await {
                Err(Error::NoSuchConsumer { .. }) => Ok(None),
                outcome => Ok(Some(outcome?)),
            }
        };
        let refusal = |failure: Failure| failed(CHECK, format!("{name:?} {failure}"), "");
        let status = match in_time(reading).await {
            Ok(Some(status)) => status,
            Ok(None) if self.on_start == StartRule::ResumeOrFail => {
                return refusal(Failure::DoesNotExist);
            }
            Ok(None) if !self.start_time.is_none_or(is_retained) => {
                return Finding::failed(
                    CHECK,
                    "the start time is past retention",
                    "give a later --start-time",
                );
            }
            Ok(None) => {
                return Finding::ok(CHECK, format!("{name:?} was not found, and would start anew"));
            }
            Err(error) => return failed(CHECK, format!("{error:#}"), "see `braidstream status`"),
        };
        let lag = time::span(now.since(status.watermark));
        let (source, destination) = (status.source.as_str(), status.destination.as_str());
        match wanted {
            _ if self.on_start == StartRule::FailIfExists => refusal(Failure::AlreadyExists),
            Some(wanted) if *wanted.source != *source => refusal(Failure::OtherSource {
                stored: source.into(),
                asked: wanted.source.clone(),
            }),
            Some(wanted)
                if ![&wanted.destination, Identity::UNCLAIMED].contains(&destination)
                    && !self.reconfigure =>
            {
                let (stored, asked) = (destination.into(), wanted.destination.clone());
                refusal(Failure::OtherDestination { stored, asked })
            }
            _ if !is_retained(status.watermark) => {
                let remedy = "changes are lost; copy the table again, and run `braidstream rewind --to-time TIME`";
                Finding::failed(
                    CHECK,
                    format!("{name:?} is {lag} behind, which is past retention"),
                    remedy,
                )
            }
            _ => Finding::ok(
                CHECK,
                format!("{name:?} is {lag} behind, with {} workers", status.workers.len()),
            ),
        }
    }
}

fn failed(check: &'static str, cause: String, otherwise: &'static str) -> Finding {
    let remedy = remedy::of(&cause).unwrap_or_else(|| otherwise.to_owned());
    Finding::failed(check, cause, remedy)
}

async fn in_time<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::time::timeout(PATIENCE, work).await.ok().context("it does not answer")?
}
