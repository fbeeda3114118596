//! A token bucket.

use std::time::Duration;

use crate::pacer::Time;

#[derive(Debug)]
pub struct Bucket {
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

    /// How long it is until a token is left after the `promised` ones have been taken. The caller needs it only `lead`
    /// later. The result is `None` if the bucket cannot hold that many.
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
