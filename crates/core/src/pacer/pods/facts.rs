//! What the API server has said of each pod.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use super::table::{ABSENCE, MAX_PODS};
use crate::pacer::{Name, PodFacts, PodSpec, Time, timers::Timers};

/// Removed pods that are remembered: several nodes' worth of deletions at once.
const MAX_REMOVED: usize = 2048;

/// The facts that stand for every removed pod.
static REMOVED: LazyLock<PodFacts> = LazyLock::new(|| PodFacts { deleted: true, ended: true, ..PodFacts::default() });

#[derive(Debug, Default)]
pub struct Facts {
    pub watch_up: bool,
    pods: HashMap<Name, Arc<PodFacts>>,
    /// When each removed pod is forgotten. The kubelet may still call for one that was deleted by force.
    removed: Timers<Name>,
    /// By pod, a container that the kubelet has stopped while the API server shows the pod as Ready.
    stopped: HashMap<Name, Name>,
}

impl Facts {
    /// The latest facts about a pod, however old they are.
    pub fn get(&self, uid: &Name) -> Option<&PodFacts> {
        self.pods.get(uid).map(Arc::as_ref).or_else(|| self.removed.contains(uid).then(|| &*REMOVED))
    }

    /// `None` while the watch is away, since the states of the containers are then out of date.
    pub fn current(&self, uid: &Name) -> Option<&PodFacts> {
        self.get(uid).filter(|_| self.watch_up)
    }

    pub fn is_task(&self, pod: &PodSpec) -> bool {
        self.get(&pod.uid).map_or(pod.job, |facts| facts.is_task)
    }

    /// Whether a pod is known to restart for ever. A tool that runs any other pod may take a refused create for the
    /// pod's failure.
    pub fn always_restarts(&self, uid: &Name) -> bool {
        self.get(uid).is_some_and(|facts| !facts.is_task)
    }

    pub fn note_stop(&mut self, container: &Name) {
        let pod = self.pods.values().find(|pod| pod.is_ready_with(container));
        self.stopped.extend(pod.map(|pod| (pod.uid.clone(), container.clone())));
    }

    /// Whether a pod is in its Services with a dead container. The kubelet writes no status until its sync has ended.
    pub fn is_wrongly_ready(&self, uid: &Name) -> bool {
        self.stopped.contains_key(uid)
    }

    /// The kubelet's sync of the pod has ended, so its status will follow.
    pub fn expect_status(&mut self, uid: &Name) {
        self.stopped.remove(uid);
    }

    pub fn insert(&mut self, facts: Arc<PodFacts>) {
        if self.stopped.get(&facts.uid).is_some_and(|container| !facts.is_ready_with(container)) {
            self.stopped.remove(&facts.uid);
        }
        if self.pods.len() < MAX_PODS || self.pods.contains_key(&facts.uid) {
            self.removed.cancel(&facts.uid);
            self.pods.insert(facts.uid.clone(), facts);
        }
    }

    pub fn remove(&mut self, uid: Name, now: Time) {
        if self.removed.len() >= MAX_REMOVED {
            self.removed.pop_due(Time::MAX);
        }
        self.pods.remove(&uid);
        self.stopped.remove(&uid);
        self.removed.set(uid, now.saturating_add(ABSENCE));
    }

    /// The pods that the API server has on this node.
    pub fn scheduled(&self) -> impl Iterator<Item = &PodFacts> {
        self.pods.values().map(Arc::as_ref)
    }

    pub fn expire(&mut self, now: Time) {
        while self.removed.pop_due(now).is_some() {}
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.removed.next()
    }

    pub fn shrink(&mut self) {
        self.pods.shrink_to_fit();
    }

    pub fn len(&self) -> usize {
        self.pods.len() + self.removed.len() + self.stopped.len()
    }
}
