//! A Node, as far as the controller needs it.

use cripace_core::annotations::{PAUSED, pauses};
use cripace_fleet::{
    nodes::LONG_QUEUE,
    rollout::{self, REPLY, Reply},
    settings::Strings,
};
use k8s_openapi::api::core::v1::{self as core, Taint};
use kube::ResourceExt;

use super::Resources;

/// From this minor version on, a kubelet that restarts leaves its pods Ready.
const KEEPS_PODS_READY: u32 = 35;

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
    /// By its own annotation.
    pub is_paused: bool,
    /// When its kubelet restarts, each pod that has a probe is not Ready until it has been probed again.
    pub restart_interrupts: bool,
    pub reply: Option<Reply>,
}

impl Node {
    pub fn of(node: core::Node) -> Option<Self> {
        let (reply, is_paused) = (rollout::read(node.annotations(), REPLY), pauses(node.annotations().get(PAUSED)));
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let is_ready = status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True");
        let minor = status.node_info.and_then(|it| it.kubelet_version.split('.').nth(1)?.parse::<u32>().ok());
        Some(Self {
            resource_version: node.metadata.resource_version,
            created: node.metadata.creation_timestamp.map_or(0, |time| time.0.as_second()),
            labels: node.metadata.labels.unwrap_or_default(),
            taints: spec.taints.unwrap_or_default(),
            allocatable: Resources::of(status.allocatable.as_ref()),
            takes_pods: is_ready && spec.unschedulable != Some(true),
            is_paused,
            restart_interrupts: minor.is_none_or(|minor| minor < KEEPS_PODS_READY),
            reply,
        })
    }

    pub fn has_long_queue_taint(&self) -> bool {
        self.taints.iter().any(is_long_queue)
    }

    /// Its taints, with cripace's own or without it.
    pub fn taints_with(&self, long_queue: bool) -> Vec<Taint> {
        self.taints.iter().filter(|it| !is_long_queue(it)).cloned().chain(long_queue.then(long_queue_taint)).collect()
    }
}

pub(super) fn long_queue_taint() -> Taint {
    Taint { key: LONG_QUEUE.to_owned(), effect: "PreferNoSchedule".to_owned(), ..Taint::default() }
}

fn is_long_queue(taint: &Taint) -> bool {
    taint.key == LONG_QUEUE && taint.effect == "PreferNoSchedule"
}
