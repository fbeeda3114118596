//! The calls that pacing looks into: decodes a copy, asks the pacer, and forwards the original.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::time::sleep;

use super::{Proxy, forward::Call};
use crate::{
    cri::{Method, api, client, decode, timeout},
    driver::Verdict,
    pacer::{ContainerSpec, Event, Kind, PodSpec, Step, backstop},
};

/// Containers that were created and never started are forgotten at this many. The runtime still knows them.
const MAX_OWNERS: usize = 4096;

type Owner = (Arc<PodSpec>, ContainerSpec);

/// Whose each created container is, since `StartContainer` carries only its ID.
#[derive(Default)]
pub struct Owners(Mutex<HashMap<String, Owner>>);

impl Owners {
    fn note(&self, id: String, owner: Owner) {
        if let Ok(mut owners) = self.0.lock() {
            if owners.len() >= MAX_OWNERS {
                owners.clear();
            }
            owners.insert(id, owner);
        }
    }

    fn take(&self, id: &str) -> Option<Owner> {
        self.0.lock().ok()?.remove(id)
    }
}

/// A request that cannot be decoded is forwarded for the runtime to judge.
pub async fn inspect(proxy: &Proxy, method: Method, mut call: Call) -> Option<()> {
    let arrived = Instant::now();
    let body = call.read().await?;
    // Failing a start costs a restart, and its owner may be known to the runtime alone.
    if method == Method::StartContainer {
        let limit = backstop(allowed(&mut call));
        tokio::select! {
            biased;
            () = call.abandoned() => return None,
            () = proxy.upstream.serving() => {}
            () = sleep(limit) => {}
        }
    }
    if let Some((pod, step)) = paced(proxy, method, &body).await {
        return pace(proxy, call, pod, step, arrived).await;
    }
    let (mut before, mut after) = (None, None);
    if method == Method::PullImage
        && let Some(pod) = decode::message(&body).and_then(|it: api::PullImageRequest| decode::pod(it.sandbox_config?))
    {
        before = Some(Event::PullBegan { uid: pod.uid.clone() });
        after = Some(Event::PullEnded { uid: pod.uid });
    } else if method == Method::StopPodSandbox
        && let Some(request) = decode::message::<api::StopPodSandboxRequest>(&body)
    {
        before = Some(Event::SandboxStopped { sandbox: request.pod_sandbox_id.into() });
    }
    before.into_iter().for_each(|event| proxy.pacer.send(event));
    call.forward(&proxy.upstream, None).await;
    after.map(|event| proxy.pacer.send(event))
}

async fn paced(proxy: &Proxy, method: Method, body: &[u8]) -> Option<(Arc<PodSpec>, Step)> {
    match method {
        Method::RunPodSandbox => {
            let request: api::RunPodSandboxRequest = decode::message(body)?;
            Some((decode::pod(request.config?)?.into(), Step::Sandbox))
        }
        Method::CreateContainer => {
            let request: api::CreateContainerRequest = decode::message(body)?;
            let container = decode::container(request.config?, &request.pod_sandbox_id);
            Some((decode::pod(request.sandbox_config?)?.into(), Step::Create(container)))
        }
        Method::StartContainer => {
            let id = decode::message::<api::StartContainerRequest>(body)?.container_id;
            let (pod, container) = match proxy.owners.take(&id) {
                Some(owner) => owner,
                None => client::owner(&mut proxy.client.clone(), &id).await.map(|(pod, it)| (pod.into(), it))?,
            };
            Some((pod, Step::Start { container, id: id.into() }))
        }
        Method::StopPodSandbox | Method::PullImage => None,
    }
}

fn allowed(call: &mut Call) -> Option<Duration> {
    timeout::parse(call.headers().get(timeout::HEADER)?.to_str().ok()?)
}

async fn pace(proxy: &Proxy, mut call: Call, pod: Arc<PodSpec>, step: Step, arrived: Instant) -> Option<()> {
    let allowed = allowed(&mut call);
    let left = || allowed.map(|allowed| allowed.saturating_sub(arrived.elapsed()));
    let mut ticket = proxy.pacer.hold(pod.clone(), step.clone(), left());
    let turn = async {
        let verdict = ticket.verdict().await;
        // The runtime may have gone before the pacer heard of it.
        if verdict == Verdict::Forward {
            proxy.upstream.serving().await;
        }
        verdict
    };
    let verdict = tokio::select! {
        // A call whose caller has gone is never forwarded: it would reserve a name that the retry needs.
        biased;
        () = call.abandoned() => return None,
        verdict = turn => verdict,
        () = sleep(backstop(left())) => match step.kind() {
            Kind::Start => Verdict::Forward,
            _ => Verdict::Refuse("cripace held this call until it was too late to run. The kubelet will ask again".to_owned()),
        },
    };
    if let Verdict::Refuse(message) = verdict {
        call.refuse(message);
        return None;
    }
    if let Some(left) = left().and_then(|left| timeout::format(left).try_into().ok()) {
        call.headers().insert(timeout::HEADER, left);
    }
    let mut note_owner = |reply: &[u8]| {
        if let (Step::Create(container), Some(api::CreateContainerResponse { container_id })) =
            (&step, decode::message(reply))
        {
            proxy.owners.note(container_id, (pod.clone(), container.clone()));
        }
    };
    ticket.succeeded = call.forward(&proxy.upstream, Some(&mut note_owner)).await?;
    Some(())
}
