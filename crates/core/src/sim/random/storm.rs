//! A generated storm, and what the node knows before it.

use serde::Serialize;
use strum::EnumString;

use super::wrong;
use crate::{
    config::Weight,
    pacer::Pacer,
    sim::{self, Scenario, dice::Dice},
};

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
    /// It has the weights that the controller has read from the statuses of running pods.
    Scanned,
}

impl Knowledge {
    /// Gives this knowledge of `scenario` to a `pacer`. `fresh` makes one that has none, and `seed` decides its errors.
    pub fn teach(self, pacer: &mut Pacer, scenario: &Scenario, fresh: impl FnOnce() -> Pacer, seed: (u64, u64)) {
        let costs = |weights: Vec<Weight>| weights.into_iter().map(Into::into).collect();
        match self {
            Self::None => {}
            Self::Learned => {
                let mut earlier = fresh();
                sim::run(scenario, Some(&mut earlier), "");
                pacer.adopt(earlier.learned());
            }
            Self::Given => pacer.give(costs(sim::true_weights(scenario))),
            Self::Wrong => wrong::mislead(pacer, scenario, &mut Dice::new(!seed.0, seed.1)),
            Self::Scanned => pacer.share(costs(sim::scanned_weights(scenario, seed.0.rotate_left(32) ^ seed.1))),
        }
    }
}
