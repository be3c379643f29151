//! The emulator, on a thread of the test's own process.

use std::any::Any;
use std::time::Duration;

use braidstream::KeyRange;
use braidstream_emulator::{Churn, Config, Fault, Refusal};
use pyo3::prelude::*;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tracing::Dispatch;

use crate::background::{self, Unforked};
use crate::changes::{bytes_from, mutation_from};
use crate::errors::{ConfigError, UsageError};
use crate::settings::choose;
use crate::status::key_range;
use crate::watched::Watched;

#[pyclass(module = "braidstream._native")]
#[derive(Debug)]
pub(crate) struct Emulator(Option<Unforked<Serving>>);

#[derive(Debug)]
struct Serving {
    server: braidstream_emulator::Emulator,
    runtime: Handle,
    /// The thread ends when this is dropped.
    _alive: oneshot::Sender<()>,
}

#[pymethods]
impl Emulator {
    #[new]
    fn start(py: Python<'_>, upstream: Option<String>) -> PyResult<Self> {
        let mut config = Config::default();
        config.upstream = upstream;
        let ((_alive, dropped), outcome) = (oneshot::channel(), Watched::new(None));
        let started = outcome.clone();
        let runtime = background::spawn("emulator", Dispatch::none(), async move {
            let server = braidstream_emulator::Emulator::start_with(config).await;
            started.update(|it| *it = Some(server));
            let _ = dropped.await;
        })?;
        loop {
            outcome.wait(py, Option::is_some);
            if let Some(server) = outcome.with(Option::take) {
                let server = server.map_err(|error| ConfigError::new_err(error.to_string()))?;
                return Ok(Self(Some(Unforked::new(Serving { server, runtime, _alive }))));
            }
            py.check_signals()?;
        }
    }

    fn address(&self) -> PyResult<String> {
        Ok(self.serving()?.server.address().to_string())
    }

    fn table(&self, name: &str) -> PyResult<Table> {
        let Serving { server, runtime, .. } = self.serving()?;
        let table = server.table(name);
        table.keep_rows();
        Ok(Table(Unforked::new((table, runtime.clone()))))
    }

    fn close(&mut self) {
        self.0 = None;
    }
}

impl Emulator {
    fn serving(&self) -> PyResult<&Serving> {
        self.0.as_ref().ok_or_else(|| UsageError::new_err("the emulator is closed"))?.get()
    }
}

#[pyclass(frozen, module = "braidstream._native")]
#[derive(Debug)]
pub(crate) struct Table(Unforked<(braidstream_emulator::Table, Handle)>);

#[pymethods]
impl Table {
    fn write(&self, row_key: &Bound<'_, PyAny>, mutations: Vec<Bound<'_, PyAny>>) -> PyResult<i64> {
        let table = self.table()?;
        // Bigtable stamps cells in whole milliseconds.
        let now = table.now().as_micros() / 1_000 * 1_000;
        let mutations = mutations.iter().map(|it| mutation_from(it, now));
        Ok(table.write(bytes_from(row_key)?, mutations.collect::<PyResult<_>>()?).as_micros())
    }

    fn now_micros(&self) -> PyResult<i64> {
        Ok(self.table()?.now().as_micros())
    }

    fn split(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        Ok(self.table()?.split(bytes_from(key)?))
    }

    fn merge(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        Ok(self.table()?.merge(bytes_from(key)?))
    }

    fn partitions<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.table()?.partitions().iter().map(|range| key_range(py, range)).collect()
    }

    fn expire(&self) -> PyResult<()> {
        self.table().map(braidstream_emulator::Table::expire)
    }

    fn churn(&self, every: Duration, seed: u64) -> PyResult<Guard> {
        let (table, runtime) = self.0.get()?;
        let _entered = runtime.enter();
        Ok(Guard::new(table.churn(Churn::new(every, seed))))
    }

    fn refuse(&self, status: &str) -> PyResult<Guard> {
        let refusals = [
            ("unavailable", Refusal::Unavailable),
            ("permission-denied", Refusal::PermissionDenied),
        ];
        let fault = Fault::Refuse(KeyRange::ALL, choose("status", status, &refusals)?);
        Ok(Guard::new(self.table()?.inject(fault)))
    }
}

impl Table {
    fn table(&self) -> PyResult<&braidstream_emulator::Table> {
        Ok(&self.0.get()?.0)
    }
}

/// Keeps churn or a fault going until it is closed.
#[pyclass(module = "braidstream._native")]
#[derive(Debug)]
pub(crate) struct Guard(Option<Unforked<Box<dyn Any + Send + Sync>>>);

impl Guard {
    fn new(guard: impl Any + Send + Sync) -> Self {
        Self(Some(Unforked::new(Box::new(guard))))
    }
}

#[pymethods]
impl Guard {
    fn close(&mut self) {
        self.0 = None;
    }
}
