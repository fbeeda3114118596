//! What decides whether a pod's eviction may be held, and what its start or its replacement's asks of a node.

use cripace_core::{annotations, pacer::Name, reading::CORES, workload::CRITICAL_PRIORITY};
use k8s_openapi::api::core::v1::{Pod, Toleration};
use kube::ResourceExt;

use super::{
    Node,
    placement::{TOLERATED_BY_ALL, tolerate},
};
use crate::starts::{ContainerStart, PodStart};

/// The owners that make no new pod on another node. A static pod's owner is its Node.
const TIED_TO_THE_NODE: [&str; 2] = ["DaemonSet", "Node"];

/// A pod that is meant to keep running.
#[derive(Clone, Debug, Default)]
pub struct Replica {
    /// As `namespace/name`.
    pub workload: Name,
    /// Its owner would make another on another node.
    pub is_replaced: bool,
    pub is_critical: bool,
    /// Its annotation asks to skip the queue, which only some namespaces may.
    pub skips_queue: bool,
    /// The container whose start matters most. The next four are of that one.
    pub main: Name,
    /// The cores that it is taken to want if it has not been measured.
    pub cores: f32,
    /// The seconds after which a probe can kill its start.
    pub budget: Option<f32>,
    /// Its probes make no allowance for a start.
    pub seems_light: bool,
    /// It is Ready only when its work is done.
    pub shows_its_start: bool,
    pub tolerations: Box<[Toleration]>,
}

impl Replica {
    pub fn of(pod: &Pod, start: &PodStart) -> Option<Self> {
        let (spec, owner) = (pod.spec.as_ref()?, pod.owner_references().iter().find(|it| it.controller == Some(true)));
        // A sidecar's probes are either the default ones or very generous.
        let rank =
            |it: &&ContainerStart| (it.model.seems_light(), it.model.killer().is_none(), budget(it).map(f32::to_bits));
        let mains = || start.containers.iter().filter(|it| it.model.is_main());
        let main = mains().filter(|it| it.model.killer().is_some() || it.model.shows_its_start()).min_by_key(rank);
        let main = main.or_else(|| mains().next())?;
        let is_special = |it: &&Toleration| !TOLERATED_BY_ALL.contains(&it.key.as_deref().unwrap_or_default());
        Some(Self {
            workload: start.workload.clone(),
            is_replaced: owner.is_some_and(|it| !TIED_TO_THE_NODE.contains(&it.kind.as_str())),
            is_critical: spec.priority >= Some(CRITICAL_PRIORITY),
            skips_queue: annotations::read(|key| pod.annotations().get(key)).skip_queue,
            main: main.name.clone(),
            cores: main.model.cpu_limit.unwrap_or(CORES).min(CORES) as f32,
            budget: budget(main),
            seems_light: main.model.seems_light(),
            shows_its_start: main.model.shows_its_start(),
            tolerations: spec.tolerations.iter().flatten().filter(is_special).cloned().collect(),
        })
    }

    /// Whether it tolerates every taint of `node` that has this `effect`.
    pub fn tolerates(&self, node: &Node, effect: &str) -> bool {
        node.taints.iter().all(|taint| taint.effect != effect || tolerate(&self.tolerations, taint))
    }
}

fn budget(container: &ContainerStart) -> Option<f32> {
    container.model.killer().map(|probe| probe.budget().as_secs_f32())
}
