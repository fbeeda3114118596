//! Histories and snapshots, in the form in which a storm keeps them.

use std::collections::HashSet;

use super::{entry::Entry, history::PodHistory};
use crate::{
    pacer::{Snapshot, Stage, Time},
    storm::{self, Phase, Point, short},
};

impl PodHistory {
    /// A probe killed it, and it is sitting out its back-off.
    pub(super) fn awaits_restart(&self, now: Time) -> bool {
        let mut latest = self.entries.iter().rev().take_while(|(_, entry)| !matches!(entry, Entry::Started(_)));
        let killed = latest.any(|(_, entry)| matches!(entry, Entry::Killed(..)));
        killed && self.phase() != Phase::Deleted && self.is_recent(now)
    }

    /// Its history since `from`, in seconds since `origin`.
    pub(super) fn track(&self, from: Time, origin: Time) -> storm::PodTrack {
        let mut pod = storm::PodTrack {
            namespace: self.spec.namespace.to_string(),
            name: self.spec.name.to_string(),
            workload: self.workload.to_string(),
            exempt: self.exempt,
            ..storm::PodTrack::default()
        };
        let mut started = HashSet::new();
        for (at, entry) in self.timeline().filter(|(at, _)| *at >= from) {
            // Of what came before the storm, only the phase that it left the pod in counts.
            let earlier = at < origin;
            if earlier && entry.phase().is_some() {
                pod.changes.clear();
            }
            let (at, mut limit) = (short(at.saturating_sub(origin).as_secs_f64()), None);
            match &entry {
                Entry::Waited(wait) => {
                    limit = Some(wait.waited.mostly().unwrap_or(wait.limit).into_str());
                    pod.refusals += wait.refusals;
                }
                _ if earlier => {}
                Entry::WouldWait(limit) => pod.would_hold = Some(limit.into_str().to_owned()),
                Entry::Started(name) if !started.insert(name.clone()) => pod.restarted(at),
                Entry::Repaid(loan) if loan.cores > 0.0 => pod.lent(loan.cores as f32, loan.lasted.as_secs_f32()),
                Entry::Killed(..) => pod.probe_kills += 1,
                _ => {}
            }
            entry.phase().into_iter().for_each(|phase| pod.enter(at, phase, limit));
        }
        pod
    }
}

pub(super) fn point(state: &Snapshot) -> Point {
    let starting = state.pods.iter().filter(|pod| pod.stage == Stage::Starting).count();
    let strict = state.settings.max_starting.map(|slots| (slots as f64, starting as f64));
    let (allowed, admitted) = strict.unwrap_or((state.capacity, state.weight));
    Point {
        at: 0.0,
        busy: short(state.busy_cores),
        other: short(state.other_cores),
        serving_wait: Some((state.serving_wait * 1e3).round() as f32 / 1e3),
        pressure: std::array::from_fn(|index| {
            state.pressure.get(index).and_then(|(_, level)| *level).map_or(0.0, short)
        }),
        allowed: short(allowed),
        admitted: short(admitted),
        strict: strict.is_some(),
        rate: short(state.rate),
    }
}
