//! The storms of many nodes, summed up. This is what `kubectl cripace report --json` prints: programs depend on it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Advice, Comparison, Overview, Storm};

#[derive(Debug, Default, Serialize)]
pub struct Incident {
    pub nodes: usize,
    /// By mode.
    pub totals: BTreeMap<String, Totals>,
    /// Both have the worst first.
    pub storms: Vec<NodeStorm>,
    pub workloads: Vec<WorkloadTotals>,
}

#[derive(Debug, Default, Serialize)]
pub struct Totals {
    pub storms: usize,
    /// Those that were not over when they were last recorded.
    pub unfinished: usize,
    pub nodes: usize,
    pub pods: usize,
    pub up: usize,
    pub held: usize,
    pub restarts: usize,
    pub probe_kills: usize,
    pub longest_wait_seconds: f64,
}

#[derive(Debug, Serialize)]
pub struct NodeStorm {
    pub node: String,
    pub pool: String,
    #[serde(flatten)]
    pub overview: Overview,
    #[serde(flatten)]
    pub comparison: Comparison,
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
    /// The latest of each kind.
    pub advice: Vec<Advice>,
}
