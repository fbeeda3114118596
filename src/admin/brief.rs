//! A storm in a few figures: part of `cripace status --json`, a row of `cripace report --list` and a line of the log.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::report::Storm;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Brief {
    pub began: String,
    pub seconds: f64,
    pub ongoing: bool,
    pub mode: String,
    pub pods: usize,
    pub up: usize,
    pub held: usize,
    pub longest_wait_seconds: f64,
    pub restarts: usize,
    pub probe_kills: usize,
    pub would_hold: BTreeMap<String, usize>,
}

impl Brief {
    /// A stored storm may have been going on when it was written, which is not the same as `ongoing`.
    pub fn new(storm: &Storm, ongoing: bool) -> Self {
        let (summary, mut would_hold) = (storm.summary(), BTreeMap::new());
        for limit in storm.pods.iter().filter_map(|pod| pod.would_hold.clone()) {
            *would_hold.entry(limit).or_default() += 1;
        }
        let tenths = |seconds: f32| (f64::from(seconds) * 10.0).round() / 10.0;
        Self {
            began: Timestamp::from_second(storm.began).unwrap_or_default().to_string(),
            seconds: tenths(storm.seconds),
            ongoing,
            mode: storm.mode.clone(),
            pods: summary.pods.saturating_add(storm.omitted_pods),
            up: summary.up,
            held: summary.held,
            longest_wait_seconds: tenths(summary.longest_wait),
            restarts: summary.restarts,
            probe_kills: summary.probe_kills,
            would_hold,
        }
    }

    /// Such as `12 by slots, 3 by tokens`.
    pub fn would_hold(&self) -> Option<String> {
        let parts: Vec<String> = self.would_hold.iter().map(|(limit, pods)| format!("{pods} by {limit}")).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    pub fn log(&self, what: &str) {
        let Self { began, seconds, mode, pods, up, held, longest_wait_seconds, restarts, probe_kills, .. } = self;
        let would_hold = self.would_hold();
        tracing::info!(
            began,
            seconds,
            mode,
            pods,
            up,
            held,
            longest_wait_seconds,
            restarts,
            probe_kills,
            would_hold,
            "{what}"
        );
    }
}
