//! The model node's CPUs and disk, and what its kernel would report of them.

use std::{collections::BTreeMap, time::Duration};

use super::{STEP, scenario::Scenario};
use crate::pacer::{Name, Sample, Usage};

/// Work takes this much more CPU for each thread that waits for a core, up to `MOST_THRASH` in all: caches are lost
/// at every switch, and probes and timers fire for longer.
const THRASH: f64 = 0.01;
const MOST_THRASH: f64 = 0.5;
/// A sync by the runtime waits behind what other writers have queued: this many times its own size for each.
const QUEUED: f64 = 64.0;

/// What one pod, or one call in the runtime, wants during a step.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Want {
    pub cores: f64,
    pub disk: bool,
}

/// What each claimant gets during a step.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shares {
    /// The most cores that one pod gets.
    pub pod: f64,
    /// The part of a core that one call gets for its work.
    pub call: f64,
    /// The part of a pod's CPU time that gets its work done.
    pub useful: f64,
    /// Megabytes that each writer gets written.
    pub written: f64,
    /// Megabytes that the runtime gets synced. Its calls take turns, since they share one database.
    pub synced: f64,
}

#[derive(Debug, Default)]
pub(super) struct Machine {
    /// Sums since the last sample, in seconds.
    span: Duration,
    busy: f64,
    cpu_stall: f64,
    disk_stall: f64,
    /// The measured pods, with their core-seconds in `cpu`.
    pub measured: BTreeMap<Name, Usage>,
}

/// The level at which `supply` runs out, when each claim of `(cores, shares)` gets that level a share, or all that
/// it wants if that is less. That is how the kernel divides CPUs among cgroups.
fn level(mut claims: Vec<(f64, f64)>, mut supply: f64) -> f64 {
    claims.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let mut shares: f64 = claims.iter().map(|(_, shares)| shares).sum();
    for (cores, own) in claims {
        if cores / own > supply / shares {
            return supply / shares;
        }
        supply -= cores;
        shares -= own;
    }
    f64::MAX
}

impl Machine {
    /// Divides one step among the pods, the runtime's calls and the scenario's loads. `ready` is the share of the
    /// storm's pods that are Ready.
    pub fn divide(&mut self, scenario: &Scenario, ready: f64, pods: &[Want], calls: &[Want]) -> Shares {
        let (cores, seconds) = (scenario.cores as f64, STEP.as_secs_f64());
        let loads = scenario
            .loads
            .iter()
            .map(|load| (load.cores + (load.eases_to.unwrap_or(load.cores) - load.cores) * ready, load.pods as f64));
        let claims: Vec<(f64, f64)> = pods.iter().map(|pod| (pod.cores, 1.0)).chain(loads).collect();
        let by_pods: f64 = claims.iter().map(|(cores, _)| cores).sum();
        let by_calls: f64 = calls.iter().map(|call| call.cores).sum();
        // All pods together have one share for each core, and each of the runtime's threads has one.
        let top = level(vec![(by_pods, cores), (by_calls, by_calls.max(1.0))], cores);
        let bulk = pods.iter().filter(|want| want.disk).count() as f64
            + scenario.loads.iter().map(|load| load.disk_writers).sum::<f64>();
        let writers = bulk + calls.iter().filter(|want| want.disk).count() as f64;

        let busy = (by_pods + by_calls).min(cores);
        self.span += STEP;
        self.busy += busy * seconds;
        let waiting = ((by_pods + by_calls) / cores - 1.0).max(0.0);
        self.cpu_stall += waiting.min(1.0) * seconds;
        // The kernel averages stalls over the CPUs that have something to do.
        self.disk_stall += (writers / (writers + busy).clamp(1.0, cores)).min(1.0) * seconds;
        let useful = 1.0 / (1.0 + (THRASH * waiting).min(MOST_THRASH));
        let megabytes = scenario.disk_mb_per_second * seconds;
        Shares {
            pod: level(claims, by_pods.min(top.min(1e9) * cores)),
            call: top.min(1.0) * useful,
            useful,
            written: megabytes / bulk.max(1.0),
            synced: megabytes / (1.0 + QUEUED * bulk),
        }
    }

    pub fn account(&mut self, uid: &Name, want: Want, core_seconds: f64) {
        if let Some(usage) = self.measured.get_mut(uid) {
            *usage = Usage { cpu: usage.cpu + core_seconds, runnable: want.cores > 0.0, on_disk: want.disk };
        }
    }

    /// A sample, as often as the daemon takes one.
    pub fn sample(&mut self, scenario: &Scenario) -> Option<Sample> {
        let interval = Duration::from_millis(if self.measured.is_empty() { 1000 } else { 200 });
        if self.span < interval {
            return None;
        }
        let span = std::mem::take(&mut self.span);
        let rate = |sum: &mut f64| std::mem::take(sum) / span.as_secs_f64();
        let pods = self.measured.iter_mut().map(|(uid, usage)| {
            let mut taken = std::mem::take(usage);
            (uid.clone(), Usage { cpu: rate(&mut taken.cpu), ..taken })
        });
        Some(Sample {
            span,
            cores: Some(scenario.cores as f64),
            pods: pods.collect(),
            busy: Some(rate(&mut self.busy)),
            cpu_stall: Some(rate(&mut self.cpu_stall)),
            disk_stall: Some(rate(&mut self.disk_stall)),
            memory_stall: Some(0.0),
        })
    }
}
