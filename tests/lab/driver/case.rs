//! Pods that arrive in two phases, and the procedure that times them.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{
    History, Lab,
    outcome::{Cutoff, Damage, Outcome},
    secs,
    watch::storm_since,
    within,
};

/// A folder of the node in which a case's pods leave marks for each other. Each run finds it empty.
pub const SHARED_FOLDER: &str = "/run/lab/case";

/// Its manifests are Deployments, StatefulSets and Jobs.
#[derive(Clone)]
pub struct Case {
    /// What is on the node already.
    pub before: Vec<Value>,
    /// How long that has the node to itself.
    pub lead: Duration,
    pub then: Vec<Value>,
    /// The names of the objects whose pods are timed.
    pub measured: &'static [&'static str],
}

impl Case {
    pub fn new(before: Vec<Value>, then: Vec<Value>, measured: &'static [&'static str]) -> Self {
        Self { before, lead: secs(13), then, measured }
    }

    /// Times count from the second phase's creation, also for pods of the first, which may be waiting for it.
    pub fn run(&self, lab: &Lab, cutoff: Cutoff) -> Result<Outcome> {
        fs::remove_dir_all(SHARED_FOLDER).ok();
        fs::create_dir(SHARED_FOLDER)?;
        if !self.before.is_empty() {
            lab.create(&self.before)?;
            thread::sleep(self.lead);
        }
        let (began, count) = (Instant::now(), self.measured_pods());
        lab.create(&self.then)?;

        let (mut all, mut measured) = (Vec::new(), Vec::<History>::new());
        within(cutoff.time, || {
            all = lab.pods("");
            measured = all.iter().filter(|pod| self.is_measured(&pod.name)).cloned().collect();
            Ok(measured.iter().filter(|pod| pod.is_settled()).count() >= count || cutoff.has_enough_kills(&all))
        })?;
        ensure!(measured.len() == count, "the case had {} measured pods, not {count}", measured.len());
        Ok(Outcome { storm: storm_since(began, "", &measured), damage: Damage::to(&all)? })
    }

    /// A pod's name begins with its owner's.
    fn is_measured(&self, name: &str) -> bool {
        self.measured.iter().any(|owner| name.starts_with(owner))
    }

    fn measured_pods(&self) -> usize {
        let is_measured = |object: &&Value| object["metadata"]["name"].as_str().is_some_and(|it| self.is_measured(it));
        let pods = |spec: &Value| spec["replicas"].as_u64().or(spec["parallelism"].as_u64()).unwrap_or(1) as usize;
        self.before.iter().chain(&self.then).filter(is_measured).map(|object| pods(&object["spec"])).sum()
    }
}
