//! An API server that lists and watches pods and one node, and takes events, in plain HTTP on loopback.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    net::SocketAddr,
    path::Path,
    sync::{Arc, Mutex},
    time::Instant,
};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::{kernel::write, until};

const TOKEN: &str = "kubelet-token";

type Chunk = Result<Frame<Bytes>, Infallible>;

/// The objects of one kind.
#[derive(Default)]
struct Collection {
    objects: BTreeMap<String, Value>,
    /// An event's resource version is its place here, from 1.
    events: Vec<Value>,
    watchers: Vec<mpsc::UnboundedSender<Chunk>>,
    /// A watch from before this version is told that it has expired.
    oldest: usize,
}

#[derive(Default)]
struct State {
    pods: Collection,
    nodes: Collection,
    requests: Vec<String>,
    node_requests: Vec<String>,
    away: bool,
    /// When each request for pods came while the server was away.
    missed: Vec<Instant>,
    /// In place of the usual one.
    token: Option<String>,
    forbids_nodes: bool,
    node_patches: Vec<Value>,
    /// The path and the body of each write of an Event.
    written: Vec<(String, Value)>,
    forbids_events: bool,
}

pub struct ApiServer {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

fn line(value: &Value) -> Chunk {
    Ok(Frame::data(format!("{value}\n").into()))
}

impl ApiServer {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = server.state.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let state = state.clone();
                let service = service_fn(move |request: Request<Incoming>| {
                    let (state, (head, body)) = (state.clone(), request.into_parts());
                    async move {
                        let body = body.collect().await.map_err(|error| error.to_string())?.to_bytes();
                        state.lock().unwrap().answer(&Request::from_parts(head, body))
                    }
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        server
    }

    pub fn write_kubeconfig(&self, path: &Path) {
        self.write_kubeconfig_for(path, &json!({"token": TOKEN}));
    }

    pub fn write_kubeconfig_for(&self, path: &Path, user: &Value) {
        let config = json!({
            "clusters": [{"name": "it", "cluster": {"server": format!("http://{}", self.address)}}],
            "users": [{"name": "it", "user": user}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        });
        write(path, &config.to_string());
    }

    pub fn emit(&self, kind: &str, object: Value) {
        self.state.lock().unwrap().pods.emit(kind, object);
    }

    pub fn set_node_status(&self, status: Value) {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-7"}, "status": status});
        self.state.lock().unwrap().nodes.emit("MODIFIED", node);
    }

    /// In place of all that it had.
    pub fn annotate_node(&self, annotations: Value) {
        let node =
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-7", "annotations": annotations}});
        self.state.lock().unwrap().nodes.emit("MODIFIED", node);
    }

    /// Waits for the patch of the Node with this number, from 0. Patches are not applied.
    pub async fn node_patch(&self, number: usize) -> Value {
        until("a patch", async || self.state.lock().unwrap().node_patches.get(number).cloned()).await
    }

    /// As the server does when a watch's time is up.
    pub fn end_watches(&self) {
        let mut state = self.state.lock().unwrap();
        state.pods.watchers.clear();
        state.nodes.watchers.clear();
    }

    /// As a server that has restarted: it can no longer tell what happened to pods before now.
    pub fn forget_history(&self) {
        let pods = &mut self.state.lock().unwrap().pods;
        pods.oldest = pods.events.len();
    }

    /// As a cluster that was restored from a backup: it has no pods, and its versions begin again.
    pub fn restore_empty(&self) {
        self.state.lock().unwrap().pods = Collection::default();
    }

    /// From now on it takes only this token.
    pub fn demand_token(&self, token: &str) {
        self.state.lock().unwrap().token = Some(token.to_owned());
    }

    pub fn forbid_nodes(&self) {
        self.state.lock().unwrap().forbids_nodes = true;
    }

    /// While it is away it hangs up on every request. It keeps its port, which another test could otherwise get.
    pub fn set_away(&self, away: bool) {
        self.state.lock().unwrap().away = away;
        self.end_watches();
    }

    pub fn missed(&self) -> Vec<Instant> {
        self.state.lock().unwrap().missed.clone()
    }

    pub fn node_requests(&self) -> Vec<String> {
        self.state.lock().unwrap().node_requests.clone()
    }

    /// The paths and queries of all requests but those for nodes.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn forbid_events(&self) {
        self.state.lock().unwrap().forbids_events = true;
    }

    /// Waits for the write of an Event with this number, from 0, and returns its path and its body.
    pub async fn written(&self, number: usize) -> (String, Value) {
        until("an event", async || self.state.lock().unwrap().written.get(number).cloned()).await
    }

    pub async fn is_watched(&self) {
        until("a watch", async || self.state.lock().unwrap().pods.watchers.first().map(drop)).await;
    }
}

impl State {
    fn answer(
        &mut self,
        request: &Request<Bytes>,
    ) -> Result<Response<StreamBody<UnboundedReceiverStream<Chunk>>>, String> {
        let target = request.uri().to_string();
        if self.away {
            self.missed.extend(target.starts_with("/api/v1/pods").then(Instant::now));
            return Err("away".to_owned());
        }
        let (for_nodes, token) = (target.starts_with("/api/v1/nodes"), self.token.as_deref().unwrap_or(TOKEN));
        let (sender, chunks) = mpsc::unbounded_channel();
        let mut response = Response::new(StreamBody::new(chunks.into()));
        let send = |value: &Value| sender.send(line(value)).unwrap();
        if request.headers().get("authorization").is_none_or(|given| *given != format!("Bearer {token}")) {
            *response.status_mut() = StatusCode::UNAUTHORIZED;
        } else if target.contains("selfsubjectreviews") {
            send(&json!({"metadata": {}, "status": {"userInfo": {"username": "system:node:node-7"}}}));
        } else if target.contains("/events") && self.forbids_events {
            *response.status_mut() = StatusCode::FORBIDDEN;
        } else if target.contains("/events") {
            self.written.push((request.uri().path().to_owned(), serde_json::from_slice(request.body()).unwrap()));
            send(&json!({"metadata": {}, "involvedObject": {}}));
        } else if for_nodes && self.forbids_nodes {
            *response.status_mut() = StatusCode::FORBIDDEN;
        } else if for_nodes && request.method() == "PATCH" {
            self.node_patches.push(serde_json::from_slice(request.body()).unwrap());
            send(&json!({"metadata": {}}));
        } else {
            *response.status_mut() = if for_nodes { &mut self.nodes } else { &mut self.pods }.answer(&target, sender);
        }
        if for_nodes { &mut self.node_requests } else { &mut self.requests }.push(target);
        Ok(response)
    }
}

impl Collection {
    fn emit(&mut self, kind: &str, mut object: Value) {
        object["metadata"]["resourceVersion"] = (self.events.len() + 1).to_string().into();
        let uid = object["metadata"]["uid"].to_string();
        match kind {
            "ADDED" | "MODIFIED" => drop(self.objects.insert(uid, object.clone())),
            _ => drop(self.objects.remove(&uid)),
        }
        let event = json!({"type": kind, "object": object});
        self.watchers.retain(|watcher| watcher.send(line(&event)).is_ok());
        self.events.push(event);
    }

    /// Answers a list or a watch.
    fn answer(&mut self, target: &str, body: mpsc::UnboundedSender<Chunk>) -> StatusCode {
        let send = |value: &Value| body.send(line(value)).unwrap();
        let failure = |code: u16, message: &str| json!({"status": "Failure", "code": code, "message": message});
        let version = target.split('&').find_map(|pair| pair.strip_prefix("resourceVersion="));
        let version: usize = version.map_or(self.events.len(), |it| it.parse().unwrap());
        if version > self.events.len() {
            send(&failure(504, "Timeout: Too large resource version"));
            return StatusCode::GATEWAY_TIMEOUT;
        } else if !target.contains("watch=true") {
            let items: Vec<&Value> = self.objects.values().collect();
            send(&json!({"metadata": {"resourceVersion": self.events.len().to_string()}, "items": items}));
        } else if version < self.oldest {
            send(&json!({"type": "ERROR", "object": failure(410, "too old resource version")}));
        } else {
            self.events.iter().skip(version).for_each(send);
            self.watchers.push(body);
        }
        StatusCode::OK
    }
}
