//! Tracks what slowed a start: its own CPU limit, or a busy node. A learned weight cannot tell the two apart, since it
//! counts every wait.

use std::time::Duration;

/// Use is judged over this many seconds, which evens out the kernel's periods.
const WINDOW: f64 = 1.0;
/// A container is at its limit when it uses at least this share of it.
const NEAR_LIMIT: f64 = 0.8;
/// Above this share it has a loan, or its whole pod's use is being counted as its own.
const BEYOND_LIMIT: f64 = 1.3;
/// A start that spends fewer seconds than this at its limit is not called throttled.
const ENOUGH: f64 = 2.0;

/// In seconds and core-seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slowdown {
    window: (f64, f64),
    at_limit: f64,
    above: f64,
    contended: f64,
    measured: f64,
}

impl Slowdown {
    pub fn absorb(&mut self, cpu: f64, span: f64, limit: Option<f64>, contended: bool) {
        self.measured += span;
        self.contended += if contended { span } else { 0.0 };
        let Some(limit) = limit else { return };
        let (seconds, work) = (self.window.0 + span, self.window.1 + cpu * span);
        self.window = if seconds < WINDOW { (seconds, work) } else { (0.0, 0.0) };
        match work / seconds / limit {
            _ if seconds < WINDOW => {}
            share if share > BEYOND_LIMIT => self.above += seconds,
            share if share >= NEAR_LIMIT => self.at_limit += seconds,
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
