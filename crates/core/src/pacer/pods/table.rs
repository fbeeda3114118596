//! The pods that the kubelet is bringing up, and the stage that each is in.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use super::rank::Ranks;
use crate::pacer::{
    Kind, Name, PodFacts, PodSpec, SAME_SYNC, Settings, Stage, Time,
    load::{Demand, Rank},
    timers::Timers,
};

/// Pods that are followed, and calls that are held. The largest nodes run about a thousand pods.
pub const MAX_PODS: usize = 16_384;
/// A pod that sends nothing for this long loses its rank. The kubelet's longest back-off is five minutes.
pub const ABSENCE: Duration = Duration::from_secs(600);
/// A pod whose sandbox was refused loses its rank after this long. The kubelet asks again within 15 s.
const SANDBOX_RETRY: Duration = Duration::from_secs(60);
/// The same for a refused create, which the kubelet asks for again within its longest back-off.
const CREATE_RETRY: Duration = Duration::from_secs(330);

/// A `Stage`, with what is known in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodStage {
    Queued,
    /// `coming` says that its first create is expected soon: it is neither pulling nor stuck.
    Preparing {
        since: Time,
        coming: bool,
    },
    /// `restart` says that the container has run before.
    Waiting {
        restart: bool,
    },
    Starting {
        since: Time,
    },
    Settled,
}

#[derive(Debug)]
pub struct PacedPod {
    pub spec: Arc<PodSpec>,
    pub workload: Name,
    /// Its workload and its images, as one name. Pods with the same revision share a lane of the queue.
    pub revision: Name,
    pub rank: Rank,
    /// When the kubelet was last heard from about it.
    pub heard: Time,
    stage: PodStage,
    fresh: bool,
    /// The place of the first namespace rule that matches it.
    pub rule: Option<usize>,
    /// Its calls that have yet to reach the runtime.
    pub pending: usize,
    /// The call at which it waits. That lasts through refusals, until a call of it is released.
    pub waits_at: Option<Kind>,
    /// Its calls that the runtime has yet to answer, and its pulls.
    pub forwarded: usize,
    pub pulls: usize,
    sandbox: Option<Name>,
    /// Containers started under this rank: one that comes again is a restart.
    pub started: Vec<Name>,
    /// What it was thought to need when it was last let in.
    pub room: Option<Demand>,
}

impl PacedPod {
    pub fn pod_stage(&self) -> PodStage {
        self.stage
    }

    pub fn stage(&self) -> Stage {
        match self.stage {
            PodStage::Queued => Stage::Queued,
            PodStage::Preparing { .. } => Stage::Preparing,
            PodStage::Waiting { .. } => Stage::Waiting,
            PodStage::Starting { .. } => Stage::Starting,
            PodStage::Settled => Stage::Settled,
        }
    }

    /// Takes in what the API server says of it.
    pub fn follow(&mut self, facts: &PodFacts) {
        self.rank.priority = Reverse(facts.priority);
        if !facts.deleted && self.revision == self.workload {
            self.revision = revision(&self.workload, Some(facts));
        }
    }

    /// Seconds since it took its rank.
    pub fn waited(&self, now: Time) -> f64 {
        now.saturating_sub(self.rank.arrived).as_secs_f64()
    }

    /// How long the kubelet may be silent about it before it is taken to have given up.
    fn patience(&self) -> Duration {
        self.waits_at.map_or(ABSENCE, |call| if call == Kind::Sandbox { SANDBOX_RETRY } else { CREATE_RETRY })
    }

    /// It has got a new sandbox or is asking for one, so whatever the API server shows of its containers is past.
    pub fn is_fresh(&self) -> bool {
        self.fresh
    }

    /// It is pulling an image, or was heard from too lately to be stuck on anything else.
    pub fn is_pulling(&self, now: Time) -> bool {
        self.pulls > 0 || now.saturating_sub(self.heard) < SAME_SYNC
    }

    /// The kubelet awaits no answer about it.
    pub fn is_idle(&self) -> bool {
        self.pending == 0 && self.forwarded == 0
    }
}

#[derive(Debug, Default)]
pub struct Table {
    all: HashMap<Name, PacedPod>,
    /// The pod to which each sandbox belongs.
    sandboxes: HashMap<Name, Name>,
    preparing: BTreeSet<Name>,
    ranks: Ranks,
    /// For each pod, the time after which the kubelet's silence means that it has given up.
    absent: Timers<Name>,
}

impl Table {
    pub fn shrink(&mut self) {
        self.all.shrink_to_fit();
        self.sandboxes.shrink_to_fit();
        self.ranks.shrink();
    }

    pub fn get(&self, uid: &Name) -> Option<&PacedPod> {
        self.all.get(uid)
    }

    pub fn get_mut(&mut self, uid: &Name) -> Option<&mut PacedPod> {
        self.all.get_mut(uid)
    }

    pub fn iter(&self) -> impl Iterator<Item = &PacedPod> {
        self.all.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut PacedPod> {
        self.all.values_mut()
    }

    pub fn preparing(&self) -> impl Iterator<Item = &PacedPod> {
        self.preparing.iter().filter_map(|uid| self.all.get(uid))
    }

    pub fn has_room_for(&self, uid: &Name) -> bool {
        self.all.len() < MAX_PODS || self.all.contains_key(uid)
    }

    /// Makes the pod's record if it has none.
    pub fn enrol(&mut self, spec: &Arc<PodSpec>, facts: Option<&PodFacts>, settings: &Settings, now: Time) {
        self.absent.set(spec.uid.clone(), now.saturating_add(ABSENCE));
        if let Some(pod) = self.all.get_mut(&spec.uid) {
            pod.heard = now;
            return;
        }
        let workload = facts.and_then(|facts| facts.workload.clone()).unwrap_or_else(|| spec.workload.clone());
        let pod = PacedPod {
            spec: spec.clone(),
            rank: self.ranks.take(facts.map_or(0, |facts| facts.priority), &spec.namespace, &workload, now),
            revision: revision(&workload, facts),
            workload,
            heard: now,
            stage: PodStage::Settled,
            fresh: false,
            rule: settings.rule_for(&spec.namespace),
            pending: 0,
            waits_at: None,
            forwarded: 0,
            pulls: 0,
            sandbox: None,
            started: Vec::new(),
            room: None,
        };
        self.all.insert(spec.uid.clone(), pod);
    }

    /// Restarts the pod's timer, after one of its calls has gone to the runtime or back to the kubelet.
    pub fn expect_retry(&mut self, uid: &Name, now: Time) {
        if let Some(pod) = self.all.get(uid) {
            self.absent.set(uid.clone(), now.saturating_add(pod.patience()));
        }
    }

    /// Moves a pod that is starting over to the back of the order.
    pub fn rank_anew(&mut self, uid: &Name, now: Time) {
        if let Some(pod) = self.all.get_mut(uid) {
            self.ranks.give_back(pod.rank, &pod.spec.namespace, &pod.workload);
            pod.rank = self.ranks.take(pod.rank.priority.0, &pod.spec.namespace, &pod.workload, now);
            pod.started.clear();
        }
    }

    pub fn enter(&mut self, uid: &Name, stage: PodStage) {
        let Some(pod) = self.all.get_mut(uid) else { return };
        pod.stage = stage;
        pod.fresh = stage == PodStage::Queued || (pod.fresh && stage != PodStage::Settled);
        if pod.stage() == Stage::Preparing {
            self.preparing.insert(uid.clone());
        } else {
            self.preparing.remove(uid);
        }
    }

    pub fn note_sandbox(&mut self, uid: &Name, sandbox: &Name) {
        if let Some(pod) = self.all.get_mut(uid) {
            pod.sandbox.replace(sandbox.clone()).and_then(|old| self.sandboxes.remove(&old));
            self.sandboxes.insert(sandbox.clone(), uid.clone());
        }
    }

    pub fn owner(&self, sandbox: &Name) -> Option<Name> {
        self.sandboxes.get(sandbox).cloned()
    }

    /// The next pod that the kubelet has given up on.
    pub fn pop_absent(&mut self, now: Time) -> Option<Name> {
        loop {
            let uid = self.absent.pop_due(now)?;
            let Some(pod) = self.all.get(&uid) else { continue };
            let active = !pod.is_idle() || pod.pulls > 0 || pod.stage() == Stage::Starting;
            let until = if active { now } else { pod.heard }.saturating_add(pod.patience());
            if until <= now {
                return Some(uid);
            }
            self.absent.set(uid, until);
        }
    }

    pub fn remove(&mut self, uid: &Name) {
        self.absent.cancel(uid);
        self.preparing.remove(uid);
        if let Some(pod) = self.all.remove(uid) {
            self.ranks.give_back(pod.rank, &pod.spec.namespace, &pod.workload);
            pod.sandbox.and_then(|sandbox| self.sandboxes.remove(&sandbox));
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.absent.next()
    }

    /// Entries in all of its tables.
    pub fn len(&self) -> usize {
        self.all.len() + self.sandboxes.len() + self.preparing.len() + self.ranks.len() + self.absent.len()
    }
}

/// Names the pods of `workload` that run the same images as `pod`, as far as can be seen.
fn revision(workload: &Name, pod: Option<&PodFacts>) -> Name {
    pod.into_iter().flat_map(PodFacts::images).fold(workload.to_string(), |name, image| name + " " + image).into()
}
