//! The requests that the kubelet makes for a pod. Its sandbox's ID is its UID.

use bytes::Bytes;
use cripace_node::cri::api;

use super::client::*;

#[derive(Clone)]
pub struct Pod(pub api::PodSandboxConfig);

impl Pod {
    pub fn new(name: &str) -> Self {
        Self::named("shop", name)
    }

    pub fn named(namespace: &str, name: &str) -> Self {
        let uid = format!("uid-{name}");
        let linux = Some(api::LinuxPodSandboxConfig { cgroup_parent: format!("/kubepods/pod{uid}"), resources: None });
        let metadata = Some(api::PodSandboxMetadata { name: name.to_owned(), uid, namespace: namespace.to_owned() });
        let annotations = [("kubernetes.io/config.source".to_owned(), "api".to_owned())].into();
        Self(api::PodSandboxConfig { metadata, linux, annotations, ..Default::default() })
    }

    pub fn uid(&self) -> String {
        self.0.metadata.clone().unwrap().uid
    }

    pub fn container_id(&self, container: &str) -> String {
        format!("{}.{container}", self.uid())
    }

    pub fn sandbox(&self) -> Bytes {
        framed(&api::RunPodSandboxRequest { config: Some(self.0.clone()) })
    }

    pub fn create(&self, container: &str) -> Bytes {
        let config = api::ContainerConfig {
            metadata: Some(api::ContainerMetadata { name: container.to_owned() }),
            image: Some(api::ImageSpec { image: "image:1".to_owned() }),
            linux: None,
        };
        let sandbox_config = Some(self.0.clone());
        framed(&api::CreateContainerRequest { pod_sandbox_id: self.uid(), config: Some(config), sandbox_config })
    }

    pub fn start(&self, container: &str) -> Bytes {
        framed(&api::StartContainerRequest { container_id: self.container_id(container) })
    }

    pub fn pull(&self) -> Bytes {
        framed(&api::PullImageRequest { sandbox_config: Some(self.0.clone()) })
    }

    pub fn stop(&self) -> Bytes {
        framed(&api::StopPodSandboxRequest { pod_sandbox_id: self.uid() })
    }
}

impl Client {
    /// Creates and starts the pod's container `app`.
    pub async fn launch(&self, pod: &Pod) {
        self.call(CREATE, pod.create("app")).succeeds().await;
        self.call(START, pod.start("app")).succeeds().await;
    }

    /// A pod whose container is created and never started keeps its slot until it is stopped.
    pub async fn occupy_slot(&self) -> Pod {
        let pod = Pod::new("occupant");
        self.call(CREATE, pod.create("app")).succeeds().await;
        pod
    }

    pub async fn stop(&self, pod: &Pod) {
        self.call(STOP, pod.stop()).succeeds().await;
    }
}
