//! Notes when a workload has no Ready pod. No node can tell that, since each sees only its own pods.
//!
//! It looks every few seconds, and takes the times from the pods' statuses. So each is right to about a second, and an
//! outage that begins and ends between two looks is missed. Times are in Unix seconds.

use std::collections::{BTreeMap, HashMap};

use cripace_core::storm::Outage;
use cripace_fleet::cluster::Cluster;

/// A workload that has had no pod at all for this long has been deleted or scaled to zero, and was not out.
const GONE: f64 = 60.0;
/// No more outages are followed at once.
const MAX_OPEN: usize = 5000;

#[derive(Default)]
pub struct Outages {
    /// By workload: since when, and when it last had a pod.
    open: BTreeMap<String, (f64, f64)>,
    /// When the pods were last looked at, or 0.
    looked: f64,
}

/// What one workload's pods say. A status is rounded down to a second, so half of one is added.
#[derive(Default)]
struct Pods {
    first_ready: Option<f64>,
    last_lost: f64,
}

impl Outages {
    /// Goes on from an earlier leader, which had these outages open when it last `looked`.
    pub fn restore(open: Vec<Outage>, looked: f64) -> Self {
        Self { open: open.into_iter().map(|it| (it.workload, (it.from, looked))).collect(), looked }
    }

    /// The latest comes first.
    pub fn open(&self) -> Vec<Outage> {
        let outage = |(workload, (from, _)): (&String, &(f64, f64))| Outage {
            workload: workload.clone(),
            from: *from,
            until: None,
        };
        let mut all = Vec::from_iter(self.open.iter().map(outage));
        all.sort_by(|a, b| b.from.total_cmp(&a.from));
        all
    }

    /// Returns the outages that have ended.
    pub fn look(&mut self, cluster: &Cluster, now: f64) -> Vec<Outage> {
        let mut workloads = HashMap::<&str, Pods>::new();
        for (pod, replica) in cluster.pods.values().filter_map(|pod| Some((pod, pod.replica.as_deref()?))) {
            let (it, changed) = (workloads.entry(&replica.workload).or_default(), pod.ready_changed as f64 + 0.5);
            if pod.is_ready && !pod.is_deleted {
                it.first_ready = Some(it.first_ready.map_or(changed, |first| first.min(changed)));
            } else {
                it.last_lost = it.last_lost.max(changed);
            }
        }
        let (looked, mut ended) = (std::mem::replace(&mut self.looked, now).min(now), Vec::new());
        let since_last_look = |at: f64| (at.clamp(looked, now) * 10.0).round() / 10.0;
        self.open.retain(|workload, (from, had_pod)| {
            let Some(pods) = workloads.get(&**workload) else { return now - *had_pod < GONE };
            let until = pods.first_ready.map(|at| since_last_look(at).max(*from));
            ended.extend(until.map(|_| Outage { workload: workload.clone(), from: *from, until }));
            *had_pod = now;
            until.is_none()
        });
        for (workload, pods) in workloads.into_iter().filter(|(_, it)| it.first_ready.is_none()) {
            if self.open.len() < MAX_OPEN && !self.open.contains_key(workload) {
                self.open.insert(workload.to_owned(), (since_last_look(pods.last_lost), now));
            }
        }
        ended
    }
}
