//! One node's drain: how long it may still be held, and the record of what became of its pods. Times are in Unix seconds.

use std::collections::HashMap;

use cripace_core::storm::{HeldDrain, HeldPod};
use cripace_fleet::{cluster::Cluster, drains::GIVEN_UP};

/// No more pods are recorded for one drain. That is twice what a kubelet is usually allowed.
const MAX_PODS: usize = 500;
/// A pod's time of creation is rounded down, and is by the API server's clock.
const CLOCKS_DIFFER: f64 = 2.0;
/// A replacement that is not Ready this many seconds after the drain's last change is no longer followed.
const FOLLOWED: f64 = 900.0;

pub struct Drain {
    /// Its deadline is 0 until an eviction is held.
    pub record: HeldDrain,
    /// The last pod that went had until then to do so. The others are spread evenly from then until the deadline.
    last_due: f64,
    /// When each pod that waits was last asked about, and when each that has yet to go was let through.
    asked: HashMap<String, f64>,
    passed: HashMap<String, f64>,
    /// The pods that have not been evicted were still there at this time.
    reviewed: f64,
}

impl Drain {
    /// For a new `record`, or one that an earlier leader has left.
    pub fn new(record: HeldDrain, now: f64) -> Self {
        let waiting = record.pods.iter().filter(|it| it.waiting);
        let asked = waiting.map(|it| (it.pod.clone(), record.updated as f64)).collect();
        let reviewed = record.updated.max(record.began) as f64;
        Self { record, last_due: now, asked, passed: HashMap::new(), reviewed }
    }

    pub fn has_clock(&self) -> bool {
        self.record.deadline > 0
    }

    pub fn start_clock(&mut self, deadline: i64, now: f64) {
        (self.record.deadline, self.last_due) = (deadline, now);
    }

    /// Whether nothing more will be recorded of it.
    pub fn is_done(&self, now: f64) -> bool {
        let idle = now - self.record.updated as f64;
        let is_awaited = |it: &HeldPod| it.evicted.is_some() && it.replaced.is_none();
        match self.has_clock() {
            true => self.record.over && (idle > FOLLOWED || !self.record.pods.iter().any(is_awaited)),
            false => self.record.over || idle > GIVEN_UP as f64,
        }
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

    pub fn add(&mut self, pod: &str, workload: &str, now: f64) {
        if self.record.pods.len() < MAX_PODS && self.record.pods.iter().all(|it| it.pod != pod) {
            self.record.pods.push(HeldPod { pod: pod.to_owned(), workload: workload.to_owned(), ..HeldPod::default() });
        }
        self.record.updated = now as i64;
    }

    /// Notes the answer to a pod that has been added.
    pub fn note(&mut self, pod: &str, waiting: bool, forced: bool, now: f64) {
        let Some(it) = self.record.pods.iter_mut().find(|it| it.pod == pod && it.evicted.is_none()) else { return };
        let (keeps, loses) =
            if waiting { (&mut self.asked, &mut self.passed) } else { (&mut self.passed, &mut self.asked) };
        let (kept, lost) = (keeps.insert(pod.to_owned(), now), loses.remove(pod));
        it.held_seconds += if waiting { kept } else { lost }.map_or(0.0, |last| (now - last).max(0.0));
        (it.waiting, it.forced) = (waiting, forced);
    }

    /// A pod waits no longer if it has gone some other way, or if its drainer has stopped asking.
    pub fn review(&mut self, cluster: &Cluster, now: f64) {
        let HeldDrain { node, began, over, pods, updated, .. } = &mut self.record;
        let is_there = |pod: &str| cluster.pods.get(pod).is_some_and(|it| !it.is_deleted && *it.node == **node);
        self.asked.retain(|pod, at| !*over && now - *at <= GIVEN_UP as f64 && is_there(pod));
        let since = |at: f64| ((at - *began as f64) * 10.0).round() / 10.0;
        // A pod can go unasked, as through the last leader. If it were taken to have gone only now, its replacement
        // would seem older than its eviction, and would never be found.
        let last_seen = std::mem::replace(&mut self.reviewed, now);
        for it in pods.iter_mut() {
            it.waiting = self.asked.contains_key(&it.pod);
            if it.evicted.is_none() && !*over && !is_there(&it.pod) {
                it.evicted = Some(since(self.passed.remove(&it.pod).unwrap_or(last_seen)));
            }
        }
        // Nothing says which pod a new one replaces, so those of a workload are taken in the order of their evictions.
        let awaited = pods.iter().enumerate().filter(|(_, it)| it.replaced.is_none());
        let mut awaited = Vec::from_iter(awaited.filter_map(|(place, it)| Some((it.evicted?, place))));
        awaited.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, place) in awaited {
            let Some(own) = pods.get(place) else { continue };
            let siblings = || pods.iter().filter(|it| it.workload == own.workload);
            let first = siblings().filter_map(|it| it.evicted).fold(f64::MAX, f64::min) + *began as f64 - CLOCKS_DIFFER;
            let ready = cluster
                .pods_of(&own.workload)
                .filter(|(_, it)| it.is_ready && !it.is_deleted && it.created as f64 >= first);
            if ready.count() > siblings().filter(|it| it.replaced.is_some()).count() {
                pods.get_mut(place).into_iter().for_each(|it| it.replaced = Some(since(now)));
                *updated = now as i64;
            }
        }
    }
}
