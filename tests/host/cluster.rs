//! An API server that keeps any object under its path, with versions, merge patches and watches of one name.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http::{Request, Response, StatusCode, request::Parts};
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

type Chunk = Result<Frame<Bytes>, Infallible>;

#[derive(Default)]
struct State {
    objects: BTreeMap<String, Value>,
    /// Every write, with its path.
    history: Vec<(String, Value)>,
    watchers: Vec<(String, mpsc::UnboundedSender<Chunk>)>,
}

#[derive(Clone)]
pub struct Cluster {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

fn line(value: &Value) -> Chunk {
    Ok(Frame::data(format!("{value}\n").into()))
}

fn merge(object: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(patch) if object.is_object() => patch.iter().for_each(|(key, value)| match value {
            Value::Null => drop(object.as_object_mut().unwrap().remove(key)),
            _ => merge(&mut object[key], value),
        }),
        _ => *object = patch.clone(),
    }
}

impl Cluster {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let cluster = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let server = cluster.clone();
        let service = service_fn(move |request| server.clone().serve(request));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        cluster
    }

    async fn serve(
        self,
        request: Request<Incoming>,
    ) -> hyper::Result<Response<StreamBody<UnboundedReceiverStream<Chunk>>>> {
        let ((head, body), (sender, chunks)) = (request.into_parts(), mpsc::unbounded_channel());
        let body = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
        let mut response = Response::new(StreamBody::new(chunks.into()));
        if let Err((code, reason)) = self.state.lock().unwrap().answer(&head, body, &sender) {
            *response.status_mut() = StatusCode::from_u16(code).unwrap();
            sender
                .send(line(&json!({"status": "Failure", "code": code, "reason": reason, "message": reason})))
                .unwrap();
        }
        Ok(response)
    }

    pub fn get(&self, path: &str) -> Value {
        self.state.lock().unwrap().objects.get(path).cloned().unwrap_or_default()
    }

    /// It makes the object if need be.
    pub fn patch(&self, path: &str, patch: &Value) {
        self.state.lock().unwrap().patch(path, patch);
    }

    pub fn delete(&self, path: &str) {
        self.state.lock().unwrap().objects.remove(path).unwrap();
    }

    /// Every version of the objects whose paths begin so.
    pub fn history(&self, path: &str) -> Vec<Value> {
        let state = self.state.lock().unwrap();
        state.history.iter().filter(|(it, _)| it.starts_with(path)).map(|(_, object)| object.clone()).collect()
    }
}

impl State {
    fn patch(&mut self, path: &str, patch: &Value) -> Value {
        let object = self.objects.entry(path.to_owned()).or_default();
        merge(object, patch);
        object["metadata"]["name"] = path.rsplit('/').next().into();
        object["metadata"]["resourceVersion"] = (self.history.len() + 1).to_string().into();
        let event = json!({"type": "MODIFIED", "object": object});
        self.watchers.retain(|(watched, watcher)| watched != path || watcher.send(line(&event)).is_ok());
        self.history.push((path.to_owned(), object.clone()));
        object.clone()
    }

    fn answer(
        &mut self,
        head: &Parts,
        body: Value,
        out: &mpsc::UnboundedSender<Chunk>,
    ) -> Result<(), (u16, &'static str)> {
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        let named = query.split('&').find_map(|pair| pair.strip_prefix("fieldSelector=metadata.name%3D"));
        let list = |items: Vec<&Value>| json!({"metadata": {"resourceVersion": "1"}, "items": items});
        let answer = match (head.method.as_str(), named.map(|name| format!("{path}/{name}"))) {
            ("GET", Some(path)) if query.contains("watch=true") => {
                self.watchers.push((path.clone(), out.clone()));
                json!({"type": "MODIFIED", "object": self.objects[&path]})
            }
            ("GET", Some(path)) => list(vec![&self.objects[&path]]),
            ("GET", None) if query.contains("cripace%2Fstate%21%3Dabsent") => {
                let pods = self.objects.iter().filter(|(it, _)| it.starts_with(path)).map(|(_, pod)| pod);
                list(pods.filter(|pod| pod["metadata"]["labels"]["cripace/state"] != "absent").collect())
            }
            ("GET", None) if query.contains("limit=") => {
                list(self.objects.iter().filter(|(it, _)| it.starts_with(path)).map(|(_, object)| object).collect())
            }
            ("GET", None) => self.objects.get(path).ok_or((404, "NotFound"))?.clone(),
            ("POST", _) => {
                let name = body["metadata"]["name"].as_str().map_or(self.history.len().to_string(), str::to_owned);
                let path = format!("{path}/{name}");
                if self.objects.contains_key(&path) {
                    return Err((409, "AlreadyExists"));
                }
                self.patch(&path, &body)
            }
            ("PATCH", _) if query.contains("fieldManager") => self.patch(path, &body),
            ("DELETE", _) => self.objects.remove(path).ok_or((404, "NotFound"))?,
            _ => {
                let (old, version) =
                    (self.objects.get(path).ok_or((404, "NotFound"))?, &body["metadata"]["resourceVersion"]);
                if !version.is_null() && *version != old["metadata"]["resourceVersion"] {
                    return Err((409, "Conflict"));
                }
                self.patch(path, &body)
            }
        };
        out.send(line(&answer)).unwrap();
        Ok(())
    }
}
