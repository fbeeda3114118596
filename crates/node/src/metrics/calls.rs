//! The series of each CRI method, of which a caller could otherwise make any number.

use std::collections::HashMap;

use prometheus_client::metrics::{counter::Counter, histogram::Histogram};

use super::Metrics;

/// Methods that get series of their own. CRI has 43, and gains some in most releases.
const MAX_METHODS: usize = 64;
/// These methods have their series from the start, so that a kubelet that has never called shows as a rate of zero.
pub(super) const USUAL: [&str; 5] = ["RunPodSandbox", "CreateContainer", "StartContainer", "Status", OTHER];
const OTHER: &str = "other";

/// So that a call need not wait for a scrape to find its series.
pub(super) type Methods = HashMap<String, (Counter, Histogram)>;

impl Metrics {
    /// Counts a call to `path`, and returns where its duration goes.
    pub fn call(&self, path: &str) -> Histogram {
        let method = path.strip_prefix("/runtime.v1.").and_then(|rest| rest.split_once("Service/"));
        let is_name = |name: &&str| (1..=64).contains(&name.len()) && name.bytes().all(|it| it.is_ascii_alphanumeric());
        let (calls, latency) = self.series(method.map(|(_, name)| name).filter(is_name).unwrap_or(OTHER));
        calls.inc();
        latency
    }

    pub(super) fn series(&self, method: &str) -> (Counter, Histogram) {
        let mut methods = self.0.methods.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if let Some(known) = methods.get(method).or_else(|| methods.get(OTHER).filter(|_| methods.len() > MAX_METHODS))
        {
            return known.clone();
        }
        let labels = [("method", method.to_owned())];
        let series = (self.0.calls.get_or_create_owned(&labels), self.0.latency.get_or_create_owned(&labels));
        methods.entry(method.to_owned()).or_insert(series).clone()
    }
}
