//! The model node's CPUs and disk, and what its kernel would report of them.

use std::{collections::BTreeMap, iter::repeat_n, time::Duration};

use super::{
    dice::Dice,
    scenario::{Load, Scenario},
};
use crate::pacer::{Name, Neighbour, Sample, Usage};

/// Work takes this much more CPU for each thread that waits for a core, up to `MOST_THRASH` in all: caches are lost
/// at every switch, and probes and timers fire for longer.
const THRASH: f64 = 0.01;
const MOST_THRASH: f64 = 0.5;
/// A sync by the runtime waits behind what other writers have queued: this many times its own size for each.
const QUEUED: f64 = 64.0;
/// The weight of all BestEffort pods together, in cores: the kubelet gives them 2 shares, and 1024 for a core.
const BEST_EFFORT: f64 = 2.0 / 1024.0;
/// A load is reported as this many pods at most.
const MOST_NEIGHBOURS: usize = 250;

/// What one pod, or one call in the runtime, wants during a step.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Want {
    pub cores: f64,
    pub request: f64,
    pub disk: bool,
    /// It is taking new memory.
    pub grows: bool,
}

/// What each claimant gets during a step.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shares {
    pub seconds: f64,
    /// The most cores that a pod gets for each that it requests, and that one gets that requests none.
    requested: f64,
    best_effort: f64,
    /// The part of a core that one call gets for its work.
    pub call: f64,
    /// The part of a pod's CPU time that gets its work done.
    pub useful: f64,
    /// Megabytes that each writer gets written.
    pub written: f64,
    /// Megabytes that the runtime gets synced. Its calls take turns, since they share one database.
    pub synced: f64,
}

impl Shares {
    /// In cores.
    pub fn of(&self, want: Want) -> f64 {
        want.cores.min(if want.request > 0.0 { self.requested * want.request } else { self.best_effort })
    }
}

/// Totals since the last sample, in seconds and core-seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Account {
    used: f64,
    wanted: f64,
    runnable: f64,
    on_disk: bool,
    grew: bool,
}

#[derive(Debug)]
pub(super) struct Machine {
    /// Sums since the last sample, in seconds.
    span: Duration,
    busy: f64,
    cpu_stall: f64,
    disk_stall: f64,
    pub measured: BTreeMap<Name, Account>,
    /// Since the neighbours were last listed.
    listed: Duration,
    /// What the loads want over their mean, and for how much longer. It has dice of its own, so that it is the same
    /// under every policy.
    swell: (f64, Duration),
    load_dice: Dice,
    sample_dice: Dice,
}

/// The level at which `supply` runs out, when each claim of `(cores, shares)` gets that level a share, or all that
/// it wants if that is less. That is how the kernel divides CPUs among cgroups.
fn level(claims: impl Iterator<Item = (f64, f64)> + Clone, mut supply: f64) -> f64 {
    if claims.clone().map(|(cores, _)| cores).sum::<f64>() <= supply {
        return f64::MAX;
    }
    let mut claims: Vec<(f64, f64)> = claims.map(|(cores, shares)| (cores / shares, shares)).collect();
    claims.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut shares: f64 = claims.iter().map(|(_, shares)| shares).sum();
    for (each, own) in claims {
        if each > supply / shares {
            return supply / shares;
        }
        supply -= each * own;
        shares -= own;
    }
    f64::MAX
}

impl Load {
    /// Of each of its pods. `ready` is the share of the storm's pods that are Ready.
    fn want(&self, ready: f64, swell: f64) -> Want {
        let (cores, pods) = (self.cores + (self.eases_to.unwrap_or(self.cores) - self.cores) * ready, self.pods as f64);
        Want { cores: swell * cores / pods, request: self.cpu_request / pods, ..Want::default() }
    }
}

impl Machine {
    pub fn new() -> Self {
        Self {
            span: Duration::ZERO,
            busy: 0.0,
            cpu_stall: 0.0,
            disk_stall: 0.0,
            measured: BTreeMap::new(),
            listed: Duration::ZERO,
            swell: (1.0, Duration::ZERO),
            load_dice: Dice::new(1, 0),
            sample_dice: Dice::new(1, 1),
        }
    }

    /// Divides one step among the pods, the runtime's calls and the scenario's loads.
    pub fn divide(&mut self, scenario: &Scenario, step: Duration, ready: f64, pods: &[Want], calls: &[Want]) -> Shares {
        let (cores, seconds) = (scenario.shared_cores(), step.as_secs_f64());
        if self.swell.1 < step {
            self.swell = (self.load_dice.around_one(scenario.noise), self.swell.1 + Duration::from_secs(1));
        }
        self.swell.1 -= step;
        let swell = self.swell.0;
        let loads = scenario.loads.iter().map(|load| (load.want(ready, swell), load.pods as f64));
        let all = pods.iter().map(|want| (*want, 1.0)).chain(loads).filter(|(want, _)| want.cores > 0.0);
        let class = |requests: bool| {
            let members = all.clone().filter(move |(want, _)| (want.request > 0.0) == requests);
            members.map(move |(want, count)| (want.cores * count, if requests { want.request } else { 1.0 } * count))
        };
        let sum = |requests: bool| class(requests).fold((0.0, 0.0), |sum, claim| (sum.0 + claim.0, sum.1 + claim.1));
        let ((by_requested, requests), (by_best_effort, _)) = (sum(true), sum(false));
        let (by_pods, by_calls) = (by_requested + by_best_effort, calls.iter().map(|call| call.cores).sum::<f64>());
        // All pods together have one share for each core, and each of the runtime's threads has one.
        let top = level([(by_pods, cores), (by_calls, by_calls.max(1.0))].into_iter(), cores);
        let requests = requests.max(BEST_EFFORT);
        let classes = level([(by_requested, requests), (by_best_effort, BEST_EFFORT)].into_iter(), top * cores);
        let bulk = pods.iter().filter(|want| want.disk).count() as f64
            + scenario.loads.iter().map(|load| load.disk_writers).sum::<f64>();
        let writers = bulk + calls.iter().filter(|want| want.disk).count() as f64;

        let busy = (by_pods + by_calls).min(cores);
        self.span += step;
        self.busy += busy * seconds;
        let waiting = ((by_pods + by_calls) / cores - 1.0).max(0.0);
        self.cpu_stall += waiting.min(1.0) * seconds;
        // The kernel averages stalls over the CPUs that have something to do.
        self.disk_stall += (writers / (writers + busy).clamp(1.0, cores)).min(1.0) * seconds;
        let useful = 1.0 / (1.0 + (THRASH * waiting).min(MOST_THRASH));
        let megabytes = scenario.disk_mb_per_second * seconds;
        Shares {
            seconds,
            requested: level(class(true), classes * requests),
            best_effort: level(class(false), classes * BEST_EFFORT),
            call: top.min(1.0) * useful,
            useful,
            written: megabytes / bulk.max(1.0),
            synced: megabytes / (1.0 + QUEUED * bulk),
        }
    }

    pub fn account(&mut self, uid: &Name, want: Want, shares: &Shares) {
        if let Some(account) = self.measured.get_mut(uid) {
            account.used += shares.of(want) * shares.seconds;
            account.wanted += want.cores * shares.seconds;
            account.runnable += if want.cores > 0.0 { shares.seconds } else { 0.0 };
            (account.on_disk, account.grew) = (want.disk, account.grew || want.grows);
        }
    }

    /// A sample, as often as the daemon takes one. `pods` are those of the storm, with what they want now.
    pub fn sample<'a>(
        &mut self,
        scenario: &Scenario,
        ready: f64,
        shares: &Shares,
        pods: impl Iterator<Item = (&'a Name, Want)>,
    ) -> Option<Sample> {
        if self.span < Duration::from_millis(if self.measured.is_empty() { 1000 } else { 200 }) {
            return None;
        }
        let span = std::mem::take(&mut self.span);
        self.listed += span;
        let neighbours = (self.listed >= Duration::from_secs(1) && !self.measured.is_empty()).then(|| {
            self.listed = Duration::ZERO;
            let neighbour = |uid: &Name, want: Want| {
                let (cpu, request) = (shares.of(want), want.request);
                Neighbour {
                    uid: uid.clone(),
                    request,
                    cpu,
                    waiting: 1.0 - cpu / want.cores.max(1e-9),
                    limit: Some(want.cores),
                }
            };
            let loads = scenario.loads.iter().flat_map(|load| {
                repeat_n(neighbour(&Name::default(), load.want(ready, self.swell.0)), load.pods.min(MOST_NEIGHBOURS))
            });
            pods.map(|(uid, want)| neighbour(uid, want)).chain(loads).filter(|it| it.cpu > 0.0).collect()
        });
        let rate = |sum: &mut f64| std::mem::take(sum) / span.as_secs_f64();
        let (cores, mut blur) =
            (scenario.shared_cores(), |value: f64| value * self.sample_dice.around_one(scenario.noise));
        // The kernel counts CPU time in ticks, which evens out over many cores. Waits come from a sample of threads.
        let busy = rate(&mut self.busy);
        let busy = (busy + (blur(1.0) - 1.0) * busy.min(cores - busy + 0.1).sqrt()).clamp(0.0, cores);
        let pods = self.measured.iter_mut().map(|(uid, account)| {
            let Account { mut used, wanted, runnable, on_disk, grew } = std::mem::take(account);
            let waiting = if wanted > 0.0 { (1.0 - used / wanted) * runnable / span.as_secs_f64() } else { 0.0 };
            let waiting = waiting + (blur(1.0) - 1.0) * waiting.min(1.0 - waiting);
            (uid.clone(), Usage { cpu: blur(rate(&mut used)), waiting, on_disk, grew, ..Usage::default() })
        });
        Some(Sample {
            span,
            cores: Some(cores),
            containers: Vec::new(),
            pods: pods.collect(),
            neighbours,
            busy: Some(busy),
            cpu_stall: Some(rate(&mut self.cpu_stall)),
            disk_stall: Some(rate(&mut self.disk_stall)),
            memory_stall: Some(0.0),
        })
    }
}
