//! The `_SUCCESS` of each hour that the watermark has passed.
//!
//! A note beside the folders names the first hour that may lack its marker. It is written after the
//! markers before it, so whichever worker wrote it last, it is true. Looking for the markers
//! themselves would bring back those of hours that a reader has taken away.

use braidstream::{Lease, SinkError};
use serde_json::{Value, json};

use crate::hour::Hour;
use crate::place::Place;
use crate::{Error, VERSION};

pub(crate) const NOTE: &str = "_next_marker";
const MARKER: &str = "_SUCCESS";
/// A change stream is kept for a week at most, so no consumer has read all of a longer stretch.
const MOST_HOURS: i64 = 8 * 24;

#[derive(Debug, Default)]
pub(crate) struct Markers {
    /// The first hour that may lack its marker, once the note has been read.
    next: Option<Hour>,
    has_watermark: bool,
}

impl Markers {
    /// Sees to it that the hour of a file that comes before the first watermark gets a marker.
    pub(crate) async fn expect_file(
        &mut self,
        place: &Place,
        hour: Hour,
        lease: &Lease,
    ) -> Result<(), SinkError> {
        if !self.has_watermark {
            self.begin_by(place, hour, lease).await?;
        }
        Ok(())
    }

    /// Marks the hours before `current`, in order.
    pub(crate) async fn pass(&mut self, place: &Place, current: Hour) -> Result<(), SinkError> {
        // A watermark stays true whatever becomes of the worker that heard it.
        let lease = &Lease::default();
        let mut next = match self.next {
            Some(next) if self.has_watermark => next,
            _ => self.begin_by(place, current, lease).await?,
        };
        self.has_watermark = true;

        let earliest = current.plus(-MOST_HOURS);
        if next < earliest {
            tracing::warn!(
                "the hours from {next} until {earliest} get no markers in {place}: they are further \
                 behind the watermark than a change stream is kept"
            );
            next = earliest;
        }
        let mut is_news = false;
        while next < current {
            is_news |= place.touch(&format!("{}/{MARKER}", next.folder()), lease).await?;
            next = next.plus(1);
        }
        // Cloud Storage takes one write of a name in a second, so not every worker should try.
        if is_news {
            note(place, next, lease).await?;
        }
        self.next = Some(next);
        Ok(())
    }

    /// Goes on from the note, or from `hour` if that is earlier, as it is after a rewind.
    async fn begin_by(
        &mut self,
        place: &Place,
        hour: Hour,
        lease: &Lease,
    ) -> Result<Hour, SinkError> {
        if self.next.is_none() {
            place.prepare().await;
            self.next = place.get(NOTE, lease).await?.map(|it| read(place, &it)).transpose()?;
        }
        if let Some(next) = self.next.filter(|next| *next <= hour) {
            return Ok(next);
        }
        note(place, hour, lease).await?;
        Ok(*self.next.insert(hour))
    }
}

async fn note(place: &Place, next: Hour, lease: &Lease) -> Result<(), SinkError> {
    let note = json!({ "version": VERSION, "hour": next.to_string() });
    place.put(NOTE, format!("{note}\n").into(), lease).await
}

pub(crate) fn read(place: &Place, note: &[u8]) -> Result<Hour, Error> {
    let note: Value = serde_json::from_slice(note).unwrap_or_default();
    let reason = match (note["version"].as_u64(), note["hour"].as_str().and_then(Hour::parse)) {
        (Some(VERSION), Some(hour)) => return Ok(hour),
        (Some(version), _) if version > VERSION => {
            format!("it has version {version}, and this release knows {VERSION}; upgrade")
        }
        _ => "it is damaged; remove it, and markers go on from the watermark".to_owned(),
    };
    Err(Error::Unreadable { url: format!("{place}/{NOTE}"), reason })
}
