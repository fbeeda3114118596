//! What has been moved lately, and which workloads must therefore be left alone. Times are in Unix seconds.

use std::collections::{BTreeSet, HashMap, HashSet};

use cripace_core::storm::Move;

use crate::cluster::{Cluster, ClusterPod};

/// A workload's storm is over when none of its pods has been moved for this long, and none is queued.
const STORM_ENDS: i64 = 600;
/// A replacement that has had no node for this long is taken to fit nowhere.
const UNSCHEDULED: i64 = 15;
/// The API server's clock may be this far behind the controller's.
const SKEW: i64 = 2;
/// How long a move can be missing from its node's record.
const RECENT: i64 = 60;

#[derive(Default)]
pub struct History {
    /// By ReplicaSet.
    workloads: HashMap<String, Moved>,
    pub recent: Vec<Move>,
}

struct Moved {
    first: i64,
    last: i64,
    /// When a pod was first moved from each node.
    from: HashMap<String, i64>,
    /// A replacement has come back, or has stayed unscheduled.
    is_left_alone: bool,
    /// A replacement has no node yet.
    is_waiting: bool,
}

impl History {
    pub fn note(&mut self, it: &Move) {
        let new = || Moved { first: it.at, last: it.at, from: HashMap::new(), is_left_alone: false, is_waiting: false };
        let moved = self.workloads.entry(it.replica_set.clone()).or_insert_with(new);
        moved.last = it.at;
        moved.from.entry(it.node.clone()).or_insert(it.at);
        self.recent.push(it.clone());
    }

    /// Looks at what has become of the replacements. `long` has the nodes whose queues are long.
    pub fn review(&mut self, cluster: &Cluster, long: &BTreeSet<String>, now: i64) {
        self.recent.retain(|it| now - it.at <= RECENT);
        self.workloads.values_mut().for_each(|moved| moved.is_waiting = false);
        let mut queued = HashSet::new();
        for pod in cluster.pods.values().filter(|pod| !pod.is_ready && !pod.is_deleted) {
            let Some((name, moved)) = pod.replica_set.as_deref().and_then(|it| Some((it, self.workloads.get_mut(it)?)))
            else {
                continue;
            };
            let is_queued = long.contains(&*pod.node);
            let has_come_back = is_queued && moved.from.get(&*pod.node).is_some_and(|left| pod.created >= *left);
            let is_unscheduled = pod.node.is_empty() && pod.created >= moved.first - SKEW;
            moved.is_left_alone |= has_come_back || (is_unscheduled && now - pod.created > UNSCHEDULED);
            moved.is_waiting |= is_unscheduled;
            queued.extend(is_queued.then_some(name));
        }
        self.workloads.retain(|name, moved| now - moved.last <= STORM_ENDS || queued.contains(name.as_str()));
    }

    /// A pod that was made after its workload's first move may be a replacement, and no pod is moved twice.
    pub fn allows(&self, pod: &ClusterPod) -> bool {
        let moved = pod.replica_set.as_deref().and_then(|name| self.workloads.get(name));
        moved.is_none_or(|it| pod.created < it.first - SKEW && !it.is_left_alone && !it.is_waiting)
    }

    pub fn has_moved(&self, replica_set: &str) -> bool {
        self.workloads.contains_key(replica_set)
    }
}
