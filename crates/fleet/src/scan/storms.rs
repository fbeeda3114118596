//! Replays one node's pods in the simulator, with pacing and without.

use cripace_core::{
    pacer::{Pacer, Settings},
    sim::{self, Container, Probe, Scenario},
};
use serde::Serialize;

use super::census::{Assumption, BOTH, Workload};

/// No more of a node's pods are replayed. That is twice what a kubelet is usually allowed.
const MAX_PODS: usize = 500;

#[derive(Serialize)]
pub struct Replay {
    pub node: String,
    pub cores: usize,
    pub pods: usize,
    /// Their starts could not be timed. They take CPU from the others, and their own kills are not counted.
    pub untimed_pods: usize,
    pub simulated_unpaced: Outcome,
    pub simulated_paced: Outcome,
}

/// Each figure is given for light starts, and then for heavy ones.
#[derive(Serialize)]
pub struct Outcome {
    pub kills: [usize; 2],
    /// `None` if a pod is still not up after half an hour.
    pub last_up_seconds: [Option<u64>; 2],
}

impl Replay {
    pub(super) fn of(node: &str, cores: f64, pods: &[&Workload]) -> Self {
        let (cores, pods) = (cores.round().max(1.0) as usize, pods.get(..MAX_PODS).unwrap_or(pods));
        let scenarios = BOTH.map(|assumption| {
            let workloads = pods.iter().map(|pod| model(pod, assumption, cores as f64)).collect();
            Scenario { workloads, ..Scenario::empty(cores) }
        });
        // The node has the weights that the controller would have read.
        let pacer = || {
            let weight = |it: &&Workload| it.main.reading?.weight(&it.name, &sim::container_name(0), &it.main.model);
            let mut pacer = Pacer::new(Settings::default(), cores as f64);
            pacer.share(pods.iter().filter_map(weight).map(Into::into).collect());
            pacer
        };
        let outcome = |is_paced: bool| {
            let runs = scenarios.each_ref().map(|it| sim::run(it, is_paced.then(pacer).as_mut(), ""));
            let last_up_seconds = runs.each_ref().map(|run| Some(run.storm.summary().last?.as_secs().max(1)));
            Outcome { kills: runs.each_ref().map(sim::Run::kills), last_up_seconds }
        };
        Self {
            node: node.to_owned(),
            cores,
            pods: pods.len(),
            untimed_pods: pods.iter().filter(|it| it.main.reading.is_none()).count(),
            simulated_unpaced: outcome(false),
            simulated_paced: outcome(true),
        }
    }
}

fn model(workload: &Workload, assumption: Assumption, cores: f64) -> sim::Workload {
    let ((want, seconds), own) = (workload.start(assumption, cores), &workload.main.model);
    // A timed start lasts until its probes pass, so in the model they all wait for its work.
    let waiting =
        |probe: Option<Probe>| probe.filter(|_| workload.main.reading.is_some()).map(|it| Probe { tcp: false, ..it });
    let container = Container {
        cpu_seconds: (want * seconds, want * seconds),
        cores: want,
        cpu_request: workload.request,
        startup: waiting(own.startup.filter(|it| Some(*it) == own.killer())),
        readiness: waiting(own.readiness),
        liveness: waiting(own.liveness),
        ..own.clone()
    };
    let (namespace, name) = workload.name.split_once('/').unwrap_or_default();
    let usual = sim::Workload::new(name.to_owned(), vec![container]);
    sim::Workload { namespace: namespace.to_owned(), priority: workload.priority, ..usual }
}
