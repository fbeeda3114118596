//! The gauges that are read from the pacer at each scrape.

use std::sync::atomic::AtomicU64;

use cripace_core::pacer::{Limit, Snapshot, Stage};
use prometheus_client::{
    metrics::{
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};
use strum::VariantArray;

use super::Labels;

pub(super) fn register(registry: &mut Registry, state: &Snapshot, sees_pods: bool) {
    let oldest = state.pods.iter().filter(|pod| pod.stage != Stage::Starting && pod.limit.is_some());
    let oldest = oldest.map(|pod| pod.age).max().unwrap_or_default();
    for (name, help, value) in [
        ("runtime_up", "Whether the runtime is reachable", f64::from(state.runtime_up)),
        ("watch_up", "Whether the pod watch is following the API server", f64::from(state.watch_up)),
        ("held_calls", "Calls held now", state.held_calls as f64),
        ("oldest_wait_seconds", "How long the longest-held pod has waited", oldest.as_secs_f64()),
        ("in_flight_calls", "Paced calls inside the runtime", state.in_flight as f64),
        ("rate_per_second", "The rate at which tokens are refilled", state.rate),
        ("tokens", "Tokens for container starts", state.tokens),
        ("weight_cores", "What starting and warming pods weigh", state.weight),
        ("capacity_cores", "The weight up to which auto admits pods", state.capacity),
        ("borrowing_containers", "Containers that have a loan of CPU", state.loans.len() as f64),
        (
            "lent_cores",
            "What they have on top of their limits",
            state.loans.iter().fold(0.0, |sum, it| sum + it.0.cores),
        ),
        ("paused", "Whether pacing is paused", f64::from(state.paused)),
        ("observing", "Whether the mode is observe", f64::from(state.settings.observe)),
        ("max_starting_pods", "The number of slots, or 0 for auto", state.settings.max_starting.unwrap_or(0) as f64),
        ("max_rate_per_second", "The ceiling of the rate", state.ceiling),
        ("max_in_flight_calls", "The cap on paced calls inside the runtime", state.max_in_flight as f64),
        ("node_cores", "The CPUs that pods may use", state.cores),
        ("busy_cores", "Those of them that are busy", state.busy_cores),
        ("other_work_cores", "Those that are busy with anything but starting pods", state.other_cores),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let mut labelled = |name: &str, help: &str, label: &'static str, values: Vec<(&'static str, f64)>| {
        let family = Family::<Labels<1>, Gauge<f64, AtomicU64>>::default();
        for (word, value) in values {
            family.get_or_create(&[(label, word)]).set(value);
        }
        registry.register(name, help, family);
    };
    let stages = Stage::VARIANTS.iter().filter(|stage| **stage != Stage::Settled);
    let count = |stage: &Stage| (stage.into_str(), state.pods.iter().filter(|pod| pod.stage == *stage).count() as f64);
    if sees_pods {
        labelled("pods", "Pods on their way up", "stage", stages.map(count).collect());
    }
    let pressure = state.pressure.iter().filter_map(|(signal, level)| Some((signal.into_str(), (*level)?)));
    labelled("pressure_ratio", "Each signal against its threshold", "signal", pressure.collect());
    let binding = Limit::VARIANTS.iter().map(|limit| (limit.into_str(), f64::from(state.limit == Some(*limit))));
    labelled("binding_limit", "Whether this limit holds the foremost call", "limit", binding.collect());
}
