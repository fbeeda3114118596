//! What a pod requests, or what a node has room for.

use std::{collections::BTreeMap, ops::Add};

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
        let amount = |name: &str| amounts.and_then(|all| number(&all.get(name)?.0)).unwrap_or(0.0);
        Self {
            cores: amount("cpu"),
            memory: amount("memory"),
            storage: amount("ephemeral-storage"),
            pods: amount("pods"),
        }
    }

    /// As the scheduler counts them: the containers that run together, or the largest init container if that is more.
    pub fn requested_by(pod: &PodSpec) -> Self {
        let (mut lasting, mut peak) = (Self::default(), Self::default());
        let inits = pod.init_containers.iter().flatten().map(|it| (it, it.restart_policy.is_some()));
        for (container, stays) in inits.chain(pod.containers.iter().map(|it| (it, true))) {
            let with_it = lasting + Self::of(container.resources.as_ref().and_then(|it| it.requests.as_ref()));
            (lasting, peak) = (if stays { with_it } else { lasting }, peak.combine(with_it, f32::max));
        }
        Self { pods: 1.0, ..peak + Self::of(pod.overhead.as_ref()) }
    }

    pub fn fits_in(self, room: Self) -> bool {
        self.combine(room, f32::max) == room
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

/// A quantity as the API server writes it, such as `250m`, `2Gi` or `12e6`.
fn number(text: &str) -> Option<f32> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let suffix = text.strip_prefix(digits)?;
    let (prefix, base) = suffix.strip_suffix('i').map_or((suffix, 1000_f32), |prefix| (prefix, 1024.0));
    let power =
        ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|it| *it == prefix.replace('K', "k"))?;
    Some(digits.parse::<f32>().ok()? * base.powi(power as i32 - 3))
}
