//! What has been moved lately, and which workloads must therefore be left alone. Times are in Unix seconds.

use std::collections::{BTreeSet, HashMap, HashSet};

use cripace_core::storm::Move;
use cripace_fleet::cluster::{Cluster, ClusterPod};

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

#[derive(Default)]
struct Moved {
    first: i64,
    last: i64,
    /// When a pod was first moved from each node.
    from: HashMap<String, i64>,
    /// A replacement has come back, or has stayed unscheduled.
    is_left_alone: bool,
    /// How many pods were moved, and the replacements that have been seen on a node.
    count: usize,
    placed: HashSet<Box<str>>,
}

impl History {
    pub fn note(&mut self, it: &Move) {
        let new = || Moved { first: it.at, ..Moved::default() };
        let moved = self.workloads.entry(it.replica_set.clone()).or_insert_with(new);
        (moved.last, moved.count) = (it.at, moved.count + 1);
        moved.from.entry(it.node.clone()).or_insert(it.at);
        self.recent.push(it.clone());
    }

    /// Looks at what has become of the replacements. `long` has the nodes whose queues are long.
    pub fn review(&mut self, cluster: &Cluster, long: &BTreeSet<String>, now: i64) {
        self.recent.retain(|it| now - it.at <= RECENT);
        let mut queued = HashSet::new();
        for (pod_name, pod) in cluster.pods.iter().filter(|(_, pod)| !pod.is_deleted) {
            let Some((name, moved)) = pod.replica_set.as_deref().and_then(|it| Some((it, self.workloads.get_mut(it)?)))
            else {
                continue;
            };
            let (is_queued, is_new) = (!pod.is_ready && long.contains(&*pod.node), pod.created >= moved.first - SKEW);
            let has_come_back = is_queued && moved.from.get(&*pod.node).is_some_and(|left| pod.created >= *left);
            moved.is_left_alone |= has_come_back || (is_new && pod.node.is_empty() && now - pod.created > UNSCHEDULED);
            if is_new && !pod.node.is_empty() && moved.placed.len() < moved.count {
                moved.placed.insert(pod_name.clone());
            }
            queued.extend(is_queued.then_some(name));
        }
        self.workloads.retain(|name, moved| now - moved.last <= STORM_ENDS || queued.contains(name.as_str()));
    }

    /// Each earlier move must have had its replacement placed, since the ReplicaSet may be unable to make one.
    /// A pod that was made after its workload's first move may be a replacement, and no pod is moved twice.
    pub fn allows(&self, pod: &ClusterPod) -> bool {
        let moved = pod.replica_set.as_deref().and_then(|name| self.workloads.get(name));
        moved.is_none_or(|it| pod.created < it.first - SKEW && !it.is_left_alone && it.placed.len() == it.count)
    }
}
