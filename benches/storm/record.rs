//! Raw results: one line of JSON a run, so that they add up over several invocations.

use std::{
    fs::File,
    io::{BufReader, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use cripace_core::storm::{PodTrack, Storm};
use serde::{Deserialize, Serialize};

use crate::{
    driver::outcome::{Damage, Outcome},
    jvm::Serving,
    policy::Policy,
    scenario::{Scenario, kind},
};

/// Times are in seconds.
#[derive(Serialize, Deserialize)]
pub struct Run {
    pub scenario: Scenario,
    /// `None` for pods that were started one at a time, for their solo times.
    pub policy: Option<Policy>,
    pub bystander_p99: Option<f64>,
    pub damage: Damage,
    pub storm: Storm,
    /// The same storm as cripace saw it.
    pub recorded: Option<Storm>,
    pub serving: Option<Serving>,
}

impl Run {
    pub fn new(scenario: Scenario, policy: Option<Policy>, outcome: &Outcome, p99: Option<Duration>) -> Self {
        let bystander_p99 = p99.as_ref().map(Duration::as_secs_f64);
        let (damage, storm) = (outcome.damage, outcome.storm.clone());
        Self { scenario, policy, bystander_p99, damage, storm, recorded: None, serving: None }
    }

    pub fn titled(&self) -> Storm {
        Storm { title: self.policy.as_ref().map(crate::word).unwrap_or_default(), ..self.storm.clone() }
    }
}

/// From a pod's first start until it was Ready.
pub fn own_start(pod: &PodTrack) -> Option<f64> {
    Some((pod.up_at()? - pod.started_at()?).into())
}

pub struct Results {
    pub folder: PathBuf,
    file: File,
    runs: Vec<Run>,
}

impl Results {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("runs.jsonl");
        let file = File::options().read(true).append(true).create(true).open(&path)?;
        let runs = serde_json::Deserializer::from_reader(BufReader::new(&file)).into_iter().collect::<Result<_, _>>();
        Ok(Self { folder: folder.to_owned(), runs: runs.with_context(|| format!("in {}", path.display()))?, file })
    }

    pub fn add(&mut self, run: Run) -> Result<()> {
        self.file.write_all((serde_json::to_string(&run)? + "\n").as_bytes())?;
        self.runs.push(run);
        Ok(())
    }

    pub fn of(&self, scenario: Scenario, policy: Policy) -> Vec<&Run> {
        let same =
            |other: Scenario| other == scenario || policy == Policy::None && other.unpaced() == scenario.unpaced();
        self.runs.iter().filter(|run| same(run.scenario) && run.policy == Some(policy)).collect()
    }

    pub fn solo_starts(&self, of_kind: &str) -> Vec<f64> {
        let pods = self.runs.iter().filter(|run| run.policy.is_none()).flat_map(|run| &run.storm.pods);
        pods.filter(|pod| kind(&pod.name) == of_kind).filter_map(own_start).collect()
    }
}
