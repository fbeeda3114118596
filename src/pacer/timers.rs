//! Things to do at a set time.

use std::collections::{BTreeMap, BTreeSet};

use super::{CallId, Name, Time};

/// At the same instant they fire in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// Pacing was lifted while this call was held, and now it is its turn to go.
    LetOut(CallId),
    /// A held call is near its deadline.
    Deadline(CallId),
    /// A call has been held for as long as an eviction can wait.
    Eviction(CallId),
    /// A held call's pod has waited as long as it may.
    Overdue(CallId),
    /// The kubelet may have given up on a pod.
    Absent(Name),
    /// No more calls will come for the pod that the API server removed longest ago.
    Buried,
    /// The pods of the first census cannot be starting any more.
    Recovery,
}

#[derive(Debug, Default)]
pub(super) struct Timers {
    by_time: BTreeSet<(Time, Timer)>,
    times: BTreeMap<Timer, Time>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, at: Time) {
        self.cancel(&timer);
        self.times.insert(timer.clone(), at);
        self.by_time.insert((at, timer));
    }

    pub fn cancel(&mut self, timer: &Timer) {
        if let Some(at) = self.times.remove(timer) {
            self.by_time.remove(&(at, timer.clone()));
        }
    }

    pub fn is_set(&self, timer: &Timer) -> bool {
        self.times.contains_key(timer)
    }

    pub fn next(&self) -> Option<Time> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<Timer> {
        self.next().filter(|at| *at <= now)?;
        let (_, timer) = self.by_time.pop_first()?;
        self.times.remove(&timer);
        Some(timer)
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }
}
