//! One running consumer. Each call returns within a moment, so Python decides how to wait.

use std::time::Duration;

use braidstream::status::Status;
use braidstream::{Error, Readiness, Store};
use pyo3::prelude::*;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::background::{self, Unforked};
use crate::batch::Batch;
use crate::errors::{self, UsageError, exception};
use crate::handoff::{Handoff, Shared};
use crate::logs::Logs;
use crate::settings::Settings;
use crate::status;
use crate::watched::Watched;

#[pyclass(frozen, module = "braidstream._native")]
#[derive(Debug)]
pub(crate) struct Worker(Unforked<Running>);

#[derive(Debug)]
struct Running {
    shared: Watched<Shared>,
    logs: Logs,
    runtime: Handle,
    closing: watch::Sender<bool>,
}

#[pymethods]
impl Worker {
    #[new]
    fn start(settings: &Settings) -> PyResult<Self> {
        let (shared, logs) = (Watched::default(), Logs::default());
        let (closing, closed) = watch::channel(false);
        let work = supervise(settings.clone(), shared.clone(), logs.clone(), closed);
        let runtime = background::spawn("braidstream", logs.clone().into(), work)?;
        Ok(Self(Unforked::new(Running { shared, logs, runtime, closing })))
    }

    fn logs(&self) -> PyResult<Logs> {
        Ok(self.0.get()?.logs.clone())
    }

    fn wait_to_join(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.0.get()?.shared.wait(py, |it| it.joined.is_some() || it.has_ended))
    }

    fn wait_for_batch(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.0.get()?.shared.wait(py, |it| it.offer.is_some() || it.has_ended))
    }

    fn wait_to_end(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.0.get()?.shared.wait(py, |it| it.has_ended))
    }

    /// The batch that is not yet acknowledged, if there is one.
    fn batch(&self) -> PyResult<Option<Batch>> {
        let shared = &self.0.get()?.shared;
        Ok(shared.with(Shared::batch).map(|batch| Batch::new(batch, shared.clone())))
    }

    fn has_ended(&self) -> PyResult<bool> {
        Ok(self.0.get()?.shared.with(|it| it.has_ended))
    }

    /// Why the run failed. It is given only once.
    fn take_error(&self) -> PyResult<Option<PyErr>> {
        Ok(self.0.get()?.shared.with(|it| it.error.take()))
    }

    fn watermark_micros(&self) -> PyResult<Option<i64>> {
        Ok(self.0.get()?.shared.with(|it| it.watermark).map(|it| it.as_micros()))
    }

    fn status<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let Running { shared, runtime, .. } = self.0.get()?;
        let closed = || UsageError::new_err("the consumer is closed");
        let (store, name) = shared.with(|it| it.joined.clone()).ok_or_else(closed)?;
        let answer = Watched::new(None);
        let answered = answer.clone();
        runtime.spawn(async move {
            let status = Status::read(&store, &name).await;
            answered.update(|it| *it = Some(status));
        });
        while !answer.wait(py, Option::is_some) && !shared.with(|it| it.is_closed) {
            py.check_signals()?;
        }
        status::to_python(py, answer.with(Option::take).ok_or_else(closed)?.map_err(exception)?)
    }

    /// Begins to store the positions and to release the partitions.
    fn close(&self) -> PyResult<()> {
        self.0.get().map(Running::close)
    }
}

impl Running {
    fn close(&self) {
        self.shared.update(|it| (it.is_closed, it.offer) = (true, None));
        self.closing.send_replace(true);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.close();
    }
}

/// Tells Python how the run ended, even by a panic, and then stays to answer `status`.
async fn supervise(
    settings: Settings,
    shared: Watched<Shared>,
    logs: Logs,
    closed: watch::Receiver<bool>,
) {
    let error = match tokio::spawn(run(settings, shared.clone(), closed.clone())).await {
        Ok(Ok(())) => None,
        Ok(Err(error)) => Some(exception(error)),
        Err(panic) => Some(errors::Error::new_err(format!("a bug in braidstream: {panic}"))),
    };
    shared.update(|it| (it.has_ended, it.error, it.offer) = (true, error, None));
    logs.end();
    until(closed).await;
    shared.with(|it| it.joined = None);
}

async fn run(
    settings: Settings,
    shared: Watched<Shared>,
    closed: watch::Receiver<bool>,
) -> Result<(), Error> {
    let Settings { builder, store, filter, columns, destination, reconfigure } = settings;
    let sink = filter.wrap(Handoff { shared: shared.clone(), destination, columns });
    let open = async {
        let store = Store::open(&store).await?;
        let consumer = builder.build(&store)?;
        if reconfigure {
            consumer.reconfigure(&sink).await?;
        }
        Ok::<_, Error>((store, consumer))
    };
    let (store, consumer) = tokio::select! {
        opened = open => opened?,
        () = until(closed.clone()) => return Ok(()),
    };

    let (readiness, name) = (consumer.readiness(), consumer.name().to_owned());
    let mut running = std::pin::pin!(consumer.run_until(sink, until(closed)));
    let ended = tokio::select! {
        ending = &mut running => Some(ending?),
        () = until_ready(readiness) => None,
    };
    shared.update(|it| it.joined = Some((store, name)));
    if ended.is_none() {
        running.await?;
    }
    Ok(())
}

async fn until(mut closed: watch::Receiver<bool>) {
    // The sender sets it before it goes.
    let _ = closed.wait_for(|is_closed| *is_closed).await;
}

async fn until_ready(readiness: Readiness) {
    while !readiness.is_ready() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
