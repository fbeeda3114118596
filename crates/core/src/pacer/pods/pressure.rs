//! The node's condition, smoothed from samples: what is free, and what is under pressure.

use crate::pacer::{Sample, Signal};

/// Signals are averaged over this time: several samples, and a tenth of the kernel's shortest average.
const SMOOTHING: f64 = 1.0;
/// The share of the time spent stalled that counts as pressure. Starting pods always causes some waiting for the CPU
/// and the disk, whereas any lasting memory stall means that the kernel is reclaiming.
const CPU_STALL: f64 = 0.4;
const DISK_STALL: f64 = 0.35;
const MEMORY_STALL: f64 = 0.1;
/// CPU stalls are believed from this share of busy cores up. Below it they come from CPU limits.
const SATURATED: f64 = 0.85;
/// CPU stalls count only if other work uses this share of the cores. A storm is allowed to fill an empty node.
const SHARED: f64 = 0.3;
/// The work of the runtime and the kubelet on one paced call.
const CALL_COST: f64 = 0.15;
/// Other work is also averaged over this longer time, so that a lull in it is not taken for room.
const LULL: f64 = 3.0;

/// The part of a sample that starting pods account for.
pub struct UsedByStarts {
    /// In cores.
    pub cpu: f64,
    /// One of them was waiting for the disk.
    pub on_disk: bool,
    /// The number of slots already follows what those pods use, so the rate need not.
    pub slots_adapt: bool,
}

/// The runtime's work on pods during a sample.
#[derive(Clone, Copy)]
pub struct RuntimeLoad {
    /// Calls that it was given.
    pub calls: usize,
    /// The share of its recent calls that were slow.
    pub slowness: f64,
}

#[derive(Debug, Default)]
pub struct Pressure {
    pub cores: f64,
    pub busy: f64,
    /// Cores used by all but the starting pods.
    pub others: f64,
    /// The same over `LULL`.
    usual_others: f64,
    /// The cores that neither the paced calls nor the pods in adaptive slots use. Only a lower rate can make room for
    /// that work.
    foreign: f64,
    cpu_stall: f64,
    /// All of the disk's stall, and the part of it that the slots do not already respond to.
    disk_stall: f64,
    foreign_disk_stall: f64,
    memory_stall: f64,
    slow_calls: f64,
    /// The signals that the last sample did not have.
    missing: Vec<Signal>,
}

impl Pressure {
    pub fn new(cores: f64) -> Self {
        Self { cores: cores.max(1.0), ..Self::default() }
    }

    /// A missing signal reads as no pressure.
    pub fn absorb(&mut self, sample: &Sample, ours: &UsedByStarts, RuntimeLoad { calls, slowness }: RuntimeLoad) {
        let seconds = sample.span.as_secs_f64();
        self.cores = sample.cores.unwrap_or(self.cores).max(1.0);
        let (busy, disk_stall) = (sample.busy.unwrap_or(0.0), sample.disk_stall.unwrap_or(0.0));
        let others = (busy - ours.cpu).max(0.0);
        let runtime = calls as f64 * CALL_COST / seconds;
        for (mean, value) in [
            (&mut self.busy, busy),
            (&mut self.others, others),
            (&mut self.foreign, if ours.slots_adapt { others } else { busy } - runtime),
            (&mut self.cpu_stall, sample.cpu_stall.unwrap_or(0.0)),
            (&mut self.disk_stall, disk_stall),
            (&mut self.foreign_disk_stall, if ours.slots_adapt && ours.on_disk { 0.0 } else { disk_stall }),
            (&mut self.memory_stall, sample.memory_stall.unwrap_or(0.0)),
        ] {
            *mean += (value - *mean) * (1.0 - (-seconds / SMOOTHING).exp());
        }
        self.usual_others += (others - self.usual_others) * (1.0 - (-seconds / LULL).exp());
        self.slow_calls = slowness;
        let stalls =
            [(Signal::Cpu, sample.cpu_stall), (Signal::Disk, sample.disk_stall), (Signal::Memory, sample.memory_stall)];
        self.missing = stalls.into_iter().filter(|(_, stall)| stall.is_none()).map(|(signal, _)| signal).collect();
    }

    /// Cores that other work leaves to starting pods.
    pub fn free(&self) -> f64 {
        (self.cores - self.others.max(self.usual_others)).max(0.0)
    }

    pub fn is_full(&self) -> bool {
        self.busy >= SATURATED * self.cores
    }

    /// Whether each of so many `starts` has to share the CPUs, with the others or with other work.
    pub fn is_contended(&self, starts: usize) -> bool {
        self.is_full() && (starts > 1 || self.others >= SHARED * self.cores)
    }

    pub fn is_disk_stalled(&self) -> bool {
        self.disk_stall >= DISK_STALL
    }

    /// The same as `level`, unless the signal is missing.
    pub fn measured(&self, signal: Signal) -> Option<f64> {
        (!self.missing.contains(&signal)).then(|| self.level(signal))
    }

    /// A signal's level, where 1 is its threshold.
    pub fn level(&self, signal: Signal) -> f64 {
        match signal {
            Signal::Cpu => {
                // These rise gradually, so that the rate can settle at a level instead of jumping between two.
                let busy = 1.0 + (self.busy / self.cores - SATURATED) / (1.0 - SATURATED);
                (self.cpu_stall / CPU_STALL).min(busy).min(self.foreign / self.cores / SHARED).max(0.0)
            }
            Signal::Disk => self.foreign_disk_stall / DISK_STALL,
            Signal::Memory => self.memory_stall / MEMORY_STALL,
            // Half of the calls are slow.
            Signal::Runtime => 2.0 * self.slow_calls,
        }
    }
}
