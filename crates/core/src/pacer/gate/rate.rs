//! How fast calls go to the runtime: the token buckets that follow pressure, and the cap on calls in flight.

use std::time::Duration;

use strum::VariantArray;

use super::{
    bucket::Bucket,
    flight::{Forwarded, InFlight},
    throttle::{CALM, CPU_FLOOR, LEAST_RATE, Throttle},
};
use crate::pacer::{CallId, Kind, Limit, Name, Settings, Signal, Time};

/// A create goes this long before its start's token is due, which is about as long as a create takes.
const LEAD: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct Rate {
    pub flight: InFlight,
    throttle: Throttle,
    sandboxes: Bucket,
    starts: Bucket,
    max_in_flight: usize,
}

impl Rate {
    pub fn new(settings: &Settings, cores: f64) -> Self {
        let bucket = || Bucket::full(settings.ceiling(cores), settings.burst(cores));
        Self {
            sandboxes: bucket(),
            starts: bucket(),
            max_in_flight: settings.in_flight(cores),
            flight: InFlight::default(),
            throttle: Throttle::new(),
        }
    }

    pub fn refill(&mut self, now: Time) {
        self.sandboxes.refill(now);
        self.starts.refill(now);
    }

    pub fn configure(&mut self, settings: &Settings, cores: f64) {
        let share = if settings.adaptive { self.throttle.share() } else { 1.0 };
        for bucket in [&mut self.sandboxes, &mut self.starts] {
            bucket.resize(settings.ceiling(cores) * share, settings.burst(cores) * share);
        }
        self.max_in_flight = settings.in_flight(cores);
    }

    /// Adjusts the rate to each signal's `level` over a sample's `span`. `wanted` says that calls are held, and
    /// `slots_adapt` that the number of slots already follows the CPU. It returns the signal that has just halved the
    /// rate, if one has.
    pub fn follow(
        &mut self,
        level: impl Fn(Signal) -> f64,
        span: Duration,
        slots_adapt: bool,
        wanted: bool,
    ) -> Option<Signal> {
        let levels = Signal::VARIANTS.iter().map(|signal| (*signal, level(*signal)));
        let only_cpu = levels.clone().all(|(signal, level)| signal == Signal::Cpu || level < CALM);
        let (signal, level) = levels.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let floor = if slots_adapt && only_cpu && level > 1.0 { CPU_FLOOR } else { LEAST_RATE };
        self.throttle.follow(level, floor, wanted, span.as_secs_f64()).then_some(signal)
    }

    /// What keeps a call of pod `uid` from going now, and when its token is due if that is all.
    pub fn check(&self, kind: Kind, uid: &Name, now: Time) -> Result<(), (Limit, Option<Time>)> {
        let wait = match kind {
            Kind::Sandbox => self.sandboxes.wait(0, Duration::ZERO),
            Kind::Create => self.starts.wait(self.flight.promised(now), LEAD),
            Kind::Start => self.starts.wait(0, Duration::ZERO),
        };
        if wait != Some(Duration::ZERO) {
            return Err((Limit::Tokens, wait.map(|wait| now.saturating_add(wait))));
        }
        let kept = usize::from(kind == Kind::Start && self.flight.has_promised(uid));
        if self.flight.taken(now) < self.max_in_flight.saturating_add(kept) {
            Ok(())
        } else {
            Err((Limit::InFlight, None))
        }
    }

    pub fn forward(&mut self, id: CallId, call: Forwarded) {
        match call.step.kind() {
            Kind::Sandbox => self.sandboxes.take(),
            Kind::Start => self.starts.take(),
            Kind::Create => {}
        }
        self.flight.forward(id, call);
    }

    /// Starts a second, and the tokens for them.
    pub fn starts(&self) -> (f64, f64) {
        (self.starts.rate(), self.starts.tokens())
    }
}
