//! Reads what pacing needs out of a copy of a message.

use cripace_core::pacer::{ContainerSpec, PodSpec};
use cripace_core::{annotations, workload};
use prost::Message;

use super::api;
use crate::cpu_list;

/// The one message in a unary gRPC body. `None` if it is compressed, cut short, followed by more, or not a `T`.
pub fn message<T: Message + Default>(body: &[u8]) -> Option<T> {
    let ([0, length @ ..], payload) = body.split_first_chunk::<5>()? else { return None };
    (usize::try_from(u32::from_be_bytes(*length)) == Ok(payload.len())).then(|| T::decode(payload).ok())?
}

/// `None` without a UID, since pods are told apart by it.
pub fn pod(config: api::PodSandboxConfig) -> Option<PodSpec> {
    let metadata = config.metadata.filter(|metadata| !metadata.uid.is_empty())?;
    let is_static = config.annotations.get("kubernetes.io/config.source").is_some_and(|source| source != "api");
    let linux = config.linux.unwrap_or_default();
    Some(PodSpec {
        workload: format!("{}/{}", metadata.namespace, workload::of_pod(&metadata.name, &config.labels)).into(),
        infrastructure: is_static || config.labels.contains_key("pod-template-generation"),
        job: workload::job(&config.labels).is_some(),
        stateful: workload::is_stateful(&config.labels),
        cpu_request: linux.resources.map_or(0.0, |resources| cpu_request(resources.cpu_shares as f64)),
        cgroup: linux.cgroup_parent.into(),
        annotations: annotations::read(|key| config.annotations.get(key)),
        uid: metadata.uid.into(),
        namespace: metadata.namespace.into(),
        name: metadata.name.into(),
    })
}

/// In cores. The kubelet gives 1024 shares for each, and 2 for none.
pub fn cpu_request(shares: f64) -> f64 {
    if shares > 2.0 { shares / 1024.0 } else { 0.0 }
}

pub fn container(config: api::ContainerConfig, sandbox: &str) -> ContainerSpec {
    let resources = config.linux.and_then(|linux| linux.resources).filter(|it| it.cpu_quota > 0 && it.cpu_period > 0);
    let cpu_limit = resources.as_ref().map(|resources| resources.cpu_quota as f64 / resources.cpu_period as f64);
    let cpus = resources.and_then(|resources| cpu_list::parse(&resources.cpuset_cpus));
    ContainerSpec {
        name: config.metadata.unwrap_or_default().name.into(),
        image: config.image.unwrap_or_default().image.into(),
        sandbox: sandbox.into(),
        cpu_limit,
        pinned: cpus.is_some_and(|cpus| Some(cpus.len() as f64) <= cpu_limit),
    }
}
