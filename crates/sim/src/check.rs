//! `check`: exhaustive runs, and their report.

use std::hash::Hash;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use stateright::{Checker, Expectation, HasDiscoveries, Model, Path};

/// A model whose paths can be told.
pub(crate) trait Told:
    Model<State: Clone + PartialEq + Hash + Send + Sync, Action: Clone + PartialEq>
    + Send
    + Sync
    + 'static
{
    /// The steps of a path, and then how things stand.
    fn tell(&self, path: Path<Self::State, Self::Action>) -> (Vec<String>, Vec<String>);
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) name: &'static str,
    pub(crate) unique_states: usize,
    seconds: f64,
    /// Every state was visited, and every race was among them.
    pub(crate) complete: bool,
    /// The checker is still running, and cannot be stopped: the process must end.
    pub(crate) out_of_memory: bool,
    unreached: Vec<&'static str>,
    pub(crate) violation: Option<(&'static str, Vec<String>)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Search {
    pub(crate) memory_limit: usize,
    /// Breadth first finds a violation sooner, and with a shorter trace. Depth first needs far less memory.
    pub(crate) expects_violation: bool,
}

impl Search {
    pub(crate) fn run<M: Told>(self, name: &'static str, model: impl Fn() -> M) -> Outcome {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let checker = || model().checker().finish_when(HasDiscoveries::AnyFailures);
        // One thread, since several would not keep to the order of depth.
        let shortest = || self.watch(name, checker().spawn_bfs());
        if self.expects_violation {
            return shortest();
        }
        let mut outcome = self.watch(name, checker().threads(threads).spawn_dfs());
        if outcome.violation.is_some() {
            outcome.violation = shortest().violation.or(outcome.violation);
        }
        outcome
    }

    fn watch<M: Told>(self, name: &'static str, mut checker: impl Checker<M>) -> Outcome {
        let (started, threads) = (Instant::now(), checker.handles());
        let mut status_line = StatusLine::default();
        let mut out_of_memory = false;
        while !out_of_memory && !threads.iter().all(|thread| thread.is_finished()) {
            // Reading the memory's size is slow, so look less often as the run goes on.
            std::thread::sleep(
                (started.elapsed() / 10)
                    .clamp(Duration::from_millis(2), Duration::from_millis(200)),
            );
            let memory = memory_stats::memory_stats().map_or(0, |usage| usage.physical_mem);
            out_of_memory = memory > self.memory_limit;
            status_line.show(started.elapsed(), name, checker.unique_state_count(), memory);
        }
        for thread in threads.into_iter().filter(|thread| thread.is_finished()) {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }

        let mut discoveries = checker.discoveries();
        let (mut unreached, mut failures) = (Vec::new(), Vec::new());
        for property in checker.model().properties() {
            match (property.expectation, discoveries.remove(property.name)) {
                (Expectation::Sometimes, None) => unreached.push(property.name),
                (Expectation::Always, Some(path)) => {
                    failures.push((property.name, checker.model().tell(path)))
                }
                _ => {}
            }
        }
        let shortest = failures.into_iter().min_by_key(|(_, (steps, _))| steps.len());
        let violation = shortest.map(|(property, (steps, standing))| {
            let steps = (1..).zip(steps).map(|(number, step)| format!("{number}. {step}"));
            (property, steps.chain(standing).collect())
        });
        Outcome {
            name,
            unique_states: checker.unique_state_count(),
            seconds: started.elapsed().as_secs_f64(),
            complete: !out_of_memory && violation.is_none() && unreached.is_empty(),
            out_of_memory,
            unreached,
            violation,
        }
    }
}

/// A line on standard error: redrawn on a terminal, and elsewhere repeated every ten seconds.
#[derive(Default)]
struct StatusLine {
    shown: Duration,
}

impl StatusLine {
    fn show(&mut self, elapsed: Duration, name: &str, states: usize, memory: usize) {
        let (every, end) = match io::stderr().is_terminal() {
            true => (Duration::from_millis(200), "\x1b[K\r"),
            false => (Duration::from_secs(10), "\n"),
        };
        if elapsed >= self.shown + every {
            self.shown = elapsed;
            eprint!("{name}: {states} states, {} MiB, {} s{end}", memory >> 20, elapsed.as_secs());
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if io::stderr().is_terminal() {
            eprint!("\x1b[K");
        }
    }
}

impl Outcome {
    /// For a scenario that was not started, because an earlier one ran out of memory.
    pub(crate) fn skipped(name: &'static str) -> Self {
        Self { name, out_of_memory: true, ..Self::default() }
    }

    pub(crate) fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let verdict = match &self.violation {
            Some((property, _)) => format!("VIOLATED: {property}"),
            None if self.complete => "all hold".to_owned(),
            None if self.out_of_memory => "INCOMPLETE: over the memory limit".to_owned(),
            None => format!("INCOMPLETE: never reached: {}", self.unreached.join("; ")),
        };
        let Self { name, unique_states, seconds, .. } = self;
        writeln!(out, "{name:<18} {unique_states:>10} states {seconds:>6.1} s  {verdict}")?;
        self.violation
            .iter()
            .flat_map(|(_, trace)| trace)
            .try_for_each(|line| writeln!(out, "  {line}"))
    }

    pub(crate) fn json(&self) -> Value {
        let violation = self.violation.as_ref();
        json!({
            "name": self.name,
            "unique_states": self.unique_states,
            "seconds": self.seconds,
            "complete": self.complete,
            "violation": violation.map(|(property, trace)| json!({"property": property, "trace": trace})),
        })
    }
}
