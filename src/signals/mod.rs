//! Samples the node and the starting pods from /proc and the cgroups.

mod cgroup;
mod culprits;
mod node;
mod quota;

use std::{
    collections::BTreeMap,
    io,
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

pub use self::culprits::{Consumer, Group, Survey};
use self::{cgroup::PodCgroup, node::Counters};
use crate::{
    driver::Handle,
    pacer::{Event, Name, PodSpec, Sample, Usage},
};

/// Between samples while pods are starting, and while none is.
const FAST: Duration = Duration::from_millis(200);
const SLOW: Duration = Duration::from_secs(1);
/// A pod that uses this many cores is plainly running, with no need to look at its threads.
const RUNNING: f64 = 0.4;

/// Where the kernel's files are.
#[derive(Clone, Debug)]
pub struct Roots {
    pub proc: PathBuf,
    pub cgroup: PathBuf,
}

pub enum Request {
    Measure(Arc<PodSpec>),
    Unmeasure(Name),
}

pub struct Sampler {
    roots: Roots,
    counters: Counters,
    taken: Instant,
    pods: BTreeMap<Name, PodCgroup>,
}

impl Sampler {
    pub fn new(roots: Roots) -> Self {
        Self { counters: Counters::read(&roots), taken: Instant::now(), roots, pods: BTreeMap::new() }
    }

    /// The CPUs that pods may use.
    pub fn cores(&self) -> Option<f64> {
        self.counters.cores()
    }

    pub fn apply(&mut self, request: Request) {
        match request {
            Request::Measure(pod) => drop(self.pods.insert(pod.uid.clone(), PodCgroup::new(pod, &self.roots))),
            Request::Unmeasure(uid) => drop(self.pods.remove(&uid)),
        }
    }

    /// What happened since the last sample, which was `span` ago.
    pub fn sample(&mut self, span: Duration) -> Sample {
        let counters = self.counters.next(&self.roots, span);
        let mut sample = counters.since(&self.counters, span);
        self.counters = counters;
        // Threads are read only when a pod that uses little CPU could be starved, and not idle.
        let saturated = sample.busy.zip(sample.cores).is_some_and(|(busy, cores)| busy >= 0.8 * cores);
        let stalled = sample.disk_stall.is_some_and(|stall| stall >= 0.05);
        for (uid, pod) in &mut self.pods {
            let Some(used) = pod.used(&self.roots) else { continue };
            let cpu = used.div_duration_f64(span);
            let look = stalled || (saturated && cpu < RUNNING);
            let (runnable, on_disk) = if look { pod.threads(&self.roots) } else { (false, false) };
            sample.pods.push((uid.clone(), Usage { cpu, runnable: runnable || cpu >= RUNNING, on_disk }));
        }
        sample
    }

    /// Sends samples to the pacer from a thread of its own, since a read can hang on a sick node.
    pub fn spawn(mut self, requests: Receiver<Request>, pacer: Handle) -> io::Result<()> {
        let run = move || {
            loop {
                let interval = if self.pods.is_empty() { SLOW } else { FAST };
                let span = self.taken.elapsed();
                if span >= interval {
                    self.taken += span;
                    pacer.send(Event::Sampled(self.sample(span)));
                    continue;
                }
                match requests.recv_timeout(interval - span) {
                    Ok(request) => self.apply(request),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        };
        thread::Builder::new().name("signals".to_owned()).spawn(run).map(drop)
    }
}
