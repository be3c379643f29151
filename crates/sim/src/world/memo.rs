//! Remembering a worker's steps.
//!
//! The worker is pure, and one of its states occurs in thousands of the model's. So each step is
//! taken once for each thread, and looked up from then on.

use std::cell::RefCell;
use std::collections::HashMap;

use braidstream_core::{Event, Moment, Output, Worker};

use super::probe::Probe;
use crate::shared::{Shared, fingerprint};

/// A worker takes some kilobytes, so this keeps a thread under about 100 MiB.
const MOST_STEPS: usize = 10_000;

type Step = (Shared<Worker<Probe>>, Vec<Output>);

thread_local! {
    static STEPS: RefCell<HashMap<u64, Step, foldhash::fast::FixedState>> = RefCell::default();
}

pub(super) fn handle(worker: &mut Shared<Worker<Probe>>, now: Moment, event: Event) -> Vec<Output> {
    // Where the clock runs, no step comes twice.
    if !now.is_zero() {
        return worker.edit().step(now, event);
    }
    STEPS.with_borrow_mut(|steps| {
        if steps.len() >= MOST_STEPS {
            steps.clear();
        }
        let (after, outputs) = steps.entry(fingerprint(&(&*worker, &event))).or_insert_with(|| {
            let outputs = worker.edit().step(now, event);
            (worker.clone(), outputs)
        });
        worker.clone_from(after);
        outputs.clone()
    })
}
