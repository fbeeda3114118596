//! A pod's waits, from a bounded number of its threads. A cgroup's own pressure file is not used: it exists only on
//! cgroup v2, and it is averaged over CPUs, so it says too little of threads that wait on a node of many cores.

use std::{collections::HashMap, fs, path::Path};

use procfs::{FromRead, process::Schedstat};

use super::{
    cgroup::{children, read, threads},
    roots::Roots,
};

/// A pod with more threads has them read a part at a time.
const AT_A_TIME: usize = 64;

/// Which of a pod's waits one sample measures.
#[derive(Clone, Copy)]
pub(super) struct Look {
    /// Whether pods can be waiting for a CPU, and for the disk. A wait on idle CPUs comes from the pod's own limit.
    pub cpu: bool,
    pub disk: bool,
    /// The most threads to read.
    pub threads: usize,
}

#[derive(Default)]
pub(super) struct Threads {
    /// Nanoseconds that each had run and had waited to run, when it was last read.
    times: HashMap<u32, [u64; 2]>,
    /// Threads read so far, which says where to go on.
    read: usize,
    /// The share of their runnable time in which the threads last seen at work were waiting.
    ratio: f64,
    /// None of them ran, although one wanted to.
    starved: bool,
    on_disk: bool,
}

impl Threads {
    /// The share of the time in which a pod that uses `cpu` cores waited for a CPU, and whether it waits for the disk.
    pub fn waits(&mut self, pod: &Path, roots: &Roots, cpu: f64, look: Look) -> (f64, bool) {
        if look.threads > 0 {
            self.read_some(pod, roots, cpu, look);
        }
        // A pod that is mostly asleep spends little of its time waiting, however long each of its turns takes to come.
        let runnable = (cpu / (1.0 - self.ratio).max(1e-3)).min(1.0);
        (if self.starved && cpu == 0.0 { 1.0 } else { self.ratio * runnable }, self.on_disk)
    }

    fn read_some(&mut self, pod: &Path, roots: &Roots, cpu: f64, look: Look) {
        let ids = list(pod);
        self.times.retain(|id, _| ids.binary_search(id).is_ok());
        let count = look.threads.min(AT_A_TIME).min(ids.len());
        let (mut ran, mut waited, mut states) = (0.0, 0.0, Vec::new());
        for id in ids.iter().cycle().skip(self.read % ids.len().max(1)).take(count) {
            let folder = roots.proc.join(format!("{id}/task/{id}"));
            if let Some(now) = times(&folder) {
                let then = self.times.insert(*id, now).unwrap_or_default();
                ran += now[0].saturating_sub(then[0]) as f64;
                waited += now[1].saturating_sub(then[1]) as f64;
            }
            // The kernel adds a wait to the count only when it is over.
            states.extend((look.disk || cpu == 0.0).then(|| state(&folder)).flatten());
        }
        self.read = self.read.wrapping_add(count);
        if ran > 0.0 {
            self.ratio = waited / (ran + waited);
        }
        (self.starved, self.on_disk) = (states.contains(&'R'), states.contains(&'D'));
    }
}

/// In order. runc puts a container's threads in its cgroup, and crun in a `container` subgroup of that.
fn list(pod: &Path) -> Vec<u32> {
    let folders = children(pod).flat_map(|container| [container.join("container"), container]);
    let mut ids: Vec<u32> = folders.flat_map(|folder| threads(&folder)).collect();
    ids.sort_unstable();
    ids
}

fn times(thread: &Path) -> Option<[u64; 2]> {
    let stat = Schedstat::from_read(read(&thread.join("schedstat"))?.as_bytes()).ok()?;
    Some([stat.sum_exec_runtime, stat.run_delay])
}

/// The state follows the thread's name, which may hold any byte, brackets too. procfs's `Stat` is not used, because it
/// panics on a line that ends at the name.
fn state(thread: &Path) -> Option<char> {
    let stat = fs::read(thread.join("stat")).ok()?;
    stat.rsplit(|byte| *byte == b')').next()?.get(1).copied().map(char::from)
}
