//! What slowed a start: its CPU limit, or a contended node. Learned weights cannot say, since they count every wait.

use std::time::Duration;

/// Use is judged over this many seconds, which evens out the kernel's periods.
const WINDOW: f64 = 1.0;
/// A container is at its limit between these shares of it. Above them it has a loan, or its pod's use is counted as its own.
const AT_LIMIT: (f64, f64) = (0.8, 1.3);
/// Seconds at the limit from which it matters.
const ENOUGH: f64 = 2.0;

/// In seconds and core-seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hindrance {
    window: (f64, f64),
    at_limit: f64,
    above: f64,
    contended: f64,
    measured: f64,
}

impl Hindrance {
    pub fn absorb(&mut self, cpu: f64, span: f64, limit: Option<f64>, contended: bool) {
        self.measured += span;
        self.contended += if contended { span } else { 0.0 };
        let Some(limit) = limit else { return };
        let (seconds, work) = (self.window.0 + span, self.window.1 + cpu * span);
        self.window = if seconds < WINDOW { (seconds, work) } else { (0.0, 0.0) };
        match work / seconds / limit {
            _ if seconds < WINDOW => {}
            share if share > AT_LIMIT.1 => self.above += seconds,
            share if share >= AT_LIMIT.0 => self.at_limit += seconds,
            _ => {}
        }
    }

    pub fn was_solo(&self) -> bool {
        4.0 * self.contended <= self.measured
    }

    /// The time at the limit, if it was enough to matter.
    pub fn throttled(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.at_limit).ok().filter(|_| self.at_limit >= ENOUGH.max(self.above))
    }
}
