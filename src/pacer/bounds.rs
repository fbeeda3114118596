//! How much the pacer keeps, whatever it is sent.

use std::{collections::HashSet, time::Duration};

use super::{Answer, Call, Effect, Kind, Name, Pacer, Refusal, Release, Time, Timer, pod::ABSENCE};

/// Pods that are followed, and calls that are held. The largest nodes run about a thousand pods.
pub const MAX_PODS: usize = 16_384;
/// Removed pods that are remembered: several nodes' worth of deletions at once.
const MAX_BURIED: usize = 2048;

impl Pacer {
    pub(super) fn has_room_for(&self, uid: &Name) -> bool {
        self.held.len() < MAX_PODS && (self.pods.len() < MAX_PODS || self.pods.contains_key(uid))
    }

    /// Answers a call for which there is no room, in the way that costs its pod nothing.
    pub(super) fn turn_away(&mut self, Call { id, pod, step, .. }: Call) {
        let goes = step.kind() == Kind::Start || self.lifted().is_some() || self.is_exempt_spec(&pod);
        let answer = Answer { call: id, kind: step.kind(), pod, held: Duration::ZERO, limit: None };
        self.effects.push(if goes {
            Effect::Release { answer, reason: Release::Full }
        } else {
            let message = format!("cripace is pacing {MAX_PODS} pods on this node already. The kubelet will ask again");
            Effect::Refuse { answer, reason: Refusal::Full, message }
        });
    }

    pub(super) fn has_room_for_facts(&self, uid: &Name) -> bool {
        self.facts.len() < MAX_PODS + MAX_BURIED || self.facts.contains_key(uid)
    }

    /// The kubelet may still call for a pod that was deleted by force, so its deletion is remembered for a while.
    pub(super) fn bury(&mut self, uid: Name, now: Time) {
        self.buried.push_back((now.saturating_add(ABSENCE), uid));
        self.forget_buried(now);
    }

    /// The pods that the API server has on this node.
    pub fn scheduled(&self) -> HashSet<Name> {
        let buried: HashSet<&Name> = self.buried.iter().map(|(_, uid)| uid).collect();
        self.facts.keys().filter(|uid| !buried.contains(uid)).cloned().collect()
    }

    pub(super) fn forget_buried(&mut self, now: Time) {
        while let Some((until, uid)) = self.buried.front() {
            if *until > now && self.buried.len() <= MAX_BURIED {
                return self.timers.set(Timer::Buried, *until);
            }
            self.facts.remove(uid);
            self.buried.pop_front();
        }
    }
}
