//! Stories and snapshots, in the form in which a storm keeps them.

use std::collections::HashSet;

use super::{Story, story::Moment};
use crate::{
    pacer::{Snapshot, Stage, Time},
    report::{self, Phase, Point},
};

impl Story {
    /// A probe killed it, and it is sitting out its back-off.
    pub(super) fn awaits_restart(&self, now: Time) -> bool {
        let mut latest = self.moments.iter().rev().take_while(|(_, moment)| !matches!(moment, Moment::Started(_)));
        let killed = latest.any(|(_, moment)| matches!(moment, Moment::Killed(..)));
        self.has_unjudged_stop() || (killed && self.phase() != Phase::Deleted && self.is_recent(now))
    }

    /// Its story since `from`, in seconds since `origin`.
    pub(super) fn track(&self, from: Time, origin: Time) -> report::Pod {
        let mut pod = report::Pod {
            namespace: self.spec.namespace.to_string(),
            name: self.spec.name.to_string(),
            workload: self.workload.to_string(),
            exempt: self.exempt,
            ..report::Pod::default()
        };
        let mut started = HashSet::new();
        for (at, moment) in self.timeline().filter(|(at, _)| *at >= from) {
            // Of what came before the storm, only the phase that it left the pod in counts.
            let earlier = at < origin;
            if earlier && moment.phase().is_some() {
                pod.changes.clear();
            }
            let (at, mut limit) = (at.saturating_sub(origin).as_secs_f32(), None);
            match &moment {
                Moment::Waited(wait) => {
                    limit = Some(wait.waited.mostly().unwrap_or(wait.limit).word());
                    pod.refusals += wait.refusals;
                }
                _ if earlier => {}
                Moment::WouldWait(limit) => pod.would_hold = Some(limit.word().to_owned()),
                Moment::Started(name) if !started.insert(name.clone()) => pod.restarted(at),
                Moment::Repaid(loan) if loan.cores > 0.0 => pod.lent(loan.cores as f32, loan.lasted.as_secs_f32()),
                Moment::Killed(..) => pod.probe_kills += 1,
                _ => {}
            }
            moment.phase().into_iter().for_each(|phase| pod.enter(at, phase, limit));
        }
        pod
    }
}

pub(super) fn point(state: &Snapshot) -> Point {
    let starting = state.pods.iter().filter(|pod| pod.stage == Stage::Starting).count();
    let strict = state.settings.max_starting.map(|slots| (slots as f64, starting as f64));
    let (allowed, admitted) = strict.unwrap_or((state.capacity, state.weight));
    // Digits beyond these would only make the file larger.
    let short = |value: f64| ((value * 100.0).round() / 100.0) as f32;
    Point {
        at: 0.0,
        busy: short(state.busy_cores),
        other: short(state.other_cores),
        pressure: std::array::from_fn(|index| state.pressure.get(index).map_or(0.0, |(_, level)| short(*level))),
        allowed: short(allowed),
        admitted: short(admitted),
        strict: strict.is_some(),
        rate: short(state.rate),
    }
}
