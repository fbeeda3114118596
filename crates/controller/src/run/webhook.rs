//! Answers the API server's questions about evictions. Whatever goes wrong here lets the eviction through.

use std::{
    sync::{Arc, Mutex, atomic::Ordering},
    time::Duration,
};

use anyhow::{Result, anyhow};
use http::{Request, Response, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::core::{
    DynamicObject, Status,
    admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};

use super::{evictions::Evictions, watches::lock};
use crate::drain::{Hold, REVIEW, Seat, Verdict};

/// Connections that are served at once, how long each may last, and the bytes of a request.
const MAX_CLIENTS: usize = 512;
const MAX_TIME: Duration = Duration::from_secs(12);
const MAX_BYTES: usize = 64 << 10;
/// A drainer evicts right after it has cordoned the node, and the watch may take this long to show that.
const WATCH_LAG: Duration = Duration::from_millis(500);

pub struct Server {
    evictions: Arc<Evictions>,
    /// The node of each request that is being kept open. An entry that nothing else refers to has been answered.
    open: Mutex<Vec<Arc<str>>>,
}

/// Each connection has one request. The API server would otherwise go on using it after another controller has taken over.
pub async fn serve(listener: TcpListener, evictions: Arc<Evictions>) {
    let (server, places) =
        (Arc::new(Server { evictions, open: Mutex::default() }), Arc::new(Semaphore::new(MAX_CLIENTS)));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let server = server.clone();
        tokio::spawn(timeout(MAX_TIME, async move {
            let (_place, stream) = (place, server.evictions.certificate.acceptor.accept(stream).await.ok()?);
            let service = service_fn(|request| server.respond(request));
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await.ok()
        }));
    }
}

impl Server {
    /// A refusal is an answer with the code 429 inside it. That code on the response itself would be a failed call.
    async fn respond(&self, request: Request<Incoming>) -> Result<Response<String>> {
        let body = Limited::new(request.into_body(), MAX_BYTES).collect().await.map_err(|error| anyhow!(error))?;
        let review: AdmissionReview<DynamicObject> = serde_json::from_slice(&body.to_bytes())?;
        let request: AdmissionRequest<_> = review.try_into()?;
        let (mut answer, verdict) = (AdmissionResponse::from(&request), self.decide(&request).await);
        self.evictions.count(&verdict);
        if let Verdict::Hold(Hold { reason, .. }) = verdict {
            let message = format!("cripace is pacing this drain, and the pod keeps serving meanwhile. {reason}");
            (answer.allowed, answer.result) = (false, Status::failure(&message, "TooManyRequests").with_code(429));
        }
        let json = serde_json::to_string(&answer.into_review())?;
        Ok(Response::builder().header(CONTENT_TYPE, "application/json").body(json)?)
    }

    async fn decide(&self, request: &AdmissionRequest<DynamicObject>) -> Verdict {
        // kubectl says so only inside the Eviction.
        let in_object = request.object.as_ref().and_then(|it| it.data.pointer("/deleteOptions/dryRun/0"));
        if request.dry_run || in_object.is_some() {
            return Verdict::Go;
        }
        let pod = format!("{}/{}", request.namespace.as_deref().unwrap_or_default(), request.name);
        let ask = || self.evictions.ask(&pod, request.user_info.username.as_deref().unwrap_or_default());
        let (began, mut verdict) = (Instant::now(), ask());
        if verdict == Verdict::NoDrain {
            sleep(WATCH_LAG).await;
            verdict = ask();
        }
        let Verdict::Hold(Hold { node, .. }) = &verdict else { return verdict };
        let (_open, seat) = self.seat(node);
        while matches!(&verdict, Verdict::Hold(hold) if began.elapsed().as_secs_f64() < seat.seconds(hold))
            && !self.evictions.is_stopping.load(Ordering::Relaxed)
        {
            sleep(Duration::from_secs_f64(REVIEW)).await;
            verdict = ask();
        }
        verdict
    }

    /// The request counts as open until the first value is dropped.
    fn seat(&self, node: &str) -> (Arc<str>, Seat) {
        let (mut open, own) = (lock(&self.open), Arc::<str>::from(node));
        open.retain(|it| Arc::strong_count(it) > 1);
        let seat = Seat { on_its_node: open.iter().filter(|it| **it == own).count(), in_all: open.len() };
        open.push(own.clone());
        (own, seat)
    }
}
