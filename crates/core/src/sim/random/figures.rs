//! What users feel of a run, besides its kills and its median and last pods.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::sim::{PodResult, Scenario};

/// Both are in seconds, and `None` if they do not apply or a pod never came up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    /// The time for which each workload had no Ready pod, added up.
    pub unserved: Option<f64>,
    /// The mean time from arrival to Ready of the pods that have a priority.
    pub urgent: Option<f64>,
}

impl Figures {
    pub(super) fn of<'a>(scenario: &Scenario, pods: impl Iterator<Item = &'a PodResult>) -> Self {
        let (mut workloads, mut urgent) = (BTreeMap::new(), Vec::new());
        for pod in pods {
            let (arrived, ready) = (pod.arrived.as_secs_f64(), pod.ready.map_or(f64::INFINITY, |it| it.as_secs_f64()));
            let first = workloads.entry((pod.workload, pod.copy)).or_insert((arrived, ready));
            *first = (arrived.min(first.0), ready.min(first.1));
            urgent.extend((scenario.workloads[pod.workload].priority > 0).then_some(ready - arrived));
        }
        let finite = |seconds: f64| seconds.is_finite().then_some(seconds);
        Self {
            unserved: finite(workloads.values().map(|(arrived, ready)| ready - arrived).sum()),
            urgent: finite(urgent.iter().sum::<f64>() / urgent.len() as f64),
        }
    }
}
