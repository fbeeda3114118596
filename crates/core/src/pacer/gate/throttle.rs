//! The share of the rate's ceiling that pressure leaves.

/// The rate halves in this time at twice a threshold, and climbs from nothing to its ceiling in `RECOVERY`.
const HALVING: f64 = 0.5;
const RECOVERY: f64 = 10.0;
/// The rate does not change while the pressure is between this share of its threshold and the threshold, so that it
/// does not swing.
pub const CALM: f64 = 0.7;
/// It never falls below this share of its ceiling.
pub const LEAST_RATE: f64 = 1.0 / 16.0;
/// Under "auto", CPU pressure alone lowers the rate only to this share. The slots already divide the CPU, and light
/// pods must keep moving.
pub const CPU_FLOOR: f64 = 0.25;

#[derive(Debug)]
pub struct Throttle {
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
    pub fn follow(&mut self, pressure: f64, floor: f64, wanted: bool, seconds: f64) -> bool {
        self.rested = if pressure < CALM && !wanted { self.rested + seconds } else { 0.0 };
        if pressure > 1.0 {
            self.share *= 0.5_f64.powf(seconds / HALVING * (pressure - 1.0).min(1.0));
        } else if pressure < CALM && wanted {
            self.share += seconds / RECOVERY;
        } else if self.rested >= RECOVERY / 2.0 {
            // A past storm costs the next pod nothing.
            self.share = 1.0;
        }
        self.share = self.share.max(floor).min(1.0);
        let news = wanted && self.share <= 0.5 && !self.reported;
        self.reported = (self.reported || news) && self.share < 1.0;
        news
    }
}
