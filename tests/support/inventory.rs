//! The pods that the scripted runtime has. A pod's sandbox has its UID for an ID, and exists from its first create.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use cripace_node::cri::{api, decode};

use super::client::framed;

#[derive(Default)]
pub struct Inventory {
    sandboxes: BTreeMap<String, api::PodSandboxConfig>,
    containers: BTreeMap<String, api::Container>,
}

impl Inventory {
    /// Returns the container's ID.
    pub fn create(&mut self, pod: api::PodSandboxConfig, name: &str, age: Duration) -> String {
        let uid = pod.metadata.clone().unwrap_or_default().uid;
        let created = SystemTime::UNIX_EPOCH.elapsed().unwrap() - age;
        let container = api::Container {
            id: format!("{uid}.{name}"),
            pod_sandbox_id: uid.clone(),
            metadata: Some(api::ContainerMetadata { name: name.to_owned() }),
            created_at: created.as_nanos().try_into().unwrap(),
            ..Default::default()
        };
        self.sandboxes.insert(uid, pod);
        self.containers.entry(container.id.clone()).insert_entry(container).key().clone()
    }

    pub fn start(&mut self, id: &str) {
        self.containers.entry(id.to_owned()).and_modify(|it| it.set_state(api::ContainerState::ContainerRunning));
    }

    pub fn stop(&mut self, sandbox: &str) {
        self.sandboxes.remove(sandbox);
        self.containers.retain(|_, container| container.pod_sandbox_id != sandbox);
    }

    /// `None` for a call that is echoed.
    pub fn reply_to(&mut self, path: &str, body: &[u8]) -> Option<Bytes> {
        Some(match path.strip_prefix("/runtime.v1.RuntimeService/")? {
            "CreateContainer" => {
                let request: api::CreateContainerRequest = decode::message(body)?;
                let container_id =
                    self.create(request.sandbox_config?, &request.config?.metadata?.name, Duration::ZERO);
                framed(&api::CreateContainerResponse { container_id })
            }
            "StartContainer" => {
                self.start(&decode::message::<api::StartContainerRequest>(body)?.container_id);
                return None;
            }
            "StopPodSandbox" => {
                self.stop(&decode::message::<api::StopPodSandboxRequest>(body)?.pod_sandbox_id);
                return None;
            }
            "ListContainers" => {
                framed(&api::ListContainersResponse { containers: self.containers.values().cloned().collect() })
            }
            "ListPodSandbox" => {
                let item = |(id, pod): (&String, &api::PodSandboxConfig)| {
                    let api::PodSandboxConfig { metadata, labels, annotations, .. } = pod.clone();
                    api::PodSandbox { id: id.clone(), metadata, labels, annotations, ..Default::default() }
                };
                framed(&api::ListPodSandboxResponse { items: self.sandboxes.iter().map(item).collect() })
            }
            "PodSandboxStatus" => {
                let request: api::PodSandboxStatusRequest = decode::message(body)?;
                let api::PodSandboxConfig { metadata, labels, annotations, .. } =
                    self.sandboxes.get(&request.pod_sandbox_id)?.clone();
                let status = Some(api::PodSandboxStatus { metadata, labels, annotations });
                framed(&api::PodSandboxStatusResponse { status })
            }
            _ => return None,
        })
    }
}
