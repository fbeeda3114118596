//! A storm in a few figures: part of `cripace status --json`, a row of a list of storms, and a line of the log.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Storm;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Overview {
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

impl Overview {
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

    /// In seconds since 1970.
    pub fn began_at(&self) -> i64 {
        self.began.parse().map_or(0, Timestamp::as_second)
    }

    pub fn ended_at(&self) -> i64 {
        self.began_at().saturating_add(self.seconds.ceil() as i64)
    }

    pub fn severity(&self) -> (usize, usize) {
        (self.probe_kills, self.pods)
    }
}
