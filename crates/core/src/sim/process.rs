//! One run of one container: its start-up work, and the kubelet's probes of it.

use std::time::Duration;

use super::{
    machine::Want,
    scenario::{Container, Probe},
};
use crate::pacer::{Name, Time};

/// Work that is left is done once it is under this many core-seconds, or a slowed process would never quite finish.
const CRUMB: f64 = 1e-3;

#[derive(Debug)]
pub(super) struct Process {
    pub id: Name,
    /// It waits for other pods.
    pub blocked: bool,
    /// Cores on top of its limit.
    pub lent: f64,
    /// Core-seconds since the last sample.
    pub used: f64,
    /// What is left to do, in this order.
    wakes: Time,
    write_mb: f64,
    work: f64,
    warm_up: f64,
    /// When the kubelet notices that it runs, and whether it has.
    notice: Time,
    pub noticed: bool,
    /// Its startup probe has passed, or it has none.
    pub started: bool,
    next_readiness: Time,
    /// Of the startup probe, and then of the liveness probe.
    next_check: Time,
    first_liveness: Time,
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
        let notice = now + notice;
        Self {
            id,
            blocked: false,
            lent: 0.0,
            used: 0.0,
            wakes: now + spec.sleep,
            write_mb: spec.write_mb,
            work,
            warm_up: spec.warm_up_cpu_seconds,
            notice,
            noticed: false,
            started: spec.startup.is_none(),
            next_readiness: first_probe(spec.readiness, now, notice),
            next_check: first_probe(spec.startup.or(spec.liveness), now, notice),
            first_liveness: first_probe(spec.liveness, now, notice),
            failures: 0,
            ready: false,
        }
    }

    /// For a step of `seconds`.
    pub fn want(&self, spec: &Container, now: Time, seconds: f64) -> Want {
        let cores = match () {
            () if self.blocked => f64::from(spec.spins),
            () if now < self.wakes => 0.0,
            () if self.write_mb > 0.0 => return Want { disk: true, ..Want::default() },
            () if self.work > 0.0 => spec.cores.min(self.work / seconds),
            () if self.warm_up > 0.0 => 1.0,
            () => 0.0,
        };
        let cores = cores.min(spec.cpu_limit.map_or(f64::MAX, |limit| limit + self.lent));
        Want { cores, grows: cores > 0.0 && !self.blocked && !spec.steady_memory, ..Want::default() }
    }

    pub fn run(&mut self, want: Want, core_seconds: f64, written: f64) {
        match () {
            () if self.blocked => {}
            () if want.disk => self.write_mb -= written,
            () if self.work > 0.0 => {
                self.work = if core_seconds > self.work - CRUMB { 0.0 } else { self.work - core_seconds }
            }
            () => self.warm_up -= core_seconds,
        }
    }

    /// It would answer a request.
    pub fn serves(&self, now: Time) -> bool {
        !self.blocked && now >= self.wakes && self.write_mb <= 0.0 && self.work <= 0.0
    }

    pub fn is_warm(&self) -> bool {
        self.warm_up <= 0.0
    }

    /// Runs the probes that are due. The result says whether the container is still alive.
    pub fn probe(&mut self, spec: &Container, now: Time) -> bool {
        self.noticed = now >= self.notice;
        if let Some(probe) = if self.started { spec.liveness } else { spec.startup }.filter(|_| now >= self.next_check)
        {
            self.next_check += probe.period;
            self.failures = if probe.tcp || self.serves(now) { 0 } else { self.failures + 1 };
            if self.failures == 0 && !std::mem::replace(&mut self.started, true) {
                self.next_check = self.next_check.max(self.first_liveness);
            }
            if self.failures >= probe.failures {
                return false;
            }
        }
        match spec.readiness {
            _ if !self.started => {}
            Some(probe) if now >= self.next_readiness => {
                self.ready = probe.tcp || self.serves(now);
                self.next_readiness = self.next_readiness.max(now.saturating_sub(probe.period / 2)) + probe.period;
            }
            Some(_) => {}
            None => self.ready = self.noticed,
        }
        true
    }
}
