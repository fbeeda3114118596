//! The few calls that cripace makes to the runtime on its own account.

use std::{path::Path, time::Duration};

use tonic::{
    Code,
    transport::{Channel, Endpoint},
};

use super::{api, api::runtime_service_client::RuntimeServiceClient, decode};
use crate::pacer::{ContainerSpec, PodSpec};

const TIMEOUT: Duration = Duration::from_secs(2);

pub type Client = RuntimeServiceClient<Channel>;

/// A client that dials when it is used, and again after the runtime has been away.
pub fn client(socket: &Path) -> Result<Client, tonic::transport::Error> {
    Ok(Client::new(Endpoint::from_shared(format!("unix://{}", socket.display()))?.connect_lazy()))
}

/// containerd accepts connections, and fails every call, for as long as it is recovering its state.
pub async fn is_recovering(client: &mut Client) -> bool {
    let answer = tokio::time::timeout(TIMEOUT, client.version(api::VersionRequest {})).await;
    matches!(answer, Ok(Err(status)) if status.code() == Code::Unavailable || status.message().contains("not initialized"))
}

/// Whose container this is, for one that was created before cripace started.
pub async fn owner(client: &mut Client, id: &str) -> Option<(PodSpec, ContainerSpec)> {
    let lookup = async {
        let filter = Some(api::ContainerFilter { id: id.to_owned() });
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
