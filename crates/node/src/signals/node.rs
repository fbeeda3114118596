//! The node's CPU use and stalls, as differences of the kernel's counters. Its own averages lag by ten seconds.

use std::{collections::BTreeMap, time::Duration};

use cripace_core::pacer::Sample;

use super::{cgroup::read, cpuset::Cpuset, pressure::stall_total, quota::Quota, roots::Roots};

/// Without PSI, a disk is stalling for the time that it is busy if its requests take this many milliseconds.
const SLOW_REQUEST: f64 = 20.0;
/// How often the cpuset and the quota are looked for. They seldom change, and the search is most of a sample's cost.
const SEARCH: Duration = Duration::from_secs(10);

/// What confines the pods.
#[derive(Clone, Debug)]
struct Bounds {
    allowed: Cpuset,
    age: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
struct Cpus {
    count: usize,
    /// In ticks. Time that a hypervisor took counts as busy: pods cannot have it.
    busy: u64,
    total: u64,
    /// On the whole machine.
    online: usize,
    runnable: usize,
}

/// In requests and milliseconds.
#[derive(Clone, Copy, Debug)]
struct Disk {
    requests: u64,
    busy: u64,
    queued: u64,
}

#[derive(Debug)]
pub(super) struct Counters {
    bounds: Bounds,
    cpus: Option<Cpus>,
    quota: Option<Quota>,
    /// Microseconds of stall for the CPU, the disk and memory.
    stalls: [Option<u64>; 3],
    disks: BTreeMap<String, Disk>,
}

impl Counters {
    pub fn read(roots: &Roots) -> Self {
        Self::within(Bounds { allowed: Cpuset::read(roots), age: Duration::ZERO }, Quota::read(roots), roots)
    }

    /// The counters `span` after these.
    pub fn next(&self, roots: &Roots, span: Duration) -> Self {
        let age = self.bounds.age.saturating_add(span);
        if age >= SEARCH {
            return Self::read(roots);
        }
        Self::within(Bounds { age, ..self.bounds.clone() }, self.quota.and_then(|_| Quota::read(roots)), roots)
    }

    fn within(bounds: Bounds, quota: Option<Quota>, roots: &Roots) -> Self {
        let read = |name: &str| read(&roots.proc.join(name));
        let stalls = ["pressure/cpu", "pressure/io", "pressure/memory"].map(|name| stall_total(&read(name)?, "some"));
        let [_, disk_stall, _] = stalls;
        let disks = if disk_stall.is_none() { read("diskstats") } else { None };
        Self {
            cpus: read("stat").and_then(|text| cpus(&text, &bounds.allowed)),
            bounds,
            quota,
            stalls,
            disks: disks.iter().flat_map(|text| text.lines()).filter_map(disk).collect(),
        }
    }

    pub fn cpuset(&self) -> &Cpuset {
        &self.bounds.allowed
    }

    pub fn cores(&self) -> Option<f64> {
        self.cpus.map(|cpus| self.quota.map_or(f64::MAX, |quota| quota.cores).min(cpus.count as f64))
    }

    /// A counter that went backwards, as when a CPU goes offline, is a signal missing for one sample.
    pub fn since(&self, earlier: &Self, span: Duration) -> Sample {
        let stall = |index: usize| {
            let micros = (*self.stalls.get(index)?)?.checked_sub((*earlier.stalls.get(index)?)?)?;
            Some(Duration::from_micros(micros).div_duration_f64(span).min(1.0))
        };
        let busy = self.cpus.zip(earlier.cpus).filter(|(now, then)| now.count == then.count).and_then(|(now, then)| {
            let total = now.total.checked_sub(then.total).filter(|total| *total > 0)?;
            Some((now.busy.checked_sub(then.busy)? as f64 / total as f64).min(1.0) * now.count as f64)
        });
        // The thread that reads the file is one of the runnable ones.
        let queueing = |cpus: Cpus| (cpus.runnable.saturating_sub(1 + cpus.online) as f64 / cpus.count as f64).min(1.0);
        let disks = self.disks.iter().filter_map(|(name, now)| {
            let then = earlier.disks.get(name)?;
            let busy = Duration::from_millis(now.busy.checked_sub(then.busy)?).div_duration_f64(span);
            let requests = now.requests.checked_sub(then.requests)?;
            let latency = now.queued.checked_sub(then.queued)? as f64 / requests as f64;
            Some(busy.min(1.0) * (latency / SLOW_REQUEST).min(1.0))
        });
        let mut sample = Sample {
            span,
            cores: self.cpus.map(|cpus| cpus.count as f64),
            busy,
            cpu_stall: stall(0).or(self.cpus.map(queueing)),
            disk_stall: stall(1).or(disks.reduce(f64::max)),
            memory_stall: stall(2),
            ..Sample::default()
        };
        if let Some(quota) = self.quota {
            quota.confine(earlier.quota, &mut sample);
        }
        sample
    }
}

/// procfs's `KernelStats` drops the CPUs' numbers. They have gaps when some CPUs are offline, so its list cannot be
/// matched with a cpuset.
fn cpus(stat: &str, allowed: &Cpuset) -> Option<Cpus> {
    let mut cpus = Cpus::default();
    for (name, values) in stat.lines().filter_map(|line| line.split_once(' ')) {
        if name == "procs_running" {
            cpus.runnable = values.trim().parse().ok()?;
        }
        let Some(Ok(number)) = name.strip_prefix("cpu").map(str::parse::<usize>) else { continue };
        cpus.online += 1;
        if allowed.contains(number) {
            // The guest times that follow these eight are part of the first two.
            let ticks: Vec<u64> = values.split_whitespace().take(8).map(|it| it.parse().ok()).collect::<Option<_>>()?;
            let sum = |ticks: &[u64]| ticks.iter().copied().fold(0, u64::saturating_add);
            let (total, idle) = (sum(&ticks), sum(ticks.get(3..5)?));
            cpus.count += 1;
            cpus.total = cpus.total.saturating_add(total);
            cpus.busy = cpus.busy.saturating_add(total.saturating_sub(idle));
        }
    }
    (cpus.count > 0).then_some(cpus)
}

fn disk(line: &str) -> Option<(String, Disk)> {
    let stat = procfs::DiskStat::from_line(line).ok()?;
    let requests = stat.reads.saturating_add(stat.writes);
    let disk = Disk { requests, busy: stat.time_in_progress, queued: stat.weighted_time_in_progress };
    (!["loop", "ram", "zram"].iter().any(|kind| stat.name.starts_with(kind))).then_some((stat.name, disk))
}
