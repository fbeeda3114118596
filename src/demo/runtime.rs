//! A small container runtime: it serves the CRI calls that start a pod, and its containers are plain processes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Result;
use cripace_node::cri::api::{
    self,
    runtime_service_server::{RuntimeService, RuntimeServiceServer},
};
use tokio::{net::UnixListener, sync::Mutex, time::sleep};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response, Status, transport::Server};

use super::{
    cgroups::{Cgroups, PodCgroup, REFRESH},
    process::Process,
};

#[derive(Clone)]
pub struct Runtime {
    cgroups: Cgroups,
    work: Duration,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    sandboxes: HashMap<String, Sandbox>,
    /// The sandbox of each container.
    containers: HashMap<String, String>,
}

struct Sandbox {
    cgroup: PodCgroup,
    process: Option<Process>,
}

impl Sandbox {
    async fn kill(&mut self) -> Result<()> {
        if let Some(process) = self.process.take() {
            process.kill().await?;
        }
        Ok(self.cgroup.vacate()?)
    }
}

impl Runtime {
    /// Each container will need `work` of CPU time.
    pub fn new(cgroups: Cgroups, work: Duration) -> Self {
        Self { cgroups, work, state: Arc::default() }
    }

    /// Completes only if it fails.
    pub async fn serve(&self, listener: UnixListener) -> Result<()> {
        let service = RuntimeServiceServer::new(self.clone());
        tokio::select! {
            result = Server::builder().serve_with_incoming(service, UnixListenerStream::new(listener)) => Ok(result?),
            result = self.account() => result,
        }
    }

    async fn account(&self) -> Result<()> {
        loop {
            sleep(REFRESH).await;
            for Sandbox { cgroup, process } in self.state.lock().await.sandboxes.values_mut() {
                process.as_ref().and_then(Process::id).map(|pid| cgroup.refresh(pid)).transpose()?;
            }
        }
    }

    /// Probes and kills are never paced, so the kubelet makes them without CRI.
    pub async fn probe(&self, sandbox: &str) -> Result<bool> {
        self.state.lock().await.sandbox(sandbox)?.process.as_mut().map_or(Ok(false), Process::is_ready)
    }

    pub async fn kill(&self, sandbox: &str) -> Result<()> {
        self.state.lock().await.sandbox(sandbox)?.kill().await
    }

    /// The sandboxes go too, so that a call that is still on its way starts nothing.
    pub async fn kill_all(&self) -> Result<()> {
        for (_, mut sandbox) in self.state.lock().await.sandboxes.drain() {
            sandbox.kill().await?;
        }
        Ok(())
    }
}

impl State {
    fn sandbox(&mut self, id: &str) -> Result<&mut Sandbox, Status> {
        self.sandboxes.get_mut(id).ok_or_else(|| Status::not_found(format!("no sandbox {id}")))
    }
}

#[tonic::async_trait]
impl RuntimeService for Runtime {
    async fn run_pod_sandbox(
        &self,
        request: Request<api::RunPodSandboxRequest>,
    ) -> Result<Response<api::RunPodSandboxResponse>, Status> {
        let linux = request.into_inner().config.and_then(|config| config.linux).unwrap_or_default();
        let sandbox = Sandbox { cgroup: self.cgroups.pod(&linux.cgroup_parent)?, process: None };
        let mut state = self.state.lock().await;
        let pod_sandbox_id = format!("sandbox-{}", state.sandboxes.len());
        state.sandboxes.insert(pod_sandbox_id.clone(), sandbox);
        Ok(Response::new(api::RunPodSandboxResponse { pod_sandbox_id }))
    }

    async fn create_container(
        &self,
        request: Request<api::CreateContainerRequest>,
    ) -> Result<Response<api::CreateContainerResponse>, Status> {
        let mut state = self.state.lock().await;
        let container_id = format!("container-{}", state.containers.len());
        state.containers.insert(container_id.clone(), request.into_inner().pod_sandbox_id);
        Ok(Response::new(api::CreateContainerResponse { container_id }))
    }

    async fn start_container(
        &self,
        request: Request<api::StartContainerRequest>,
    ) -> Result<Response<api::StartContainerResponse>, Status> {
        let mut state = self.state.lock().await;
        let id = request.into_inner().container_id;
        let owner =
            state.containers.get(&id).cloned().ok_or_else(|| Status::not_found(format!("no container {id}")))?;
        let sandbox = state.sandbox(&owner)?;
        sandbox.process = Some(Process::spawn(self.work)?);
        Ok(Response::new(api::StartContainerResponse {}))
    }
}
