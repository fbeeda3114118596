//! A small kubelet: it starts every pod at once over CRI, probes it, and restarts it if it misses its deadline.

use std::{
    cell::RefCell,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use cripace_core::{
    pacer::{ContainerFacts, Event, PodFacts, State},
    storm::{Phase, PodTrack, Storm},
};
use cripace_node::{
    cri::{
        api,
        client::{Client, client},
    },
    driver::Handle,
};
use futures_util::future::try_join_all;
use tokio::time::sleep;
use tonic::Request;

use super::{Plan, runtime::Runtime};

const NAMESPACE: &str = "demo";
/// The name of the StatefulSet, its container and its image.
const APP: &str = "app";
/// The `runtimeRequestTimeout` of AKS. No run lasts long enough for a call to be refused, so none is retried.
const TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// Both are a tenth of a real kubelet's least, to suit a storm that is over in seconds.
const PROBE: Duration = Duration::from_millis(100);
const BACK_OFF: Duration = Duration::from_secs(1);

pub struct Kubelet<'a> {
    client: Client,
    runtime: &'a Runtime,
    /// Told of each pod's status, as the pod watch would tell it.
    pacer: Option<&'a Handle>,
    deadline: Duration,
    began: Instant,
    pods: Vec<RefCell<PodTrack>>,
}

impl<'a> Kubelet<'a> {
    pub fn new(storm: &Plan, endpoint: &Path, runtime: &'a Runtime, pacer: Option<&'a Handle>) -> Result<Self> {
        let pods = (0..storm.pods).map(|ordinal| PodTrack::of(&format!("{APP}-{ordinal}"), Duration::ZERO, &[], None));
        let pods = pods.map(RefCell::new).collect();
        Ok(Self { client: client(endpoint)?, runtime, pacer, deadline: storm.deadline, began: Instant::now(), pods })
    }

    /// What has happened so far.
    pub fn storm(&self, title: &str) -> Storm {
        let pods = self.pods.iter().map(|pod| pod.borrow().clone()).collect();
        Storm::of(title, self.began.elapsed(), pods)
    }

    /// Completes when every pod is Ready.
    pub async fn start_all(&self) -> Result<()> {
        try_join_all(self.pods.iter().map(|pod| self.start(pod))).await.map(drop)
    }

    async fn start(&self, track: &RefCell<PodTrack>) -> Result<()> {
        let name = track.borrow().name.clone();
        self.report(&name, None, State::Absent);
        let request = timed(api::RunPodSandboxRequest { config: Some(sandbox_config(&name)) });
        let answer = self.client.clone().run_pod_sandbox(request).await.context("RunPodSandbox failed")?;
        let sandbox = answer.into_inner().pod_sandbox_id;
        loop {
            let container = self.start_container(&name, &sandbox).await?;
            track.borrow_mut().started(self.began.elapsed().as_secs_f32());
            self.report(&name, Some(&container), State::Running);
            if self.becomes_ready(&sandbox).await? {
                track.borrow_mut().enter(self.began.elapsed().as_secs_f32(), Phase::Ready, None);
                self.report(&name, Some(&container), State::Ready);
                return Ok(());
            }
            self.runtime.kill(&sandbox).await?;
            self.report(&name, Some(&container), State::Failed);
            sleep(BACK_OFF).await;
        }
    }

    async fn start_container(&self, pod: &str, sandbox: &str) -> Result<String> {
        let mut client = self.client.clone();
        let config = api::ContainerConfig {
            metadata: Some(api::ContainerMetadata { name: APP.to_owned() }),
            image: Some(api::ImageSpec { image: APP.to_owned() }),
            linux: None,
        };
        let request = timed(api::CreateContainerRequest {
            pod_sandbox_id: sandbox.to_owned(),
            config: Some(config),
            sandbox_config: Some(sandbox_config(pod)),
        });
        let id = client.create_container(request).await.context("CreateContainer failed")?.into_inner().container_id;
        let request = timed(api::StartContainerRequest { container_id: id.clone() });
        client.start_container(request).await.context("StartContainer failed")?;
        Ok(id)
    }

    async fn becomes_ready(&self, sandbox: &str) -> Result<bool> {
        let probing = async {
            while !self.runtime.probe(sandbox).await? {
                sleep(PROBE).await;
            }
            Ok(true)
        };
        tokio::time::timeout(self.deadline, probing).await.unwrap_or(Ok(false))
    }

    fn report(&self, uid: &str, container: Option<&str>, state: State) {
        let Some(pacer) = self.pacer else { return };
        let (id, budget) = (container.map(Into::into), Some(self.deadline));
        pacer.send(Event::Watched(Arc::new(PodFacts {
            uid: uid.into(),
            workload: Some(format!("{NAMESPACE}/{APP}").into()),
            containers: vec![ContainerFacts {
                name: APP.into(),
                id,
                state,
                probed: true,
                budget,
                ..ContainerFacts::default()
            }],
            ..PodFacts::default()
        })));
    }
}

fn timed<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.set_timeout(TIMEOUT);
    request
}

/// No pod is ever replaced, so its name serves as its UID.
fn sandbox_config(name: &str) -> api::PodSandboxConfig {
    let metadata = api::PodSandboxMetadata { name: name.into(), uid: name.into(), namespace: NAMESPACE.into() };
    api::PodSandboxConfig {
        metadata: Some(metadata),
        labels: [("statefulset.kubernetes.io/pod-name".to_owned(), name.to_owned())].into(),
        linux: Some(api::LinuxPodSandboxConfig { cgroup_parent: format!("/kubepods/pod{name}"), resources: None }),
        ..api::PodSandboxConfig::default()
    }
}
