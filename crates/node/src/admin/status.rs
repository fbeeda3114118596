//! What `cripace status --json` prints. Programs depend on these fields: add, and never rename or remove.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use cripace_core::{
    pacer::{self, ContainerWeight, PodView, Snapshot},
    record::{PodHistory, Record},
    storm::{Overview, Phase},
};
use serde::{Deserialize, Serialize};

use super::{health::Health, other_work::Culprit};

/// `cripace weights` has them all.
const MAX_WEIGHTS: usize = 10;

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Status {
    pub version: String,
    pub mode: String,
    pub runtime: String,
    pub watch: String,
    pub config_error: Option<String>,
    pub config_warnings: Vec<String>,
    pub stopping: bool,
    pub paused: bool,
    pub paused_until: Option<String>,
    pub fleet_paused: bool,
    pub node_paused: bool,
    pub limit: Option<String>,
    pub held_calls: usize,
    pub cores: f64,
    pub busy_cores: f64,
    pub other_cores: f64,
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
    pub other_work: Vec<Culprit>,
    pub storm: Option<Overview>,
    pub weights: Vec<Weight>,
    pub pods: Vec<PodRow>,
    pub loans: Vec<Loan>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Loan {
    pub namespace: String,
    pub name: String,
    pub container: String,
    pub limit_cores: f64,
    pub lent_cores: f64,
    pub seconds: f64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct PodRow {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// As in `cripace explain`.
    pub state: String,
    pub stage: String,
    pub exempt: bool,
    pub seconds: f64,
    pub weight: f64,
    pub limit: Option<String>,
    pub place: Option<usize>,
    pub estimate_seconds: Option<f64>,
    pub would_hold: Option<String>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Weight {
    pub workload: String,
    pub container: String,
    pub cores: f64,
    pub cpu_seconds: f64,
}

fn round(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}

impl Status {
    pub fn new(state: &Snapshot, weights: &[ContainerWeight], health: &Health, record: &Record) -> Self {
        let up = |up: bool| if up { "up" } else { "down" }.to_owned();
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            mode: if state.settings.observe { "observe" } else { "enforce" }.to_owned(),
            runtime: up(state.runtime_up),
            watch: up(state.watch_up),
            config_error: health.config_error.borrow().clone(),
            config_warnings: health.config_warnings.borrow().clone(),
            fleet_paused: state.settings.paused,
            node_paused: state.node_paused,
            stopping: health.is_stopping(),
            paused: state.paused,
            limit: state.limit.map(|limit| limit.into_str().to_owned()),
            held_calls: state.held_calls,
            cores: state.cores,
            busy_cores: round(state.busy_cores),
            other_cores: round(state.other_cores),
            max_starting: state.settings.max_starting,
            weight: round(state.weight),
            capacity: round(state.capacity),
            rate: round(state.rate),
            max_rate: round(state.ceiling),
            tokens: round(state.tokens),
            in_flight: state.in_flight,
            max_in_flight: state.max_in_flight,
            pressure: state
                .pressure
                .iter()
                .filter_map(|(signal, level)| Some((signal.into_str().to_owned(), round((*level)?))))
                .collect(),
            weights: most_relevant(state, weights),
            pods: state.pods.iter().map(|pod| PodRow::new(pod, record)).collect(),
            loans: state.loans.iter().map(|(loan, age)| Loan::new(loan, *age)).collect(),
            ..Self::default()
        }
    }
}

/// Those of the pods that are on their way up, then the costliest.
fn most_relevant(state: &Snapshot, weights: &[ContainerWeight]) -> Vec<Weight> {
    let present: HashSet<_> = state.pods.iter().map(|pod| &pod.workload).collect();
    let mut weights: Vec<&ContainerWeight> = weights.iter().collect();
    weights.sort_by(|a, b| b.cost.work.total_cmp(&a.cost.work));
    weights.sort_by_cached_key(|weight| !present.contains(&weight.workload));
    let weight = |weight: &ContainerWeight| Weight {
        workload: weight.workload.to_string(),
        container: weight.container.to_string(),
        cores: round(weight.cost.want),
        cpu_seconds: round(weight.cost.work),
    };
    weights.into_iter().take(MAX_WEIGHTS).map(weight).collect()
}

impl Loan {
    fn new(loan: &pacer::Loan, age: Duration) -> Self {
        Self {
            namespace: loan.pod.namespace.to_string(),
            name: loan.pod.name.to_string(),
            container: loan.container.to_string(),
            limit_cores: round(loan.limit),
            lent_cores: round(loan.cores),
            seconds: round(age.as_secs_f64()),
        }
    }
}

impl PodRow {
    fn new(pod: &PodView, record: &Record) -> Self {
        let history = record.history(&pod.spec.uid);
        let position = pod.position;
        let otherwise = if position.is_some() { Phase::Waiting } else { Phase::Preparing };
        Self {
            namespace: pod.spec.namespace.to_string(),
            name: pod.spec.name.to_string(),
            uid: pod.spec.uid.to_string(),
            state: history.map_or(otherwise, PodHistory::phase).into_str().to_owned(),
            stage: pod.stage.into_str().to_owned(),
            exempt: pod.exempt,
            seconds: round(pod.age.as_secs_f64()),
            weight: round(pod.weight),
            limit: pod.limit.map(|limit| limit.into_str().to_owned()),
            place: position.map(|position| position.place),
            estimate_seconds: position.and_then(|position| position.estimate).map(|left| left.as_secs_f64().round()),
            would_hold: history.and_then(|history| history.would_hold).map(|limit| limit.into_str().to_owned()),
        }
    }
}
