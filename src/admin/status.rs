//! What `cripace status --json` prints. Programs depend on these fields: add, and never rename or remove.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::vitals::Vitals;
use crate::pacer::{PodView, Snapshot};

#[derive(Debug, Deserialize, Serialize)]
pub struct Status {
    pub version: String,
    pub mode: String,
    pub runtime: String,
    pub watch: String,
    pub config_error: Option<String>,
    #[serde(default)]
    pub stopping: bool,
    pub limit: Option<String>,
    pub held_calls: usize,
    pub cores: f64,
    pub busy_cores: f64,
    /// `null` stands for "auto".
    pub max_starting: Option<usize>,
    pub weight: f64,
    pub capacity: f64,
    pub rate: f64,
    pub max_rate: f64,
    pub tokens: f64,
    pub in_flight: usize,
    pub max_in_flight: usize,
    pub pressure: BTreeMap<String, f64>,
    pub pods: Vec<Pod>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub stage: String,
    pub exempt: bool,
    pub seconds: f64,
    pub weight: f64,
    pub limit: Option<String>,
}

fn round(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}

impl Status {
    pub fn new(state: Snapshot, vitals: &Vitals) -> Self {
        let up = |up: bool| if up { "up" } else { "down" }.to_owned();
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            mode: if state.settings.observe { "observe" } else { "enforce" }.to_owned(),
            runtime: up(state.runtime_up),
            watch: up(state.watch_up),
            config_error: vitals.config_error(),
            stopping: vitals.is_stopping(),
            limit: state.limit.map(|limit| limit.word().to_owned()),
            held_calls: state.held_calls,
            cores: state.cores,
            busy_cores: round(state.busy_cores),
            max_starting: state.settings.max_starting,
            weight: round(state.weight),
            capacity: round(state.capacity),
            rate: round(state.rate),
            max_rate: round(state.ceiling),
            tokens: round(state.tokens),
            in_flight: state.in_flight,
            max_in_flight: state.max_in_flight,
            pressure: state.pressure.iter().map(|(signal, level)| (signal.word().to_owned(), round(*level))).collect(),
            pods: state.pods.iter().map(Pod::from).collect(),
        }
    }
}

impl From<&PodView> for Pod {
    fn from(pod: &PodView) -> Self {
        Self {
            namespace: pod.spec.namespace.to_string(),
            name: pod.spec.name.to_string(),
            uid: pod.spec.uid.to_string(),
            stage: pod.stage.word().to_owned(),
            exempt: pod.exempt,
            seconds: round(pod.age.as_secs_f64()),
            weight: round(pod.weight),
            limit: pod.limit.map(|limit| limit.word().to_owned()),
        }
    }
}
