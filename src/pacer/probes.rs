//! How far a start may be slowed before its probes kill it.

use std::time::Duration;

use super::{ContainerSpec, start::Context};

/// The share of a probe's budget that a start is planned to use.
const MARGIN: f64 = 0.75;
/// The slowdown assumed for a workload that has not been seen to start: at first, and at most.
const UNTESTED: (f64, f64) = (1.5, 3.0);

/// The slowdown that the tighter probes on this node allow. Probes are written by habit, so that is the best guess
/// for the next workload's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Habit(f64);

impl Default for Habit {
    fn default() -> Self {
        Self(UNTESTED.0)
    }
}

impl Habit {
    /// One tight probe counts in full, and a loose one by half.
    pub fn note(&mut self, tolerance: f64) {
        let tolerance = tolerance.clamp(UNTESTED.0, UNTESTED.1);
        self.0 = tolerance.min(self.0.midpoint(tolerance));
    }
}

/// How many times slower than alone a container may start. `None` if no probe can kill it, or if one would even on
/// an idle node: holding others back would not save it.
pub(super) fn tolerance(container: &ContainerSpec, context: Context<'_>) -> Option<f64> {
    // Without the watch its probes cannot be seen, so it is taken to have a tight one.
    if context.facts.is_none() {
        return Some(UNTESTED.0);
    }
    let budget = context.budget(container).as_ref().map(Duration::as_secs_f64)?;
    // A stated weight says nothing of how long the start takes.
    let expected = Context { stated: None, ..context }.expect(container);
    let Some(cost) = expected.known else { return Some(context.habit.0) };
    let busy = cost.work / expected.weight.max(0.01);
    (busy > 0.0 && cost.idle + busy < budget).then(|| ((MARGIN * budget - cost.idle) / busy).max(1.0))
}
