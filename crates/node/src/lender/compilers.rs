//! Defers the optimising compilers of starting JVMs, by raising their threads' nice value, and sees that each thread
//! gets its own back.
//!
//! Threads come and go, and their IDs are reused, so no ID is kept. What is kept is each container's cgroup, and a thread
//! in it is known by its name and its nice value. The cgroups are listed in a file before any thread is changed, so that
//! the service's unit can restore the threads with nothing but a shell.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cripace_core::pacer::{Name, PodSpec};
use rustix::{
    io::Errno,
    process::{Pid, setpriority_process},
    thread::{CapabilitySet, capabilities},
};

use crate::{
    signals::{
        Roots, cgroup,
        stat::{DEFERRED, Stat},
    },
    store::atomic::replace_unsynced,
};

const VERSION: &str = "version 1\n";
/// Each look reads a file of every thread, so a container with more than this is deferred no further.
const MAX_THREADS: usize = 1000;

/// Without this capability, a thread could be deferred and never restored.
pub fn can_defer() -> bool {
    capabilities(None).is_ok_and(|own| own.effective.contains(CapabilitySet::SYS_NICE))
}

pub struct Compilers {
    roots: Roots,
    record: PathBuf,
    /// Those that are to be deferred, each with its `namespace/name` and its cgroup.
    pods: BTreeMap<Name, (String, PathBuf)>,
    /// The cgroups that may have a deferred thread.
    containers: Vec<PathBuf>,
}

impl Compilers {
    /// Takes over the containers that the last daemon left in `record`. The first look restores them.
    pub fn new(roots: Roots, record: PathBuf) -> Self {
        let text = cgroup::read(&record).unwrap_or_default();
        let left = text.strip_prefix(VERSION).unwrap_or_default().lines().map(PathBuf::from);
        let containers = left.filter(|folder| folder.starts_with(&roots.cgroup) && can_defer()).collect();
        Self { roots, record, pods: BTreeMap::new(), containers }
    }

    pub fn is_idle(&self) -> bool {
        self.pods.is_empty() && self.containers.is_empty()
    }

    pub fn defer(&mut self, pod: &PodSpec) {
        let name = format!("{}/{}", pod.namespace, pod.name);
        self.pods.extend(cgroup::find(pod, &self.roots).map(|(folder, _)| (pod.uid.clone(), (name, folder))));
    }

    pub fn undefer(&mut self, uid: &Name) {
        self.pods.remove(uid);
    }

    pub fn undefer_all(&mut self) {
        self.pods.clear();
    }

    /// Brings every thread to what its pod calls for.
    pub fn look(&mut self) {
        let (mut pods, mut wanted) = (std::mem::take(&mut self.pods), Vec::new());
        pods.retain(|_, (pod, folder)| {
            let containers = Vec::from_iter(cgroup::containers(folder));
            let result = containers.iter().try_for_each(|container| self.defer_in(pod, container));
            match &result {
                Ok(()) => wanted.extend(containers),
                Err(error) => tracing::warn!(pod, problem = format!("{error:#}"), "cannot defer a compiler"),
            }
            result.is_ok()
        });
        self.pods = pods;
        // A thread may have made another just before it was restored, so a container stays until a look finds none.
        let count = self.containers.len();
        self.containers.retain(|container| wanted.contains(container) || restore(container, &self.roots));
        if self.containers.len() < count {
            // A line that stays in the file is harmless, since only a thread that has the mark is ever restored.
            self.save().ok();
        }
    }

    fn defer_in(&mut self, pod: &str, container: &PathBuf) -> Result<()> {
        let threads: Vec<(Pid, Stat)> = threads(container, &self.roots).take(MAX_THREADS).collect();
        let is_due = |stat: &Stat| stat.optimises && stat.is_ordinary();
        if !self.containers.contains(container) {
            // A mark that is there already is somebody else's.
            if threads.iter().any(|(_, it)| it.is_deferred()) || !threads.iter().any(|(_, it)| is_due(it)) {
                return Ok(());
            }
            self.containers.push(container.clone());
            self.save()?;
            tracing::info!(pod, "a compiler is deferred");
        }
        threads.iter().try_for_each(|(id, stat)| match stat {
            _ if is_due(stat) => set_nice(*id, DEFERRED),
            _ if stat.is_deferred() && !stat.optimises => set_nice(*id, 0),
            _ => Ok(()),
        })
    }

    fn save(&self) -> Result<()> {
        let lines: String = self.containers.iter().map(|folder| format!("{}\n", folder.display())).collect();
        replace_unsynced(&self.record, format!("{VERSION}{lines}").as_bytes(), 0o644)
    }
}

/// Says whether it found a deferred thread. One that cannot be restored is found again by the next look.
fn restore(container: &Path, roots: &Roots) -> bool {
    let deferred = Vec::from_iter(threads(container, roots).filter(|(_, stat)| stat.is_deferred()));
    deferred.iter().for_each(|(id, _)| drop(set_nice(*id, 0)));
    !deferred.is_empty()
}

fn threads(container: &Path, roots: &Roots) -> impl Iterator<Item = (Pid, Stat)> {
    let thread =
        |id: u32| Pid::from_raw(id.try_into().ok()?).zip(Stat::of(&roots.proc.join(format!("{id}/task/{id}"))));
    cgroup::threads(container).into_iter().filter_map(thread)
}

/// On Linux this changes one thread, and not its process.
fn set_nice(thread: Pid, nice: i32) -> Result<()> {
    match setpriority_process(Some(thread), nice) {
        Err(Errno::SRCH) => Ok(()),
        result => result.with_context(|| format!("cannot set the nice value of thread {thread}")),
    }
}
