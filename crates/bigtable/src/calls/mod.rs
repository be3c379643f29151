//! Single calls to a server, and the listings and streams that are made of as many as it takes.
//!
//! Everything above [`Calls`] is the same for the gRPC client and for a simulated server.

mod resuming;

use std::sync::Arc;
use std::task::{Context, Poll};

pub use tonic::Code;

pub use self::resuming::Resuming;
use crate::retry::Retries;
pub use crate::retry::{Failure, History};
use crate::{Error, ErrorKind, KeyRange, Record, Request};

/// A way to call the server. It tries nothing twice.
pub trait Calls: Clone + Send + Sync + 'static {
    /// An open `ReadChangeStream` call.
    type Call: Call;

    /// The full name of the table with this id.
    fn name_of(&self, table: &str) -> Result<String, Error>;

    /// What its clones have in common.
    fn history(&self) -> &History;

    /// Asks for the partitions, and gives them as they came.
    fn list(&self, table_name: &str)
    -> impl Future<Output = Result<Vec<KeyRange>, Failure>> + Send;

    /// Starts to read.
    fn open(
        &self,
        table_name: Arc<str>,
        request: Request,
    ) -> impl Future<Output = Result<Self::Call, Failure>> + Send;
}

/// An open `ReadChangeStream` call.
pub trait Call: Send + 'static {
    /// The next record, or `None` if the call has ended with OK after a whole one.
    fn poll_record(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Record>, Failure>>;
}

/// Asks for the partitions of `table` until they hold every key exactly once, and sorts them.
pub async fn partitions(calls: &impl Calls, table: &str) -> Result<Vec<KeyRange>, Error> {
    let (table_name, mut retries) = (calls.name_of(table)?, Retries::default());
    loop {
        let failure = match calls.list(&table_name).await {
            Ok(mut partitions) if KeyRange::ALL.is_tiled_by(&partitions) => {
                calls.history().note_answer();
                partitions.sort();
                return Ok(partitions);
            }
            // Partitions may have moved while they were listed.
            Ok(_) => Failure::Doubtful(
                ErrorKind::Protocol,
                "the partitions overlap or leave a gap".into(),
            ),
            Err(failure) => failure,
        };
        tokio::time::sleep(retries.after(failure, &table_name, calls.history())?).await;
    }
}
