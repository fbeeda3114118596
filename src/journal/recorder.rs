//! Tells when a storm begins and ends, and puts it together from its pods' stories.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::Duration,
};

use super::{Journal, News, Story, story::Moment, track::point};
use crate::{
    pacer::{Name, Snapshot, Time},
    report::{self, MAX_PODS, Point, Storm},
};

/// This many pods on their way up at once are a storm, and so is one that has waited long enough for an event.
const CROWD: usize = 5;
/// A storm is over after this long with no pod on its way. On a node where some always are, it is over after `TRICKLE`
/// without a crowd or a wait, and after `LONGEST` in any case.
const CALM: Duration = Duration::from_secs(5);
const TRICKLE: Duration = Duration::from_secs(330);
const LONGEST: Duration = Duration::from_secs(3600);
/// A storm begins with the arrival of its first pod, but no more than this before it is noticed.
const LEAD_IN: Duration = Duration::from_secs(60);
/// Looks that come closer together add no point.
const SPACING: Duration = Duration::from_millis(900);
const MAX_OTHER_WORK: usize = 5;

#[derive(Debug)]
struct Recording {
    origin: Time,
    /// All but the pods that it keeps.
    storm: Storm,
    /// Each with the time from which its story belongs to this storm.
    pods: HashMap<Name, Time>,
    /// Those that have been counted in `storm.omitted_pods` and still have a story.
    omitted: HashSet<Name>,
    crowded: Time,
    active: Time,
}

#[derive(Debug, Default)]
pub(super) struct Recorder {
    recording: Option<Recording>,
    lead_in: VecDeque<(Time, Point)>,
    sampled: Option<Time>,
    ended: Time,
}

impl Recorder {
    pub fn has(&self, uid: &Name) -> bool {
        self.recording.as_ref().is_some_and(|recording| recording.pods.contains_key(uid))
    }
}

impl Journal {
    pub fn in_storm(&self) -> bool {
        self.recorder.recording.is_some()
    }

    pub(super) fn record(&mut self, state: &Snapshot, now: Time) {
        let recorder = &mut self.recorder;
        if recorder.sampled.is_none_or(|sampled| now >= sampled + SPACING) {
            recorder.sampled = Some(now);
            recorder.lead_in.retain(|(at, _)| *at + LEAD_IN >= now);
            recorder.lead_in.push_back((now, point(state)));
        }
        let active: Vec<&Story> = self.stories.values().filter(|story| story.is_active(now)).collect();
        // After a restart of the daemon, every young pod is found starting for a moment.
        let arrived = active.iter().filter(|story| story.moments.last().is_none_or(|(_, it)| *it != Moment::Found));
        let crowded = arrived.count() >= CROWD || active.iter().any(|story| story.waits_notably());
        if crowded && recorder.recording.is_none() {
            let first = active.iter().map(|story| story.began).min().unwrap_or(now);
            let origin = first.max(now.saturating_sub(LEAD_IN)).max(recorder.ended);
            let paced = if state.paused { "paused" } else { "enforce" };
            let storm = Storm {
                mode: if state.settings.observe { "observe" } else { paced }.to_owned(),
                began: (self.clock.1 - now.saturating_sub(origin).as_secs_f64()) as i64,
                ..Storm::default()
            };
            let (pods, omitted) = Default::default();
            recorder.recording = Some(Recording { origin, storm, pods, omitted, crowded: now, active: now });
            self.news.push(News::StormBegan);
        }
        let Some(recording) = &mut recorder.recording else { return };
        for (at, point) in recorder.lead_in.drain(..).filter(|(at, _)| *at >= recording.origin) {
            recording.storm.sample(Point { at: (at - recording.origin).as_secs_f32(), ..point });
        }
        // A light pod may come and be up between two looks.
        for story in self.stories.values().filter(|story| story.began >= recording.origin).chain(active.iter().copied())
        {
            if recording.pods.len() < MAX_PODS {
                recording.pods.entry(story.spec.uid.clone()).or_insert(story.began);
            } else if !recording.pods.contains_key(&story.spec.uid) {
                recording.storm.omitted_pods += usize::from(recording.omitted.insert(story.spec.uid.clone()));
            }
        }
        recording.omitted.retain(|uid| self.stories.contains_key(uid));
        let members = || recording.pods.keys().filter_map(|uid| self.stories.get(uid));
        if !active.is_empty() || members().any(|story| story.awaits_restart(now)) {
            recording.active = now;
        }
        if crowded {
            recording.crowded = now;
        }
        if now >= (recording.active + CALM).min(recording.crowded + TRICKLE).min(recording.origin + LONGEST) {
            self.news.extend(self.storm(now).map(|storm| News::StormOver(Storm { ongoing: false, ..storm })));
            (self.recorder.recording, self.recorder.ended) = (None, now);
        }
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
        self.assemble(now, |story| Some(self.warnings(story).join(" ")).filter(|note| !note.is_empty()))
    }

    /// The same without the notes on its pods, which take most of the time.
    pub fn storm_outline(&self, now: Time) -> Option<Storm> {
        self.assemble(now, |_| None)
    }

    fn assemble(&self, now: Time, note: impl Fn(&Story) -> Option<String>) -> Option<Storm> {
        let recording = self.recorder.recording.as_ref()?;
        let mut pods: Vec<_> =
            recording.pods.iter().filter_map(|(uid, from)| Some((*from, self.stories.get(uid)?))).collect();
        pods.sort_by_key(|(from, story)| (*from, &story.spec.name));
        let track =
            |(from, story): (Time, &Story)| report::Pod { note: note(story), ..story.track(from, recording.origin) };
        Some(Storm {
            node: self.node.clone(),
            seconds: now.saturating_sub(recording.origin).as_secs_f32(),
            ongoing: true,
            cores: self.cores as f32,
            pods: pods.into_iter().map(track).collect(),
            ..recording.storm.clone()
        })
    }
}
