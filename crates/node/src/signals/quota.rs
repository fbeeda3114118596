//! A CPU quota over all pods, as on a node that is itself a container. /proc knows nothing of it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use cripace_core::pacer::Sample;

use super::{
    cgroup::{MOUNTS, cpu_time, pod_parents, read},
    roots::Roots,
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Quota {
    pub cores: f64,
    used: Duration,
}

impl Quota {
    /// The tightest, if there is any.
    pub fn read(roots: &Roots) -> Option<Self> {
        let quotas = pod_parents().chain([PathBuf::new()]).filter_map(|parent| {
            let cores = cores(roots, &parent)?;
            let used = MOUNTS.iter().find_map(|mount| cpu_time(&roots.cgroup.join(mount).join(&parent)))?;
            Some(Self { cores, used })
        });
        quotas.min_by(|a, b| a.cores.total_cmp(&b.cores))
    }

    /// Shrinks the node to the quota. What is free is what the quota and the machine both leave.
    pub fn confine(self, earlier: Option<Self>, sample: &mut Sample) {
        let Some(machine) = sample.cores.filter(|machine| self.cores < *machine) else { return };
        let used = earlier.and_then(|earlier| self.used.checked_sub(earlier.used));
        let idle = machine - sample.busy.unwrap_or(0.0);
        sample.cores = Some(self.cores);
        sample.busy = used.map(|used| used.div_duration_f64(sample.span).max(self.cores - idle).min(self.cores));
    }
}

/// No quota is written `max` on cgroup v2 and `-1` on v1.
pub(super) fn cores(roots: &Roots, parent: &Path) -> Option<f64> {
    let v1 = |name: &str| read(&roots.cgroup.join("cpu").join(parent).join(name));
    let text = read(&roots.cgroup.join(parent).join("cpu.max"))
        .or_else(|| Some(format!("{} {}", v1("cpu.cfs_quota_us")?, v1("cpu.cfs_period_us")?)))?;
    let mut micros = text.split_whitespace().map(|word| word.parse::<u64>().ok().filter(|micros| *micros > 0));
    Some(micros.next()?? as f64 / micros.next()?? as f64)
}
