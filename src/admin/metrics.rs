//! Prometheus metrics. Every label has a small, fixed set of values.

use std::sync::atomic::AtomicU64;

use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
        info::Info,
    },
    registry::Registry,
};

use super::vitals::Vitals;
use crate::pacer::{Effect, Kind, Limit, Outcome, Refusal, Release, Repayment, Snapshot, Stage};

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// What has happened since the daemon started. What holds now is read from the pacer at each scrape.
#[derive(Clone)]
pub struct Metrics {
    vitals: Vitals,
    /// In seconds since 1970.
    began: i64,
    releases: Family<Labels<2>, Counter>,
    refusals: Family<Labels<2>, Counter>,
    settled: Family<Labels<1>, Counter>,
    loans: Family<Labels<1>, Counter>,
    holds: Family<Labels<1>, Histogram>,
    starts: Histogram,
}

/// From a quarter of a second to over eight minutes.
fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.25, 2.0, 12))
}

impl Metrics {
    /// Every series exists from the start, so that `increase()` sees its first event.
    pub fn new(vitals: Vitals) -> Self {
        let metrics = Self {
            vitals,
            began: jiff::Timestamp::now().as_second(),
            releases: Family::default(),
            refusals: Family::default(),
            settled: Family::default(),
            loans: Family::default(),
            holds: Family::new_with_constructor(seconds),
            starts: seconds(),
        };
        for call in [Kind::Sandbox, Kind::Create, Kind::Start].map(|kind| ("call", kind.method())) {
            Release::ALL.iter().for_each(|it| drop(metrics.releases.get_or_create(&[call, ("reason", it.word())])));
            Refusal::ALL.iter().for_each(|it| drop(metrics.refusals.get_or_create(&[call, ("reason", it.word())])));
            drop(metrics.holds.get_or_create(&[call]));
        }
        Outcome::ALL.iter().for_each(|it| drop(metrics.settled.get_or_create(&[("outcome", it.word())])));
        Repayment::ALL.iter().for_each(|it| drop(metrics.loans.get_or_create(&[("outcome", it.word())])));
        metrics
    }

    pub fn record(&self, effect: &Effect) {
        let (counters, answer, reason) = match effect {
            Effect::Release { answer, reason } => (&self.releases, answer, reason.word()),
            Effect::Refuse { answer, reason, .. } => (&self.refusals, answer, reason.word()),
            Effect::Settled { outcome, took, .. } => {
                self.settled.get_or_create(&[("outcome", outcome.word())]).inc();
                return self.starts.observe(took.as_secs_f64());
            }
            Effect::Repay { loan, reason, .. } if loan.peak > 0.0 || *reason == Repayment::Failed => {
                self.loans.get_or_create(&[("outcome", reason.word())]).inc();
                return;
            }
            Effect::Measure(_) | Effect::Unmeasure(_) | Effect::Slowed(_) | Effect::Lend(_) | Effect::Repay { .. } => {
                return;
            }
        };
        let call = ("call", answer.kind.method());
        counters.get_or_create(&[call, ("reason", reason)]).inc();
        self.holds.get_or_create(&[call]).observe(answer.held.as_secs_f64());
    }

    /// `snapshot` is `None` if the pacer does not answer.
    pub fn render(&self, snapshot: Option<&Snapshot>) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::with_prefix("cripace");
        registry.register("build", "The running version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        registry.register("releases", "Paced calls forwarded", self.releases.clone());
        registry.register("refusals", "Paced calls handed back to the kubelet", self.refusals.clone());
        registry.register("settled_pods", "Slots given up", self.settled.clone());
        registry.register("loans", "Loans of CPU that have ended, or could not be made", self.loans.clone());
        registry.register("hold_seconds", "How long paced calls were held", self.holds.clone());
        registry.register("slot_seconds", "How long pods kept their slots", self.starts.clone());
        self.vitals.tally.register(&mut registry);
        self.vitals.journal.counts.register(&mut registry);
        registry.register("start_time_seconds", "When the daemon started, since 1970", ConstGauge::new(self.began));
        let config_ok = ConstGauge::new(i64::from(self.vitals.config_error().is_none()));
        registry.register("config_ok", "Whether the configuration file is in force", config_ok);
        registry.register("pacer_up", "Whether the pacer answers", ConstGauge::new(i64::from(snapshot.is_some())));
        if let Some(snapshot) = snapshot {
            register_state(&mut registry, snapshot);
        }
        let mut text = String::new();
        encode(&mut text, &registry).map(|()| text)
    }
}

fn register_state(registry: &mut Registry, state: &Snapshot) {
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
    let stages = Stage::ALL.iter().filter(|stage| **stage != Stage::Settled);
    let count = |stage: &Stage| (stage.word(), state.pods.iter().filter(|pod| pod.stage == *stage).count() as f64);
    labelled("pods", "Pods on their way up", "stage", stages.map(count).collect());
    let pressure = state.pressure.iter().map(|(signal, level)| (signal.word(), *level));
    labelled("pressure_ratio", "Each signal against its threshold", "signal", pressure.collect());
    let binding = Limit::ALL.iter().map(|limit| (limit.word(), f64::from(state.limit == Some(*limit))));
    labelled("binding_limit", "Whether this limit holds the foremost call", "limit", binding.collect());
}
