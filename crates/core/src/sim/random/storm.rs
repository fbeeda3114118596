//! A generated storm, and what the node knows before it.

use serde::Serialize;
use strum::EnumString;

use crate::sim::Scenario;

/// The kubelet's largest usual `maxPods`. Past it a storm takes on no more replicas.
pub(super) const MAX_PODS: usize = 250;

pub struct Storm {
    pub scenario: Scenario,
    pub knowledge: Knowledge,
    /// The workloads whose probes would kill them on an idle node.
    pub hopeless: Vec<usize>,
}

/// What the node knows of a storm's workloads before it begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Knowledge {
    None,
    /// It has been through the same storm before.
    Learned,
    /// Its configuration has each workload's true weight.
    Given,
    /// It has a weight for each workload, which is wrong by up to ten times either way.
    Wrong,
}
