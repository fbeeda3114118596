//! A storm in a few figures: part of `cripace status --json`, a row of a list of storms, and a line of the log.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::Storm;
use crate::pacer::Limit;

/// The largest figure that a record in the cluster may hold, and the most characters of a word or a time in one.
pub const MAX_FIGURE: u32 = 1_000_000_000;
pub const MAX_WORD: u32 = 32;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct Overview {
    #[schemars(length(max = MAX_WORD), extend("format" = "date-time"))]
    pub began: String,
    #[schemars(range(min = 0, max = MAX_FIGURE))]
    pub seconds: f64,
    pub ongoing: bool,
    #[schemars(length(max = MAX_WORD))]
    pub mode: String,
    #[schemars(range(min = 0, max = MAX_FIGURE))]
    pub pods: usize,
    #[schemars(range(min = 0, max = MAX_FIGURE))]
    pub up: usize,
    #[schemars(range(min = 0, max = MAX_FIGURE))]
    pub held: usize,
    #[schemars(range(min = 0, max = MAX_FIGURE))]
    pub longest_wait_seconds: f64,
    #[schemars(range(min = 0, max = MAX_FIGURE))]
    pub restarts: usize,
    #[schemars(range(min = 0, max = MAX_FIGURE))]
    pub probe_kills: usize,
    /// The pod watch was down for some of it, so there may have been more kills.
    pub unwatched: bool,
    #[schemars(schema_with = "count_by_limit")]
    pub would_hold: BTreeMap<String, usize>,
}

fn count_by_limit(_: &mut SchemaGenerator) -> Schema {
    let count = json_schema!({"type": "integer", "minimum": 0, "maximum": MAX_FIGURE});
    let counts: BTreeMap<_, _> = Limit::VARIANTS.iter().map(|limit| (limit.into_str(), &count)).collect();
    json_schema!({"type": "object", "properties": counts})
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
            unwatched: storm.unwatched,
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

    /// How long it would take to release so many `waiting` pods, at the pace at which this storm has released the others.
    pub fn seconds_to_release(&self, waiting: usize) -> f64 {
        waiting as f64 * self.seconds / self.pods.saturating_sub(waiting).max(1) as f64
    }

    pub fn severity(&self) -> (usize, usize) {
        (self.probe_kills, self.pods)
    }
}
