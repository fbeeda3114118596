//! Which pods and services use the node. It reads a cgroup for each of them, so it is done only when somebody asks.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use procfs::{FromReadSI, KernelStats};

use super::{
    cgroup::{self, MOUNTS, cpu_time, pod_uid, read},
    roots::Roots,
};

/// Cgroups looked at, which bounds the cost: several times a full node's pods and services.
const MAX_GROUPS: usize = 2000;
/// These cgroups only contain others, as systemd's slices do, so they are never named as users of the node.
const HOLDERS: [&str; 4] = ["kubepods", "burstable", "besteffort", "kubelet"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Group {
    /// With its UID.
    Pod(String),
    Service(String),
    /// It gives a virtual machine's cores to others, as when a burstable instance has spent its credit.
    Hypervisor,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Consumer {
    pub group: Group,
    pub cores: f64,
    pub disk_bytes_per_second: f64,
}

pub struct Survey {
    /// The CPU time and the disk traffic of each pod and service so far, by its place under the root.
    used: HashMap<PathBuf, (Duration, u64)>,
    stolen: Option<Duration>,
}

impl Survey {
    pub fn take(roots: &Roots) -> Self {
        let (mut used, stolen) = (HashMap::new(), stolen(roots));
        let mut mounts = MOUNTS.iter().map(|mount| roots.cgroup.join(mount));
        let is_root =
            |mount: &PathBuf| ["cgroup.controllers", "cpuacct.usage"].iter().any(|it| mount.join(it).exists());
        let Some(mount) = mounts.find(is_root) else { return Self { used, stolen } };
        let mut places = children(&mount, Path::new(""));
        for _ in 0..MAX_GROUPS {
            let Some(place) = places.pop() else { break };
            let inner = if holds_others(&place) { children(&mount, &place) } else { Vec::new() };
            if inner.is_empty()
                && let Some(cpu) = cpu_time(&mount.join(&place))
            {
                used.insert(place.clone(), (cpu, disk_bytes(roots, &place)));
            }
            places.extend(inner);
        }
        Self { used, stolen }
    }

    pub fn since(&self, earlier: &Self, span: Duration) -> Vec<Consumer> {
        let consumer = |(place, (cpu, disk)): (&PathBuf, &(Duration, u64))| {
            let ((cpu_then, disk_then), name) = (earlier.used.get(place)?, place.file_name()?.to_string_lossy());
            Some(Consumer {
                group: pod_uid(&name).map_or(Group::Service(name.to_string()), Group::Pod),
                cores: cpu.checked_sub(*cpu_then)?.div_duration_f64(span),
                disk_bytes_per_second: disk.saturating_sub(*disk_then) as f64 / span.as_secs_f64(),
            })
        };
        let stolen = self.stolen.zip(earlier.stolen).and_then(|(now, then)| now.checked_sub(then));
        let hypervisor = stolen.filter(|time| !time.is_zero()).map(|time| Consumer {
            group: Group::Hypervisor,
            cores: time.div_duration_f64(span),
            disk_bytes_per_second: 0.0,
        });
        self.used.iter().filter_map(consumer).chain(hypervisor).collect()
    }
}

/// The kernel counts it in hundredths of a second.
fn stolen(roots: &Roots) -> Option<Duration> {
    let text = read(&roots.proc.join("stat"))?;
    let stats = KernelStats::from_read(text.as_bytes(), procfs::current_system_info()).ok()?;
    Some(Duration::from_secs(stats.total.steal?) / 100)
}

fn children(mount: &Path, place: &Path) -> Vec<PathBuf> {
    cgroup::children(&mount.join(place)).filter_map(|child| Some(place.join(child.file_name()?))).collect()
}

fn holds_others(place: &Path) -> bool {
    let name = place.file_name().unwrap_or_default().to_string_lossy();
    HOLDERS.contains(&&*name) || (name.ends_with(".slice") && pod_uid(&name).is_none())
}

/// Read and written. Stacked devices count the same bytes twice, so it is the busiest device's.
fn disk_bytes(roots: &Roots, place: &Path) -> u64 {
    let v2 = |line: &str| {
        let counts =
            line.split(' ').filter_map(|field| field.strip_prefix("rbytes=").or(field.strip_prefix("wbytes=")));
        counts.filter_map(|count| count.parse().ok()).fold(0, u64::saturating_add)
    };
    let v1 = |line: &str| line.split_once(" Total ").and_then(|(_, count)| count.parse().ok()).unwrap_or(0);
    let blkio = || read(&roots.cgroup.join("blkio").join(place).join("blkio.throttle.io_service_bytes_recursive"));
    let busiest = match read(&roots.cgroup.join(place).join("io.stat")) {
        Some(text) => text.lines().map(v2).max(),
        None => blkio().and_then(|text| text.lines().map(v1).max()),
    };
    busiest.unwrap_or(0)
}
