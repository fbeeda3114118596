//! The storm's size, fitted to the machine.

use std::{thread::available_parallelism, time::Duration};

use anyhow::{Context, Result};
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    unistd::Pid,
};

/// More would only make the picture taller.
const MAX_CPUS: usize = 8;
/// How long the whole storm's work keeps the CPUs busy, on any machine.
const LENGTH: Duration = Duration::from_secs(20);
/// Well under `LENGTH`, so pods that all start together miss it, and about three times what one needs alone.
const DEADLINE: Duration = Duration::from_secs(8);
const CUT_OFF: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Plan {
    /// By the kernel's numbers.
    pub cpus: Vec<usize>,
    pub pods: usize,
    /// The CPU time that a pod needs to become Ready.
    pub work: Duration,
    /// How long after its start the liveness probe kills a container that is not Ready.
    pub deadline: Duration,
    /// When the direct run is given up, since it may never end.
    pub cut_off: Duration,
}

impl Plan {
    /// For the CPUs that this process's affinity and quota allow.
    pub fn for_this_machine() -> Result<Self> {
        let allowed = sched_getaffinity(Pid::this()).context("cannot tell which CPUs may be used")?;
        let cpus = (0..CpuSet::count()).filter(|cpu| allowed.is_set(*cpu) == Ok(true));
        Ok(Self::on(cpus.take(available_parallelism()?.get().min(MAX_CPUS)).collect()))
    }

    fn on(cpus: Vec<usize>) -> Self {
        let pods = 4 + 3 * cpus.len();
        Self { work: LENGTH * cpus.len() as u32 / pods as u32, cpus, pods, deadline: DEADLINE, cut_off: CUT_OFF }
    }

    /// The paced run gets longer, so that it can finish on a machine that is busy with other work.
    pub fn paced_cut_off(&self) -> Duration {
        3 * self.cut_off
    }

    /// Keeps this thread to the storm's CPUs, and with it every thread and process that it starts.
    pub(super) fn pin(&self) -> Result<()> {
        let mut set = CpuSet::new();
        self.cpus.iter().try_for_each(|cpu| set.set(*cpu))?;
        sched_setaffinity(Pid::this(), &set).context("cannot keep the demo to its CPUs")
    }
}

#[cfg(test)]
mod tests {
    use super::{super::process::THREADS, *};

    #[test]
    fn on_any_machine_a_pod_meets_its_deadline_alone_and_misses_it_in_the_storm() {
        for cpus in 1..=MAX_CPUS {
            let storm = Plan::on((0..cpus).collect());
            let alone = storm.work / cpus.min(THREADS) as u32;
            let together = storm.work * storm.pods as u32 / cpus as u32;
            assert!(2 * alone < storm.deadline && 2 * storm.deadline < together, "{storm:?}");
        }
    }
}
