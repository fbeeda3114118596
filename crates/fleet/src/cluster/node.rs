//! A Node, as far as the controller needs it.

use cripace_core::annotations::{PAUSED, pauses};
use k8s_openapi::api::core::v1::{self as core, Taint};
use kube::ResourceExt;

use super::{Resources, accepts_restart};
use crate::{
    nodes::LONG_QUEUE,
    rollout::{self, REPLY, Reply},
    settings::Strings,
};

#[derive(Clone, Default)]
pub struct Node {
    pub resource_version: Option<String>,
    /// In Unix seconds.
    pub created: i64,
    pub labels: Strings,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    /// It is Ready, and is not cordoned.
    pub takes_pods: bool,
    pub is_cordoned: bool,
    /// By its own annotation.
    pub is_paused: bool,
    /// By its annotation, a restart of its kubelet may interrupt its pods.
    pub accepts_restart: bool,
    /// The minor and the patch number of its kubelet's version, if that can be read.
    pub kubelet: Option<(u32, u32)>,
    pub reply: Option<Reply>,
}

impl Node {
    pub fn of(node: core::Node) -> Option<Self> {
        let (reply, is_paused) = (rollout::read(node.annotations(), REPLY), pauses(node.annotations().get(PAUSED)));
        let accepts_restart = accepts_restart(&node);
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let is_ready = status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True");
        Some(Self {
            resource_version: node.metadata.resource_version,
            created: node.metadata.creation_timestamp.map_or(0, |time| time.0.as_second()),
            labels: node.metadata.labels.unwrap_or_default(),
            taints: spec.taints.unwrap_or_default(),
            allocatable: Resources::of(status.allocatable.as_ref()),
            takes_pods: is_ready && spec.unschedulable != Some(true),
            is_cordoned: spec.unschedulable == Some(true),
            is_paused,
            accepts_restart,
            kubelet: status.node_info.and_then(|it| version(&it.kubelet_version)),
            reply,
        })
    }

    /// With the chart's default values, which leave out the control plane, Windows, Fargate and virtual nodes.
    pub fn would_have_agent(&self) -> bool {
        let label = |key: &str| self.labels.get(key).map(String::as_str);
        label("node-role.kubernetes.io/control-plane").or(label("node-role.kubernetes.io/etcd")).is_none()
            && label("kubernetes.io/os").is_none_or(|system| system == "linux")
            && label("eks.amazonaws.com/compute-type") != Some("fargate")
            && label("type") != Some("virtual-kubelet")
    }

    pub fn has_long_queue_taint(&self) -> bool {
        self.taints.iter().any(is_long_queue)
    }

    /// Its taints, with cripace's own or without it.
    pub fn taints_with(&self, long_queue: bool) -> Vec<Taint> {
        self.taints.iter().filter(|it| !is_long_queue(it)).cloned().chain(long_queue.then(long_queue_taint)).collect()
    }
}

/// From such as `v1.35.2-eks-1` and `v1.34.1+k3s1`.
fn version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.split(['.', '-', '+']).skip(1).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

pub(super) fn long_queue_taint() -> Taint {
    Taint { key: LONG_QUEUE.to_owned(), effect: "PreferNoSchedule".to_owned(), ..Taint::default() }
}

fn is_long_queue(taint: &Taint) -> bool {
    taint.key == LONG_QUEUE && taint.effect == "PreferNoSchedule"
}
