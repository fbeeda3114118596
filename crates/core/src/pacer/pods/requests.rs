//! Moves pods from stage to stage as the kubelet asks for their sandboxes and containers, and as the runtime answers.

use std::sync::Arc;

use super::{
    Pods,
    starts::Start,
    table::{PacedPod, PodStage},
    trust::Belief,
};
use crate::pacer::{ContainerSpec, Kind, Name, PodSpec, Stage, State, Step, Time, Transition, load::Demand};

/// Says whether a pod that was given room for one demand may go on to another, and is told if it has only its sandbox.
type Covers<'a> = dyn Fn(&Demand, &Demand, bool) -> bool + 'a;

impl Pods {
    /// The kubelet asks for `step`. Either `forwarded` or `withdrawn` follows.
    pub fn asked(&mut self, spec: &Arc<PodSpec>, step: &Step, covers: &Covers<'_>, now: Time) {
        self.table.enrol(spec, self.facts.get(&spec.uid), &self.settings, now);
        self.advance(&spec.uid, step, covers, now);
        let Some(pod) = self.table.get_mut(&spec.uid) else { return };
        (pod.pending, pod.waits_at) = (pod.pending + 1, Some(step.kind()));
        let held = Transition::Held { pod: spec.clone(), workload: pod.workload.clone(), call: step.kind() };
        self.announce(&spec.uid, held);
    }

    /// A request of the pod is over without having reached the runtime. The kubelet will probably ask again.
    pub fn withdrawn(&mut self, uid: &Name, now: Time) {
        if let Some(pod) = self.table.get_mut(uid) {
            (pod.pending, pod.heard) = (pod.pending.saturating_sub(1), now);
        }
        self.table.expect_retry(uid, now);
    }

    /// A request has gone to the runtime. `answered` follows.
    pub fn forwarded(&mut self, uid: &Name, step: &Step, now: Time) {
        self.withdrawn(uid, now);
        let takes_room = self.table.get(uid).filter(|pod| pod.stage() != Stage::Starting);
        let room = takes_room.map(|pod| self.demand(pod, step.container()));
        if room.is_some_and(|it| it.seems_light) {
            self.trust.give(uid);
        }
        match step.container() {
            Some(container) => self.begin(uid, container, now),
            None => self.enter(uid, PodStage::Preparing { since: now, coming: true }),
        }
        if let Some(pod) = self.table.get_mut(uid) {
            pod.room = room.or(pod.room);
            (pod.forwarded, pod.waits_at) = (pod.forwarded + 1, pod.waits_at.filter(|_| pod.pending > 0));
        }
    }

    /// The sandbox that has just gone to the runtime will be followed by a pull, so the pod needs no room yet.
    pub fn expect_pull(&mut self, uid: &Name, now: Time) {
        self.enter(uid, PodStage::Preparing { since: now, coming: false });
    }

    pub fn answered(&mut self, uid: &Name, step: &Step, succeeded: bool, now: Time) {
        match step {
            _ if !succeeded => self.announce(uid, Transition::Failed(step.kind())),
            Step::Start { container, .. } => self.announce(uid, Transition::Started(container.name.clone())),
            Step::Sandbox | Step::Create(_) => {}
        }
        let Some(pod) = self.table.get_mut(uid) else { return };
        (pod.forwarded, pod.heard) = (pod.forwarded.saturating_sub(1), now);
        let Some(container) = step.container() else {
            if !succeeded && pod.stage() == Stage::Preparing {
                self.enter(uid, PodStage::Queued);
            }
            return;
        };
        let Some(start) = self.starts.get_mut(uid) else { return };
        if let Step::Start { id, .. } = step {
            if !pod.started.contains(&container.name) {
                pod.started.push(container.name.clone());
            }
            start.run(&container.name, id, now);
        }
        if !succeeded {
            start.leave(&container.name);
            if start.is_empty() {
                self.cut_short(uid, now);
            }
        } else if let Step::Start { id, .. } = step {
            self.open_loan(uid, container, id, now);
        }
    }

    /// Moves a pod to the stage that its new call shows it to be in.
    fn advance(&mut self, uid: &Name, step: &Step, covers: &Covers<'_>, now: Time) {
        let Some(pod) = self.table.get(uid) else { return };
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
            self.table.rank_anew(uid, now);
        }
        let Some(container) = step.container() else { return self.enter(uid, PodStage::Queued) };
        self.table.note_sandbox(uid, &container.sandbox);
        self.starts.get_mut(uid).into_iter().for_each(|start| start.reach(&container.name, self.facts.current(uid)));
        let Some(pod) = self.table.get(uid) else { return };
        let ran = self.facts.get(uid).and_then(|facts| facts.container(&container.name));
        let ran = ran.is_some_and(|facts| matches!(facts.state, State::Succeeded | State::Failed));
        match pod.pod_stage() {
            PodStage::Starting { .. } if step.kind() == Kind::Start || self.is_covered(pod, container, covers, now) => {
            }
            PodStage::Preparing { coming: true, .. } if self.is_covered(pod, container, covers, now) => {
                self.begin(uid, container, now);
            }
            PodStage::Waiting { .. } if !again => {}
            stage => self.enter(uid, PodStage::Waiting { restart: again || (ran && stage == PodStage::Settled) }),
        }
    }

    /// Whether the room that a pod was given serves for `next` too. It does not for the application that follows a
    /// light init container, say.
    fn is_covered(&self, pod: &PacedPod, next: &ContainerSpec, covers: &Covers<'_>, now: Time) -> bool {
        let sandbox = pod.stage() == Stage::Preparing;
        let has = self.started_demand(pod, now).filter(|_| !sandbox).unwrap_or_else(|| self.demand(pod, None));
        let (room, next) = (pod.room.unwrap_or(has), self.demand(pod, Some(next)));
        // What has been learned since it was let in does not make its room any larger. Nor is its trust taken back.
        let worst = if room.seems_light && self.trust.belief() != Belief::Belied { next.worst } else { room.worst };
        covers(&Demand { worst, ..has }, &next, sandbox)
    }
}
