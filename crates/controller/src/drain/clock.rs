//! One node's drain: how long it may still be held, and the record of what was held. Times are in Unix seconds.

use std::collections::HashMap;

use cripace_core::storm::{HeldDrain, HeldPod};
use cripace_fleet::{cluster::Cluster, drains::GIVEN_UP};

/// No more pods are recorded for one drain. That is twice what a kubelet is usually allowed.
const MAX_PODS: usize = 500;

pub struct Drain {
    pub record: HeldDrain,
    /// The last pod that went had until then to do so. The others are spread evenly from then until the deadline.
    last_due: f64,
    /// When each pod that waits was last asked about.
    asked: HashMap<String, f64>,
}

impl Drain {
    /// For a new `record`, or one that an earlier leader has left.
    pub fn new(record: HeldDrain, now: f64) -> Self {
        let waiting = record.pods.iter().filter(|it| it.waiting);
        let asked = waiting.map(|it| (it.pod.clone(), record.updated as f64)).collect();
        Self { record, last_due: now, asked }
    }

    pub fn seconds_left(&self, now: f64) -> f64 {
        self.record.deadline as f64 - now
    }

    /// When the next of the pods that are `left` must go, with room or without.
    pub fn due(&self, left: usize) -> f64 {
        self.last_due + self.seconds_left(self.last_due) / (left + 1) as f64
    }

    /// A pod that goes early leaves its time to the next.
    pub fn note_release(&mut self, left: usize, now: f64) {
        self.last_due = self.due(left).max(now);
    }

    pub fn hold(&mut self, pod: &str, reason: &str, now: f64) {
        if self.record.pods.len() < MAX_PODS && self.record.pods.iter().all(|it| it.pod != pod) {
            self.record.pods.push(HeldPod { pod: pod.to_owned(), ..HeldPod::default() });
        }
        reason.clone_into(&mut self.record.reason);
        self.note(pod, true, false, now);
    }

    pub fn pass(&mut self, pod: &str, is_forced: bool, now: f64) {
        if is_forced {
            self.hold(pod, &self.record.reason.clone(), now);
        }
        self.note(pod, false, is_forced, now);
    }

    fn note(&mut self, pod: &str, waiting: bool, forced: bool, now: f64) {
        let Some(it) = self.record.pods.iter_mut().find(|it| it.pod == pod && (waiting || it.waiting)) else { return };
        let last = if waiting { self.asked.insert(pod.to_owned(), now) } else { self.asked.remove(pod) };
        it.held_seconds += last.map_or(0.0, |last| (now - last).max(0.0));
        (it.waiting, it.forced, self.record.updated) = (waiting, forced, now as i64);
    }

    /// A pod waits no longer if it has gone some other way, or if its drainer has stopped asking.
    pub fn review(&mut self, cluster: &Cluster, now: f64) {
        let is_there =
            |pod: &str| cluster.pods.get(pod).is_some_and(|it| !it.is_deleted && *it.node == self.record.node);
        self.asked.retain(|pod, at| !self.record.over && now - *at <= GIVEN_UP as f64 && is_there(pod));
        self.record.pods.iter_mut().for_each(|it| it.waiting = self.asked.contains_key(&it.pod));
    }
}
