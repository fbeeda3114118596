//! Samples the node and the starting pods from /proc and the cgroups.

pub mod cgroup;
mod cpuset;
mod culprits;
mod neighbours;
mod node;
mod pod;
mod pressure;
mod quota;
mod roots;
pub mod stat;
mod threads;

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use cripace_core::pacer::{Event, Name, PodSpec, Sample};

pub use self::{
    cgroup::pod_parents,
    culprits::{Consumer, Group, Survey},
    roots::Roots,
};
use self::{neighbours::Neighbours, node::Counters, pod::PodCgroup, threads::Look};
use crate::driver::Handle;

/// Between samples while pods are starting, and while none is.
const FAST: Duration = Duration::from_millis(200);
const SLOW: Duration = Duration::from_secs(1);
/// Pods can be waiting for a CPU only when this share of the cores is busy.
const CPU_CONTENDED: f64 = 0.8;
/// They can be waiting for the disk only when it stalls for this share of the time.
const DISK_CONTENDED: f64 = 0.05;
/// A sample looks at this many threads, in this many pods. Pods take turns.
const THREADS: usize = 512;
const PODS: usize = 32;

pub enum Request {
    Measure(Arc<PodSpec>),
    Unmeasure(Name),
    /// Whether the pod's compiler is deferred.
    Defer(Name, bool),
}

pub struct Sampler {
    roots: Roots,
    counters: Counters,
    taken: Instant,
    pods: BTreeMap<Name, PodCgroup>,
    /// The place of the pod whose threads are looked at first in the next sample.
    turn: usize,
    neighbours: Neighbours,
}

impl Sampler {
    pub fn new(roots: Roots) -> Self {
        let (counters, neighbours) = (Counters::read(&roots), Neighbours::default());
        Self { counters, taken: Instant::now(), roots, pods: BTreeMap::new(), turn: 0, neighbours }
    }

    /// The CPUs that pods may use.
    pub fn cores(&self) -> Option<f64> {
        self.counters.cores()
    }

    pub fn apply(&mut self, request: Request) {
        match request {
            Request::Measure(pod) => drop(self.pods.insert(pod.uid.clone(), PodCgroup::new(pod, &self.roots))),
            Request::Unmeasure(uid) => drop(self.pods.remove(&uid)),
            Request::Defer(uid, deferred) => self.pods.get_mut(&uid).into_iter().for_each(|it| it.deferred = deferred),
        }
    }

    /// What happened since the last sample, which was `span` ago.
    pub fn sample(&mut self, span: Duration) -> Sample {
        let counters = self.counters.next(&self.roots, span);
        let mut sample = counters.since(&self.counters, span);
        self.counters = counters;
        if self.pods.is_empty() {
            self.neighbours = Neighbours::default();
            return sample;
        }
        let cpu = sample.busy.zip(sample.cores).is_some_and(|(busy, cores)| busy >= CPU_CONTENDED * cores);
        sample.neighbours = self.neighbours.sample(&self.roots, span, cpu, |uid| self.pods.contains_key(uid));
        let disk = sample.disk_stall.is_some_and(|stall| stall >= DISK_CONTENDED);
        let count = self.pods.len();
        for (place, (uid, pod)) in self.pods.iter_mut().enumerate() {
            let has_turn = (place + count - self.turn % count) % count < PODS;
            let look = Look { cpu, disk, threads: if has_turn { THREADS / count.min(PODS) } else { 0 } };
            let Some(usage) = pod.usage(&self.roots, span, look) else { continue };
            // Other work is what is left of the busy cores, so a pod on other CPUs would make it seem less than it is.
            if !pod.is_apart(&self.roots, self.counters.cpuset()) {
                sample.pods.push((uid.clone(), usage));
                sample.containers.extend(pod.containers(span));
            }
        }
        self.turn = (self.turn + PODS) % count;
        sample
    }

    /// Sends samples to the pacer from a thread of its own, since a read can hang on a sick node.
    pub fn spawn(mut self, requests: Receiver<Request>, pacer: Handle) -> io::Result<()> {
        let run = move || {
            // The pause is counted from the end of a sample, so that slow samples leave time for requests and for the
            // node's own work.
            let mut ended = Instant::now();
            loop {
                let interval = if self.pods.is_empty() { SLOW } else { FAST };
                match requests.recv_timeout(interval.saturating_sub(ended.elapsed())) {
                    Ok(request) => self.apply(request),
                    Err(RecvTimeoutError::Timeout) => {
                        let span = self.taken.elapsed();
                        self.taken += span;
                        pacer.send(Event::Sampled(self.sample(span)));
                        ended = Instant::now();
                    }
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        };
        thread::Builder::new().name("signals".to_owned()).spawn(run).map(drop)
    }
}
