//! An API server that lists and watches pods and takes events, in plain HTTP on loopback.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    net::SocketAddr,
    path::Path,
    sync::{Arc, Mutex},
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

#[derive(Default)]
struct State {
    pods: BTreeMap<String, Value>,
    /// An event's resource version is its place here, from 1.
    events: Vec<Value>,
    watchers: Vec<mpsc::UnboundedSender<Chunk>>,
    requests: Vec<String>,
    away: bool,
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

    pub fn emit(&self, kind: &str, mut object: Value) {
        let mut state = self.state.lock().unwrap();
        object["metadata"]["resourceVersion"] = (state.events.len() + 1).to_string().into();
        let uid = object["metadata"]["uid"].to_string();
        match kind {
            "ADDED" | "MODIFIED" => drop(state.pods.insert(uid, object.clone())),
            _ => drop(state.pods.remove(&uid)),
        }
        let event = json!({"type": kind, "object": object});
        state.watchers.retain(|watcher| watcher.send(line(&event)).is_ok());
        state.events.push(event);
    }

    /// As the server does when a watch's time is up.
    pub fn end_watches(&self) {
        self.state.lock().unwrap().watchers.clear();
    }

    /// While it is away it hangs up on every request. It keeps its port, which another test could otherwise get.
    pub fn set_away(&self, away: bool) {
        self.state.lock().unwrap().away = away;
        self.end_watches();
    }

    /// Their paths and queries.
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
        until("a watch", async || self.state.lock().unwrap().watchers.first().map(drop)).await;
    }
}

impl State {
    fn answer(
        &mut self,
        request: &Request<Bytes>,
    ) -> Result<Response<StreamBody<UnboundedReceiverStream<Chunk>>>, String> {
        if self.away {
            return Err("away".to_owned());
        }
        let target = request.uri().to_string();
        let (sender, chunks) = mpsc::unbounded_channel();
        let mut response = Response::new(StreamBody::new(chunks.into()));
        let send = |value: &Value| sender.send(line(value)).unwrap();
        if request.headers().get("authorization").is_none_or(|given| *given != format!("Bearer {TOKEN}")) {
            *response.status_mut() = StatusCode::UNAUTHORIZED;
        } else if target.contains("selfsubjectreviews") {
            send(&json!({"metadata": {}, "status": {"userInfo": {"username": "system:node:node-7"}}}));
        } else if target.contains("/events") && self.forbids_events {
            *response.status_mut() = StatusCode::FORBIDDEN;
        } else if target.contains("/events") {
            self.written.push((request.uri().path().to_owned(), serde_json::from_slice(request.body()).unwrap()));
            send(&json!({"metadata": {}, "involvedObject": {}}));
        } else if target.contains("watch=true") {
            let since = target.split('&').find_map(|pair| pair.strip_prefix("resourceVersion=")).unwrap();
            self.events.iter().skip(since.parse().unwrap()).for_each(send);
            self.watchers.push(sender);
        } else {
            let pods: Vec<&Value> = self.pods.values().collect();
            send(&json!({"metadata": {"resourceVersion": self.events.len().to_string()}, "items": pods}));
        }
        self.requests.push(target);
        Ok(response)
    }
}
