//! The node's condition, smoothed from samples: what is free, and what is under pressure.

use super::{Sample, Signal};

/// Stall shares at which a signal counts as pressure. Starting pods causes some disk waits by itself, whereas any
/// lasting memory stall means reclaim.
const CPU_STALL: f64 = 0.4;
const DISK_STALL: f64 = 0.35;
const MEMORY_STALL: f64 = 0.1;
const SLOW_CALLS: f64 = 0.5;
/// CPU stalls are believed from this share of busy cores up. Below it they come from CPU limits.
const SATURATED: f64 = 0.85;
/// CPU stalls slow the rate only if other work has this share of the cores. A storm may fill an empty node.
const SHARED: f64 = 0.3;
/// Core-seconds that the runtime and the kubelet may spend on one paced call before it counts as other work.
const CALL_COST: f64 = 0.15;
/// Seconds over which signals are averaged: several samples, and a tenth of the kernel's shortest average.
const SMOOTHING: f64 = 1.0;

/// What the pacer knows about who used the CPUs in a sample.
pub(super) struct Attribution {
    /// Cores used by pods that are starting or warming up.
    pub pods: f64,
    /// One of them was waiting for the disk.
    pub on_disk: bool,
    pub calls: usize,
    /// Slots adapt to what those pods use, so the rate need not.
    pub slots_adapt: bool,
}

#[derive(Debug)]
pub(super) struct Pressure {
    pub cores: f64,
    pub busy: f64,
    /// Cores used by all but the measured pods.
    pub others: f64,
    /// The part of `others` that the paced calls account for.
    runtime: f64,
    /// Cores used by pods that nothing but the rate holds back.
    unpaced: f64,
    cpu_stall: f64,
    disk_stall: f64,
    memory_stall: f64,
    slow_calls: f64,
    crowded: bool,
}

/// Moves `mean` towards `value` as an average over `window` seconds does in `seconds`.
pub(super) fn smooth(mean: &mut f64, value: f64, seconds: f64, window: f64) {
    *mean += (value - *mean) * (1.0 - (-seconds / window).exp());
}

impl Pressure {
    pub fn new(cores: f64) -> Self {
        Self {
            cores: cores.max(1.0),
            busy: 0.0,
            others: 0.0,
            runtime: 0.0,
            unpaced: 0.0,
            cpu_stall: 0.0,
            disk_stall: 0.0,
            memory_stall: 0.0,
            slow_calls: 0.0,
            crowded: false,
        }
    }

    /// A missing signal reads as no pressure.
    pub fn absorb(&mut self, sample: &Sample, ours: &Attribution, slow_calls: f64) {
        let seconds = sample.span.as_secs_f64();
        self.cores = sample.cores.unwrap_or(self.cores).max(1.0);
        let busy = sample.busy.unwrap_or(0.0);
        for (mean, value) in [
            (&mut self.busy, busy),
            (&mut self.others, (busy - ours.pods).max(0.0)),
            (&mut self.runtime, ours.calls as f64 * CALL_COST / seconds),
            (&mut self.unpaced, if ours.slots_adapt { 0.0 } else { ours.pods }),
            (&mut self.cpu_stall, sample.cpu_stall.unwrap_or(0.0)),
            (&mut self.disk_stall, sample.disk_stall.filter(|_| !(ours.slots_adapt && ours.on_disk)).unwrap_or(0.0)),
            (&mut self.memory_stall, sample.memory_stall.unwrap_or(0.0)),
        ] {
            smooth(mean, value, seconds, SMOOTHING);
        }
        self.slow_calls = slow_calls;
        // Once starts compete with it, other work gets less than it wants, so the state is kept until cores go idle
        // or that work is all but gone.
        let foreign = self.foreign() / self.cores;
        self.crowded = foreign >= SATURATED || (self.crowded && self.saturated() && self.others > 0.15 * self.cores);
    }

    /// How many times more CPU a busy pod would have used in `sample`, had none of its threads waited.
    pub fn stretch(&self, sample: &Sample) -> f64 {
        let saturated = sample.busy.is_some_and(|busy| busy >= SATURATED * self.cores);
        1.0 + sample.cpu_stall.filter(|_| saturated).unwrap_or(0.0)
    }

    /// Cores that other work leaves to starting pods.
    pub fn free(&self) -> f64 {
        (self.cores - self.others).max(0.0)
    }

    pub fn saturated(&self) -> bool {
        self.busy >= SATURATED * self.cores
    }

    /// Other work would use every core by itself, so waiting for a free one is pointless.
    pub fn crowded(&self) -> bool {
        self.crowded
    }

    /// A signal's level, where 1 is its threshold.
    pub fn level(&self, signal: Signal) -> f64 {
        match signal {
            Signal::Cpu => {
                // Ramps and not steps, so that the rate can find a level between them.
                let busy = ((self.busy / self.cores - 0.7) / (SATURATED - 0.7)).max(0.0);
                let shared = (self.foreign() + self.unpaced) / self.cores / SHARED;
                (self.cpu_stall / CPU_STALL).min(busy).min(shared)
            }
            Signal::Disk => self.disk_stall / DISK_STALL,
            Signal::Memory => self.memory_stall / MEMORY_STALL,
            Signal::Runtime => self.slow_calls / SLOW_CALLS,
        }
    }

    pub fn worst(&self) -> (Signal, f64) {
        let levels = Signal::ALL.iter().map(|signal| (*signal, self.level(*signal)));
        levels.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((Signal::Cpu, 0.0))
    }

    fn foreign(&self) -> f64 {
        (self.others - self.runtime).max(0.0)
    }
}
