//! Begins and ends starts, and follows what the watch and the kubelet's pulls show of each pod.

use std::sync::Arc;

use super::{Pods, starts::Start, table::PodStage};
use crate::pacer::{ContainerSpec, Effect, Name, Outcome, PodFacts, Stage, Time, Transition};

impl Pods {
    pub(super) fn announce(&mut self, uid: &Name, transition: Transition) {
        self.effects.push(Effect::Changed { uid: uid.clone(), transition });
    }

    /// The only place where a stage changes, so that the queue follows.
    pub(super) fn enter(&mut self, uid: &Name, stage: PodStage) {
        self.table.enter(uid, stage);
        self.changed.push(uid.clone());
    }

    /// Gives a pod a slot if it has none, and makes `container` part of its start.
    pub(super) fn begin(&mut self, uid: &Name, container: &ContainerSpec, now: Time) {
        let Some(pod) = self.table.get(uid) else { return };
        let (expected, has_slot) = (self.expect(&pod.spec, self.owner(pod), container), pod.stage() == Stage::Starting);
        if let Some(start) = self.measure(uid, now).filter(|start| !start.has_created(&container.name)) {
            start.join(container, expected);
        }
        if !has_slot {
            self.enter(uid, PodStage::Starting { since: now });
        }
    }

    pub(super) fn measure(&mut self, uid: &Name, now: Time) -> Option<&mut Start> {
        if !self.starts.contains_key(uid) {
            let pod = self.table.get(uid)?;
            let start = Start::new(pod.spec.clone(), self.owner(pod), now);
            self.effects.push(Effect::Measure(start.spec.clone()));
            self.starts.insert(uid.clone(), start);
        }
        self.starts.get_mut(uid)
    }

    pub(super) fn unmeasure(&mut self, uid: &Name) {
        if let Some(start) = self.starts.remove(uid) {
            self.effects.extend(start.deferred.then(|| Effect::Undefer(uid.clone())));
            start.finish(self.facts.get(uid), &mut self.weights, &self.tuning);
            self.effects.push(Effect::Unmeasure(uid.clone()));
        }
    }

    /// Takes a pod's slot, if it has one.
    pub(super) fn settle(&mut self, uid: &Name, outcome: Outcome, now: Time) {
        let Some((pod, start)) = self.table.get(uid).zip(self.starts.get_mut(uid)) else { return };
        let PodStage::Starting { since } = pod.pod_stage() else { return };
        start.ended = Some((outcome, now));
        // Most pods that were found running had been up for long, and the times of the others are guesses.
        if start.is_recovered() {
            self.effects.push(Effect::Changed { uid: uid.clone(), transition: Transition::LeftSlot(outcome) });
        } else {
            let took = now.saturating_sub(since);
            self.slot_times.note(&pod.workload, took);
            self.effects.push(Effect::Settled { pod: pod.spec.clone(), outcome, took });
        }
        self.enter(uid, if pod.pending == 0 { PodStage::Settled } else { PodStage::Waiting { restart: false } });
    }

    /// Ends a start whose containers have gone.
    pub(super) fn cut_short(&mut self, uid: &Name, now: Time) {
        self.changed.push(uid.clone());
        self.settle(uid, Outcome::Ended, now);
        self.unmeasure(uid);
    }

    /// Drops all that is known about a pod. The kubelet must not be waiting for an answer about it.
    pub(super) fn forget(&mut self, uid: &Name, now: Time) {
        self.cut_short(uid, now);
        if self.table.get(uid).is_some_and(|pod| pod.waits_at.is_some()) {
            self.announce(uid, Transition::GivenUp);
        }
        self.table.remove(uid);
    }

    /// Forgets a pod about which the kubelet has been silent for a long time, unless it is up and is still being
    /// measured.
    pub(super) fn absent(&mut self, uid: &Name, now: Time) {
        if !(self.starts.contains_key(uid) && self.table.get(uid).is_some_and(|pod| pod.stage() == Stage::Settled)) {
            self.forget(uid, now);
        }
    }

    pub(super) fn watched(&mut self, facts: Arc<PodFacts>, now: Time) {
        let (uid, old) = (facts.uid.clone(), self.facts.get(&facts.uid));
        if facts.deleted && !old.is_some_and(|old| old.deleted) {
            self.announce(&uid, Transition::Deleted);
        } else if facts.is_ready() && old.is_some_and(|old| !old.is_ready()) {
            self.announce(&uid, Transition::Ready);
        }
        self.facts.insert(facts);
        self.follow_facts(&uid, now);
    }

    pub(super) fn removed(&mut self, uid: &Name, now: Time) {
        if !self.facts.get(uid).is_some_and(|old| old.deleted) {
            self.announce(uid, Transition::Deleted);
        }
        self.facts.remove(uid.clone(), now);
        self.follow_facts(uid, now);
    }

    fn follow_facts(&mut self, uid: &Name, now: Time) {
        if let Some((pod, facts)) = self.table.get_mut(uid).zip(self.facts.get(uid)) {
            pod.follow(facts);
        }
        self.review(uid, now);
    }

    pub(super) fn pull_began(&mut self, uid: &Name, now: Time) {
        if let Some(pod) = self.table.get_mut(uid) {
            (pod.pulls, pod.heard) = (pod.pulls + 1, now);
            self.announce(uid, Transition::Pulling);
        }
        self.review(uid, now);
    }

    pub(super) fn pull_ended(&mut self, uid: &Name, now: Time) {
        if let Some(pod) = self.table.get_mut(uid) {
            pod.pulls = pod.pulls.saturating_sub(1);
            pod.heard = now;
        }
    }

    pub(super) fn sandbox_stopped(&mut self, sandbox: &Name, now: Time) {
        let Some(uid) = self.table.owner(sandbox) else { return };
        self.cut_short(&uid, now);
        // A queued pod's old sandbox is stopped before each retry, which must find its rank.
        if self.table.get(&uid).is_some_and(|pod| pod.is_idle() && pod.stage() != Stage::Queued) {
            self.forget(&uid, now);
        }
    }
}
