//! What the data path and the reloading count for the metrics. The pacer's own counts come from its effects.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

/// Methods that get series of their own. CRI has 43, and gains some in most releases.
const MAX_METHODS: usize = 64;
/// Their series exist from the start, so that a kubelet that has never called shows as a rate of zero.
const USUAL: [&str; 4] = ["RunPodSandbox", "CreateContainer", "StartContainer", "Status"];
const OTHER: &str = "other";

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

impl Unpaced {
    fn labels(self) -> [(&'static str, &'static str); 1] {
        let word = match self {
            Self::Pacer => "pacer",
            Self::Unreadable => "unreadable",
            Self::Memory => "memory",
        };
        [("reason", word)]
    }
}

type ByWord = Family<[(&'static str, &'static str); 1], Counter>;
type ByMethod<T> = Family<[(&'static str, String); 1], T>;

#[derive(Clone)]
pub struct Tally {
    /// The series of `calls` and `latency`, so that a call need not wait for a scrape to find its own.
    methods: Arc<Mutex<HashMap<String, (Counter, Histogram)>>>,
    calls: ByMethod<Counter>,
    latency: ByMethod<Histogram>,
    unpaced: ByWord,
    reloads: ByWord,
}

impl Default for Tally {
    fn default() -> Self {
        let tally = Self {
            methods: Arc::default(),
            calls: Family::default(),
            // From a quarter of a millisecond to over four minutes.
            latency: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.00025, 4.0, 11))),
            unpaced: Family::default(),
            reloads: Family::default(),
        };
        USUAL.into_iter().chain([OTHER]).for_each(|method| drop(tally.series(method)));
        for reason in [Unpaced::Pacer, Unpaced::Unreadable, Unpaced::Memory] {
            drop(tally.unpaced.get_or_create(&reason.labels()));
        }
        [true, false].into_iter().for_each(|applied| drop(tally.reloads(applied)));
        tally
    }
}

impl Tally {
    /// Counts a call to `path`, and returns where its duration goes.
    pub fn call(&self, path: &str) -> Histogram {
        let method = path.strip_prefix("/runtime.v1.").and_then(|rest| rest.split_once("Service/"));
        let is_name = |name: &&str| (1..=64).contains(&name.len()) && name.bytes().all(|it| it.is_ascii_alphanumeric());
        let (calls, latency) = self.series(method.map(|(_, name)| name).filter(is_name).unwrap_or(OTHER));
        calls.inc();
        latency
    }

    pub fn unpaced(&self, reason: Unpaced) {
        self.unpaced.get_or_create(&reason.labels()).inc();
    }

    pub fn reloads(&self, applied: bool) -> Counter {
        self.reloads.get_or_create_owned(&[("result", if applied { "applied" } else { "rejected" })])
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("calls", "Calls from the kubelet", self.calls.clone());
        registry.register("call_seconds", "How long calls took, holds included", self.latency.clone());
        registry.register("unpaced_calls", "Paced calls forwarded without the pacer's verdict", self.unpaced.clone());
        registry.register("reloads", "Times that the configuration was read again", self.reloads.clone());
    }

    fn series(&self, method: &str) -> (Counter, Histogram) {
        let mut methods = self.methods.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = methods.get(method).or_else(|| methods.get(OTHER).filter(|_| methods.len() > MAX_METHODS))
        {
            return known.clone();
        }
        let labels = [("method", method.to_owned())];
        let series = (self.calls.get_or_create_owned(&labels), self.latency.get_or_create_owned(&labels));
        methods.entry(method.to_owned()).or_insert(series).clone()
    }
}
