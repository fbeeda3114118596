//! The fields of a Pod that pacing reads. The rest, its environment above all, is never decoded.

use std::time::Duration;

use cripace_core::{
    annotations,
    pacer::{ContainerFacts, Liveness, PodFacts, PodOwner, PodSpec, Role, State},
    quantity, workload,
};
use k8s_openapi::{
    NamespaceResourceScope,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use serde::{Deserialize, de::IgnoredAny};

use crate::cri::{api, decode};

/// Owners whose names last. Any other, a Job or a workflow say, may have a name that is never used again.
const REPLICATING: [&str; 4] = ["ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController"];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct WatchedPod {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    priority: i32,
    priority_class_name: String,
    runtime_class_name: String,
    restart_policy: String,
    active_deadline_seconds: Option<u64>,
    /// Of the pod as a whole.
    resources: Resources,
    // The API server writes a null here in its bookmarks.
    containers: Option<Vec<Container>>,
    init_containers: Vec<Container>,
    ephemeral_containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    image: String,
    resources: Resources,
    restart_policy: String,
    readiness_probe: Option<Probe>,
    liveness_probe: Option<Probe>,
    startup_probe: Option<Probe>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Amounts,
    limits: Amounts,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Amounts {
    cpu: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    initial_delay_seconds: u32,
    period_seconds: Option<u32>,
    failure_threshold: Option<u32>,
    tcp_socket: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    start_time: Option<IgnoredAny>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    #[serde(rename = "containerID")]
    container_id: Option<String>,
    ready: bool,
    started: Option<bool>,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    running: Option<IgnoredAny>,
    terminated: Option<Terminated>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terminated {
    exit_code: i32,
    #[serde(rename = "containerID")]
    container_id: Option<String>,
}

impl k8s_openapi::Resource for WatchedPod {
    const API_VERSION: &'static str = "v1";
    const GROUP: &'static str = "";
    const KIND: &'static str = "Pod";
    const VERSION: &'static str = "v1";
    const URL_PATH_SEGMENT: &'static str = "pods";
    type Scope = NamespaceResourceScope;
}

impl k8s_openapi::Metadata for WatchedPod {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl WatchedPod {
    /// It is critical, and the kubelet has neither admitted nor rejected it, either of which sets its start time.
    pub fn may_preempt(&self) -> bool {
        // A mirror is made only after its static pod has been admitted, and may get its status much later.
        let is_mirror = self.metadata.annotations.iter().any(|all| all.contains_key("kubernetes.io/config.mirror"));
        self.spec.priority >= workload::CRITICAL_PRIORITY
            && !is_mirror
            && self.status.start_time.is_none()
            && self.metadata.deletion_timestamp.is_none()
            && !matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// The pod as the kubelet's request for its sandbox would show it, except for its cgroup.
    pub fn spec(&self) -> Option<PodSpec> {
        let ObjectMeta { name, namespace, uid, labels, annotations, .. } = self.metadata.clone();
        let config = api::PodSandboxConfig {
            metadata: Some(api::PodSandboxMetadata { name: name?, namespace: namespace?, uid: uid? }),
            labels: labels.into_iter().flatten().collect(),
            annotations: annotations.into_iter().flatten().collect(),
            linux: None,
        };
        let request = |it: &Container| it.resources.requests.cores().unwrap_or(0.0);
        let (sidecars, inits): (Vec<_>, Vec<_>) =
            self.spec.init_containers.iter().partition(|it| it.restart_policy == "Always");
        let lasting: f64 = self.spec.containers.iter().flatten().chain(sidecars).map(request).sum();
        let by_containers = inits.into_iter().map(request).fold(lasting, f64::max);
        let cpu_request = self.spec.resources.requests.cores().unwrap_or(by_containers);
        Some(PodSpec { cpu_request, ..decode::pod(config)? })
    }

    pub fn facts(&self) -> PodFacts {
        let Self { metadata, spec, status } = self;
        let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let hash = workload::template_hash(&|key| metadata.labels.as_ref()?.get(key).map(String::as_str));
        let namespace = metadata.namespace.as_deref().unwrap_or_default();
        let annotation = |key: &str| metadata.annotations.as_ref()?.get(key);
        let init = spec.init_containers.iter().map(|container| {
            (container, if container.restart_policy == "Always" { Role::Sidecar } else { Role::Init })
        });
        let containers = init
            .chain(spec.containers.iter().flatten().map(|container| (container, Role::Main)))
            .chain(spec.ephemeral_containers.iter().map(|container| (container, Role::Ephemeral)));
        let is_one_off = owner.is_none_or(|owner| !REPLICATING.contains(&owner.kind.as_str()));
        let programs = spec.containers.iter().flatten().filter(|_| is_one_off);
        let programs: String = programs.map(|it| format!(" {}={}", it.name, it.image)).collect();
        PodFacts {
            uid: metadata.uid.as_deref().unwrap_or_default().into(),
            name: metadata.name.as_ref().map(|name| format!("{namespace}/{name}").into()),
            mirror_of: annotation("kubernetes.io/config.mirror").map(|uid| uid.as_str().into()),
            annotations: annotations::read(annotation),
            workload: owner.map(|it| format!("{namespace}/{}", workload::of_owner(&it.kind, &it.name, hash)).into()),
            owner: owner.map(|owner| controller(owner, metadata).into()),
            template: (!programs.is_empty()).then(|| format!("{namespace}{programs}").into()),
            priority: spec.priority,
            is_task: matches!(spec.restart_policy.as_str(), "Never" | "OnFailure"),
            critical: matches!(spec.priority_class_name.as_str(), "system-node-critical" | "system-cluster-critical")
                || owner.is_some_and(|owner| owner.kind == "DaemonSet"),
            has_runtime_class: !spec.runtime_class_name.is_empty(),
            deleted: metadata.deletion_timestamp.is_some(),
            ended: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            active_deadline: spec.active_deadline_seconds.map(Duration::from_secs),
            containers: containers.map(|(container, role)| container.facts(role, spec, status)).collect(),
        }
    }
}

/// Nobody looks at the ReplicaSet of a Deployment, whose name is that of the Deployment and a hash.
fn controller(owner: &OwnerReference, pod: &ObjectMeta) -> PodOwner {
    let OwnerReference { api_version, kind, name, uid, .. } = owner.clone();
    let hash = pod.labels.as_ref().and_then(|labels| labels.get("pod-template-hash")).filter(|_| kind == "ReplicaSet");
    match hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-')) {
        Some(name) => PodOwner { api_version, kind: "Deployment".to_owned(), name: name.to_owned(), uid: None },
        None => PodOwner { api_version, kind, name, uid: Some(uid) },
    }
}

impl Container {
    fn facts(&self, role: Role, spec: &Spec, pod: &Status) -> ContainerFacts {
        let status = pod.container_statuses.iter().chain(&pod.init_container_statuses).find(|it| it.name == self.name);
        let (id, state) = status.map_or((None, State::Absent), ContainerStatus::instance);
        let Self { startup_probe: startup, readiness_probe: readiness, liveness_probe: liveness, .. } = *self;
        // A probe that only opens a connection can pass long before the work that a deeper liveness probe waits on.
        let is_early = |probe: &Probe| probe.is_tcp() && liveness.is_some_and(|liveness| !liveness.is_tcp());
        ContainerFacts {
            name: self.name.as_str().into(),
            role,
            // The API puts the runtime's name before the ID.
            id: id.map(|id| id.split_once("://").map_or(id, |(_, id)| id).into()),
            state,
            probed: readiness.is_some() || startup.is_some(),
            // Liveness is not probed until the startup probe has passed.
            budget: startup.filter(|probe| !is_early(probe)).or(liveness).map(|probe| probe.delay() + probe.grace()),
            has_startup_probe: startup.is_some(),
            started: status.is_some_and(|status| status.started == Some(true)),
            liveness: liveness.map(|probe| Liveness { delay: probe.delay(), grace: probe.grace() }),
            ready_delay: startup.iter().chain(&readiness).map(|probe| probe.delay()).max().unwrap_or_default(),
            ready_early: liveness.is_some() && startup.iter().chain(&readiness).all(is_early),
            image: self.image.as_str().into(),
            cpu_limit: self.resources.limits.cores().or(spec.resources.limits.cores()),
        }
    }
}

impl Amounts {
    fn cores(&self) -> Option<f64> {
        quantity::number(self.cpu.as_deref()?)
    }
}

impl ContainerStatus {
    /// The latest instance of the container. One that is in back-off shows as waiting, with its end in `last_state`.
    fn instance(&self) -> (Option<&str>, State) {
        let id = self.container_id.as_deref();
        if self.state.running.is_some() {
            return (id, if self.ready { State::Ready } else { State::Running });
        }
        match self.state.terminated.as_ref().or(self.last_state.terminated.as_ref()) {
            Some(end) => {
                (end.container_id.as_deref().or(id), if end.exit_code == 0 { State::Succeeded } else { State::Failed })
            }
            None => (id, State::Absent),
        }
    }
}

impl Probe {
    fn delay(self) -> Duration {
        Duration::from_secs(self.initial_delay_seconds.into())
    }

    /// From its first failure until the one that kills.
    fn grace(self) -> Duration {
        let retries = u64::from(self.failure_threshold.unwrap_or(3).saturating_sub(1));
        Duration::from_secs(retries * u64::from(self.period_seconds.unwrap_or(10)))
    }

    fn is_tcp(self) -> bool {
        self.tcp_socket.is_some()
    }
}

#[cfg(test)]
mod tests;
