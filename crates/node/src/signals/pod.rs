//! What one pod and each of its containers use, how much of the time it waits, and whether its memory grows.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use cripace_core::pacer::{ContainerUsage, Name, PodSpec, Usage};

use super::{
    cgroup::{children, cpu_time, find, folders, read},
    cpuset::Cpuset,
    roots::Roots,
    threads::{Look, Threads},
};

/// Bytes by which a pod's memory must pass its peak to have grown. A loop that forks varies by less.
const GROWTH: u64 = 1 << 20;

pub(super) struct PodCgroup {
    pod: Arc<PodSpec>,
    /// The folder and its CPU time at the last sample.
    found: Option<(PathBuf, Duration)>,
    /// The same for each container, by its ID.
    containers: HashMap<Name, Duration>,
    /// The file that has its memory use, and that use when it last grew.
    memory: Option<(PathBuf, u64)>,
    threads: Threads,
    /// Its compiler is deferred, which takes one more file of each thread to measure.
    pub deferred: bool,
}

/// From `<id>`, or systemd's `cri-containerd-<id>.scope`. CRI-O's `crio-conmon-<id>.scope` has only the container's
/// monitor.
fn container_id(folder: &Path) -> Option<Name> {
    let name = folder.file_name()?.to_str().filter(|name| !name.contains("conmon"))?;
    Some(name.strip_suffix(".scope").unwrap_or(name).rsplit('-').next()?.into())
}

impl PodCgroup {
    pub fn new(pod: Arc<PodSpec>, roots: &Roots) -> Self {
        let files = folders(&pod, roots, &["", "memory"]).into_iter();
        let mut files = files.flat_map(|folder| ["memory.current", "memory.usage_in_bytes"].map(|it| folder.join(it)));
        let memory = files.find(|file| file.exists()).map(|file| (file, 0));
        let found = find(&pod, roots);
        Self { found, pod, containers: HashMap::new(), memory, threads: Threads::default(), deferred: false }
    }

    /// Since the last call, `span` ago. A cgroup that is missing is looked for again each time.
    pub fn usage(&mut self, roots: &Roots, span: Duration, look: Look) -> Option<Usage> {
        let Some(((folder, last), total)) = self.found.as_mut().and_then(|it| cpu_time(&it.0).map(|total| (it, total)))
        else {
            *self = Self { deferred: self.deferred, ..Self::new(self.pod.clone(), roots) };
            return None;
        };
        let cpu = total.saturating_sub(std::mem::replace(last, total)).div_duration_f64(span);
        if (look.cpu || look.disk) && look.threads > 0 {
            self.threads.read_some(folder, roots, look, look.disk || cpu == 0.0 || self.deferred);
        }
        let usage = if look.cpu { self.threads.usage(cpu) } else { Usage { cpu, ..Usage::default() } };
        Some(Usage { on_disk: look.disk && self.threads.on_disk, grew: self.has_grown(), ..usage })
    }

    /// Where its memory cannot be read it is taken to grow, so that it is not mistaken for a pod that spins.
    fn has_grown(&mut self) -> bool {
        let Some((file, peak)) = &mut self.memory else { return true };
        let Some(bytes) = read(file).and_then(|text| text.trim().parse::<u64>().ok()) else { return true };
        let has_grown = bytes >= peak.saturating_add(GROWTH);
        *peak = if has_grown { bytes } else { *peak };
        has_grown
    }

    /// What each of its containers has used since the last call, `span` ago.
    pub fn containers(&mut self, span: Duration) -> Vec<ContainerUsage> {
        let folders = self.found.iter().flat_map(|(folder, _)| children(folder));
        let now = folders.filter_map(|folder| Some((container_id(&folder)?, cpu_time(&folder)?))).collect();
        let then = std::mem::replace(&mut self.containers, now);
        let usage = |(id, total): (&Name, &Duration)| {
            let cpu = total.saturating_sub(then.get(id).copied().unwrap_or_default()).div_duration_f64(span);
            ContainerUsage { pod: self.pod.uid.clone(), id: id.clone(), cpu }
        };
        self.containers.iter().map(usage).collect()
    }

    /// Whether it runs on CPUs of its own, so that its use is no part of the `shared` ones'.
    pub fn is_apart(&self, roots: &Roots, shared: &Cpuset) -> bool {
        shared.is_pool()
            && folders(&self.pod, roots, &["", "cpuset"])
                .iter()
                .flat_map(|pod| children(pod))
                .any(|it| shared.excludes(&it))
    }
}
