//! Counts the nodes by what cripace can do on them, as far as a Node shows that.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use serde::Serialize;

use crate::cluster::Node;

/// The minor number of the oldest kubelet that can be paced.
const OLDEST_KUBELET: u32 = 31;

#[derive(Default, Serialize)]
pub struct Platforms {
    /// The nodes that the chart gives an agent, by their kubelets' versions.
    pub kubelets: BTreeMap<String, usize>,
    /// How many of them show nothing that rules pacing out.
    pub can_be_paced: usize,
    /// The others, by the reason.
    pub only_observed: BTreeMap<&'static str, usize>,
    pub without_agent: usize,
}

impl Platforms {
    /// Counts `object`, and cuts it down.
    pub fn add(&mut self, object: core::Node) -> Option<Node> {
        let info = object.status.as_ref().and_then(|it| it.node_info.clone()).unwrap_or_default();
        let (node, system) = (Node::of(object)?, info.os_image.to_lowercase());
        if !node.would_have_agent() {
            self.without_agent += 1;
            return Some(node);
        }
        let reasons = [
            (system.contains("bottlerocket"), "Bottlerocket"),
            (system.contains("talos"), "Talos"),
            (info.kubelet_version.contains("+k0s"), "k0s"),
            (node.labels.contains_key("microk8s.io/cluster"), "microk8s"),
            (node.kubelet.is_some_and(|(minor, _)| minor < OLDEST_KUBELET), "a kubelet before 1.31"),
        ];
        match reasons.into_iter().find(|(applies, _)| *applies) {
            Some((_, reason)) => *self.only_observed.entry(reason).or_default() += 1,
            None => self.can_be_paced += 1,
        }
        let version = node.kubelet.map_or("unknown".to_owned(), |(minor, patch)| format!("1.{minor}.{patch}"));
        *self.kubelets.entry(version).or_default() += 1;
        Some(node)
    }
}
