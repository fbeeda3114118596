//! The storms of many nodes, summed up. This is what `kubectl cripace report --json` prints: programs depend on it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Advice, Comparison, Felt, HeldDrain, Overview, Storm};
use crate::text::seconds;

#[derive(Debug, Default, Serialize)]
pub struct Incident {
    pub nodes: usize,
    /// By mode, and under `held` for the drains whose evictions were held.
    pub felt: BTreeMap<String, Felt>,
    /// By mode.
    pub totals: BTreeMap<String, Totals>,
    /// Both have the worst first.
    pub storms: Vec<NodeStorm>,
    pub workloads: Vec<WorkloadTotals>,
    /// Both have the earliest first.
    pub moves: Vec<Move>,
    pub held_drains: Vec<HeldDrain>,
    /// Sentences about what the figures leave out, such as the nodes that are not paced now or cannot count kills.
    pub warnings: Vec<String>,
}

/// A queued pod that the controller deleted, so that its ReplicaSet would start another on a node with room.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Move {
    /// In seconds since 1970.
    pub at: i64,
    /// Both are written as `namespace/name`.
    pub pod: String,
    pub replica_set: String,
    /// The node that it left, and that node's pool.
    pub node: String,
    pub pool: String,
    /// How much longer it was expected to wait there.
    pub wait_seconds: u32,
}

#[derive(Debug, Default, Serialize)]
pub struct Totals {
    pub storms: usize,
    /// Those that were not over when they were last recorded.
    pub unfinished: usize,
    pub nodes: usize,
    pub pods: usize,
    pub up: usize,
    /// Those among `pods` that were moved or otherwise deleted before they were up.
    pub deleted: usize,
    pub held: usize,
    pub restarts: usize,
    pub probe_kills: usize,
    /// The storms in which the pod watch was down, and that may have had more kills.
    pub unwatched: usize,
    pub longest_wait_seconds: f64,
}

#[derive(Debug, Serialize)]
pub struct NodeStorm {
    pub node: String,
    pub pool: String,
    /// The node's state when the storm was recorded, or empty if that is not known.
    pub state: String,
    #[serde(flatten)]
    pub overview: Overview,
    #[serde(flatten)]
    pub comparison: Comparison,
    /// Its pods that were moved or otherwise deleted before they were up.
    pub deleted: usize,
    /// Those that had pods in it.
    #[serde(skip)]
    pub workloads: BTreeSet<String>,
    /// For the few that a page draws.
    #[serde(skip)]
    pub detail: Option<Storm>,
}

#[derive(Debug, Default, Serialize)]
pub struct WorkloadTotals {
    pub name: String,
    pub pods: usize,
    pub unpaced_kills: usize,
    pub paced_kills: usize,
    pub longest_wait_seconds: f32,
    /// The latest on each subject.
    pub advice: Vec<Advice>,
}

impl Move {
    pub fn sentence(&self) -> String {
        let (name, wait) = (self.pod.rsplit('/').next().unwrap_or_default(), seconds(self.wait_seconds.into()));
        format!(
            "Deleted the pod {name}, which had not started. It would have waited about {wait} more on {}, and another node has room.",
            self.node
        )
    }
}
