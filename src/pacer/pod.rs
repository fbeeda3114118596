//! One pod's record, and its moves between stages.

use std::{sync::Arc, time::Duration};

use super::{
    CallId, Effect, Name, Pacer, PodSpec, Stage, Time, Timer,
    queue::Rank,
    start::{Context, Start},
};

/// A pod that sends nothing for this long loses its rank. The kubelet's longest back-off is five minutes.
pub(super) const ABSENCE: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub(super) struct Pod {
    pub spec: Arc<PodSpec>,
    pub workload: Name,
    pub rank: Rank,
    /// When it took its rank, and when it entered its stage.
    pub arrived: Time,
    pub since: Time,
    /// When the kubelet was last heard from about it.
    pub heard: Time,
    pub stage: Stage,
    pub held: Vec<CallId>,
    /// Its calls that the runtime has yet to answer, and its pulls.
    pub forwarded: usize,
    pub pulls: usize,
    pub sandbox: Option<Name>,
    /// Containers started under this rank: one that comes again is a restart.
    pub started: Vec<Name>,
    /// Containers refused in the kubelet's current sync, and when that sync was last heard from.
    pub refused: Vec<Name>,
    pub refused_at: Time,
    /// Its slot, in stage Starting.
    pub start: Option<Start>,
    /// Its last start, for as long as it goes on using CPU after it.
    pub warm: Option<Start>,
}

impl Pod {
    /// None of its calls is held or in the runtime.
    pub fn is_idle(&self) -> bool {
        self.held.is_empty() && self.forwarded == 0
    }
}

impl Pacer {
    /// Makes the pod's record if it has none.
    pub(super) fn enrol(&mut self, spec: &Arc<PodSpec>, now: Time) {
        if let Some(pod) = self.pods.get_mut(&spec.uid) {
            pod.heard = now;
            return;
        }
        let facts = self.facts.get(&spec.uid);
        let workload = facts.and_then(|facts| facts.workload.clone()).unwrap_or_else(|| spec.workload.clone());
        let rank = self.ranks.take(facts.map_or(0, |facts| facts.priority), &spec.namespace, &workload);
        let pod = Pod {
            spec: spec.clone(),
            workload,
            rank,
            arrived: now,
            since: now,
            heard: now,
            stage: Stage::Queued,
            held: Vec::new(),
            forwarded: 0,
            pulls: 0,
            sandbox: None,
            started: Vec::new(),
            refused: Vec::new(),
            refused_at: now,
            start: None,
            warm: None,
        };
        self.pods.insert(spec.uid.clone(), pod);
        self.timers.set(Timer::Absent(spec.uid.clone()), now.saturating_add(ABSENCE));
    }

    pub(super) fn note_sandbox(&mut self, uid: &Name, sandbox: &Name) {
        if let Some(pod) = self.pods.get_mut(uid) {
            pod.sandbox.replace(sandbox.clone()).and_then(|old| self.sandboxes.remove(&old));
            self.sandboxes.insert(sandbox.clone(), uid.clone());
        }
    }

    /// Sends a pod that begins again to the back of the queue.
    pub(super) fn rank_anew(&mut self, uid: &Name, now: Time) {
        if let Some(pod) = self.pods.get_mut(uid) {
            self.ranks.give_back(pod.rank, &pod.spec.namespace, &pod.workload);
            pod.rank = self.ranks.take(pod.rank.priority.0, &pod.spec.namespace, &pod.workload);
            pod.arrived = now;
            pod.started.clear();
            pod.warm.iter_mut().for_each(|warm| warm.paused = false);
        }
    }

    /// The only place where a stage changes, so that the indexes and the queues follow.
    pub(super) fn enter(&mut self, uid: &Name, stage: Stage, now: Time) {
        let Some(pod) = self.pods.get_mut(uid).filter(|pod| pod.stage != stage) else { return };
        (pod.stage, pod.since) = (stage, now);
        self.fresh.remove(uid);
        let preparing = self.preparing.entry(pod.workload.clone()).or_default();
        if stage == Stage::Preparing {
            preparing.insert(uid.clone());
            self.fresh.extend((pod.pulls == 0).then(|| uid.clone()));
        } else {
            preparing.remove(uid);
            if preparing.is_empty() {
                self.preparing.remove(&pod.workload);
            }
        }
        if stage == Stage::Starting {
            let members = pod.warm.take().filter(|warm| warm.paused).map(|warm| warm.members).unwrap_or_default();
            pod.start = Some(Start { members, ..Start::new(now) });
            if self.measured.insert(uid.clone()) {
                self.effects.push(Effect::Measure(pod.spec.clone()));
            }
        } else if let Some(start) = pod.start.take() {
            pod.warm = Some(Start { paused: stage != Stage::Settled, ..start });
        }
        self.requeue(uid);
    }

    pub(super) fn cool(&mut self, uid: &Name) {
        if let Some(pod) = self.pods.get_mut(uid) {
            pod.warm = None;
        }
        if self.measured.remove(uid) {
            self.effects.push(Effect::Unmeasure(uid.clone()));
        }
    }

    /// Drops all that is known about a pod that has no call held.
    pub(super) fn forget(&mut self, uid: &Name, now: Time) {
        self.enter(uid, Stage::Settled, now);
        self.cool(uid);
        self.timers.cancel(&Timer::Absent(uid.clone()));
        if let Some(pod) = self.pods.remove(uid) {
            self.ranks.give_back(pod.rank, &pod.spec.namespace, &pod.workload);
            pod.sandbox.and_then(|sandbox| self.sandboxes.remove(&sandbox));
        }
    }

    pub(super) fn pod_of(&self, call: CallId) -> Option<&Pod> {
        self.pods.get(&self.held.get(&call)?.uid)
    }

    pub(super) fn is_exempt(&self, pod: &Pod) -> bool {
        self.is_exempt_spec(&pod.spec) || self.granted(pod).skip_queue
    }

    /// Anybody can give a pod a DaemonSet's label, so the request is believed only of pods that the watch has not shown.
    pub(super) fn is_exempt_spec(&self, pod: &PodSpec) -> bool {
        self.facts.get(&pod.uid).map_or(pod.infrastructure, |facts| facts.critical)
            || self.settings.exempt_namespaces.iter().any(|namespace| **namespace == *pod.namespace)
    }

    pub(super) fn context<'a>(&'a self, pod: &'a Pod) -> Context<'a> {
        let facts = self.facts.get(&pod.spec.uid).filter(|_| self.watch_up).map(Arc::as_ref);
        Context {
            workload: &pod.workload,
            weights: &self.weights,
            facts,
            cores: self.pressure.cores,
            habit: self.habit,
            stated: self.granted(pod).weight,
        }
    }
}
