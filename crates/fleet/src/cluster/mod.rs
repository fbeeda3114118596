//! What the controller and the plugin know of the cluster. Each object is cut down as it arrives, since there may be
//! 150,000 pods.

mod list;
mod node;
mod placement;
mod pod;
mod probes;
mod replica;
mod resources;
mod service;

use std::collections::BTreeMap;

use cripace_core::annotations::RESTART_ANYWAY;
use k8s_openapi::api::{core::v1::Namespace, policy::v1::PodDisruptionBudget};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

pub use self::{
    list::list,
    node::Node,
    placement::Placement,
    pod::{Agent, ClusterPod, Movable, has_ended},
    probes::Probes,
    replica::Replica,
    resources::Resources,
    service::{Endpoint, Service, Slice},
};
use crate::{resources::PacedNode, settings::Strings};

/// Objects by their names, which are `namespace/name` for those that have a namespace.
pub type Objects<T> = BTreeMap<Box<str>, T>;

#[derive(Default)]
pub struct Cluster {
    /// The data of cripace's ConfigMap, if that exists.
    pub settings: Objects<Strings>,
    pub nodes: Objects<Node>,
    /// Pods that have ended are left out.
    pub pods: Objects<ClusterPod>,
    pub services: Objects<Service>,
    pub slices: Objects<Slice>,
    pub budgets: Objects<Budget>,
    /// Only those whose pods may be interrupted by a kubelet's restart.
    pub accepting_namespaces: Objects<()>,
    /// What each node's agent says of it.
    pub records: Objects<PacedNode>,
    /// The records are being listed, or their watch is broken. So a node that has none may still have a queue.
    pub lacks_records: bool,
}

/// A PodDisruptionBudget.
pub struct Budget {
    pub selector: Selector,
    /// How many more of its pods may be disrupted now.
    pub allowed: usize,
}

impl Cluster {
    /// The pods whose names begin with `prefix`, such as `shop/`.
    pub fn pods_in(&self, prefix: String) -> impl Iterator<Item = (&str, &ClusterPod)> {
        with_prefix(&self.pods, prefix)
    }

    /// The pods of a `workload`. Their names begin with its name, as far as a generated name has room for that.
    pub fn pods_of<'a>(&'a self, workload: &'a str) -> impl Iterator<Item = (&'a str, &'a ClusterPod)> {
        const ROOM: usize = 58;
        let prefix = workload.chars().take(workload.find('/').unwrap_or(0) + 1 + ROOM).collect();
        self.pods_in(prefix).filter(move |(_, pod)| pod.replica.as_ref().is_some_and(|it| *it.workload == *workload))
    }

    /// The disruption budgets that cover `pod`, which has that `name`.
    pub fn budgets_of(&self, name: &str, pod: &ClusterPod) -> impl Iterator<Item = (&str, &Budget)> {
        let (namespace, labels) = (name.split('/').next().unwrap_or_default(), pod.label_map());
        with_prefix(&self.budgets, format!("{namespace}/")).filter(move |(_, it)| it.selector.matches(&labels))
    }
}

fn with_prefix<T>(objects: &Objects<T>, prefix: String) -> impl Iterator<Item = (&str, &T)> {
    let from = objects.range(Box::from(&*prefix)..).map(|(name, it)| (&**name, it));
    from.take_while(move |(name, _)| name.starts_with(&prefix))
}

pub fn key(namespace: Option<&str>, name: &str) -> Box<str> {
    namespace.map_or_else(|| name.into(), |namespace| format!("{namespace}/{name}").into())
}

/// `Some` for a namespace that belongs in `accepting_namespaces`.
pub fn accepting(namespace: Namespace) -> Option<()> {
    accepts_restart(&namespace).then_some(())
}

fn accepts_restart(object: &impl ResourceExt) -> bool {
    object.annotations().get(RESTART_ANYWAY).is_some_and(|it| it.trim().eq_ignore_ascii_case("true"))
}

impl Budget {
    pub fn of(budget: PodDisruptionBudget) -> Option<Self> {
        let allowed = budget.status.map_or(0, |status| status.disruptions_allowed.try_into().unwrap_or(0));
        Some(Self { selector: budget.spec?.selector?.try_into().ok()?, allowed })
    }
}
