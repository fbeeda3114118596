//! An API server that begins with no pods, and keeps none: it only passes their events to one watch.

use std::{convert::Infallible, fs, path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::{body::Frame, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{
    net::TcpListener,
    sync::{Mutex, mpsc},
    time::{Instant, sleep, timeout_at},
};

/// The length of a watch that cripace asks for.
const WATCH: Duration = Duration::from_secs(60);

pub struct ApiServer {
    kubeconfig: NamedTempFile,
    events: mpsc::Sender<String>,
}

impl ApiServer {
    pub async fn start() -> Result<Self> {
        let (listener, kubeconfig) = (TcpListener::bind("127.0.0.1:0").await?, NamedTempFile::new()?);
        let config = json!({
            "clusters": [{"name": "it", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "current-context": "it",
        });
        fs::write(&kubeconfig, config.to_string())?;
        let (events, queue) = mpsc::channel(16);
        let queue = Arc::new(Mutex::new(queue));
        let answer = move |request: Request<_>| {
            let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
            let lines = if is_watch && request.uri().path().ends_with("/nodes") {
                stream::pending().take_until(sleep(WATCH)).boxed()
            } else if is_watch {
                stream::unfold((queue.clone(), Instant::now() + WATCH), async |(queue, end)| {
                    let line = timeout_at(end, queue.lock().await.recv()).await.ok()??;
                    Some((line, (queue, end)))
                })
                .boxed()
            } else {
                stream::iter([json!({"metadata": {"resourceVersion": "1"}, "items": []}).to_string()]).boxed()
            };
            let body = StreamBody::new(lines.map(|line| Ok::<_, Infallible>(Frame::data(Bytes::from(line)))));
            std::future::ready(Ok::<_, Infallible>(Response::new(body)))
        };
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer.clone())));
            }
        });
        Ok(Self { kubeconfig, events })
    }

    pub fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }

    pub async fn emit(&self, kind: &str, object: Value) -> Result<()> {
        Ok(self.events.send(format!("{}\n", json!({"type": kind, "object": object}))).await?)
    }
}
