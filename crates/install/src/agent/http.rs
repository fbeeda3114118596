//! The agent's `/metrics`, which include the daemon's, and its `/readyz`.

use std::net::SocketAddr;

use cripace_node::admin::http::{Page, metrics_page, plain, serve_pages};
use http::StatusCode;
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};
use tokio::{net::TcpListener, sync::watch};

use super::phase::{Phase, Report};
use crate::node::probe;

pub async fn serve(listener: TcpListener, daemon: SocketAddr, reports: watch::Receiver<Report>) {
    serve_pages(listener, move |path| answer(path, daemon, reports.borrow().clone())).await;
}

async fn answer(path: String, daemon: SocketAddr, report: Report) -> Page {
    match path.as_str() {
        "/metrics" => {
            let daemons = probe::get(daemon, "/metrics").await.ok();
            // Whatever else has taken the port must not spoil the page.
            let daemons = daemons.filter(|text| text.contains("\ncripace_pacer_up "));
            let (ours, mut text) = (registry(&report, daemons.is_some()), daemons.unwrap_or_default());
            metrics_page(encode(&mut text, &ours).map(|()| text))
        }
        // A rolling update stops at an agent that is not ready, which keeps a bad version from spreading.
        "/readyz" if report.rejected.is_some() => plain(StatusCode::SERVICE_UNAVAILABLE, "the settings are rejected"),
        "/readyz" if report.observer_failed && report.phase == Phase::Observing => {
            plain(StatusCode::SERVICE_UNAVAILABLE, "the observer does not stay up")
        }
        "/readyz" if !report.phase.is_ready() => plain(StatusCode::SERVICE_UNAVAILABLE, report.phase.word()),
        "/readyz" => plain(StatusCode::OK, report.phase.word()),
        _ => plain(StatusCode::NOT_FOUND, "try /metrics or /readyz"),
    }
}

fn registry(report: &Report, daemon_up: bool) -> Registry {
    let states = Family::<[(&str, &str); 1], Gauge>::default();
    for phase in Phase::ALL {
        states.get_or_create(&[("state", phase.word())]).set((phase.word() == report.state().word()).into());
    }
    let flag = |is: bool| ConstGauge::new(i64::from(is));
    let mut registry = Registry::with_prefix("cripace_agent");
    registry.register("state", "1 for the state that the node is in", states);
    registry.register("settings_ok", "Whether the ConfigMap is in force", flag(report.rejected.is_none()));
    registry.register(
        "taint_stuck",
        "Whether the start-up taint cannot be taken off",
        flag(report.stuck_taint.is_some()),
    );
    registry.register("daemon_up", "Whether the daemon's metrics could be fetched", flag(daemon_up));
    registry
}
