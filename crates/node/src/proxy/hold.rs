//! The calls that pacing looks into: decodes a copy, asks the pacer, and forwards the original.

use std::sync::Arc;

use cripace_core::pacer::{Event, Kind, PodSpec, Step, backstop};
use tokio::time::{sleep, timeout as within};

use super::{Proxy, forward::Call};
use crate::{
    cri::{Method, api, client, decode},
    driver::Verdict,
    metrics::Unpaced,
};

/// A request that cannot be decoded is forwarded for the runtime to judge. The result is the call itself, if it is
/// left for the daemon's successor.
pub async fn inspect(proxy: &Proxy, method: Method, mut call: Call) -> Option<Call> {
    let mut after = None;
    match method {
        Method::ExecSync | Method::CheckpointContainer => {}
        Method::PullImage => {
            let request: Option<api::PullImageRequest> = decode::message(&call.read().await?);
            if let Some(pod) = request.and_then(|request| decode::pod(request.sandbox_config?)) {
                proxy.pacer.send(Event::PullBegan { uid: pod.uid.clone() });
                after = Some(Event::PullEnded { uid: pod.uid });
            }
        }
        Method::StopContainer => {
            if let Some(api::StopContainerRequest { container_id }) = decode::message(&call.read().await?) {
                proxy.pacer.send(Event::ContainerStopped { id: container_id.into() });
            }
        }
        Method::StopPodSandbox => {
            if let Some(api::StopPodSandboxRequest { pod_sandbox_id }) = decode::message(&call.read().await?) {
                proxy.pacer.send(Event::SandboxStopped { sandbox: pod_sandbox_id.into() });
            }
        }
        Method::RunPodSandbox | Method::CreateContainer | Method::StartContainer => {
            let body = call.read().await?;
            let patience = backstop(call.deadline.left());
            let known = tokio::select! {
                biased;
                () = call.abandoned() => return None,
                known = within(patience, identify(proxy, method, &body)) => known.ok().flatten(),
            };
            match known {
                Some((pod, step)) => return pace(proxy, call, pod, step, body.len()).await,
                None => proxy.metrics.unpaced(Unpaced::Unreadable),
            }
        }
    }
    call.forward(&proxy.upstream, None).await;
    after.into_iter().for_each(|event| proxy.pacer.send(event));
    None
}

async fn identify(proxy: &Proxy, method: Method, body: &[u8]) -> Option<(Arc<PodSpec>, Step)> {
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
        _ => {
            let id = decode::message::<api::StartContainerRequest>(body)?.container_id;
            let (pod, container) = match proxy.owners.take(&id) {
                Some(owner) => owner,
                None => {
                    // Failing a start costs a restart, so it waits for a runtime that is away.
                    proxy.upstream.serving().await;
                    client::owner(&mut proxy.client.clone(), &id).await.map(|(pod, it)| (pod.into(), it))?
                }
            };
            Some((pod, Step::Start { container, id: id.into() }))
        }
    }
}

async fn pace(proxy: &Proxy, mut call: Call, pod: Arc<PodSpec>, step: Step, size: usize) -> Option<Call> {
    let deadline = call.deadline;
    let is_start = step.kind() == Kind::Start;
    let room = proxy.held_bytes.try_acquire_many(size.try_into().ok()?).ok();
    let mut ticket = room.as_ref().map(|_| proxy.pacer.hold(pod.clone(), step.clone(), deadline.left()));
    let turn = async {
        let verdict = match &mut ticket {
            Some(ticket) => ticket.verdict().await.ok_or(Unpaced::Pacer),
            None => Err(Unpaced::Memory),
        };
        let verdict = verdict.unwrap_or_else(|reason| {
            proxy.metrics.unpaced(reason);
            Verdict::Forward
        });
        // The runtime may have gone before the pacer heard of it.
        if verdict == Verdict::Forward && (room.is_some() || is_start) {
            proxy.upstream.serving().await;
        }
        verdict
    };
    let verdict = tokio::select! {
        // A call whose caller has gone is never forwarded: it would reserve a name that the retry needs.
        biased;
        () = call.abandoned() => return None,
        verdict = turn => verdict,
        // Only the pacer knows which calls may be refused.
        () = sleep(backstop(deadline.left())) => Verdict::Forward,
    };
    drop(room);
    match verdict {
        Verdict::Forward => call.shorten_timeout(),
        Verdict::PassOn => return Some(call),
        Verdict::Refuse(message) => {
            call.refuse(message);
            return None;
        }
    }
    let succeeded = call.forward(&proxy.upstream, Some(&mut |reply| _ = note_reply(proxy, &pod, &step, reply))).await?;
    ticket?.succeeded = succeeded;
    None
}

/// Remembers the ID of what the runtime has made, since later calls carry nothing else.
fn note_reply(proxy: &Proxy, pod: &Arc<PodSpec>, step: &Step, reply: &[u8]) -> Option<()> {
    match step {
        Step::Sandbox => {
            let api::RunPodSandboxResponse { pod_sandbox_id } = decode::message(reply)?;
            proxy.pacer.send(Event::SandboxMade { uid: pod.uid.clone(), sandbox: pod_sandbox_id.into() });
        }
        Step::Create(container) => {
            let api::CreateContainerResponse { container_id } = decode::message(reply)?;
            proxy.owners.note(container_id, (pod.clone(), container.clone()), proxy.drain.vital.open_call());
        }
        Step::Start { .. } => {}
    }
    Some(())
}
