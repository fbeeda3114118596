//! `/metrics`, `/healthz` and `/readyz`. Nothing here changes anything or names a pod.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::prometheus_text;
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};

use super::state::AdminState;

/// Clients served at once, and for how long each, so that slow ones cannot use up the daemon's file descriptors.
const MAX_CLIENTS: usize = 64;
const MAX_TIME: Duration = Duration::from_secs(10);

const TEXT: &str = "text/plain; charset=utf-8";

/// A status, a content type and a body.
pub type Page = (StatusCode, &'static str, String);

pub async fn serve(listener: TcpListener, admin: Arc<AdminState>) {
    serve_pages(listener, move |path| answer(path, admin.clone())).await;
}

/// Answers each request with the page for its path.
pub async fn serve_pages<F>(listener: TcpListener, page: impl Fn(String) -> F + Clone + Send + Sync + 'static)
where
    F: Future<Output = Page> + Send + 'static,
{
    let places = Arc::new(Semaphore::new(MAX_CLIENTS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let page = page.clone();
        tokio::spawn(async move {
            let service = service_fn(|request: http::Request<_>| {
                let page = page(request.uri().path().to_owned());
                async move { Ok::<_, Infallible>(respond(page.await)) }
            });
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            timeout(MAX_TIME, connection).await.ok();
            drop(place);
        });
    }
}

pub fn plain(status: StatusCode, text: &str) -> Page {
    (status, TEXT, format!("{text}\n"))
}

pub fn metrics_page(text: Result<String, std::fmt::Error>) -> Page {
    match text {
        Ok(text) => (StatusCode::OK, prometheus_text::CONTENT_TYPE, text),
        Err(_) => plain(StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics"),
    }
}

async fn answer(path: String, admin: Arc<AdminState>) -> Page {
    let (pacer, config_ok) = (&admin.pacer, admin.health.config_error.borrow().is_none());
    match path.as_str() {
        "/metrics" => metrics_page(admin.metrics.render(pacer.snapshot().await.as_ref(), config_ok)),
        "/healthz" | "/readyz" => match pacer.ask(|pacer, _| pacer.is_runtime_up()).await {
            None => plain(StatusCode::SERVICE_UNAVAILABLE, "the pacer does not answer"),
            Some(false) if path == "/readyz" => plain(StatusCode::SERVICE_UNAVAILABLE, "the runtime is away"),
            Some(_) => plain(StatusCode::OK, "ok"),
        },
        _ => plain(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz"),
    }
}

fn respond((status, kind, body): Page) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static(kind));
    response
}
