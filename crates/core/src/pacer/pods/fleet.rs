//! What other nodes have learned that workloads cost to start. A node uses it until it has measured a start itself.

use std::collections::HashMap;

use super::weights::{ContainerWeight, Cost};
use crate::pacer::Name;

/// Another node may be wrong, or may lie. A container that is said to want nothing would let its whole workload in at
/// once, so each is expected to want at least this many cores until it has been measured.
const LEAST_WANT: f64 = 1.0;
/// These are above what real starts cost. They bound how long a start that never wakes can keep others waiting.
const MOST: Cost = Cost { want: 8.0, work: 1800.0, idle: 120.0 };

#[derive(Debug, Default)]
pub struct FleetWeights {
    /// Each workload's containers, whatever their images.
    workloads: HashMap<Name, Vec<(Name, Cost)>>,
}

impl FleetWeights {
    pub fn new(weights: impl IntoIterator<Item = ContainerWeight>) -> Self {
        let mut workloads = HashMap::<Name, Vec<_>>::new();
        for ContainerWeight { workload, container, cost, .. } in weights {
            let cost = Cost {
                want: cost.want.clamp(LEAST_WANT, MOST.want),
                work: cost.work.min(MOST.work),
                idle: cost.idle.min(MOST.idle),
            };
            workloads.entry(workload).or_insert_with(|| Vec::with_capacity(1)).push((container, cost));
        }
        Self { workloads }
    }

    pub fn containers(&self, workload: &Name) -> impl Iterator<Item = &(Name, Cost)> {
        self.workloads.get(workload).into_iter().flatten()
    }

    pub fn get(&self, workload: &Name, container: &Name) -> Option<Cost> {
        self.containers(workload).find(|(name, _)| name == container).map(|(_, cost)| *cost)
    }
}
