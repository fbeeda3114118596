//! A runtime that answers at once, and lists what it was asked to run. It has a process of its own.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use bytes::Bytes;
use cripace_node::cri::{api, decode};
use h2::{RecvStream, server::SendResponse};
use http::{Request, Response};
use prost::Message;
use tokio::net::{UnixListener, UnixStream};

use crate::{
    kubelet::WINDOW,
    support::client::{drain, field, frame, headers},
};

/// Methods of this runtime's own: one is never answered, and one's reply is as large as CRI allows.
pub const HANG: &str = "Hang";
pub const LARGEST: &str = "Largest";
pub const LARGEST_REPLY: usize = 16 << 20;
/// The lengths of containerd's entries for a pod of a Deployment, and of a container's status.
const SANDBOX_BYTES: usize = 560;
const CONTAINER_BYTES: usize = 700;
const STATUS_BYTES: usize = 1500;

/// Each list's entries, by sandbox.
#[derive(Default)]
struct Lists {
    sandboxes: BTreeMap<String, Vec<u8>>,
    containers: BTreeMap<String, Vec<u8>>,
}

/// An entry of a list, which a field that nobody knows brings up to `length`.
fn entry(fields: &[Vec<u8>], length: usize) -> Vec<u8> {
    let known = fields.concat();
    field(1, &[known.as_slice(), &field(99, &vec![b'x'; length.saturating_sub(known.len())])].concat())
}

impl Lists {
    /// Field numbers are CRI's. A sandbox's ID is its pod's UID.
    fn answer(&mut self, method: &str, body: &[u8]) -> Option<Vec<u8>> {
        let list = |entries: &BTreeMap<_, Vec<u8>>| entries.values().map(Vec::as_slice).collect::<Vec<_>>().concat();
        let running = api::ContainerState::ContainerRunning.into();
        Some(match method {
            "Version" => [(1, "0.1.0"), (2, "scripted"), (3, "1.7.0"), (4, "v1")]
                .map(|(number, text)| field(number, text.as_bytes()))
                .concat(),
            "RunPodSandbox" => {
                let metadata = decode::message::<api::RunPodSandboxRequest>(body)?.config?.metadata?;
                let id = field(1, metadata.uid.as_bytes());
                let listed = entry(&[id.clone(), field(2, &metadata.encode_to_vec())], SANDBOX_BYTES);
                self.sandboxes.insert(metadata.uid, listed);
                id
            }
            "CreateContainer" => {
                let request: api::CreateContainerRequest = decode::message(body)?;
                let (sandbox, metadata) = (request.pod_sandbox_id, request.config?.metadata?);
                let id = field(1, format!("{sandbox}.{}", metadata.name).as_bytes());
                let listed = api::Container {
                    pod_sandbox_id: sandbox.clone(),
                    metadata: Some(metadata),
                    state: running,
                    ..Default::default()
                };
                self.containers.insert(sandbox, entry(&[id.clone(), listed.encode_to_vec()], CONTAINER_BYTES));
                id
            }
            "StopPodSandbox" => {
                let sandbox = decode::message::<api::StopPodSandboxRequest>(body)?.pod_sandbox_id;
                self.sandboxes.remove(&sandbox);
                self.containers.remove(&sandbox);
                Vec::new()
            }
            "ListPodSandbox" => list(&self.sandboxes),
            "ListContainers" => {
                let filter = decode::message::<api::ListContainersRequest>(body)?.filter.and_then(|it| it.state);
                if filter.is_none_or(|it| it.state == running) { list(&self.containers) } else { Vec::new() }
            }
            "ContainerStatus" => entry(&[], STATUS_BYTES),
            LARGEST => vec![0; LARGEST_REPLY],
            _ => Vec::new(),
        })
    }
}

pub async fn serve(socket: &Path) -> Result<()> {
    let (listener, lists) = (UnixListener::bind(socket)?, Arc::default());
    loop {
        tokio::spawn(connection(listener.accept().await?.0, Arc::clone(&lists)));
    }
}

async fn connection(stream: UnixStream, lists: Arc<Mutex<Lists>>) -> Result<()> {
    let mut builder = h2::server::Builder::new();
    // HAProxy takes a server that names no limit to allow 100 streams.
    builder.initial_connection_window_size(WINDOW).max_concurrent_streams(1 << 20);
    let mut connection = builder.handshake(stream).await?;
    while let Some((request, reply)) = connection.accept().await.transpose()? {
        tokio::spawn(respond(request, reply, lists.clone()));
    }
    Ok(())
}

async fn respond(request: Request<RecvStream>, mut reply: SendResponse<Bytes>, lists: Arc<Mutex<Lists>>) -> Result<()> {
    let (head, mut body) = request.into_parts();
    let (method, body) = (head.uri.path().rsplit('/').next().unwrap_or_default(), drain(&mut body).await?);
    if method == HANG {
        poll_fn(|context| reply.poll_reset(context)).await?;
        return Ok(());
    }
    let answer = lists.lock().expect("no answer panics").answer(method, &body).context("a malformed request")?;
    let head = Response::builder().header("content-type", "application/grpc").body(())?;
    let mut stream = reply.send_response(head, false)?;
    stream.send_data(frame(&answer), false)?;
    Ok(stream.send_trailers(headers(&[("grpc-status", "0"), ("grpc-message", "")]))?)
}
