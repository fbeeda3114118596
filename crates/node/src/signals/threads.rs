//! A pod's waits, from a bounded number of its threads. A cgroup's own pressure file is not used: it exists only on
//! cgroup v2, and it is averaged over CPUs, so it says too little of threads that wait on a node of many cores.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use cripace_core::pacer::{Deferred, Usage};
use procfs::{FromRead, process::Schedstat};

use super::{
    cgroup::{containers, read, threads},
    roots::Roots,
    stat::Stat,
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
    pub on_disk: bool,
    /// The deferred compiler threads that had work when they were last read, and their share of what the pod ran.
    compilers: BTreeSet<u32>,
    compilers_share: f64,
}

impl Threads {
    /// For how much of the time a pod that uses `cpu` cores waits for a CPU.
    pub fn usage(&self, cpu: f64) -> Usage {
        let deferred = Deferred { cpu: self.compilers_share * cpu, runnable: self.compilers.len() as f64 };
        // A pod that is mostly asleep spends little of its time waiting, however long each of its turns takes to come.
        let runnable = ((cpu - deferred.cpu) / (1.0 - self.ratio).max(1e-3)).min(1.0);
        let waiting = if self.starved && cpu == 0.0 { 1.0 } else { self.ratio * runnable };
        Usage { cpu, waiting, deferred, ..Usage::default() }
    }

    /// `closely` also reads what each thread is doing now. The kernel counts a wait only when it is over.
    pub fn read_some(&mut self, pod: &Path, roots: &Roots, look: Look, closely: bool) {
        let ids = list(pod);
        self.times.retain(|id, _| ids.binary_search(id).is_ok());
        self.compilers.retain(|id| closely && ids.binary_search(id).is_ok());
        let count = look.threads.min(AT_A_TIME).min(ids.len());
        let (mut ran, mut waited, mut compiled, mut states) = (0.0, 0.0, 0.0, Vec::new());
        for id in ids.iter().cycle().skip(self.read % ids.len().max(1)).take(count) {
            let folder = roots.proc.join(format!("{id}/task/{id}"));
            let [has_run, has_waited] = times(&folder).map_or([0.0; 2], |now| {
                let then = self.times.insert(*id, now).unwrap_or_default();
                [0, 1].map(|place| now[place].saturating_sub(then[place]) as f64)
            });
            let stat = closely.then(|| Stat::of(&folder)).flatten();
            self.compilers.remove(id);
            if let Some(compiler) = stat.filter(Stat::is_deferred) {
                compiled += has_run;
                self.compilers.extend((compiler.state == 'R').then_some(*id));
            } else {
                (ran, waited) = (ran + has_run, waited + has_waited);
                states.extend(stat.map(|it| it.state));
            }
        }
        self.read = self.read.wrapping_add(count);
        if ran > 0.0 {
            self.ratio = waited / (ran + waited);
        }
        self.compilers_share = compiled / (ran + compiled).max(1.0);
        (self.starved, self.on_disk) = (states.contains(&'R'), states.contains(&'D'));
    }
}

/// In order.
fn list(pod: &Path) -> Vec<u32> {
    let mut ids: Vec<u32> = containers(pod).flat_map(|folder| threads(&folder)).collect();
    ids.sort_unstable();
    ids
}

fn times(thread: &Path) -> Option<[u64; 2]> {
    let stat = Schedstat::from_read(read(&thread.join("schedstat"))?.as_bytes()).ok()?;
    Some([stat.sum_exec_runtime, stat.run_delay])
}
