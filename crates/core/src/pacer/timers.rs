//! A time for each key, and which comes first.

use std::collections::{BTreeMap, BTreeSet};

use super::Time;

#[derive(Debug)]
pub(super) struct Timers<K> {
    by_time: BTreeSet<(Time, K)>,
    times: BTreeMap<K, Time>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { by_time: BTreeSet::new(), times: BTreeMap::new() }
    }
}

impl<K: Clone + Ord> Timers<K> {
    pub fn set(&mut self, key: K, at: Time) {
        self.cancel(&key);
        self.times.insert(key.clone(), at);
        self.by_time.insert((at, key));
    }

    pub fn cancel(&mut self, key: &K) {
        if let Some(at) = self.times.remove(key) {
            self.by_time.remove(&(at, key.clone()));
        }
    }

    pub fn contains(&self, key: &K) -> bool {
        self.times.contains_key(key)
    }

    pub fn next(&self) -> Option<Time> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<K> {
        self.next().filter(|at| *at <= now)?;
        let (_, key) = self.by_time.pop_first()?;
        self.times.remove(&key);
        Some(key)
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }
}
