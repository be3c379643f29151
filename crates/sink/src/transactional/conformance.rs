//! The checks that a [`Transactional`] sink must pass.

use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{sleep, timeout};

use super::{Receipt, Setback, Transactional};
use crate::{Batch, Bytes, Change, Generation, KeyRange, Partition, Timestamp, WorkerId};

/// A fence may take this long, although its worker is paused in the middle of a transaction.
const LONGEST_FENCE: Duration = Duration::from_secs(20);
/// A commit is paused after this many steps, at most.
const MOST_STEPS: usize = 12;

/// A rule that a sink has broken.
#[derive(Debug, thiserror::Error)]
#[error("{rule}: {found}")]
#[non_exhaustive]
pub struct Breach {
    /// The rule.
    pub rule: &'static str,
    /// What happened instead.
    pub found: String,
}

/// Tries a sink on a real destination, which it writes a few dozen changes to.
///
/// `open` gives a new sink for that destination, as another process would have. `committed` gives
/// the row key of every change that a reader of the destination sees.
pub async fn check<T: Transactional>(
    open: impl Fn() -> T,
    committed: impl AsyncFn() -> Vec<Bytes>,
) -> Result<(), Breach> {
    let suite = Suite { other: open(), committed };
    suite.receipts_are_kept_and_forgotten(&open()).await?;
    suite.a_fence_is_final(&open()).await?;
    for steps in 1..=MOST_STEPS {
        suite.a_paused_commit_is_decided_by_the_fence(&open(), steps).await?;
    }
    Ok(())
}

struct Suite<T, Read> {
    other: T,
    committed: Read,
}

impl<T: Transactional, Read: AsyncFn() -> Vec<Bytes>> Suite<T, Read> {
    async fn receipts_are_kept_and_forgotten(&self, sink: &T) -> Result<(), Breach> {
        let (worker, neighbour) = (register(sink).await?, register(&self.other).await?);
        let every_byte = Receipt { slot: 1, bytes: (0..=255).cycle().take(10_000).collect() };
        let first = vec![receipt(0, 1), every_byte.clone()];
        succeeds(sink.commit(worker, batch(worker), first).await)?;
        succeeds(sink.commit(worker, batch(worker), vec![receipt(0, 2)]).await)?;
        succeeds(self.other.commit(neighbour, batch(neighbour), vec![receipt(0, 9)]).await)?;
        expect("a commit can be read", self.changes_of(worker).await, 4)?;

        let latest = vec![receipt(0, 2), every_byte];
        expect("a fence gives the latest receipts", self.fence(worker).await?, latest.clone())?;
        expect("a fence can be repeated", self.fence(worker).await?, latest)?;
        succeeds(self.other.forget(worker, 2).await)?;
        expect("forgotten receipts are gone", self.fence(worker).await?, Vec::new())?;
        expect("an unknown worker has no receipts", self.fence(fresh_id()).await?, Vec::new())?;
        succeeds(self.other.commit(neighbour, batch(neighbour), vec![receipt(1, 9)]).await)?;
        let own = vec![receipt(0, 9), receipt(1, 9)];
        expect("a worker can fence itself", self.fence(neighbour).await?, own)
    }

    async fn a_fence_is_final(&self, sink: &T) -> Result<(), Breach> {
        for is_forgotten in [false, true] {
            let worker = register(sink).await?;
            self.fence(worker).await?;
            if is_forgotten {
                succeeds(self.other.forget(worker, 0).await)?;
            }
            let refusal = sink.commit(worker, batch(worker), vec![receipt(0, 1)]).await;
            let is_passing = matches!(refusal, Err(Setback::Passing(_)));
            let left = (self.changes_of(worker).await, self.fence(worker).await?);
            expect("a fenced worker commits nothing", left, (0, Vec::new()))?;
            expect("a fenced worker's commit is a passing setback", is_passing, true)?;
        }
        Ok(())
    }

    /// A future that is not polled stands for a process that is paused.
    async fn a_paused_commit_is_decided_by_the_fence(
        &self,
        sink: &T,
        steps: usize,
    ) -> Result<(), Breach> {
        let worker = register(sink).await?;
        let mut commit = pin!(sink.commit(worker, batch(worker), vec![receipt(0, 1)]).fuse());
        let mut has_ended = false;
        for _ in 0..steps {
            has_ended |= futures::poll!(&mut commit).is_ready();
            sleep(Duration::from_millis(10)).await;
        }
        let promised = 2 * self.fence(worker).await?.len();
        expect("changes and receipts commit together", self.changes_of(worker).await, promised)?;
        if !has_ended {
            let _ = timeout(LONGEST_FENCE, commit).await;
        }
        expect("nothing commits after a fence", self.changes_of(worker).await, promised)
    }

    async fn fence(&self, worker: WorkerId) -> Result<Vec<Receipt>, Breach> {
        let patiently = async {
            loop {
                match self.other.fence(worker).await {
                    Err(Setback::Passing(_)) => sleep(Duration::from_millis(100)).await,
                    outcome => return succeeds(outcome),
                }
            }
        };
        let mut receipts = timeout(LONGEST_FENCE, patiently).await.map_err(|_| Breach {
            rule: "a fence does not wait for its worker",
            found: format!("it has not succeeded in {LONGEST_FENCE:?}"),
        })??;
        receipts.sort();
        Ok(receipts)
    }

    async fn changes_of(&self, worker: WorkerId) -> usize {
        (self.committed)().await.iter().filter(|key| **key == worker.to_string()).count()
    }
}

fn fresh_id() -> WorkerId {
    WorkerId(fastrand::u64(..))
}

async fn register(sink: &impl Transactional) -> Result<WorkerId, Breach> {
    let worker = fresh_id();
    succeeds(sink.register(worker).await).map(|()| worker)
}

/// Two changes, whose row key is the worker's id.
fn batch(worker: WorkerId) -> Batch {
    let (mut batch, change) =
        (Batch::default(), Change::new(worker.to_string(), Timestamp::default(), Vec::new()));
    batch.push(Partition { range: KeyRange::ALL, generation: Generation(1) }, vec![change; 2]);
    batch
}

fn receipt(slot: u32, byte: u8) -> Receipt {
    Receipt { slot, bytes: vec![byte] }
}

fn succeeds<T>(outcome: Result<T, Setback>) -> Result<T, Breach> {
    outcome.map_err(|setback| Breach { rule: "a call succeeds", found: format!("{setback:?}") })
}

fn expect<T: PartialEq + std::fmt::Debug>(
    rule: &'static str,
    found: T,
    right: T,
) -> Result<(), Breach> {
    let breach = || Breach { rule, found: format!("expected {right:?}, and found {found:?}") };
    if found == right { Ok(()) } else { Err(breach()) }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};
    use std::sync::{Arc, Mutex};

    use super::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Flaw {
        NoFence,
        FenceIsForgotten,
        ChecksTooEarly,
        ChangesFirst,
        FirstReceiptStays,
        FenceWaits,
    }

    #[derive(Default)]
    struct Kept {
        registered: BTreeSet<WorkerId>,
        busy: BTreeSet<WorkerId>,
        receipts: BTreeMap<(WorkerId, u32), Receipt>,
        keys: Vec<Bytes>,
    }

    #[derive(Clone)]
    struct Flawed(Arc<Mutex<Kept>>, Option<Flaw>);

    impl Flawed {
        fn with<T>(&self, action: impl FnOnce(&mut Kept, Option<Flaw>) -> T) -> T {
            action(&mut self.0.lock().unwrap(), self.1)
        }
    }

    impl Transactional for Flawed {
        async fn register(&self, worker: WorkerId) -> Result<(), Setback> {
            self.with(|kept, _| kept.registered.insert(worker));
            Ok(())
        }

        async fn commit(
            &self,
            by: WorkerId,
            batch: Batch,
            new: Vec<Receipt>,
        ) -> Result<(), Setback> {
            let mut keys = Vec::from_iter(batch.into_changes().map(|change| change.row_key));
            let was_registered = self.with(|kept, flaw| {
                if flaw == Some(Flaw::ChangesFirst) && kept.registered.contains(&by) {
                    kept.keys.append(&mut keys);
                }
                kept.busy.insert(by) && kept.registered.contains(&by)
            });
            tokio::task::yield_now().await;
            self.with(|kept, flaw| {
                kept.busy.remove(&by);
                if !(kept.registered.contains(&by)
                    || (flaw == Some(Flaw::ChecksTooEarly) && was_registered))
                {
                    return Err(Setback::Passing("fenced".into()));
                }
                kept.keys.append(&mut keys);
                for receipt in new {
                    let key = (by, receipt.slot);
                    if flaw != Some(Flaw::FirstReceiptStays) || !kept.receipts.contains_key(&key) {
                        kept.receipts.insert(key, receipt);
                    }
                }
                Ok(())
            })
        }

        async fn fence(&self, worker: WorkerId) -> Result<Vec<Receipt>, Setback> {
            self.with(|kept, flaw| {
                if flaw == Some(Flaw::FenceWaits) && kept.busy.contains(&worker) {
                    return Err(Setback::Passing("locked".into()));
                }
                kept.registered.retain(|id| *id != worker || flaw == Some(Flaw::NoFence));
                let own = kept.receipts.range((worker, 0)..=(worker, u32::MAX));
                Ok(own.map(|(_, receipt)| receipt.clone()).collect())
            })
        }

        async fn forget(&self, worker: WorkerId, _: u32) -> Result<(), Setback> {
            self.with(|kept, flaw| {
                kept.receipts.retain(|(id, _), _| *id != worker);
                kept.registered.extend((flaw == Some(Flaw::FenceIsForgotten)).then_some(worker));
            });
            Ok(())
        }

        fn destination(&self) -> String {
            String::new()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn each_flaw_breaks_its_rule() {
        for (flaw, rule) in [
            (None, None),
            (Some(Flaw::NoFence), Some("a fenced worker commits nothing")),
            (Some(Flaw::FenceIsForgotten), Some("a fenced worker commits nothing")),
            (Some(Flaw::ChecksTooEarly), Some("nothing commits after a fence")),
            (Some(Flaw::ChangesFirst), Some("changes and receipts commit together")),
            (Some(Flaw::FirstReceiptStays), Some("a fence gives the latest receipts")),
            (Some(Flaw::FenceWaits), Some("a fence does not wait for its worker")),
        ] {
            let sink = Flawed(Arc::default(), flaw);
            let outcome = check(|| sink.clone(), async || sink.with(|it, _| it.keys.clone())).await;
            assert_eq!(outcome.err().map(|breach| breach.rule), rule, "{flaw:?}");
        }
    }
}
