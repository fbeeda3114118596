//! The daemon's Prometheus metrics. Every label has a small, fixed set of values, and every series exists from the
//! start, so that `increase()` sees its first event. A series that has no source at the moment is left out.

mod calls;
mod state;

use std::sync::{Arc, Mutex};

use cripace_core::{
    pacer::{Effect, Kind, Limit, Outcome, Refusal, Release, Repayment, Snapshot},
    record::Milestone,
};
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
        info::Info,
    },
    registry::{Metric, Registry},
};
use strum::VariantArray;

type Labels<const N: usize> = [(&'static str, &'static str); N];
type ByMethod<T> = Family<[(&'static str, String); 1], T>;

const CALLS: [Kind; 3] = [Kind::Sandbox, Kind::Create, Kind::Start];

/// Why a paced call was forwarded without the pacer's verdict.
#[derive(Clone, Copy)]
pub enum Unpaced {
    /// The pacer has panicked or stalled.
    Pacer,
    /// The request is malformed or too long, or the runtime does not know whose container it starts.
    Unreadable,
    /// Held requests have taken all the memory that they may.
    Memory,
}

/// Counters under one label.
struct Counters(&'static str, Family<Labels<1>, Counter>);

impl Counters {
    fn count(&self, word: &'static str) {
        self.1.get_or_create(&[(self.0, word)]).inc();
    }
}

struct Series {
    registry: Registry,
    /// These series need the pod watch where no calls pass through a proxy, and the kills always need it.
    of_pods: Registry,
    of_kills: Registry,
    has_proxy: bool,
    methods: Mutex<calls::Methods>,
    calls: ByMethod<Counter>,
    latency: ByMethod<Histogram>,
    unpaced: Counters,
    releases: Family<Labels<2>, Counter>,
    refusals: Family<Labels<2>, Counter>,
    holds: Family<Labels<1>, Histogram>,
    settled: Counters,
    slots: Histogram,
    loans: Counters,
    waits: Histogram,
    starts: Histogram,
    expiries: Counters,
    would_hold: Counters,
    probe_kills: Counter,
    storms: Counter,
    in_storm: Gauge,
    events: Counters,
    watch_failures: Counter,
    reloads: Counters,
}

#[derive(Clone)]
pub struct Metrics(Arc<Series>);

struct Builder(Registry);

impl Builder {
    fn add<M: Metric + Clone>(&mut self, name: &str, help: &str, metric: M) -> M {
        self.0.register(name, help, metric.clone());
        metric
    }

    fn counters(&mut self, name: &str, help: &str, label: &'static str, words: &[&'static str]) -> Counters {
        let family = self.add(name, help, Family::<Labels<1>, Counter>::default());
        words.iter().for_each(|word| drop(family.get_or_create(&[(label, word)])));
        Counters(label, family)
    }

    fn answers(&mut self, name: &str, help: &str, reasons: &[&'static str]) -> Family<Labels<2>, Counter> {
        let family = self.add(name, help, Family::<Labels<2>, Counter>::default());
        for call in CALLS {
            reasons.iter().for_each(|word| drop(family.get_or_create(&[("call", call.method()), ("reason", word)])));
        }
        family
    }
}

fn words<T: Copy + VariantArray + Into<&'static str>>() -> Vec<&'static str> {
    T::VARIANTS.iter().copied().map(Into::into).collect()
}

/// `BUCKETS` doublings from a quarter of a second.
fn seconds<const BUCKETS: u16>() -> Histogram {
    Histogram::new(exponential_buckets(0.25, 2.0, BUCKETS))
}

/// From a quarter of a millisecond to over four minutes.
fn call_seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.00025, 4.0, 11))
}

impl Metrics {
    pub fn new(has_proxy: bool) -> Self {
        let [mut all, mut pods, mut kills] = [(); 3].map(|()| Builder(Registry::with_prefix("cripace")));
        all.0.register("build", "The running version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        let began = ConstGauge::new(jiff::Timestamp::now().as_second());
        all.0.register("start_time_seconds", "When the daemon started, since 1970", began);
        let metrics = Self(Arc::new(Series {
            methods: Mutex::default(),
            calls: all.add("calls", "Calls from the kubelet", Family::default()),
            latency: all.add(
                "call_seconds",
                "How long calls took, holds included",
                ByMethod::new_with_constructor(call_seconds),
            ),
            unpaced: all.counters(
                "unpaced_calls",
                "Paced calls forwarded without the pacer's verdict",
                "reason",
                &["pacer", "unreadable", "memory"],
            ),
            releases: all.answers("releases", "Paced calls forwarded", &words::<Release>()),
            refusals: all.answers("refusals", "Paced calls handed back to the kubelet", &words::<Refusal>()),
            holds: all.add(
                "hold_seconds",
                "How long paced calls were held",
                Family::<_, Histogram>::new_with_constructor(seconds::<12>),
            ),
            settled: pods.counters("settled_pods", "Slots given up", "outcome", &words::<Outcome>()),
            slots: pods.add("slot_seconds", "How long pods kept their slots", seconds::<12>()),
            loans: all.counters(
                "loans",
                "Loans of CPU that have ended, or could not be made",
                "outcome",
                &words::<Repayment>(),
            ),
            waits: pods.add("pod_wait_seconds", "How long pods waited for a slot, retries included", seconds::<14>()),
            starts: pods.add(
                "pod_ready_seconds",
                "From a pod's first container start until it was up",
                seconds::<14>(),
            ),
            expiries: pods.counters("expiries", "Slots that expired", "reason", &["timeout", "exempt", "busy"]),
            would_hold: pods.counters(
                "would_hold",
                "Pods that a limit would have held, had pacing been on",
                "limit",
                &words::<Limit>(),
            ),
            probe_kills: kills.add(
                "probe_kills",
                "Containers that a probe killed before they were up",
                Counter::default(),
            ),
            storms: pods.add("storms", "Storms begun", Counter::default()),
            in_storm: pods.add("storm_active", "Whether a storm is going on", Gauge::default()),
            events: all.counters("events", "Kubernetes events written", "result", &["sent", "failed"]),
            watch_failures: all.add(
                "watch_failures",
                "Times that the pod watch ended or could not begin",
                Counter::default(),
            ),
            reloads: all.counters(
                "reloads",
                "Times that the configuration was read again",
                "result",
                &["applied", "rejected"],
            ),
            registry: all.0,
            of_pods: pods.0,
            of_kills: kills.0,
            has_proxy,
        }));
        calls::USUAL.into_iter().for_each(|method| drop(metrics.series(method)));
        CALLS.into_iter().for_each(|call| drop(metrics.0.holds.get_or_create(&[("call", call.method())])));
        metrics
    }

    pub fn effect(&self, effect: &Effect) {
        let (counters, answer, reason) = match effect {
            Effect::Release { answer, reason } => (&self.0.releases, answer, reason.into_str()),
            Effect::Refuse { answer, reason, .. } => (&self.0.refusals, answer, reason.into_str()),
            Effect::Settled { outcome, took, .. } => {
                self.0.settled.count(outcome.into_str());
                return self.0.slots.observe(took.as_secs_f64());
            }
            Effect::Repay { loan, reason, .. } if loan.peak > 0.0 || *reason == Repayment::Failed => {
                return self.0.loans.count(reason.into_str());
            }
            _ => return,
        };
        let call = ("call", answer.kind.method());
        counters.get_or_create(&[call, ("reason", reason)]).inc();
        self.0.holds.get_or_create(&[call]).observe(answer.held.as_secs_f64());
    }

    pub fn milestone(&self, milestone: &Milestone) {
        match milestone {
            Milestone::Admitted { waited } => self.0.waits.observe(waited.as_secs_f64()),
            Milestone::Up { took } => self.0.starts.observe(took.as_secs_f64()),
            Milestone::Expired { reason } => self.0.expiries.count(reason),
            Milestone::WouldHold { limit, .. } => self.0.would_hold.count(limit.into_str()),
            Milestone::Killed { .. } => _ = self.0.probe_kills.inc(),
            Milestone::StormBegan => {
                self.0.storms.inc();
                self.0.in_storm.set(1);
            }
            Milestone::StormOver(_) => _ = self.0.in_storm.set(0),
        }
    }

    pub fn unpaced(&self, reason: Unpaced) {
        self.0.unpaced.count(match reason {
            Unpaced::Pacer => "pacer",
            Unpaced::Unreadable => "unreadable",
            Unpaced::Memory => "memory",
        });
    }

    pub fn reloaded(&self, applied: bool) {
        self.0.reloads.count(if applied { "applied" } else { "rejected" });
    }

    pub fn event_written(&self, sent: bool) {
        self.0.events.count(if sent { "sent" } else { "failed" });
    }

    pub fn watch_failed(&self) {
        self.0.watch_failures.inc();
    }

    /// `snapshot` is `None` if the pacer does not answer.
    pub fn render(&self, snapshot: Option<&Snapshot>, config_ok: bool) -> Result<String, std::fmt::Error> {
        let (mut now, flag) = (Registry::with_prefix("cripace"), |is: bool| ConstGauge::new(i64::from(is)));
        now.register("config_ok", "Whether the configuration file is in force", flag(config_ok));
        now.register("pacer_up", "Whether the pacer answers", flag(snapshot.is_some()));
        let is_watched = snapshot.is_some_and(|snapshot| snapshot.watch_up);
        let sees_pods = is_watched || self.0.has_proxy;
        snapshot.into_iter().for_each(|snapshot| state::register(&mut now, snapshot, sees_pods));
        let mut text = String::new();
        let Series { registry, of_pods, of_kills, .. } = &*self.0;
        for registry in [Some(registry), sees_pods.then_some(of_pods), is_watched.then_some(of_kills), Some(&now)] {
            registry.map(|registry| encode(&mut text, registry)).transpose()?;
        }
        Ok(text)
    }
}
