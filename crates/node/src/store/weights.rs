//! Learned weights on disk, since a reboot is when they are needed most.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cripace_core::pacer::{ContainerWeight, Cost, Name};
use serde::{Deserialize, Serialize};

use super::Stored;

#[derive(Deserialize, Serialize)]
struct Weights {
    weights: Vec<Entry>,
}

#[derive(Deserialize, Serialize)]
struct Entry {
    workload: Name,
    container: Name,
    image: Name,
    cores: f64,
    cpu_seconds: f64,
    idle_seconds: f64,
    /// Absent from what the first release wrote, which also learned from starts that were starved and killed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    clean: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    works_after_ready: bool,
}

impl Stored for Weights {
    const VERSION: u32 = 1;
    const WHAT: &str = "the learned weights";

    fn check(&self) -> Result<()> {
        let mut values = self.weights.iter().flat_map(|entry| [entry.cores, entry.cpu_seconds, entry.idle_seconds]);
        ensure!(values.all(|value| value >= 0.0), "it has a negative cost");
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct WeightsFile {
    path: PathBuf,
}

impl WeightsFile {
    pub fn new(state_dir: &Path) -> Self {
        Self { path: state_dir.join("weights.json") }
    }

    pub fn load(&self) -> Vec<ContainerWeight> {
        let weight = |entry: Entry| ContainerWeight {
            workload: entry.workload,
            container: entry.container,
            image: entry.image,
            cost: Cost { want: entry.cores, work: entry.cpu_seconds, idle: entry.idle_seconds },
            clean: entry.clean,
            works_after_ready: entry.works_after_ready,
        };
        Weights::load(&self.path).into_iter().flat_map(|stored| stored.weights).map(weight).collect()
    }

    pub fn save(&self, weights: Vec<ContainerWeight>) -> Result<()> {
        if weights.is_empty() {
            return Ok(());
        }
        let entry =
            |ContainerWeight { workload, container, image, cost, clean, works_after_ready }: ContainerWeight| Entry {
                workload,
                container,
                image,
                cores: cost.want,
                cpu_seconds: cost.work,
                idle_seconds: cost.idle,
                clean,
                works_after_ready,
            };
        Weights { weights: weights.into_iter().map(entry).collect() }.save(&self.path)
    }
}
