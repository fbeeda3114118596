//! The controller's `/metrics` and `/readyz`.

use cripace_node::admin::http::{Page, metrics_page, plain, serve_pages};
use http::StatusCode;
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::net::TcpListener;

use super::watches::Watches;

#[derive(Clone, Default)]
pub struct Metrics {
    pub leader: Gauge,
    pub turns: Gauge,
    pub blocked: Gauge,
    pub weights: Gauge,
    pub tainted: Gauge,
    pub held: Gauge,
    pub moves: Counter,
    pub evictions: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Metrics {
    /// A counter that first appears with a value would show no rate for it.
    pub fn new() -> Self {
        let it = Self::default();
        ["allowed", "held", "forced"]
            .into_iter()
            .for_each(|answer| drop(it.evictions.get_or_create(&[("answer", answer)])));
        it
    }

    pub async fn serve(self, listener: TcpListener, watches: Watches) {
        serve_pages(listener, move |path| std::future::ready(self.page(&path, &watches))).await;
    }

    fn page(&self, path: &str, watches: &Watches) -> Page {
        match path {
            "/metrics" => {
                let mut text = String::new();
                metrics_page(encode(&mut text, &self.registry()).map(|()| text))
            }
            "/readyz" if watches.look(|_| ()).is_some() => plain(StatusCode::OK, "ok"),
            "/readyz" => plain(StatusCode::SERVICE_UNAVAILABLE, "the cluster has not been listed"),
            _ => plain(StatusCode::NOT_FOUND, "try /metrics or /readyz"),
        }
    }

    fn registry(&self) -> Registry {
        let Self { leader, turns, blocked, weights, tainted, held, moves, evictions } = self.clone();
        let mut registry = Registry::with_prefix("cripace_controller");
        registry.register("leader", "1 if this controller leads, and its last step worked", leader.clone());
        registry.register("moves", "Queued pods that were moved", moves);
        registry.register("evictions", "Answers to requests for an eviction", evictions);
        // Any other controller does not know these figures.
        if leader.get() == 0 {
            return registry;
        }
        registry.register("turns", "Nodes that have a turn", turns);
        registry.register("blocked_nodes", "Nodes whose kubelets may not be restarted", blocked);
        registry.register("weights", "Containers whose weights are shared", weights);
        registry.register("tainted_nodes", "Nodes that have the taint of a long queue", tainted);
        registry.register("held_evictions", "Pods that keep serving until there is room for their replacements", held);
        registry
    }
}
