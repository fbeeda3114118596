//! The few calls that cripace makes to the runtime on its own account.

use std::{
    collections::HashMap,
    path::Path,
    time::{Duration, SystemTime},
};

use cripace_core::pacer::{ContainerSpec, Name, PodSpec, RuntimeContainer, RuntimePod};
use tonic::{
    Code,
    transport::{Channel, Endpoint},
};

use super::{
    MAX_MESSAGE, api,
    api::{image_service_client::ImageServiceClient, runtime_service_client::RuntimeServiceClient},
    decode,
};

const TIMEOUT: Duration = Duration::from_secs(2);
/// Lists are slow on a node in a storm.
const CENSUS_TIMEOUT: Duration = Duration::from_secs(20);

pub type Client = RuntimeServiceClient<Channel>;
pub type ImageClient = ImageServiceClient<Channel>;

/// A client that dials when it is used, and again after the runtime has been away.
pub fn client(socket: &Path) -> Result<Client, tonic::transport::Error> {
    Ok(Client::new(channel(socket)?).max_decoding_message_size(MAX_MESSAGE))
}

fn channel(socket: &Path) -> Result<Channel, tonic::transport::Error> {
    Ok(Endpoint::from_shared(format!("unix://{}", socket.display()))?.connect_lazy())
}

/// Whether the runtime says that it does not have `image`. One that cannot say is taken to have it.
pub async fn lacks_image(client: &mut ImageClient, image: &str) -> bool {
    let request = api::ImageStatusRequest { image: Some(api::ImageSpec { image: image.to_owned() }) };
    let answer = tokio::time::timeout(TIMEOUT, client.image_status(request)).await;
    matches!(answer, Ok(Ok(status)) if status.get_ref().image.is_none())
}

pub fn image_client(socket: &Path) -> Result<ImageClient, tonic::transport::Error> {
    Ok(ImageClient::new(channel(socket)?))
}

/// containerd accepts connections, and fails every call, for as long as it is recovering its state.
pub async fn is_recovering(client: &mut Client) -> bool {
    let answer = tokio::time::timeout(TIMEOUT, client.version(api::VersionRequest {})).await;
    matches!(answer, Ok(Err(status)) if status.code() == Code::Unavailable || status.message().contains("not initialized"))
}

/// Whose container this is, for one that was created before cripace started.
pub async fn owner(client: &mut Client, id: &str) -> Option<(PodSpec, ContainerSpec)> {
    let lookup = async {
        let filter = Some(api::ContainerFilter { id: id.to_owned(), state: None });
        let listed = client.list_containers(api::ListContainersRequest { filter }).await.ok()?.into_inner();
        let api::Container { pod_sandbox_id, metadata, image, .. } =
            listed.containers.into_iter().find(|container| container.id == id)?;
        let container = decode::container(api::ContainerConfig { metadata, image, linux: None }, &pod_sandbox_id);
        let sandbox = client.pod_sandbox_status(api::PodSandboxStatusRequest { pod_sandbox_id }).await.ok()?;
        let api::PodSandboxStatus { metadata, labels, annotations } = sandbox.into_inner().status?;
        Some((decode::pod(api::PodSandboxConfig { metadata, labels, annotations, linux: None })?, container))
    };
    tokio::time::timeout(TIMEOUT, lookup).await.ok()?
}

/// The pods that have a ready sandbox, with their containers that have not ended.
pub async fn census(client: &mut Client) -> Option<Vec<RuntimePod>> {
    let lists = async {
        let ready = api::PodSandboxStateValue { state: api::PodSandboxState::SandboxReady.into() };
        let filter = Some(api::PodSandboxFilter { state: Some(ready) });
        let sandboxes = client.list_pod_sandbox(api::ListPodSandboxRequest { filter }).await.ok()?.into_inner().items;
        let mut pods: HashMap<Name, RuntimePod> =
            sandboxes.into_iter().filter_map(present).map(|pod| (pod.sandbox.clone(), pod)).collect();
        // Created containers are listed before running ones. So one that is started between the two lists is in both,
        // and is never missed.
        for state in [api::ContainerState::ContainerCreated, api::ContainerState::ContainerRunning] {
            let state = Some(api::ContainerStateValue { state: state.into() });
            let filter = Some(api::ContainerFilter { id: String::new(), state });
            let listed = client.list_containers(api::ListContainersRequest { filter }).await.ok()?.into_inner();
            for container in listed.containers.into_iter().filter_map(live) {
                if let Some(pod) = pods.get_mut(&container.spec.sandbox) {
                    pod.containers.retain(|other| other.id != container.id);
                    pod.containers.push(container);
                }
            }
        }
        Some(pods.into_values().collect())
    };
    tokio::time::timeout(CENSUS_TIMEOUT, lists).await.ok()?
}

fn present(api::PodSandbox { id, metadata, state, labels, annotations }: api::PodSandbox) -> Option<RuntimePod> {
    let pod = decode::pod(api::PodSandboxConfig { metadata, labels, annotations, linux: None })?.into();
    (state == i32::from(api::PodSandboxState::SandboxReady)).then(|| RuntimePod {
        pod,
        sandbox: id.into(),
        containers: Vec::new(),
    })
}

fn live(
    api::Container { id, pod_sandbox_id, metadata, image, state, created_at }: api::Container,
) -> Option<RuntimeContainer> {
    let started = match state.try_into() {
        Ok(api::ContainerState::ContainerCreated) => false,
        Ok(api::ContainerState::ContainerRunning) => true,
        _ => return None,
    };
    let created = SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(created_at.try_into().ok()?))?;
    let spec = decode::container(api::ContainerConfig { metadata, image, linux: None }, &pod_sandbox_id);
    // After the clock was set back a container looks young, which costs a second at most if it is quiet.
    Some(RuntimeContainer { spec, id: id.into(), started, age: created.elapsed().unwrap_or_default() })
}
