//! The held calls, and how long each may be held.

use std::{collections::HashMap, time::Duration};

use crate::pacer::{CallId, Kind, Name, Step, Time, timers::Timers};

/// A call with no deadline is treated as one with the kubelet's default.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// Calls that came together are refused no further apart than this. A longer timeout is better spent on waiting.
const MAX_STAGGER: Duration = Duration::from_secs(60);
/// When pacing is turned off, the waiting pods are released with this gap between them. All at once, they would be the
/// very storm that was being held back.
const RELEASE_GAP: Duration = Duration::from_millis(500);
/// The gap is shortened so that all of them are released within this time.
const LONGEST_RELEASE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Held {
    pub uid: Name,
    pub step: Step,
    pub since: Time,
    /// When it must be answered, to leave the runtime time for it.
    pub deadline: Time,
    /// How long it may be held with no watch. Only the watch shows that its pod is being deleted or evicted.
    pub unwatched_hold: Duration,
    /// If pacing was turned off while it was held, this is when it will be released.
    pub release_at: Option<Time>,
    /// An earlier container of its pod was refused in the same sync of the kubelet.
    pub out_of_order: bool,
}

#[derive(Debug, Default)]
pub struct Calls {
    held: HashMap<CallId, Held>,
    /// By pod.
    of_pod: HashMap<Name, Vec<CallId>>,
    /// When each is to be looked at again, if its turn has not come.
    due: Timers<CallId>,
}

impl Calls {
    pub fn insert(&mut self, id: CallId, held: Held) {
        self.of_pod.entry(held.uid.clone()).or_default().push(id);
        self.held.insert(id, held);
    }

    pub fn get(&self, id: CallId) -> Option<&Held> {
        self.held.get(&id)
    }

    pub fn remove(&mut self, id: CallId) -> Option<Held> {
        self.due.cancel(&id);
        let held = self.held.remove(&id)?;
        let mut others = self.of_pod.remove(&held.uid).unwrap_or_default();
        others.retain(|other| *other != id);
        self.of_pod.extend((!others.is_empty()).then(|| (held.uid.clone(), others)));
        Some(held)
    }

    pub fn of(&self, uid: &Name) -> &[CallId] {
        self.of_pod.get(uid).map_or(&[], Vec::as_slice)
    }

    /// Oldest first.
    pub fn ids(&self) -> Vec<CallId> {
        let mut ids: Vec<CallId> = self.held.keys().copied().collect();
        ids.sort_unstable();
        ids
    }

    /// Schedules the release of each call of `backlog`, in that order, and cancels any other scheduled release.
    pub fn release_at(&mut self, backlog: &[CallId], now: Time) {
        self.held.values_mut().for_each(|held| held.release_at = None);
        let gap = RELEASE_GAP.min(LONGEST_RELEASE.div_f64(backlog.len().max(1) as f64));
        for (turn, id) in (0..).zip(backlog) {
            if let Some(held) = self.held.get_mut(id) {
                held.release_at = Some(now.saturating_add(gap * turn));
            }
        }
    }

    pub fn wake_at(&mut self, id: CallId, at: Time) {
        self.due.set(id, at);
    }

    pub fn pop_due(&mut self, now: Time) -> Option<CallId> {
        self.due.pop_due(now)
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.due.next()
    }

    pub fn shrink(&mut self) {
        self.held.shrink_to_fit();
        self.of_pod.shrink_to_fit();
    }

    pub fn len(&self) -> usize {
        self.held.len()
    }
}

/// How long a call may be held. A quarter of its timeout is kept for the runtime's own work, or up to a half if the
/// runtime is taking `latency` to answer. Each pod's time is shortened by a share that depends on its `turn`, so that
/// pods which arrived together are not all refused together.
pub fn longest_hold(kind: Kind, timeout: Option<Duration>, latency: Duration, turn: u64, waited: Duration) -> Duration {
    let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
    let reserve = latency.saturating_mul(2).clamp(timeout / 4, timeout / 2);
    let stagger = match kind {
        Kind::Sandbox => timeout / 4,
        // Each refusal of a restart doubles its back-off, so the first refusal comes as late as it can. Later ones are
        // spread widely, or the node would stand idle while all its pods are in long back-offs.
        Kind::Create if waited < timeout / 2 => timeout / 8,
        Kind::Create => timeout / 2,
        Kind::Start => Duration::ZERO,
    };
    timeout.saturating_sub(reserve).saturating_sub(stagger.min(MAX_STAGGER).mul_f64(jitter(turn))).max(timeout / 4)
}

/// The timeout that a kubelet with its default settings gives a call.
pub fn usual_timeout(kind: Kind) -> Duration {
    if kind == Kind::Sandbox { 2 * DEFAULT_TIMEOUT } else { DEFAULT_TIMEOUT }
}

/// When the proxy must forward a call by itself, if the pacer has not answered. This is always later than
/// `longest_hold`.
pub fn backstop(timeout: Option<Duration>) -> Duration {
    timeout.unwrap_or(DEFAULT_TIMEOUT) / 8 * 7
}

/// A number in 0..1. Steps of the golden ratio cover that range evenly for any run of consecutive `n`.
pub fn jitter(n: u64) -> f64 {
    n.wrapping_mul(0x9E37_79B9_7F4A_7C15) as f64 / u64::MAX as f64
}
