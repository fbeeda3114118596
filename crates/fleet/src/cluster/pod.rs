//! A Pod, as far as the controller needs it. Its environment is never kept.

use cripace_core::annotations::MOVE;
use k8s_openapi::{
    api::core::v1::{self as core, Container, PodSpec, Toleration},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::ResourceExt;

use super::{Node, Placement, Probes, Replica, Resources, key, node::long_queue_taint, placement::tolerate};
use crate::{
    nodes::{AGENTS, STATE_LABEL},
    rollout::{self, REQUEST, Request},
    settings::Strings,
};

/// Any other resource, such as a GPU or huge pages, ties a pod to devices that the controller cannot count.
const PLAIN_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

#[derive(Default)]
pub struct ClusterPod {
    /// Empty until it is scheduled.
    pub node: Box<str>,
    /// In Unix seconds.
    pub created: i64,
    pub is_ready: bool,
    /// When that last changed, or else when it was created.
    pub ready_changed: i64,
    pub is_deleted: bool,
    pub probes: Probes,
    pub placement: Placement,
    pub requests: Resources,
    /// As `key=value,key=value`, which takes a fraction of a map's memory.
    pub labels: Box<str>,
    /// As `namespace/name`.
    pub replica_set: Option<Box<str>>,
    /// Only a pod that spreading may delete has this.
    pub movable: Option<Box<Movable>>,
    /// Only a pod of cripace's DaemonSet has this.
    pub agent: Option<Box<Agent>>,
    /// Only a controller that keeps records fills this in.
    pub replica: Option<Box<Replica>>,
}

#[derive(Clone, Debug, Default)]
pub struct Movable {
    pub uid: String,
    pub resource_version: Option<String>,
    pub owner: OwnerReference,
    pub node_selector: Strings,
    pub tolerations: Vec<Toleration>,
}

#[derive(Default)]
pub struct Agent {
    pub request: Option<Request>,
    /// Its label `cripace/state`, or empty.
    pub state: String,
}

impl ClusterPod {
    /// Only a pod in `own_namespace` can be an agent, since anybody can give a pod an agent's labels elsewhere.
    pub fn of(pod: core::Pod, own_namespace: &str) -> Option<Self> {
        let (spec, namespace) = (pod.spec.as_ref()?, pod.metadata.namespace.as_deref());
        if has_ended(&pod) {
            return None;
        }
        let labels: Vec<String> = pod.labels().iter().map(|(key, value)| format!("{key}={value}")).collect();
        let is_agent =
            namespace == Some(own_namespace) && AGENTS.split(',').all(|it| labels.iter().any(|own| own == it));
        let is_replica_set = |it: &&OwnerReference| {
            it.controller == Some(true) && it.kind == "ReplicaSet" && it.api_version == "apps/v1"
        };
        let owner = pod.owner_references().iter().find(is_replica_set);
        let created = pod.creation_timestamp().map_or(0, |time| time.0.as_second());
        let changed = condition(&pod, "Ready").and_then(|it| it.last_transition_time.as_ref());
        Some(Self {
            node: spec.node_name.as_deref().unwrap_or_default().into(),
            created,
            ready_changed: changed.map_or(created, |time| time.0.as_second()),
            is_ready: is_true(&pod, "Ready"),
            is_deleted: pod.metadata.deletion_timestamp.is_some(),
            probes: Probes::of(&pod)?,
            placement: Placement::of(spec),
            requests: Resources::requested_by(spec),
            labels: labels.join(",").into(),
            replica_set: owner.map(|owner| key(namespace, &owner.name)),
            movable: owner.and_then(|owner| Movable::of(&pod, spec, owner)).map(Box::new),
            agent: is_agent.then(|| Box::new(Agent::of(&pod))),
            replica: None,
        })
    }

    /// Whether it has every one of these labels, which are written as `key=value,key=value`.
    pub fn has_labels(&self, labels: &str) -> bool {
        labels.split(',').all(|wanted| self.labels.split(',').any(|own| own == wanted))
    }

    pub fn label_map(&self) -> Strings {
        let pairs = self.labels.split(',').filter_map(|pair| pair.split_once('='));
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}

impl Agent {
    fn of(pod: &core::Pod) -> Self {
        let state = pod.labels().get(STATE_LABEL).cloned().unwrap_or_default();
        Self { request: rollout::read(pod.annotations(), REQUEST), state }
    }

    pub fn is_at_work(&self) -> bool {
        matches!(self.state.as_str(), "installing" | "removing")
    }
}

impl Movable {
    fn of(pod: &core::Pod, spec: &PodSpec, owner: &OwnerReference) -> Option<Self> {
        let is_untouched = phase(pod) == "Pending" && !is_true(pod, "PodReadyToStartContainers");
        let has_opted_out = pod.annotations().get(MOVE).is_some_and(|it| !it.trim().eq_ignore_ascii_case("true"));
        let is_deleted = pod.metadata.deletion_timestamp.is_some();
        if !is_untouched || has_opted_out || is_deleted || is_tied(spec) || came_with_its_node(pod) {
            return None;
        }
        let it = Self {
            uid: pod.uid()?,
            resource_version: pod.resource_version(),
            owner: owner.clone(),
            node_selector: spec.node_selector.clone().unwrap_or_default(),
            tolerations: spec.tolerations.clone().unwrap_or_default(),
        };
        // Nothing would keep the replacement of such a pod from coming straight back.
        (!tolerate(&it.tolerations, &long_queue_taint())).then_some(it)
    }

    /// Whether its selector and its tolerations let it run on `node`.
    pub fn may_run_on(&self, node: &Node) -> bool {
        self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && node.taints.iter().all(|taint| tolerate(&self.tolerations, taint))
    }
}

/// Whether its template has a `nodeName`. The scheduler sets that field by a binding, which gives it no manager.
fn came_with_its_node(pod: &core::Pod) -> bool {
    let mut fields = pod.managed_fields().iter().filter_map(|entry| entry.fields_v1.as_ref());
    fields.any(|it| it.0.pointer("/f:spec/f:nodeName").is_some())
}

pub fn has_ended(pod: &core::Pod) -> bool {
    matches!(phase(pod), "Succeeded" | "Failed")
}

fn phase(pod: &core::Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

fn condition<'a>(pod: &'a core::Pod, kind: &str) -> Option<&'a core::PodCondition> {
    pod.status.as_ref()?.conditions.iter().flatten().find(|it| it.type_ == kind)
}

fn is_true(pod: &core::Pod, kind: &str) -> bool {
    condition(pod, kind).is_some_and(|it| it.status == "True")
}

fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers.iter().chain(spec.init_containers.iter().flatten())
}

/// Whether more than its requests, its selector and its tolerations decide where a pod can run.
fn is_tied(spec: &PodSpec) -> bool {
    let claims_volume =
        spec.volumes.iter().flatten().any(|it| it.persistent_volume_claim.is_some() || it.ephemeral.is_some());
    let mut resources = containers(spec).filter_map(|it| it.resources.as_ref()?.requests.as_ref()).flatten();
    let claims_device = resources.any(|(name, _)| !PLAIN_RESOURCES.contains(&name.as_str()))
        || spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty());
    let mut ports = containers(spec).flat_map(|it| it.ports.iter().flatten());
    let has_host_port = spec.host_network == Some(true) || ports.any(|port| port.host_port.is_some_and(|it| it != 0));
    let has_required_affinity = spec.affinity.as_ref().is_some_and(|it| {
        let to_nodes =
            it.node_affinity.as_ref().and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
        let to_pods =
            it.pod_affinity.as_ref().and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
        let apart = it
            .pod_anti_affinity
            .as_ref()
            .and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
        to_nodes.is_some() || to_pods.into_iter().chain(apart).any(|terms| !terms.is_empty())
    });
    let has_required_spread =
        spec.topology_spread_constraints.iter().flatten().any(|it| it.when_unsatisfiable == "DoNotSchedule");
    claims_volume || claims_device || has_host_port || has_required_affinity || has_required_spread
}
