//! What a pod requests, or what a node has room for.

use std::{collections::BTreeMap, ops::Add};

use cripace_core::quantity;
use k8s_openapi::{api::core::v1::PodSpec, apimachinery::pkg::api::resource::Quantity};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resources {
    pub cores: f32,
    /// Both are in bytes.
    pub memory: f32,
    pub storage: f32,
    pub pods: f32,
}

impl Resources {
    pub fn of(amounts: Option<&BTreeMap<String, Quantity>>) -> Self {
        let amount = |name: &str| amounts.and_then(|all| quantity::number(&all.get(name)?.0)).unwrap_or(0.0) as f32;
        Self {
            cores: amount("cpu"),
            memory: amount("memory"),
            storage: amount("ephemeral-storage"),
            pods: amount("pods"),
        }
    }

    /// As the scheduler counts them: the containers that run together, or the largest init container if that is more.
    /// What the pod requests as a whole takes the place of that.
    pub fn requested_by(pod: &PodSpec) -> Self {
        let (mut lasting, mut peak) = (Self::default(), Self::default());
        let inits = pod.init_containers.iter().flatten().map(|it| (it, it.restart_policy.is_some()));
        for (container, stays) in inits.chain(pod.containers.iter().map(|it| (it, true))) {
            let with_it = lasting + Self::of(container.resources.as_ref().and_then(|it| it.requests.as_ref()));
            (lasting, peak) = (if stays { with_it } else { lasting }, peak.combine(with_it, f32::max));
        }
        let whole = Self::of(pod.resources.as_ref().and_then(|it| it.requests.as_ref()));
        let requests = whole.combine(peak, |whole, sum| if whole > 0.0 { whole } else { sum });
        Self { pods: 1.0, ..requests + Self::of(pod.overhead.as_ref()) }
    }

    pub fn fits_in(self, room: Self) -> bool {
        self.combine(room, f32::max) == room
    }

    pub fn without(self, used: Self) -> Self {
        self.combine(used, |all, used| (all - used).max(0.0))
    }

    fn combine(self, other: Self, each: fn(f32, f32) -> f32) -> Self {
        Self {
            cores: each(self.cores, other.cores),
            memory: each(self.memory, other.memory),
            storage: each(self.storage, other.storage),
            pods: each(self.pods, other.pods),
        }
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, f32::add)
    }
}
