//! A waiting pod's place, and a rough estimate of what is left of its wait.

use std::time::Duration;

use super::Journal;
use crate::pacer::{Limit, Snapshot, Stage, Time};

/// Seconds for which a pod is taken to keep its slot, at least, until one has given its slot up.
const FIRST_GUESS: f64 = 10.0;
/// What pods did this long ago belongs to another storm.
const STALE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outlook {
    /// From 1, among `of` waiting pods.
    pub place: usize,
    pub of: usize,
    /// `None` if it depends on nothing that can be seen.
    pub estimate: Option<Duration>,
}

/// A running mean of how long pods keep their slots, in seconds, and when it last changed.
#[derive(Debug, Default)]
pub(super) struct Turnover(Option<(f64, Time)>);

impl Turnover {
    pub fn note(&mut self, took: Duration, now: Time) {
        let took = took.as_secs_f64();
        self.0 = Some((self.mean(now).map_or(took, |mean| mean + (took - mean) / 4.0), now));
    }

    fn mean(&self, now: Time) -> Option<f64> {
        self.0.filter(|(_, at)| now < *at + STALE).map(|(mean, _)| mean)
    }
}

impl Journal {
    /// The pods ahead go in waves as large as the one that is starting, and no faster than the rate.
    pub(super) fn forecast(&mut self, state: &Snapshot, now: Time) {
        let starting = state.pods.iter().filter(|pod| pod.stage == Stage::Starting);
        let ages: Vec<f64> = starting.map(|pod| pod.age.as_secs_f64()).collect();
        let wave = ages.len().max(1);
        let age = ages.iter().sum::<f64>() / wave as f64;
        // A start that has outlasted the usual time is, at a guess, half way through.
        let usual = self.turnover.mean(now).unwrap_or(FIRST_GUESS.max(2.0 * age));
        let slot = if age > usual { 2.0 * age } else { usual }.min(state.settings.slot_timeout.as_secs_f64());

        let waits = |uid| self.stories.get(uid).is_some_and(|story| story.wait.is_some());
        let queue: Vec<_> = state.pods.iter().filter(|pod| waits(&pod.spec.uid)).collect();
        for (place, pod) in (1_usize..).zip(&queue) {
            let Some(story) = self.stories.get_mut(&pod.spec.uid) else { continue };
            let by_rate = (place as f64 - state.tokens) / state.rate;
            let by_slots = place.div_ceil(wave) as f64 * slot - age;
            let seconds = if story.waited().mostly() == Some(Limit::Slots) { by_rate.max(by_slots) } else { by_rate };
            let latest = state.settings.max_wait.map_or(Duration::MAX, |wait| wait.saturating_sub(pod.age));
            let paced = state.runtime_up && !state.paused && !state.settings.observe;
            let estimate = Duration::try_from_secs_f64(seconds.max(0.0)).ok().filter(|_| paced);
            story.outlook = Some(Outlook { place, of: queue.len(), estimate: estimate.map(|it| it.min(latest)) });
        }
    }
}
