//! What a kubelet's restart does to the pods on its node, which depends on its version. Times are in Unix seconds.

use super::Obstacle;
use crate::cluster::{ClusterPod, Node};

/// From this version on, a kubelet that restarts leaves its pods Ready.
const KEEPS_PODS_READY: (u32, u32) = (35, 0);
/// From then until this version, it forgets that a sidecar has passed its startup probe.
const KNOWS_SIDECARS: (u32, u32) = (35, 4);
/// Even such a kubelet probes a container afresh that started in its last ten seconds. The rest is for clocks that differ.
const YOUNG: i64 = 15;
/// A pod that is this new is expected to start its containers at any moment. An older one that has not is stuck.
const NEW_POD: i64 = 120;

pub struct Kubelet<'a> {
    pub name: &'a str,
    pub node: &'a Node,
    /// It has the gate `ChangeContainerStatusOnKubeletRestart`, and so behaves as those before 1.35 did.
    pub has_gate: bool,
    pub now: i64,
}

impl Kubelet<'_> {
    fn keeps_pods_ready(&self) -> bool {
        !self.has_gate && self.node.kubelet.is_some_and(|version| version >= KEEPS_PODS_READY)
    }

    /// Whether a Ready `pod` would not be Ready until it had been probed again.
    pub fn interrupts(&self, pod: &ClusterPod) -> bool {
        pod.probes.recovery_seconds > 0 && (!self.keeps_pods_ready() || self.now - pod.probes.last_start < YOUNG)
    }

    /// What would be done to the pod of that `name` that does not pass by itself.
    pub fn harm(&self, name: &str, pod: &ClusterPod) -> Option<Obstacle> {
        let (name, probes) = (name.to_owned(), pod.probes);
        let forgets_sidecars = self.keeps_pods_ready() && self.node.kubelet < Some(KNOWS_SIDECARS);
        if pod.is_deleted {
            None
        } else if let Some(why) = pod.placement.misfit(self.name, self.node) {
            Some(Obstacle::Misfit { pod: name, why })
        } else if forgets_sidecars && probes.sidecar_has_startup_probe {
            Some(Obstacle::Sidecar { pod: name })
        } else if probes.in_startup_probe || (probes.startup_probe_ahead && self.now - pod.created < NEW_POD) {
            Some(Obstacle::Starting { pod: name })
        } else {
            None
        }
    }
}
