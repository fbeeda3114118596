//! An API server that keeps any object under its path, with versions, merge patches and watches.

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
use tempfile::TempDir;
use tokio::{net::TcpListener, process::Child, sync::mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;

type Chunk = Result<Frame<Bytes>, Infallible>;

#[derive(Default)]
struct State {
    objects: BTreeMap<String, Value>,
    /// Every write, with its path.
    history: Vec<(String, Value)>,
    watchers: Vec<(Selection, mpsc::UnboundedSender<Chunk>)>,
    /// The method and the target of every request.
    requests: Vec<String>,
    /// The beginnings of the requests that are forbidden, written as in `requests`.
    forbidden: Vec<String>,
}

/// What a list or a watch asks for.
struct Selection {
    path: String,
    /// Such as `metadata.name=a`, and `a=b,c!=d`.
    fields: String,
    labels: String,
}

impl Selection {
    fn of(path: &str, query: &str) -> Self {
        let selector = |name: &str| {
            let text = query.split('&').find_map(|pair| pair.strip_prefix(name)).unwrap_or_default();
            text.replace("%3D", "=").replace("%2F", "/").replace("%2C", ",").replace("%21", "!")
        };
        Self { path: path.to_owned(), fields: selector("fieldSelector="), labels: selector("labelSelector=") }
    }

    fn picks(&self, path: &str, object: &Value) -> bool {
        let folder = path.rsplit_once('/').unwrap().0;
        let everywhere =
            folder.split_once("/namespaces/").map(|(api, rest)| format!("{api}/{}", rest.split_once('/').unwrap().1));
        let has_field = |(field, value): (&str, &str)| {
            object.pointer(&format!("/{}", field.replace('.', "/"))).is_some_and(|it| it == value)
        };
        let has_label = |(key, value): (&str, &str)| {
            key.ends_with('!') != (object["metadata"]["labels"][key.trim_end_matches('!')] == value)
        };
        (folder == self.path || everywhere.as_ref() == Some(&self.path))
            && self.fields.split(',').filter_map(|it| it.split_once('=')).all(has_field)
            && self.labels.split(',').filter(|it| !it.is_empty()).all(|it| match it.split_once('=') {
                Some(pair) => has_label(pair),
                None => object["metadata"]["labels"][it].is_string(),
            })
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub address: SocketAddr,
    pub folder: Arc<TempDir>,
    pub controller: Arc<Mutex<Option<Child>>>,
    state: Arc<Mutex<State>>,
}

fn line(value: &Value) -> Chunk {
    Ok(Frame::data(format!("{value}\n").into()))
}

fn merge(object: &mut Value, patch: &Value) {
    let Some(patch) = patch.as_object() else { return *object = patch.clone() };
    if !object.is_object() {
        *object = json!({});
    }
    patch.iter().for_each(|(key, value)| match value {
        Value::Null => drop(object.as_object_mut().unwrap().remove(key)),
        _ => merge(&mut object[key], value),
    });
}

impl Cluster {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let cluster = Self {
            address: listener.local_addr().unwrap(),
            folder: tempfile::tempdir().unwrap().into(),
            controller: Arc::default(),
            state: Arc::default(),
        };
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
        self.state.lock().unwrap().delete(path).unwrap();
    }

    pub fn forbid(&self, request: &str) {
        self.state.lock().unwrap().forbidden.push(request.to_owned());
    }

    /// Sends every watch an error after which it can resume.
    pub fn break_watches(&self) {
        let error = json!({"type": "ERROR", "object": {"status": "Failure", "code": 500, "message": "etcd is away"}});
        self.state.lock().unwrap().watchers.drain(..).for_each(|(_, watcher)| drop(watcher.send(line(&error))));
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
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
        if let Some((namespace, _)) = path.split_once("/namespaces/").and_then(|(_, rest)| rest.split_once('/')) {
            object["metadata"]["namespace"] = namespace.into();
        }
        let object = object.clone();
        self.history.push((path.to_owned(), object.clone()));
        self.tell("MODIFIED", path, &object);
        object
    }

    fn delete(&mut self, path: &str) -> Option<Value> {
        self.objects.remove(path).inspect(|object| self.tell("DELETED", path, object))
    }

    fn tell(&mut self, kind: &str, path: &str, object: &Value) {
        let event = json!({"type": kind, "object": object});
        self.watchers.retain(|(wanted, watcher)| !wanted.picks(path, object) || watcher.send(line(&event)).is_ok());
    }

    fn answer(
        &mut self,
        head: &Parts,
        body: Value,
        out: &mpsc::UnboundedSender<Chunk>,
    ) -> Result<(), (u16, &'static str)> {
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        let request = format!("{} {}", head.method, head.uri);
        self.requests.push(request.clone());
        if self.forbidden.iter().any(|it| request.starts_with(it)) {
            return Err((403, "Forbidden"));
        }
        let wanted = Selection::of(path, query);
        let items: Vec<&Value> =
            self.objects.iter().filter(|(path, it)| wanted.picks(path, it)).map(|(_, it)| it).collect();
        let answer = match head.method.as_str() {
            "GET" if query.contains("watch=true") => {
                items.iter().for_each(|it| out.send(line(&json!({"type": "MODIFIED", "object": it}))).unwrap());
                self.watchers.push((wanted, out.clone()));
                return Ok(());
            }
            "GET" if query.contains("limit=") || query.contains("Selector=") => {
                json!({"metadata": {"resourceVersion": "1"}, "items": items})
            }
            "GET" => self.objects.get(path).ok_or((404, "NotFound"))?.clone(),
            "POST" => {
                let name = body["metadata"]["name"].as_str().map_or(self.history.len().to_string(), str::to_owned);
                let path = format!("{path}/{name}");
                if self.objects.contains_key(&path) {
                    return Err((409, "AlreadyExists"));
                }
                self.patch(&path, &body)
            }
            "PATCH" if query.contains("fieldManager") => self.patch(path, &body),
            "DELETE" => self.delete(path).ok_or((404, "NotFound"))?,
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
