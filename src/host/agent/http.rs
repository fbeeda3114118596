//! The agent's `/metrics`, which include the daemon's, and its `/readyz`.

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use futures_util::StreamExt;
use http::{HeaderValue, Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};
use tokio::{
    net::TcpListener,
    sync::watch,
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tokio_stream::wrappers::TcpListenerStream;

use super::phase::{Phase, Report};
use crate::host::probe;

/// The port is open to the network, and each scrape takes a thread.
const MAX_CLIENTS: usize = 32;
const MAX_TIME: Duration = Duration::from_secs(10);
const OPEN_METRICS: HeaderValue =
    HeaderValue::from_static("application/openmetrics-text; version=1.0.0; charset=utf-8");

pub async fn serve(listener: TcpListener, daemon: SocketAddr, reports: watch::Receiver<Report>) {
    let service = service_fn(move |request: Request<_>| {
        let (path, report) = (request.uri().path().to_owned(), reports.borrow().clone());
        async move { Ok::<_, Infallible>(answer(&path, daemon, &report).await) }
    });
    let converse = |accepted| {
        let service = service.clone();
        async move {
            let Ok(stream) = accepted else { return sleep(MAX_TIME / 100).await };
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            timeout(MAX_TIME, connection).await.ok();
        }
    };
    TcpListenerStream::new(listener).for_each_concurrent(MAX_CLIENTS, converse).await;
}

fn plain(status: StatusCode, text: &str) -> Response<String> {
    let mut response = Response::new(format!("{text}\n"));
    *response.status_mut() = status;
    response
}

async fn answer(path: &str, daemon: SocketAddr, report: &Report) -> Response<String> {
    match path {
        "/metrics" => {
            let daemons = spawn_blocking(move || probe::get(daemon, "/metrics").ok()).await.ok().flatten();
            let daemons = daemons.as_deref().and_then(|text| text.strip_suffix("# EOF\n"));
            let mut response = Response::new(daemons.unwrap_or_default().to_owned());
            response.headers_mut().insert(CONTENT_TYPE, OPEN_METRICS);
            match encode(response.body_mut(), &registry(report, daemons.is_some())) {
                Ok(()) => response,
                Err(_) => plain(StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics"),
            }
        }
        // A rolling update stops at an agent that is not ready, which keeps a bad version from spreading.
        "/readyz" if report.rejected.is_some() => plain(StatusCode::SERVICE_UNAVAILABLE, "the settings are rejected"),
        "/readyz" if !report.phase.is_well() => plain(StatusCode::SERVICE_UNAVAILABLE, report.phase.word()),
        "/readyz" => plain(StatusCode::OK, report.phase.word()),
        _ => plain(StatusCode::NOT_FOUND, "try /metrics or /readyz"),
    }
}

fn registry(report: &Report, daemon_up: bool) -> Registry {
    let states = Family::<[(&str, &str); 1], Gauge>::default();
    for phase in Phase::ALL {
        states.get_or_create(&[("state", phase.word())]).set((phase == report.phase).into());
    }
    let flag = |is: bool| ConstGauge::new(i64::from(is));
    let mut registry = Registry::with_prefix("cripace_agent");
    registry.register("state", "1 for the state that the node is in", states);
    registry.register("settings_ok", "Whether the ConfigMap is in force", flag(report.rejected.is_none()));
    registry.register("daemon_up", "Whether the daemon's metrics could be fetched", flag(daemon_up));
    registry
}
