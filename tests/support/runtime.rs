//! A container runtime that records its calls. It answers them itself, unless a test takes a method over.

use std::{
    collections::HashMap,
    future::poll_fn,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use h2::{Reason, RecvStream, SendStream, server::SendResponse};
use http::{HeaderMap, Request, Response};
use tokio::{
    net::{UnixListener, UnixStream},
    sync::mpsc,
    task::{JoinHandle, JoinSet},
};
use tonic::Status;

use super::{CONNECTION_WINDOW, client::*, inventory::Inventory, pod::Pod, within};

#[derive(Clone)]
pub struct Seen {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Default)]
struct Script {
    seen: Vec<Seen>,
    taken: HashMap<String, mpsc::UnboundedSender<Incoming>>,
    inventory: Inventory,
    recovering: bool,
}

pub struct Runtime {
    socket: PathBuf,
    script: Arc<Mutex<Script>>,
    server: Option<JoinHandle<()>>,
}

pub struct Incoming {
    pub request: Request<RecvStream>,
    pub reply: SendResponse<Bytes>,
}

/// The calls of a method that a test has taken over, until it drops this.
pub struct Taken(mpsc::UnboundedReceiver<Incoming>);

impl Taken {
    pub async fn next(&mut self) -> Incoming {
        within("a call to reach the runtime", self.0.recv()).await.unwrap()
    }
}

impl Incoming {
    /// Sends the reply's headers.
    pub fn begin(&mut self) -> SendStream<Bytes> {
        let head = Response::builder().header("content-type", "application/grpc").body(()).unwrap();
        self.reply.send_response(head, false).unwrap()
    }

    pub fn answer(mut self, body: Bytes) {
        let mut stream = self.begin();
        stream.send_data(body, false).unwrap();
        stream.send_trailers(headers(&[("grpc-status", "0")])).unwrap();
    }

    pub async fn reset(&mut self) -> Reason {
        within("a cancellation", poll_fn(|context| self.reply.poll_reset(context))).await.unwrap()
    }
}

impl Runtime {
    /// It is away until it is started.
    pub fn new(socket: &Path) -> Self {
        Self { socket: socket.to_owned(), script: Arc::default(), server: None }
    }

    pub fn start(&mut self) {
        std::fs::remove_file(&self.socket).ok();
        let (listener, script) = (UnixListener::bind(&self.socket).unwrap(), self.script.clone());
        self.server = Some(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(stream, script.clone()));
            }
        }));
    }

    /// Drops every connection and leaves the socket's file, as a crash does.
    pub async fn crash(&mut self) {
        let server = self.server.take().unwrap();
        server.abort();
        server.await.unwrap_err();
    }

    pub fn set_recovering(&self, recovering: bool) {
        self.script.lock().unwrap().recovering = recovering;
    }

    /// A pod whose container `app` was created long ago.
    pub fn set_existing(&self, pod: &Pod) {
        self.script.lock().unwrap().inventory.create(pod.0.clone(), "app", Duration::from_secs(3600));
    }

    /// A pod whose container `app` has been running for `age`.
    pub fn set_running(&self, pod: &Pod, age: Duration) {
        let inventory = &mut self.script.lock().unwrap().inventory;
        let id = inventory.create(pod.0.clone(), "app", age);
        inventory.start(&id);
    }

    /// The pod ends behind the daemon's back.
    pub fn lose(&self, pod: &Pod) {
        self.script.lock().unwrap().inventory.stop(&pod.uid());
    }

    pub fn take_over(&self, path: &str) -> Taken {
        let (sender, calls) = mpsc::unbounded_channel();
        self.script.lock().unwrap().taken.insert(path.to_owned(), sender);
        Taken(calls)
    }

    pub fn seen(&self, path: &str) -> Vec<Seen> {
        self.script.lock().unwrap().seen.iter().filter(|seen| seen.path == path).cloned().collect()
    }

    pub fn bodies(&self, path: &str) -> Vec<Bytes> {
        self.seen(path).into_iter().map(|seen| seen.body).collect()
    }
}

async fn serve(stream: UnixStream, script: Arc<Mutex<Script>>) -> Result<(), h2::Error> {
    let mut connection =
        h2::server::Builder::new().initial_connection_window_size(CONNECTION_WINDOW).handshake(stream).await?;
    while let Some((request, reply)) = connection.accept().await.transpose()? {
        let taken = script.lock().unwrap().taken.get(request.uri().path()).cloned();
        match taken.filter(|sender| !sender.is_closed()) {
            Some(test) => drop(test.send(Incoming { request, reply })),
            None => drop(tokio::spawn(respond(Incoming { request, reply }, script.clone()))),
        }
    }
    Ok(())
}

async fn respond(mut call: Incoming, script: Arc<Mutex<Script>>) {
    // A call that is cancelled on its way has still reached the runtime.
    let body = drain(call.request.body_mut()).await;
    let (path, headers) = (call.request.uri().path().to_owned(), call.request.headers().clone());
    let mut script = script.lock().unwrap();
    script.seen.push(Seen { path: path.clone(), headers, body: body.as_ref().cloned().unwrap_or_default() });
    if script.recovering {
        call.reply.send_response(Status::unknown("server is not initialized yet").into_http(), true).ok();
    } else if let Ok(body) = body {
        call.answer(script.inventory.reply_to(&path, &body).unwrap_or(body));
    }
}
