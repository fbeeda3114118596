//! One run of one container: its start-up work, and the kubelet's probes of it.

use std::time::Duration;

use super::{
    STEP,
    machine::Want,
    scenario::{Container, Probe},
};
use crate::pacer::{Name, Time};

/// Work that is left is done once it is under this many core-seconds, or a slowed process would never quite finish.
const CRUMB: f64 = 1e-3;

#[derive(Debug)]
pub(super) struct Process {
    pub id: Name,
    /// What is left to do, in this order.
    wakes: Time,
    write_mb: f64,
    work: f64,
    warm_up: f64,
    /// When the kubelet notices that it runs.
    pub noticed: Time,
    next_readiness: Time,
    next_liveness: Time,
    failures: usize,
    pub ready: bool,
}

/// The first tick of a probe's timer that is past its initial delay. The timer starts with the container's first
/// probe, which the kubelet makes as soon as it notices the container.
fn first_probe(probe: Option<Probe>, started: Time, noticed: Time) -> Time {
    let Some(probe) = probe else { return Time::MAX };
    let early = (started + probe.initial_delay).saturating_sub(noticed);
    noticed + probe.period.mul_f64(early.div_duration_f64(probe.period).ceil())
}

impl Process {
    pub fn new(id: Name, spec: &Container, work: f64, now: Time, notice: Duration) -> Self {
        let noticed = now + notice;
        Self {
            id,
            wakes: now + spec.sleep,
            write_mb: spec.write_mb,
            work,
            warm_up: spec.warm_up_cpu_seconds,
            noticed,
            next_readiness: first_probe(spec.readiness, now, noticed),
            next_liveness: first_probe(spec.liveness, now, noticed),
            failures: 0,
            ready: false,
        }
    }

    /// Holds its work back for one more step.
    pub fn block(&mut self, now: Time) {
        self.wakes = self.wakes.max(now + STEP);
    }

    pub fn want(&self, spec: &Container, now: Time) -> Want {
        let cores = match () {
            () if now < self.wakes => 0.0,
            () if self.write_mb > 0.0 => return Want { cores: 0.0, disk: true },
            () if self.work > 0.0 => spec.cores.min(self.work / STEP.as_secs_f64()),
            () if self.warm_up > 0.0 => 1.0,
            () => 0.0,
        };
        Want { cores: cores.min(spec.cpu_limit.unwrap_or(f64::MAX)), disk: false }
    }

    pub fn run(&mut self, want: Want, core_seconds: f64, written: f64) {
        if want.disk {
            self.write_mb -= written;
        } else if self.work > 0.0 {
            self.work = if core_seconds > self.work - CRUMB { 0.0 } else { self.work - core_seconds };
        } else {
            self.warm_up -= core_seconds;
        }
    }

    /// It would answer a request.
    pub fn serves(&self, now: Time) -> bool {
        now >= self.wakes && self.write_mb <= 0.0 && self.work <= 0.0
    }

    pub fn is_warm(&self) -> bool {
        self.warm_up <= 0.0
    }

    /// Runs the probes that are due. The result says whether the container is still alive.
    pub fn probe(&mut self, spec: &Container, now: Time) -> bool {
        match spec.readiness {
            Some(probe) if now >= self.next_readiness => {
                self.ready = self.serves(now);
                self.next_readiness += probe.period;
            }
            Some(_) => {}
            None => self.ready = now >= self.noticed,
        }
        let Some(probe) = spec.liveness.filter(|_| now >= self.next_liveness) else { return true };
        self.next_liveness += probe.period;
        self.failures = if self.serves(now) { 0 } else { self.failures + 1 };
        self.failures < probe.failures
    }
}
