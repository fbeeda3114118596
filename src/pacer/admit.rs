//! Releases every held call that the three limits allow.

use std::{cmp::Reverse, time::Duration};

use super::{
    CallId, Kind, Limit, Pacer, Release, Stage, Time,
    queue::{Queue, Rank},
    slots::{Load, Room},
};

/// A create goes this long before its start's token is due, which is about as long as a create takes.
const LEAD: Duration = Duration::from_millis(100);
/// Workloads looked at for one that can go, which bounds the cost of an event.
const LOOKAHEAD: usize = 32;
/// One turn in this many goes to the pod that has waited longest, once it has waited `STARVING`.
const OLDEST_EVERY: u64 = 8;
const STARVING: Duration = Duration::from_secs(120);

/// What stopped each queue the last time.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Blocked {
    pub admitted: Option<Limit>,
    pub waiting: Option<Limit>,
    pub queued: Option<Limit>,
}

impl Pacer {
    /// Pods that hold a slot go first, then those that have a sandbox, then the rest.
    pub(super) fn admit(&mut self, now: Time) {
        self.token_due = None;
        self.blocked = Blocked {
            admitted: self.drain(now, Self::next_admitted),
            waiting: self.drain(now, Self::next_waiting),
            queued: self.drain(now, Self::next_queued),
        };
    }

    pub(super) fn limit_of(&self, call: CallId) -> Option<Limit> {
        match (self.held.get(&call)?.step.kind(), self.pod_of(call)?.stage) {
            (Kind::Sandbox, _) => self.blocked.queued,
            (_, Stage::Starting) => self.blocked.admitted,
            _ => self.blocked.waiting,
        }
    }

    fn drain(&mut self, now: Time, next: fn(&Self, Time) -> Result<Option<CallId>, Limit>) -> Option<Limit> {
        loop {
            let chosen = next(self, now);
            if !self.runtime_up && chosen != Ok(None) {
                return Some(Limit::Runtime);
            }
            let call = match chosen {
                Ok(call) => call?,
                Err(limit) => return Some(limit),
            };
            if let Err(limit) = self.check_rate(call, now) {
                return Some(limit);
            }
            match self.held.get(&call)?.step.kind() {
                Kind::Sandbox => self.sandbox_turns += 1,
                _ if self.pod_of(call)?.stage != Stage::Starting => self.slot_turns += 1,
                _ => {}
            }
            self.release(call, Release::Turn, now);
        }
    }

    /// The token bucket and the cap on calls in flight.
    pub(super) fn check_rate(&mut self, call: CallId, now: Time) -> Result<(), Limit> {
        let Some(held) = self.held.get(&call) else { return Ok(()) };
        let cap = self.settings.in_flight(self.pressure.cores);
        let (wait, cap) = match held.step.kind() {
            Kind::Sandbox => (self.sandbox_tokens.wait(0, Duration::ZERO), cap),
            Kind::Create => (self.start_tokens.wait(self.flight.promised(now), LEAD), cap),
            Kind::Start => {
                let kept = usize::from(self.flight.has_promised(&held.uid));
                (self.start_tokens.wait(0, Duration::ZERO), cap.saturating_add(kept))
            }
        };
        if wait != Some(Duration::ZERO) {
            self.token_due = self.token_due.into_iter().chain(wait.map(|wait| now.saturating_add(wait))).min();
            return Err(Limit::Tokens);
        }
        if self.flight.taken(now) < cap { Ok(()) } else { Err(Limit::InFlight) }
    }

    fn next_admitted(&self, _now: Time) -> Result<Option<CallId>, Limit> {
        Ok(self.admitted.first().map(|(Reverse(_), call)| *call))
    }

    fn next_waiting(&self, now: Time) -> Result<Option<CallId>, Limit> {
        let mut full = false;
        self.choose(&self.waiting, self.slot_turns, now, |load, _, call| {
            let pod = self.pod_of(call)?;
            let (container, context) = (self.held.get(&call)?.step.container()?, self.context(pod));
            if full {
                return Some(self.slips_past(load, context.expect(container).weight));
            }
            let room = self.room(load, container, context, now.saturating_sub(pod.arrived));
            full = matches!(room, Room::Full);
            Some(matches!(room, Room::Enough))
        })
    }

    fn next_queued(&self, now: Time) -> Result<Option<CallId>, Limit> {
        let best_waiting = self.waiting.heads().next().map(|(rank, _)| rank.priority);
        let mut full = false;
        self.choose(&self.queued, self.sandbox_turns, now, |load, rank, call| {
            let pod = self.pod_of(call)?;
            if full && !self.slips_past(load, self.expected_weight(pod)) {
                return None;
            }
            let outranks = best_waiting.is_some_and(|priority| rank.priority < priority);
            let room = self.room_to_prepare(load, pod, outranks);
            full |= matches!(room, Room::Full);
            Some(matches!(room, Room::Enough))
        })
        // Whatever holds up the pods ahead is what the backlog waits for.
        .map_err(|limit| self.blocked.waiting.unwrap_or(limit))
    }

    /// The best call of `queue` that `fits`.
    fn choose(
        &self,
        queue: &Queue,
        turns: u64,
        now: Time,
        mut fits: impl FnMut(&Load, Rank, CallId) -> Option<bool>,
    ) -> Result<Option<CallId>, Limit> {
        if queue.len() == 0 {
            return Ok(None);
        }
        let starving = |(_, call): &(Rank, CallId)| {
            self.pod_of(*call).is_some_and(|pod| now.saturating_sub(pod.arrived) >= STARVING)
        };
        let oldest = queue.by_arrival().next().filter(|it| turns.is_multiple_of(OLDEST_EVERY) && starving(it));
        let load = self.load();
        let mut candidates = oldest.into_iter().chain(queue.heads().take(LOOKAHEAD));
        let chosen = candidates.find(|(rank, call)| fits(&load, *rank, *call) == Some(true));
        chosen.map(|(_, call)| Some(call)).ok_or(Limit::Slots)
    }
}
