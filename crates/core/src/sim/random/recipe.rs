//! Which storms to generate.

use std::time::Duration;

use serde::Serialize;
use strum::EnumString;

use super::{
    evacuation, mixed,
    storm::{Knowledge, Storm},
};
use crate::sim::{Scenario, dice::Dice, floor, scenario::Probe};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Family {
    #[default]
    Mixed,
    Evacuation,
    Reboot,
    Wide,
    Sleepers,
    Members,
}

/// Which storms to generate. A field that is `None` is drawn anew for each storm.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Recipe {
    pub family: Family,
    pub seed: u64,
    pub cores: Option<usize>,
    /// Every time and every amount of work is multiplied by this.
    pub time_scale: f64,
    pub weights: Option<Knowledge>,
    /// Each storm is also run under fixed limits, to find the best.
    pub against_fixed: bool,
}

impl Recipe {
    pub fn new(family: Family, seed: u64) -> Self {
        Self { family, seed, cores: None, time_scale: 1.0, weights: None, against_fixed: family != Family::Mixed }
    }

    /// The storm with that `number`, which is the same each time that it is asked for.
    pub fn storm(&self, number: u64) -> Storm {
        let (dice, cores) = (&mut Dice::new(self.seed, number), self.cores.map(|cores| cores as f64));
        let mut storm = match self.family {
            Family::Mixed => mixed::storm(dice, cores),
            family => evacuation::storm(dice, cores, family),
        };
        stretch(&mut storm.scenario, self.time_scale);
        storm.scenario.give_up_after =
            (4 * floor(&storm.scenario)).max(Duration::from_secs(1800).mul_f64(self.time_scale));
        Storm { knowledge: self.weights.unwrap_or(storm.knowledge), ..storm }
    }
}

/// Multiplies the workloads' times by `factor`. The kubelet's and the runtime's own stay as they are.
fn stretch(scenario: &mut Scenario, factor: f64) {
    for workload in &mut scenario.workloads {
        for time in [&mut workload.arrives_at, &mut workload.arrives_over].into_iter().chain(&mut workload.deadline) {
            *time = time.mul_f64(factor);
        }
        for it in &mut workload.containers {
            it.cpu_seconds = (it.cpu_seconds.0 * factor, it.cpu_seconds.1 * factor);
            (it.write_mb, it.warm_up_cpu_seconds) = (it.write_mb * factor, it.warm_up_cpu_seconds * factor);
            (it.pull, it.sleep) = (it.pull.mul_f64(factor), it.sleep.mul_f64(factor));
            it.readiness = it
                .readiness
                .map(|probe| Probe { initial_delay: probe.initial_delay.mul_f64(factor), ..stretched(probe, factor) });
            for probe in [&mut it.startup, &mut it.liveness].into_iter().flatten() {
                *probe = stretched(*probe, factor);
            }
        }
    }
}

/// No period is under a second, so a probe keeps its share of a shorter start by allowing fewer failures.
fn stretched(probe: Probe, factor: f64) -> Probe {
    let (period, grace) = (probe.period.mul_f64(factor).max(Duration::from_secs(1)), probe.grace().mul_f64(factor));
    let retries = grace.div_duration_f64(period).floor();
    let initial_delay = (probe.initial_delay.mul_f64(factor) + grace).saturating_sub(period.mul_f64(retries));
    Probe { initial_delay, period, failures: retries as usize + 1, ..probe }
}
