//! The sink that offers each batch to Python, and waits for its answer.

use std::sync::Arc;

use braidstream::columns::Columns;
use braidstream::ports::Abandoned;
use braidstream::{Batch, Sink, SinkError, Store, Timestamp};
use pyo3::PyErr;
use tokio::sync::oneshot;

use crate::typed::Rows;
use crate::watched::Watched;

/// All that a consumer's thread and Python share.
#[derive(Debug, Default)]
pub(crate) struct Shared {
    /// The store and the consumer's name, once it has joined.
    pub(crate) joined: Option<(Store, String)>,
    /// It stays until it is acknowledged, so a loop that was left finds it again.
    pub(crate) offer: Option<Offer>,
    pub(crate) watermark: Option<Timestamp>,
    pub(crate) is_closed: bool,
    pub(crate) has_ended: bool,
    /// Why it ended, until Python has heard.
    pub(crate) error: Option<PyErr>,
}

#[derive(Debug)]
pub(crate) struct Offer {
    contents: Arc<Contents>,
    answer: oneshot::Sender<Result<(), SinkError>>,
}

#[derive(Debug)]
pub(crate) struct Contents {
    pub(crate) batch: Batch,
    /// The same in typed columns, if the consumer has any.
    pub(crate) rows: Option<Rows>,
}

impl Shared {
    /// The batch on offer. One whose lease has lapsed is given back, since another worker may have
    /// delivered newer changes of its keys.
    pub(crate) fn batch(&mut self) -> Option<Arc<Contents>> {
        let contents = self.offer.as_ref()?.contents.clone();
        let Err(lapsed) = contents.batch.lease().check() else { return Some(contents) };
        self.answer(&contents, Err(lapsed.into()));
        None
    }

    /// Does nothing unless `contents` are those on offer.
    pub(crate) fn answer(&mut self, contents: &Arc<Contents>, answer: Result<(), SinkError>) {
        if let Some(offer) = self.offer.take_if(|offer| Arc::ptr_eq(&offer.contents, contents)) {
            // A worker that has failed no longer listens, and the next run repeats the batch.
            let _ = offer.answer.send(answer);
        }
    }
}

#[derive(Debug)]
pub(crate) struct Handoff {
    pub(crate) shared: Watched<Shared>,
    pub(crate) destination: String,
    pub(crate) columns: Option<Arc<Columns>>,
}

impl Sink for Handoff {
    async fn write(&mut self, batch: Batch) -> Result<(), SinkError> {
        let (answer, answered) = oneshot::channel();
        let rows = self.columns.clone().map(|columns| Rows::new(columns, &batch)).transpose()?;
        let offer = Offer { contents: Arc::new(Contents { batch, rows }), answer };
        self.shared.update(|it| it.offer = (!it.is_closed && !it.has_ended).then_some(offer));
        answered.await.map_err(|_| Abandoned)?
    }

    async fn watermark(&mut self, watermark: Timestamp) -> Result<(), SinkError> {
        self.shared.with(|shared| shared.watermark = Some(watermark));
        Ok(())
    }

    fn destination(&self) -> String {
        self.destination.clone()
    }
}
