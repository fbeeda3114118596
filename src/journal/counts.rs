//! The metrics that are about pods and storms, and not about calls.

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::News;
use crate::pacer::Limit;

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Clone)]
pub struct Counts {
    waits: Histogram,
    starts: Histogram,
    expiries: Counters,
    would_hold: Counters,
    probe_kills: Counter,
    storms: Counter,
    in_storm: Gauge,
    events: Counters,
    pub watch_failures: Counter,
}

impl Default for Counts {
    /// Every series exists from the start, so that `increase()` sees its first event.
    fn default() -> Self {
        let counters = |label, words: &[&'static str]| {
            let family = Counters::default();
            words.iter().for_each(|word| drop(family.get_or_create(&[(label, word)])));
            family
        };
        let seconds = || Histogram::new(exponential_buckets(0.25, 2.0, 14));
        Self {
            waits: seconds(),
            starts: seconds(),
            expiries: counters("reason", &["timeout", "exempt", "busy"]),
            would_hold: counters("limit", &Limit::ALL.iter().map(|limit| limit.word()).collect::<Vec<_>>()),
            probe_kills: Counter::default(),
            storms: Counter::default(),
            in_storm: Gauge::default(),
            events: counters("result", &["sent", "failed"]),
            watch_failures: Counter::default(),
        }
    }
}

impl Counts {
    pub fn count(&self, news: &News) {
        match news {
            News::Admitted { waited } => self.waits.observe(waited.as_secs_f64()),
            News::Up { took } => self.starts.observe(took.as_secs_f64()),
            News::Expired { reason } => _ = self.expiries.get_or_create(&[("reason", reason)]).inc(),
            News::WouldHold { limit, .. } => _ = self.would_hold.get_or_create(&[("limit", limit.word())]).inc(),
            News::Killed { .. } => _ = self.probe_kills.inc(),
            News::StormBegan => {
                self.storms.inc();
                self.in_storm.set(1);
            }
            News::StormOver(_) => _ = self.in_storm.set(0),
        }
    }

    pub fn count_event(&self, sent: bool) {
        self.events.get_or_create(&[("result", if sent { "sent" } else { "failed" })]).inc();
    }

    pub fn register(&self, registry: &mut Registry) {
        let Self { waits, starts, expiries, would_hold, probe_kills, storms, in_storm, events, watch_failures } =
            self.clone();
        registry.register("pod_wait_seconds", "How long pods waited for a slot, retries included", waits);
        registry.register("pod_ready_seconds", "From a pod's first container start until it was up", starts);
        registry.register("expiries", "Slots that expired", expiries);
        registry.register("would_hold", "Pods that a limit would have held, had pacing been on", would_hold);
        registry.register("probe_kills", "Containers that a probe killed before they were up", probe_kills);
        registry.register("storms", "Storms begun", storms);
        registry.register("storm_active", "Whether a storm is going on", in_storm);
        registry.register("events", "Kubernetes events written", events);
        registry.register("watch_failures", "Times that the pod watch ended or could not begin", watch_failures);
    }
}
