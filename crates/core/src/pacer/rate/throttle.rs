//! The share of the rate's ceiling that pressure leaves.

use crate::pacer::Tuning;

#[derive(Debug)]
pub(super) struct Throttle {
    share: f64,
    /// Seconds of calm with nothing held.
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
    pub fn follow(&mut self, pressure: f64, floor: f64, wanted: bool, seconds: f64, tuning: &Tuning) -> bool {
        self.rested = if pressure < tuning.calm && !wanted { self.rested + seconds } else { 0.0 };
        if pressure > 1.0 {
            self.share *= 0.5_f64.powf(seconds / tuning.halving * (pressure - 1.0).min(1.0));
        } else if pressure < tuning.calm && wanted {
            self.share += seconds / tuning.recovery;
        } else if self.rested >= tuning.recovery / 2.0 {
            // A past storm costs the next pod nothing.
            self.share = 1.0;
        }
        self.share = self.share.max(floor).min(1.0);
        let news = wanted && self.share <= 0.5 && !self.reported;
        self.reported = (self.reported || news) && self.share < 1.0;
        news
    }
}
