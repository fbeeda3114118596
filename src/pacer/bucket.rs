//! The token buckets, and the refill rate that follows pressure.

use std::time::Duration;

use super::Time;

/// The rate never falls below this share of its ceiling: a node may be busy because replicas are missing.
const FLOOR: f64 = 1.0 / 16.0;
/// Seconds for the rate to halve when pressure is at twice its threshold or more.
const HALVING: f64 = 0.5;
/// Seconds for the rate to climb from nothing to its ceiling.
const RECOVERY: f64 = 10.0;
/// Between this share of the threshold and the threshold the rate stays put, so that it does not hunt.
const CALM: f64 = 0.7;
/// Seconds of calm with nothing waiting, after which the next storm starts from the ceiling.
const FORGET: f64 = 5.0;

/// The share of the ceiling that is in force.
#[derive(Debug)]
pub(super) struct Throttle {
    share: f64,
    rested: f64,
    reported: bool,
}

impl Throttle {
    pub fn new() -> Self {
        Self { share: 1.0, rested: 0.0, reported: false }
    }

    pub fn share(&self) -> f64 {
        self.share
    }

    /// `pressure` is 1 at the threshold. `wanted` says that calls are held. The result is true the first time that
    /// held calls meet a rate that is down by half, and not again until it has recovered.
    pub fn follow(&mut self, pressure: f64, wanted: bool, seconds: f64) -> bool {
        self.rested = if pressure < CALM && !wanted { self.rested + seconds } else { 0.0 };
        if pressure > 1.0 {
            self.share *= 0.5_f64.powf(seconds / HALVING * (pressure - 1.0).min(1.0));
        } else if pressure < CALM && wanted {
            self.share += seconds / RECOVERY;
        } else if self.rested >= FORGET {
            self.share = 1.0;
        }
        self.share = self.share.clamp(FLOOR, 1.0);
        let news = wanted && self.share <= 0.5 && !self.reported;
        self.reported = (self.reported || news) && self.share < 1.0;
        news
    }
}

#[derive(Debug)]
pub(super) struct Bucket {
    tokens: f64,
    rate: f64,
    burst: f64,
    filled: Time,
}

impl Bucket {
    pub fn full(rate: f64, burst: f64) -> Self {
        Self { tokens: burst, rate, burst, filled: Time::ZERO }
    }

    pub fn tokens(&self) -> f64 {
        self.tokens
    }

    pub fn rate(&self) -> f64 {
        self.rate
    }

    pub fn refill(&mut self, now: Time) {
        self.tokens = (self.tokens + now.saturating_sub(self.filled).as_secs_f64() * self.rate).min(self.burst);
        self.filled = now;
    }

    pub fn resize(&mut self, rate: f64, burst: f64) {
        (self.rate, self.burst) = (rate, burst.max(1.0));
        self.tokens = self.tokens.min(self.burst);
    }

    /// How long until there is a token left over after `promised` others. `None` if the bucket cannot hold that
    /// many, even with what comes in during `lead`.
    pub fn wait(&self, promised: usize, lead: Duration) -> Option<Duration> {
        let needed = promised as f64 + 1.0 - lead.as_secs_f64() * self.rate;
        if needed <= self.tokens + 1e-9 {
            return Some(Duration::ZERO);
        }
        // Rounded up, so that the token is there on waking.
        let seconds = (needed - self.tokens) / self.rate + 1e-6;
        Duration::try_from_secs_f64(seconds).ok().filter(|_| needed <= self.burst)
    }

    /// Takes a token, or what there is: a call that skips the queue leaves no debt for others to wait out.
    pub fn take(&mut self) {
        self.tokens = (self.tokens - 1.0).max(0.0);
    }
}
