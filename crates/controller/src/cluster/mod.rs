//! What the controller knows of the cluster. Each object is cut down as it arrives, since there may be 150,000 pods.

mod node;
mod pod;
mod resources;

use std::collections::BTreeMap;

use cripace_fleet::{resources::PacedNode, settings::Strings};
use k8s_openapi::api::{discovery::v1::EndpointSlice, policy::v1::PodDisruptionBudget};
use kube::{ResourceExt, core::Selector};

pub use self::{
    node::Node,
    pod::{Agent, ClusterPod, Movable},
    resources::Resources,
};

/// Objects by their names, which are `namespace/name` for those that have a namespace.
pub type Objects<T> = BTreeMap<Box<str>, T>;

#[derive(Default)]
pub struct Cluster {
    /// The data of cripace's ConfigMap, if that exists.
    pub settings: Objects<Strings>,
    pub nodes: Objects<Node>,
    /// Pods that have ended are left out.
    pub pods: Objects<ClusterPod>,
    pub slices: Objects<Slice>,
    pub budgets: Objects<Budget>,
    /// What each node's agent says of it.
    pub records: Objects<PacedNode>,
}

/// Some of a Service's endpoints.
pub struct Slice {
    /// As `namespace/name`.
    pub service: Box<str>,
    pub endpoints: Vec<Endpoint>,
}

pub struct Endpoint {
    /// As `namespace/name`.
    pub pod: Box<str>,
    pub is_ready: bool,
}

/// A PodDisruptionBudget.
pub struct Budget {
    pub selector: Selector,
    /// How many more of its pods may be disrupted now.
    pub allowed: usize,
}

pub fn key(namespace: Option<&str>, name: &str) -> Box<str> {
    namespace.map_or_else(|| name.into(), |namespace| format!("{namespace}/{name}").into())
}

impl Slice {
    pub fn of(slice: EndpointSlice) -> Option<Self> {
        let namespace = slice.metadata.namespace.as_deref();
        let endpoints = slice.endpoints.iter().filter_map(|endpoint| {
            let pod = endpoint.target_ref.as_ref().filter(|it| it.kind.as_deref() == Some("Pod"))?.name.as_ref()?;
            // Kubernetes says that an endpoint whose readiness is not given is to be taken as ready.
            let is_ready = endpoint.conditions.as_ref().and_then(|it| it.ready).unwrap_or(true);
            Some(Endpoint { pod: key(namespace, pod), is_ready })
        });
        let service = key(namespace, slice.labels().get("kubernetes.io/service-name")?);
        Some(Self { service, endpoints: endpoints.collect() })
    }
}

impl Budget {
    pub fn of(budget: PodDisruptionBudget) -> Option<Self> {
        let allowed = budget.status.map_or(0, |status| status.disruptions_allowed.try_into().unwrap_or(0));
        Some(Self { selector: budget.spec?.selector?.try_into().ok()?, allowed })
    }
}
