//! How long each node's queue will take. An agent's record may be 15 s old, so it is brought up to date from the pods.

use std::collections::BTreeMap;

use cripace_core::storm::Move;
use cripace_fleet::{
    cluster::{Cluster, ClusterPod, Node, Resources},
    resources::PacedNode,
};

use crate::switches::unpaused;

/// A record shows every pod that reached its node this many seconds ago, or the agent would have written another.
const RECORD_LAG: i64 = 20;

/// The core-seconds that a pod is taken to need on a node that has reported no queue. That is a JVM's start of 30 s. It is
/// high on purpose, since a pod that has been sent to a node which proves full is not moved again.
const GUESSED_WORK: f64 = 60.0;

/// Times are in seconds.
pub struct Queue<'a> {
    pub node: &'a Node,
    pub record: &'a PacedNode,
    /// How old the record is.
    pub age: i64,
    /// How long the last pod in the queue has to wait.
    pub seconds: f64,
    /// How much longer each pod makes that.
    pub pace: f64,
    /// Pods that have come since the record was written, and those among them that are seen to have no sandbox yet.
    arrivals: f64,
    unstarted: usize,
    pub requested: Resources,
}

impl Queue<'_> {
    /// How long a pod that arrived now would wait, if each pod takes at least so much `work` in core-seconds. Early in a
    /// storm a node thinks its own queue shorter than it is, so another node's pace keeps the two comparable.
    pub fn wait_for_newcomer(&self, work: f64) -> f64 {
        let pace = (work / self.cores()).max(if self.record.waiting > 0 { self.pace } else { 0.0 });
        let reported = self.record.waiting as f64 * pace - self.age as f64;
        reported.max(0.0) + pace * (self.arrivals + f64::from(self.record.starting > 0))
    }

    /// Whether pods are known to wait there. A single one that has no sandbox may be about to get it.
    pub fn exists(&self) -> bool {
        self.record.waiting > 0 || self.unstarted > 1
    }

    /// The core-seconds that each of its pods takes.
    pub fn work(&self) -> f64 {
        self.pace * self.cores()
    }

    fn cores(&self) -> f64 {
        f64::from(self.node.allocatable.cores).max(1.0)
    }

    pub fn add(&mut self, pod: &ClusterPod) {
        (self.arrivals, self.requested) = (self.arrivals + 1.0, self.requested + pod.requests);
        self.seconds += self.pace;
        self.unstarted += usize::from(pod.movable.is_some());
    }
}

/// The queues of the nodes that are being paced. `moves` must include those of the last minute.
pub fn estimate<'a>(cluster: &'a Cluster, moves: &[Move], now: i64) -> BTreeMap<&'a str, Queue<'a>> {
    let mut queues = BTreeMap::new();
    for (name, node) in unpaused(cluster) {
        let Some(record) = cluster.records.get(name).filter(|record| record.mode == "enforce") else { continue };
        let age = record.age(now);
        let pace = f64::from(record.queue_seconds) / record.waiting.max(1) as f64;
        let seconds = f64::from(record.queue_seconds) - age as f64;
        queues.insert(
            name,
            Queue { node, record, age, seconds, pace, arrivals: 0.0, unstarted: 0, requested: Resources::default() },
        );
    }
    for it in moves {
        let queue = queues.get_mut(it.node.as_str()).filter(|queue| it.at >= now - queue.age);
        queue.into_iter().for_each(|queue| queue.seconds -= queue.pace);
    }
    for queue in queues.values_mut() {
        queue.seconds = queue.seconds.max(0.0);
        if queue.pace == 0.0 {
            queue.pace = GUESSED_WORK / queue.cores();
        }
    }
    for pod in cluster.pods.values() {
        match queues.get_mut(&*pod.node) {
            Some(queue) if !pod.is_ready && !pod.is_deleted && pod.created >= now - queue.age.min(RECORD_LAG) => {
                queue.add(pod)
            }
            Some(queue) => queue.requested = queue.requested + pod.requests,
            None => {}
        }
    }
    queues
}
