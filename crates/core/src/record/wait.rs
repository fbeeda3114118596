//! A stretch in which a pod waits. It lasts through refusals, until a call of the pod is released.

use std::time::Duration;

use strum::VariantArray;

use crate::pacer::{Kind, Limit, Time};

/// Every call is held for an instant. That is no wait.
const NOTICEABLE: Duration = Duration::from_millis(100);

/// Time spent waiting, by the limit that was in the way.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Waited([Duration; Limit::VARIANTS.len()]);

impl Waited {
    pub fn total(&self) -> Duration {
        self.0.iter().sum()
    }

    /// The longest first.
    pub fn parts(&self) -> Vec<(Limit, Duration)> {
        let mut parts: Vec<_> =
            Limit::VARIANTS.iter().copied().zip(self.0).filter(|(_, time)| !time.is_zero()).collect();
        parts.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
        parts
    }

    pub fn mostly(&self) -> Option<Limit> {
        self.parts().first().map(|(limit, _)| *limit)
    }

    pub fn plus(mut self, other: Self) -> Self {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own += other);
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wait {
    pub call: Kind,
    pub since: Time,
    pub limit: Limit,
    pub waited: Waited,
    pub refusals: usize,
}

impl Wait {
    pub fn new(call: Kind, now: Time) -> Self {
        Self { call, since: now, limit: Limit::Slots, waited: Waited::default(), refusals: 0 }
    }

    pub fn is_noticeable(&self, now: Time) -> bool {
        now >= self.since + NOTICEABLE
    }

    /// Adds the time since the last call to what the pod has waited for `limit`. While no call is held, the last known
    /// limit is used.
    pub fn count(&mut self, limit: Option<Limit>, now: Time) {
        self.limit = limit.unwrap_or(self.limit);
        let uncounted = now.saturating_sub(self.since + self.waited.total());
        self.waited.0[self.limit as usize] += uncounted;
    }
}
