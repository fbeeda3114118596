//! Tells when a storm begins and ends, and puts it together from its pods' histories.

use std::{collections::BTreeSet, time::Duration};

use super::{history::PodHistory, milestone::Milestone, recorder::Recording, state::Record, track::point};
use crate::{
    config,
    pacer::{Name, Snapshot, Time},
    storm::{self, MAX_PODS, Point, Storm, short},
};

/// This many pods on their way up between two looks are a storm. So is one that has waited long enough for an event.
const CROWD: usize = 5;
/// A storm is over when no pod has been starting for this long. On a node where some always are, it is over after
/// `TRICKLE` with no crowd and no wait, or after `LONGEST` in any case.
const CALM: Duration = Duration::from_secs(5);
const TRICKLE: Duration = Duration::from_secs(330);
const LONGEST: Duration = Duration::from_secs(3600);
/// A storm begins with the arrival of its first pod, but no more than this before it is noticed.
const LEAD_IN: Duration = Duration::from_secs(60);
/// Looks that come closer together add no point.
const SPACING: Duration = Duration::from_millis(900);
const MAX_OTHER_WORK: usize = 5;

impl Record {
    pub fn in_storm(&self) -> bool {
        self.recorder.recording.is_some()
    }

    pub(super) fn follow_storm(&mut self, state: &Snapshot, now: Time) {
        let mode = state.mode();
        let recorder = &mut self.recorder;
        if recorder.sampled.is_none_or(|sampled| now >= sampled + SPACING) {
            recorder.sampled = Some(now);
            recorder.lead_in.retain(|(at, _)| *at + LEAD_IN >= now);
            recorder.lead_in.push_back((now, point(state)));
        }
        let active: Vec<&PodHistory> = self.histories.values().filter(|history| history.lately_active).collect();
        // After a restart of the daemon, every young pod is found starting for a moment.
        let arrived = active.iter().filter(|history| !history.found);
        let crowded = arrived.count() >= CROWD || active.iter().any(|history| history.waits_notably());
        if crowded && recorder.recording.is_none() {
            let first = active.iter().map(|history| history.began).min().unwrap_or(now);
            let origin = first.max(now.saturating_sub(LEAD_IN)).max(recorder.ended);
            // Storms are told apart by the second in which they began.
            let began = (self.clock.1 - now.saturating_sub(origin).as_secs_f64()) as i64;
            recorder.last_began = began + i64::from(began == recorder.last_began);
            let storm = Storm {
                mode: mode.to_owned(),
                began: recorder.last_began,
                settings: config::describe(&state.settings),
                ..Storm::default()
            };
            let (pods, omitted) = Default::default();
            recorder.recording = Some(Recording { origin, storm, pods, omitted, crowded: now, active: now });
            self.milestones.push(Milestone::StormBegan);
        }
        let Some(recording) = &mut recorder.recording else { return };
        recording.storm.mode_changed |= recording.storm.mode != mode;
        recording.storm.unwatched |= !state.watch_up;
        for (at, point) in recorder.lead_in.drain(..).filter(|(at, _)| *at >= recording.origin) {
            recording.storm.sample(Point { at: short((at - recording.origin).as_secs_f64()), ..point });
        }
        for history in
            self.histories.values().filter(|history| history.began >= recording.origin).chain(active.iter().copied())
        {
            if recording.pods.len() < MAX_PODS {
                recording.pods.entry(history.spec.uid.clone()).or_insert(history.began);
            } else if !recording.pods.contains_key(&history.spec.uid) {
                recording.storm.omitted_pods += usize::from(recording.omitted.insert(history.spec.uid.clone()));
            }
        }
        recording.omitted.retain(|uid| self.histories.contains_key(uid));
        let members = || recording.pods.keys().filter_map(|uid| self.histories.get(uid));
        recording.active = active.iter().map(|history| history.heard).fold(recording.active, Time::max);
        if members().any(|history| history.awaits_restart(now)) {
            recording.active = now;
        }
        if crowded {
            recording.crowded = now;
        }
        if now >= (recording.active + CALM).min(recording.crowded + TRICKLE).min(recording.origin + LONGEST) {
            self.end_storm(now);
        }
    }

    fn end_storm(&mut self, now: Time) {
        self.milestones.extend(self.storm(now).map(|storm| Milestone::StormOver(Storm { ongoing: false, ..storm })));
        (self.recorder.recording, self.recorder.ended) = (None, now);
    }

    /// Notes that `name` used `cores` during the storm. The highest peaks are kept.
    pub fn blame(&mut self, name: String, cores: f32) {
        let Some(recording) = &mut self.recorder.recording else { return };
        let work = &mut recording.storm.other_work;
        let peak = work.iter().filter(|(known, _)| *known == name).fold(cores, |peak, (_, cores)| peak.max(*cores));
        work.retain(|(known, _)| *known != name);
        work.push((name, peak));
        work.sort_by(|a, b| b.1.total_cmp(&a.1));
        work.truncate(MAX_OTHER_WORK);
    }

    /// The storm that is going on.
    pub fn storm(&self, now: Time) -> Option<Storm> {
        let recording = self.recorder.recording.as_ref()?;
        let mut pods: Vec<_> =
            recording.pods.iter().filter_map(|(uid, from)| Some((*from, self.histories.get(uid)?))).collect();
        pods.sort_by_key(|(from, history)| (*from, &history.spec.name));
        let track = |(from, history): (Time, &PodHistory)| storm::PodTrack {
            note: self.unheeded(history),
            ..history.track(from, recording.origin)
        };
        let names: BTreeSet<&Name> = pods.iter().map(|(_, history)| &history.workload).collect();
        let workload = |name: &Name| {
            self.workloads.0.get(name)?.describe(name, self.advice(name).into_iter().map(Into::into).collect())
        };
        Some(Storm {
            node: self.node.clone(),
            seconds: now.saturating_sub(recording.origin).as_secs_f32(),
            ongoing: true,
            cores: self.cores as f32,
            workloads: names.into_iter().filter_map(workload).collect(),
            pods: pods.into_iter().map(track).collect(),
            ..recording.storm.clone()
        })
    }
}
