//! Moves pods from stage to stage, as their calls, their pulls and the watch show.

use std::{cmp::Reverse, sync::Arc};

use super::{
    ContainerSpec, Effect, Kind, Name, Outcome, Pacer, PodFacts, Stage, State, Step, Time, Transition,
    images::revision,
    pods::{Pod, PodStage},
    starts::Start,
};

impl Pacer {
    pub(super) fn announce(&mut self, uid: &Name, transition: Transition) {
        self.effects.push(Effect::Moved { uid: uid.clone(), transition });
    }

    /// The only place where a stage changes, so that the queue follows.
    pub(super) fn enter(&mut self, uid: &Name, stage: PodStage) {
        self.pods.enter(uid, stage);
        for call in self.pods.get(uid).map(|pod| pod.held.clone()).unwrap_or_default() {
            self.enqueue(call);
        }
    }

    /// Moves a pod to the stage that its new call shows it to be in.
    pub(super) fn advance(&mut self, uid: &Name, step: &Step, now: Time) {
        let Some(pod) = self.pods.get(uid) else { return };
        let (facts, start) = (self.facts.current(uid), self.starts.get(uid));
        let again = match step {
            Step::Sandbox => !pod.started.is_empty(),
            // A sidecar's restart is part of its pod's start.
            Step::Create(container) => {
                let goes_on = |start: &Start| start.goes_on_without(&container.name, facts, now, &self.tuning);
                pod.started.contains(&container.name) && !start.is_some_and(goes_on)
            }
            Step::Start { .. } => false,
        };
        if again {
            self.cut_short(uid, now);
            self.pods.rank_anew(uid, now);
        }
        let Some(container) = step.container() else { return self.enter(uid, PodStage::Queued) };
        self.pods.note_sandbox(uid, &container.sandbox);
        self.starts.get_mut(uid).into_iter().for_each(|start| start.reach(&container.name, self.facts.current(uid)));
        let Some(pod) = self.pods.get(uid) else { return };
        let ran = self.facts.get(uid).and_then(|facts| facts.container(&container.name));
        let ran = ran.is_some_and(|facts| matches!(facts.state, State::Succeeded | State::Failed));
        match pod.pod_stage() {
            PodStage::Starting { .. } if step.kind() == Kind::Start || self.is_covered(pod, container, now) => {}
            PodStage::Preparing { coming: true, .. } if self.is_covered(pod, container, now) => {
                self.begin(uid, container, now);
            }
            PodStage::Waiting { .. } if !again => {}
            stage => self.enter(uid, PodStage::Waiting { restart: again || (ran && stage == PodStage::Settled) }),
        }
    }

    /// Whether the room that a pod was given serves for `next` too. It does not for the application that follows a
    /// light init container, say.
    fn is_covered(&self, pod: &Pod, next: &ContainerSpec, now: Time) -> bool {
        let sandbox = pod.stage() == Stage::Preparing;
        let has = match self.starts.get(&pod.spec.uid).filter(|_| !sandbox) {
            Some(start) => self.started_demand(pod, start, now),
            None => self.demand(pod, None),
        };
        self.policy(|policy| policy.covers(&has, &self.demand(pod, Some(next)), sandbox))
    }

    /// Gives a pod a slot if it has none, and makes `container` part of its start.
    pub(super) fn begin(&mut self, uid: &Name, container: &ContainerSpec, now: Time) {
        let Some(pod) = self.pods.get(uid) else { return };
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
            let pod = self.pods.get(uid)?;
            let start = Start::new(pod.spec.clone(), self.owner(pod), now);
            self.effects.push(Effect::Measure(start.spec.clone()));
            self.starts.insert(uid.clone(), start);
        }
        self.starts.get_mut(uid)
    }

    pub(super) fn unmeasure(&mut self, uid: &Name) {
        if let Some(start) = self.starts.remove(uid) {
            start.finish(&mut self.profiles, &self.tuning);
            self.effects.push(Effect::Unmeasure(uid.clone()));
        }
    }

    /// Takes a pod's slot, if it has one.
    pub(super) fn settle(&mut self, uid: &Name, outcome: Outcome, now: Time) {
        let Some((pod, start)) = self.pods.get(uid).zip(self.starts.get_mut(uid)) else { return };
        let PodStage::Starting { since } = pod.pod_stage() else { return };
        start.ended = Some((outcome, now));
        if let Some(work) =
            start.stranger_work().filter(|_| matches!(outcome, Outcome::Ready | Outcome::Quiet) && self.facts.watch_up)
        {
            self.profiles.note_stranger(work, &self.tuning);
        }
        // Most pods that were found running had been up for long, and the times of the others are guesses.
        if start.is_recovered() {
            self.effects.push(Effect::Moved { uid: uid.clone(), transition: Transition::Left(outcome) });
        } else {
            let took = now.saturating_sub(since);
            self.slot_times.note(&pod.workload, took);
            self.effects.push(Effect::Settled { pod: pod.spec.clone(), outcome, took });
        }
        self.enter(uid, if pod.held.is_empty() { PodStage::Settled } else { PodStage::Waiting { restart: false } });
    }

    /// Ends a start whose containers have gone.
    pub(super) fn cut_short(&mut self, uid: &Name, now: Time) {
        if self.starts.contains_key(uid) {
            self.turns.ask_again();
        }
        self.settle(uid, Outcome::Ended, now);
        self.unmeasure(uid);
    }

    /// Drops all that is known about a pod that has no call held.
    pub(super) fn forget(&mut self, uid: &Name, now: Time) {
        self.cut_short(uid, now);
        if self.pods.get(uid).is_some_and(|pod| pod.waits_at.is_some()) {
            self.announce(uid, Transition::GivenUp);
        }
        self.pods.remove(uid);
    }

    /// The kubelet has sent nothing for a long time. That is no news of a pod that is still measured.
    pub(super) fn absent(&mut self, uid: &Name, now: Time) {
        if !(self.starts.contains_key(uid) && self.pods.get(uid).is_some_and(|pod| pod.stage() == Stage::Settled)) {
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
        if let Some((pod, facts)) = self.pods.get_mut(uid).zip(self.facts.get(uid)) {
            pod.rank.priority = Reverse(facts.priority);
            if !facts.deleted {
                pod.revision = revision(&pod.workload, Some(facts));
            }
            if !pod.held.is_empty() {
                self.turns.ask_again();
            }
        }
        self.reconsider_pod(uid, now);
        self.review(uid, now);
    }

    pub(super) fn pull_began(&mut self, uid: &Name, now: Time) {
        if let Some(pod) = self.pods.get_mut(uid) {
            (pod.pulls, pod.heard) = (pod.pulls + 1, now);
            self.announce(uid, Transition::Pulling);
        }
        self.review(uid, now);
    }

    pub(super) fn pull_ended(&mut self, uid: &Name, now: Time) {
        if let Some(pod) = self.pods.get_mut(uid) {
            pod.pulls = pod.pulls.saturating_sub(1);
            (pod.heard, pod.refused_at) = (now, now);
        }
    }

    pub(super) fn sandbox_stopped(&mut self, sandbox: &Name, now: Time) {
        let Some(uid) = self.pods.owner(sandbox) else { return };
        self.cut_short(&uid, now);
        // A queued pod's old sandbox is stopped before each retry, which must find its rank.
        if self.pods.get(&uid).is_some_and(|pod| pod.is_idle() && pod.stage() != Stage::Queued) {
            self.forget(&uid, now);
        }
    }
}
