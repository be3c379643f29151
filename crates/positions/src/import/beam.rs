//! The positions of a stopped Beam pipeline.

use std::time::Duration;

use braidstream_core::rows::Seed;
use braidstream_core::{Cursor, OnLostPosition, Position};
use braidstream_storage::beam::{Pipeline, Reading, Saved};
use tokio::time::Instant;

use super::tiling::{self, Candidate, Tiling};
use super::{Error, Positions, REWIND_MARGIN};
use crate::KeyRange;

/// A running pipeline stores its low watermark about every ten seconds.
const QUIET_FOR: Duration = Duration::from_secs(30);
const WATCH_EVERY: Duration = Duration::from_secs(2);

/// Reads the positions of a stopped Beam pipeline, and never writes to its table.
///
/// ```no_run
/// # mod braidstream { pub use {braidstream_positions::*, braidstream_storage::Store}; }
/// use braidstream::Store;
/// use braidstream::import::BeamImport;
///
/// # #[tokio::main] async fn main() -> Result<(), braidstream::import::Error> {
/// let metadata = "bigtable://shop/main/__change_stream_md_table";
/// let found = BeamImport::new(metadata, "orders-job")?.read("shop", "main", "orders").await?;
/// found.positions.start(&Store::open("sqlite:braidstream.db").await?, "orders").await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use]
pub struct BeamImport {
    pipeline: Pipeline,
    quiet_for: Duration,
    on_lost_position: OnLostPosition,
}

/// What an import found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// A position for every key.
    pub positions: Positions,
    /// Those of its ranges for which Beam had none, in key order.
    pub rewound: Vec<KeyRange>,
}

impl BeamImport {
    /// The pipeline with the change stream name `name`, whose metadata table is at
    /// `bigtable://PROJECT/INSTANCE/TABLE[?endpoint=URL&app_profile=ID]`. It needs a tokio runtime.
    pub fn new(url: &str, name: &str) -> Result<Self, Error> {
        let pipeline = Pipeline::at(url, name)?;
        Ok(Self { pipeline, quiet_for: QUIET_FOR, on_lost_position: OnLostPosition::Fail })
    }

    /// For how long the rows must stand still for the pipeline to count as stopped. 30 seconds
    /// unless set.
    pub fn quiet_for(self, quiet_for: Duration) -> Self {
        Self { quiet_for, ..self }
    }

    /// What to do about keys that no whole token covers. The import fails unless this is set.
    pub fn on_lost_position(self, on_lost_position: OnLostPosition) -> Self {
        Self { on_lost_position, ..self }
    }

    /// Watches the rows, and then chooses among their tokens.
    ///
    /// The ids name the table that the pipeline streamed, which Beam does not record.
    pub async fn read(
        &self,
        project: &str,
        instance: &str,
        table: &str,
    ) -> Result<Imported, Error> {
        for id in [project, instance, table] {
            if id.is_empty() || id.contains(|c: char| c == '/' || c.is_control()) {
                return Err(Error::Invalid(format!("{id:?} is no id; give it without slashes")));
            }
        }
        let reading = self.pipeline.read().await?;
        let oldest = reading.positions.iter().map(|saved| saved.position.watermark).min();
        let Some(low_watermark) = reading.watermark.or(oldest) else {
            let (table, name) = (self.pipeline.location().into(), self.pipeline.name().into());
            return Err(Error::NoPipeline { table, name });
        };
        self.watch(&reading).await?;

        let candidates: Vec<_> = reading.positions.into_iter().map(candidate).collect();
        let Tiling { mut seeds, lost } = tiling::choose(&candidates);
        if !lost.is_empty() && self.on_lost_position != OnLostPosition::Rewind {
            return Err(Error::LostPosition { ranges: lost });
        }
        let position = Position::at(low_watermark.saturating_sub(REWIND_MARGIN));
        seeds.extend(lost.iter().map(|it| Seed { range: it.clone(), position: position.clone() }));
        seeds.sort();
        let source = format!("projects/{project}/instances/{instance}/tables/{table}").into();
        Ok(Imported { positions: Positions { source, seeds, lead: 0 }, rewound: lost })
    }

    async fn watch(&self, first: &Reading) -> Result<(), Error> {
        let (name, span) = (self.pipeline.name(), self.quiet_for);
        tracing::info!("watching the rows of {name:?} for {span:?}, to see that Beam has stopped");
        let began = Instant::now();
        loop {
            tokio::time::sleep(span.saturating_sub(began.elapsed()).min(WATCH_EVERY)).await;
            let is_last = began.elapsed() >= span;
            if self.pipeline.read().await? != *first {
                return Err(Error::StillRunning { name: name.to_owned() });
            } else if is_last {
                return Ok(());
            }
        }
    }
}

/// A token beats a time, since Beam's own repairs start from times that can skip changes. After
/// that the later watermark wins, since it repeats less.
fn candidate(Saved { range, position, origin, .. }: Saved) -> Candidate {
    let is_token = matches!(position.cursor, Cursor::Tokens(_));
    let score = [is_token.into(), position.watermark.as_nanos().into(), origin as i128];
    Candidate { seed: Seed { range, position }, score }
}
