//! From `Consumer`'s keywords to the library's builder. `_keywords.py` has checked their types.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use braidstream::columns::{self, Columns, read_mappings};
use braidstream::sinks::{Column, DeadLetters, Filter};
use braidstream::{Backfill, Builder, Consumer, OnLostPosition, OnStart, Timestamp};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;

use crate::errors::{ConfigError, exception};

#[pyclass(frozen, module = "braidstream._native")]
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) builder: Builder,
    pub(crate) store: String,
    pub(crate) filter: Filter,
    pub(crate) columns: Option<Arc<Columns>>,
    pub(crate) destination: String,
    pub(crate) reconfigure: bool,
}

/// Times are in microseconds. What is `None` keeps the library's default.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Keywords {
    project: String,
    instance: String,
    table: String,
    store: String,
    name: Option<String>,
    endpoint: Option<String>,
    app_profile: Option<String>,
    start_time: Option<i64>,
    end_time: Option<i64>,
    on_start: String,
    on_lost_position: String,
    destination: String,
    reconfigure: bool,
    families: Vec<String>,
    ignore_families: Vec<String>,
    qualifiers: Vec<String>,
    ignore_qualifiers: Vec<String>,
    skip_gc: bool,
    strip_values: bool,
    backfill: bool,
    backfill_rate: Option<NonZeroU32>,
    backfill_app_profile: Option<String>,
    rows: bool,
    dead_letter: Option<PathBuf>,
    columns: Option<Mappings>,
    row_key_type: String,
    on_bad_value: String,
    lease: Option<Duration>,
    checkpoint_every: Option<Duration>,
    heartbeat: Option<Duration>,
    stall_after: Option<Duration>,
    stop_timeout: Option<Duration>,
    buffer_bytes: Option<usize>,
    batch_bytes: Option<usize>,
}

#[derive(FromPyObject)]
enum Mappings {
    InFile(PyBackedBytes),
    Listed(Vec<String>),
}

#[pymethods]
impl Settings {
    #[new]
    #[pyo3(signature = (**keywords))]
    fn new(py: Python<'_>, keywords: Option<Bound<'_, PyDict>>) -> PyResult<Self> {
        let keywords: Keywords = keywords.unwrap_or_else(|| PyDict::new(py)).extract()?;
        let (filter, columns) = (keywords.filter()?, keywords.columns()?);
        let builder = keywords.whole_rows(keywords.builder()?)?;
        let (builder, columns) =
            (columns.iter().fold(builder, Builder::columns), columns.map(Arc::new));
        let Keywords { store, destination, reconfigure, .. } = keywords;
        Ok(Self { builder, store, filter, columns, destination, reconfigure })
    }
}

impl Keywords {
    fn builder(&self) -> PyResult<Builder> {
        let on_start = [
            ("resume-or-new", OnStart::ResumeOrNew),
            ("resume-or-fail", OnStart::ResumeOrFail),
            ("fail-if-exists", OnStart::FailIfExists),
        ];
        let on_lost = [("fail", OnLostPosition::Fail), ("rewind", OnLostPosition::Rewind)];
        let mut it = Consumer::builder(&self.project, &self.instance, &self.table)
            .on_start(choose("on_start", &self.on_start, &on_start)?)
            .on_lost_position(choose("on_lost_position", &self.on_lost_position, &on_lost)?);
        it = self.name.iter().fold(it, Builder::name);
        it = self.endpoint.iter().fold(it, Builder::endpoint);
        it = self.app_profile.iter().fold(it, Builder::app_profile);
        it = self.start_time.into_iter().map(Timestamp::from_micros).fold(it, Builder::start_time);
        it = self.end_time.into_iter().map(Timestamp::from_micros).fold(it, Builder::end_time);
        it = self.lease.into_iter().fold(it, Builder::lease);
        it = self.checkpoint_every.into_iter().fold(it, Builder::checkpoint_every);
        it = self.heartbeat.into_iter().fold(it, Builder::heartbeat);
        it = self.stall_after.into_iter().fold(it, Builder::stall_after);
        it = self.stop_timeout.into_iter().fold(it, Builder::stop_timeout);
        it = self.buffer_bytes.into_iter().fold(it, Builder::buffer_bytes);
        Ok(self.batch_bytes.into_iter().fold(it, Builder::batch_bytes))
    }

    fn whole_rows(&self, mut builder: Builder) -> PyResult<Builder> {
        if self.backfill {
            let mut it = Backfill::default();
            it = self.backfill_rate.into_iter().fold(it, Backfill::rows_per_second);
            it = self.backfill_app_profile.iter().fold(it, Backfill::app_profile);
            builder = builder.backfill(it);
        } else if self.backfill_rate.is_some() || self.backfill_app_profile.is_some() {
            let message = "backfill_rate and backfill_app_profile need backfill=True";
            return Err(ConfigError::new_err(message));
        }
        if let Some(path) = &self.dead_letter {
            let refused = |error| ConfigError::new_err(format!("cannot use dead_letter: {error}"));
            builder = builder.dead_letters(DeadLetters::append(path).map_err(refused)?);
        }
        Ok(builder.rows(self.rows))
    }

    fn columns(&self) -> PyResult<Option<Columns>> {
        let (keys, rules) =
            ([("string", false), ("binary", true)], [("fail", false), ("null", true)]);
        let is_binary = choose("row_key_type", &self.row_key_type, &keys)?;
        let is_lenient = choose("on_bad_value", &self.on_bad_value, &rules)?;
        let mappings = match &self.columns {
            None => return Ok(None),
            Some(Mappings::Listed(texts)) => texts.iter().map(|text| text.parse()).collect(),
            Some(Mappings::InFile(file)) => read_mappings(file),
        };
        if self.skip_gc || self.strip_values {
            let message = "columns hold whole rows; leave out skip_gc and strip_values";
            return Err(ConfigError::new_err(message));
        }
        // A row whose cells a filter has taken would look deleted.
        let filters = [
            ("families", &self.families),
            ("ignore_families", &self.ignore_families),
            ("qualifiers", &self.qualifiers),
            ("ignore_qualifiers", &self.ignore_qualifiers),
        ];
        if let Some((keyword, _)) = filters.iter().find(|(_, names)| !names.is_empty()) {
            let message = format!("columns already select the cells; leave out {keyword}");
            return Err(ConfigError::new_err(message));
        }
        let refused = |error: columns::Error| ConfigError::new_err(error.to_string());
        let columns = mappings.and_then(Columns::new).map_err(refused)?;
        Ok(Some(columns.binary_keys(is_binary).bad_values_as_null(is_lenient)))
    }

    fn filter(&self) -> PyResult<Filter> {
        let columns = |texts: &[String]| -> PyResult<Vec<Column>> {
            texts.iter().map(|text| text.parse::<Column>().map_err(exception)).collect()
        };
        let mut it = self.families.iter().fold(Filter::default(), Filter::family);
        it = self.ignore_families.iter().fold(it, Filter::ignore_family);
        it = columns(&self.qualifiers)?.into_iter().fold(it, Filter::column);
        it = columns(&self.ignore_qualifiers)?.into_iter().fold(it, Filter::ignore_column);
        it = if self.skip_gc { it.skip_gc() } else { it };
        Ok(if self.strip_values { it.strip_values() } else { it })
    }
}

/// The value that `word` names.
pub(crate) fn choose<T: Copy>(keyword: &str, word: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|(name, _)| *name == word).map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| name).collect();
        ConfigError::new_err(format!("{keyword} must be one of {names:?}, not {word:?}"))
    })
}
