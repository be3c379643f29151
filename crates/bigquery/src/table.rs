//! Finding the table, or making it, once for all lanes.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::layout::Layout;
use crate::name::Name;
use crate::rest::Rest;
use crate::trouble::Trouble;
use crate::{Error, Options};

pub(crate) const RIGHT_TO_WRITE: &str = "bigquery.tables.updateData";
const RECENT: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) name: Name,
    pub(crate) options: Options,
    /// Once any lane has written rows, a refused login counts as an outage.
    pub(crate) has_taken_rows: AtomicBool,
    rest: Rest,
    known: Mutex<Option<Known>>,
}

#[derive(Debug)]
struct Known {
    layout: Arc<Layout>,
    since: Instant,
}

impl Table {
    pub(crate) fn new(url: &str, options: Options) -> Result<Self, Error> {
        let name = Name::parse(url)?;
        options.check()?;
        let rest = Rest::new(&options.endpoint, options.timeout)?;
        Ok(Self { name, options, has_taken_rows: false.into(), rest, known: Mutex::default() })
    }

    /// Creates the table if it is missing.
    pub(crate) async fn layout(&self) -> Result<Arc<Layout>, Trouble> {
        self.layout_unless(|_| false).await
    }

    /// The layout as it is now, since `old` may be that of a table which has been dropped or altered.
    pub(crate) async fn layout_after(&self, old: &Arc<Layout>) -> Result<Arc<Layout>, Trouble> {
        self.layout_unless(|known| Arc::ptr_eq(&known.layout, old)).await
    }

    /// The layout as it was a few seconds ago at most.
    pub(crate) async fn recent_layout(&self) -> Result<Arc<Layout>, Trouble> {
        self.layout_unless(|known| known.since.elapsed() > RECENT).await
    }

    async fn layout_unless(
        &self,
        is_stale: impl FnOnce(&mut Known) -> bool,
    ) -> Result<Arc<Layout>, Trouble> {
        let mut known = self.known.lock().await;
        let stale = known.take_if(is_stale);
        if let Some(known) = &*known {
            return Ok(known.layout.clone());
        }
        let layout = match self.read().await? {
            Some(layout) => layout,
            None => self.create().await?,
        };
        let is_news = stale.is_none_or(|stale| *stale.layout != layout);
        if let Some(departures) = self.departures(&layout).filter(|_| is_news) {
            tracing::warn!("{departures}");
        }
        Ok(known.insert(Known { layout: Arc::new(layout), since: Instant::now() }).layout.clone())
    }

    /// Only this API tells a missing table from a missing right. The Write API denies both.
    pub(crate) async fn read(&self) -> Result<Option<Layout>, Trouble> {
        let failure = format!("cannot read the schema of {}", self.name);
        let answer = self.rest.call(&self.name.table_path(), None, &failure).await?;
        match answer.status {
            200 => self.understand(&answer.body).map(Some),
            404 => Ok(None),
            _ => Err(answer.refusal(&failure, "bigquery.tables.get on the table's dataset")),
        }
    }

    /// Says so if the table is not as a new one was asked to be.
    pub(crate) fn departures(&self, layout: &Layout) -> Option<String> {
        let columns = layout.departures_from(&self.options.new_table).join(", ");
        (!columns.is_empty()).then(|| {
            format!("{} exists, so it is written as it is, and not as asked: {columns}", self.name)
        })
    }

    /// Fails if the table could not be created for want of its dataset.
    pub(crate) async fn check_dataset(&self) -> Result<(), Trouble> {
        let failure = format!("cannot find the dataset of {}", self.name);
        let answer = self.rest.call(&self.name.dataset_path(), None, &failure).await?;
        if answer.status == 404 { Err(self.no_dataset()) } else { Ok(()) }
    }

    /// `None` if the server does not say.
    pub(crate) async fn may_write(&self) -> Result<Option<bool>, Trouble> {
        let failure = format!("cannot ask for the rights on {}", self.name);
        let path = format!("{}:testIamPermissions", self.name.table_path());
        let question = json!({ "permissions": [RIGHT_TO_WRITE] });
        let answer = self.rest.call(&path, Some(question), &failure).await?;
        Ok((answer.status == 200).then(|| answer.body["permissions"][0] == RIGHT_TO_WRITE))
    }

    async fn create(&self) -> Result<Layout, Trouble> {
        let failure = format!("cannot create {}", self.name);
        let path = format!("{}/tables", self.name.dataset_path());
        let resource = self.options.new_table.resource(&self.name);
        let answer = self.rest.call(&path, Some(resource), &failure).await?;
        match answer.status {
            200 => {
                tracing::info!("created the table {}", self.name);
                self.understand(&answer.body)
            }
            404 => Err(self.no_dataset()),
            // Another worker came first, perhaps with other columns.
            409 => {
                self.read().await?.ok_or_else(|| Trouble::Passing(format!("{failure}: {answer}")))
            }
            _ => Err(answer.refusal(&failure, "bigquery.tables.create on the dataset")),
        }
    }

    fn understand(&self, resource: &Value) -> Result<Layout, Trouble> {
        Layout::of(resource).map_err(|cause| Trouble::refusal(format!("{} {cause}", self.name)))
    }

    fn no_dataset(&self) -> Trouble {
        let Name { project, dataset, .. } = &self.name;
        Trouble::refusal(format!(
            "cannot create {}: the project {project} has no dataset {dataset}; check both names, or \
             create the dataset",
            self.name
        ))
    }
}
