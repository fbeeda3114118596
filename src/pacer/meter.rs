//! What a pod has used since one of its containers started.

use super::{Cost, pressure::smooth};

/// Below this many cores a pod is quiet. Exec probes and idle runtimes stay well under it.
const QUIET: f64 = 0.15;
/// A pod that has been busy is also quiet at a quarter of its peak, up to this many cores: it may be serving.
const SERVING: f64 = 0.4;
/// Seconds over which demand is averaged: about one sample, so that a freed core is seen at once.
const SMOOTHING: f64 = 0.2;

/// Seconds from a container's first good answer until the API shows it as ready, at the least: half of the shortest
/// probe period, and the kubelet's report.
const READY_LAG: f64 = 0.7;

/// One sample of one pod.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub seconds: f64,
    /// Cores used.
    pub cpu: f64,
    /// Cores that it would have used on a free node, or its part of a saturated disk counted in cores.
    pub demand: f64,
    /// It was waiting for a CPU or the disk.
    pub blocked: bool,
    /// No starting pod was busy.
    pub lull: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Meter {
    pub demand: f64,
    peak: f64,
    /// In core-seconds.
    pub work: f64,
    /// Seconds measured, those spent busy, and those since it was last busy.
    pub measured: f64,
    pub busy: f64,
    pub quiet: f64,
    /// The quiet seconds in which it cannot have been waiting for another starting pod's work.
    pub lull: f64,
    /// Demand summed over the busy seconds.
    demanded: f64,
    /// Quiet seconds that work followed.
    idle: f64,
    /// Quiet seconds and work since the last stretch of real work.
    pause: f64,
    spurt: f64,
}

impl Meter {
    pub fn absorb(&mut self, reading: Reading, cpu_limit: Option<f64>) {
        let Reading { seconds, cpu, demand, blocked, lull } = reading;
        smooth(&mut self.demand, demand, seconds, SMOOTHING);
        self.peak = self.peak.max(self.demand);
        self.measured += seconds;
        let threshold = (self.peak / 4.0).clamp(QUIET, SERVING).min(cpu_limit.map_or(f64::MAX, |limit| limit / 2.0));
        if blocked || self.demand >= threshold {
            self.busy += seconds;
            self.work += cpu * seconds;
            self.demanded += demand * seconds;
            (self.quiet, self.lull) = (0.0, 0.0);
            self.spurt += cpu * seconds;
            // Answering a probe is no sign that the pause before it was part of starting.
            if self.spurt >= 0.25 {
                self.idle += std::mem::take(&mut self.pause);
            }
        } else {
            self.quiet += seconds;
            self.lull += if lull { seconds } else { 0.0 };
            self.pause += seconds;
            self.spurt = 0.0;
        }
    }

    /// Its cost without what it did while the news that it is ready was on its way. That is much of a short start,
    /// and counting it would make its probes look tighter than they are.
    pub fn cost_until_ready(&self) -> Cost {
        let lag = (READY_LAG - self.quiet).max(0.0) / self.busy.max(4.0 * READY_LAG);
        Cost { work: self.work * (1.0 - lag), ..self.cost() }
    }

    /// A burst shorter than a second is spread over one: it is over before it can hold anyone up.
    pub fn cost(&self) -> Cost {
        Cost { weight: self.demanded / self.busy.max(1.0), work: self.work, idle: self.idle }
    }
}
