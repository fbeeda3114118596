//! Paced calls that are inside the runtime, and how well it keeps up.

use std::{collections::BTreeMap, time::Duration};

use crate::pacer::{CallId, Kind, Name, Step, Time};

/// A call that hangs for this long stops counting against the cap, or a few hung pods would stop all others.
const HUNG: Duration = Duration::from_secs(30);
/// The kubelet starts a container as soon as it is created. After this long it is not going to.
const PROMISE: Duration = Duration::from_secs(2);
/// A call is slow if it takes four times the best recent latency of its kind, but never if it takes fewer seconds than
/// this.
const NEVER_SLOW: f64 = 2.0;
/// A call that takes more seconds than this is always slow.
const ALWAYS_SLOW: f64 = 10.0;
/// What answered calls say about the runtime is out of date after this long.
const STALE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Forwarded {
    pub uid: Name,
    pub step: Step,
    pub since: Time,
}

#[derive(Debug, Default)]
pub struct InFlight {
    calls: BTreeMap<CallId, Forwarded>,
    /// Pods whose container has been created, and whose `StartContainer` has not come yet. A token and a place in the
    /// runtime are reserved for each, until the time given.
    promises: BTreeMap<Name, Time>,
    best: BTreeMap<Kind, f64>,
    /// Moving averages over the answered calls: their seconds, and the share of them that were slow.
    latency: f64,
    slow: f64,
    answered: Time,
    unreported: usize,
}

impl InFlight {
    pub fn len(&self) -> usize {
        self.calls.len()
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.promises.is_empty()
    }

    pub fn forward(&mut self, id: CallId, call: Forwarded) {
        if call.step.kind() == Kind::Start {
            self.promises.remove(&call.uid);
        }
        self.unreported += 1;
        self.calls.insert(id, call);
    }

    pub fn finish(&mut self, id: CallId, succeeded: bool, now: Time) -> Option<Forwarded> {
        let call = self.calls.remove(&id)?;
        let kind = call.step.kind();
        if kind == Kind::Create && succeeded {
            self.promises.insert(call.uid.clone(), now.saturating_add(PROMISE));
        }
        // A quick failure says nothing about how fast the runtime can be.
        if succeeded {
            let took = now.saturating_sub(call.since).as_secs_f64();
            let best = self.best.entry(kind).or_insert(took);
            *best = took.min(*best + (took - *best) * 0.02);
            let slow = f64::from(took > self.threshold(kind));
            self.slow += (slow - self.slow) * 0.25;
            self.latency += (took - self.latency) * 0.25;
            self.answered = now;
        }
        Some(call)
    }

    pub fn expire(&mut self, now: Time) {
        self.promises.retain(|_, until| *until > now);
        if now.saturating_sub(self.answered) > STALE {
            self.slow = 0.0;
        }
    }

    /// How many `StartContainer` calls are expected soon, because their containers have been created or are being
    /// created.
    pub fn promised(&self, now: Time) -> usize {
        self.live(now).filter(|call| call.step.kind() == Kind::Create).count() + self.promises.len()
    }

    pub fn has_promised(&self, uid: &Name) -> bool {
        self.promises.contains_key(uid)
    }

    /// How many calls count against `max_in_flight`. A create keeps its place for the start that follows, so that the
    /// start is not held.
    pub fn taken(&self, now: Time) -> usize {
        self.live(now).count() + self.promises.len()
    }

    pub fn latency(&self) -> Duration {
        Duration::try_from_secs_f64(self.latency).unwrap_or_default()
    }

    /// The share of recent calls that were slow, or the share of open ones that already are. The count is divided by at
    /// least three, since one slow call says little about the runtime.
    pub fn slowness(&self, now: Time) -> f64 {
        let late = self
            .live(now)
            .filter(|call| now.saturating_sub(call.since).as_secs_f64() > self.threshold(call.step.kind()));
        (late.count() as f64 / self.calls.len().max(3) as f64).max(self.slow)
    }

    /// Calls forwarded since the last time this was asked.
    pub fn take_forwarded(&mut self) -> usize {
        std::mem::take(&mut self.unreported)
    }

    fn live(&self, now: Time) -> impl Iterator<Item = &Forwarded> {
        self.calls.values().filter(move |call| now.saturating_sub(call.since) < HUNG)
    }

    fn threshold(&self, kind: Kind) -> f64 {
        self.best.get(&kind).map_or(ALWAYS_SLOW, |best| (4.0 * best).clamp(NEVER_SLOW, ALWAYS_SLOW))
    }
}
