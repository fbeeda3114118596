//! Random numbers that are the same in every run, on every machine and with every version of Rust.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[derive(Clone, Debug)]
pub(super) struct Dice(ChaCha8Rng);

impl Dice {
    /// Each `stream` of a `seed` is independent of the others.
    pub fn new(seed: u64, stream: u64) -> Self {
        let mut generator = ChaCha8Rng::seed_from_u64(seed);
        generator.set_stream(stream);
        Self(generator)
    }

    pub fn between(&mut self, least: f64, most: f64) -> f64 {
        least + (most - least) * self.0.random::<f64>()
    }

    /// Each doubling is as likely as the next.
    pub fn scale(&mut self, least: f64, most: f64) -> f64 {
        self.between(least.ln(), most.ln()).exp()
    }

    /// Up to `share` more or less than 1.
    pub fn around_one(&mut self, share: f64) -> f64 {
        if share > 0.0 { self.between(1.0 - share, 1.0 + share) } else { 1.0 }
    }

    pub fn odds(&mut self, probability: f64) -> bool {
        self.between(0.0, 1.0) < probability
    }

    /// As `odds`, but what cannot happen takes no throw. So a new kind of storm leaves a seed's other storms alone.
    pub fn ever(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.odds(probability)
    }

    pub fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[(self.between(0.0, N as f64) as usize).min(N - 1)]
    }

    /// With that `probability` a time from `least` to `most` seconds, and otherwise none.
    pub fn seconds(&mut self, probability: f64, least: f64, most: f64) -> Duration {
        Duration::from_secs_f64(if self.odds(probability) { self.scale(least, most) } else { 0.0 })
    }
}
