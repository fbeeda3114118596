//! The one model of what the CPUs will do: starts run side by side under the kernel's sharing until each is up.

use crate::pacer::load::{Claim, Supply};

/// Even a start with no claim to a CPU is taken to run at this share of its speed, so that every start ends.
const LEAST_SPEED: f64 = 1e-3;
/// A step is at least this share of the time so far, which bounds their number however many starts there are.
const LEAST_STEP: f64 = 0.125;

/// A start sleeps for `pause` seconds, and then has work that takes `left` seconds if it gets all that it wants.
#[derive(Clone, Copy, Debug)]
pub struct Projected {
    pub claim: Claim,
    pub pause: f64,
    pub left: f64,
}

#[derive(Clone)]
pub struct Projection<'a> {
    supply: Supply<'a>,
    /// What each start still has to do at the time `clock`.
    pub starts: Vec<Projected>,
    /// When each was up. That is infinite for one that is not yet.
    pub up: Vec<f64>,
    pub clock: f64,
}

/// When each of these `starts` is up if they begin together on so many idle `cores`. Each is given as the cores that it
/// wants, its CPU request, and the seconds that it takes alone.
pub fn side_by_side(cores: f64, starts: impl Iterator<Item = (f64, f64, f64)>) -> Vec<f64> {
    let start =
        |(want, request, left): (f64, f64, f64)| Projected { claim: Claim::new(want, request), pause: 0.0, left };
    Projection::new(Supply::new(cores, &[]), starts.map(start)).until(f64::MAX)
}

impl Projected {
    /// The share of its full speed at which it runs, when the kernel gives `level` cores for each unit of CPU share.
    pub fn speed(&self, level: f64) -> f64 {
        if self.claim.want > 0.0 { (self.claim.at(level) / self.claim.want).max(LEAST_SPEED) } else { 1.0 }
    }
}

impl<'a> Projection<'a> {
    pub fn new(supply: Supply<'a>, starts: impl IntoIterator<Item = Projected>) -> Self {
        let starts: Vec<Projected> = starts.into_iter().collect();
        Self { supply, up: vec![f64::INFINITY; starts.len()], starts, clock: 0.0 }
    }

    pub fn add(&mut self, start: Projected) {
        self.starts.push(start);
        self.up.push(f64::INFINITY);
    }

    pub fn forget_finished(&mut self) {
        let mut is_open = self.up.iter().map(|up| up.is_infinite());
        self.starts.retain(|_| is_open.next().unwrap_or_default());
        self.up.retain(|up| up.is_infinite());
    }

    /// When each start is up, if that is before `horizon`.
    pub fn until(mut self, horizon: f64) -> Vec<f64> {
        while self.clock < horizon && self.up.iter().any(|up| up.is_infinite()) {
            self.advance(self.clock * LEAST_STEP + 0.05, horizon);
        }
        self.up
    }

    /// Moves on until a start wakes or is up, but by `least` seconds at least and `most` at most.
    pub fn advance(&mut self, least: f64, most: f64) {
        let open = || self.starts.iter().zip(&self.up).filter(|(_, up)| up.is_infinite()).map(|(start, _)| start);
        let level = self.supply.level(open().filter(|start| start.pause < least).map(|start| start.claim));
        let next = |start: &Projected| {
            if start.pause < least { start.pause + start.left / start.speed(level) } else { start.pause }
        };
        let step = open().map(next).fold(most, f64::min).max(least);
        for (start, up) in self.starts.iter_mut().zip(&mut self.up).filter(|(_, up)| up.is_infinite()) {
            let (speed, awake) = (start.speed(level), step - start.pause);
            if awake * speed >= start.left - 1e-9 {
                *up = self.clock + start.pause + start.left / speed;
            }
            (start.pause, start.left) = ((-awake).max(0.0), (start.left - awake.max(0.0) * speed).max(0.0));
        }
        self.clock += step;
    }
}
