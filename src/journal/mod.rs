//! What happened to each pod and why, and the storms that they make up. It listens to what the pacer is told and what
//! it answers, and decides nothing. All but `handle` and `counts` is free of I/O and of the clock.

mod container;
mod counts;
mod handle;
mod listen;
mod loans;
mod notices;
mod outlook;
mod recorder;
mod story;
mod tell;
mod throttling;
mod track;
mod wait;
mod warnings;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

pub use self::{
    counts::Counts,
    handle::Handle,
    notices::Notice,
    outlook::Outlook,
    story::Story,
    tell::{rough, span},
};
use self::{outlook::Turnover, recorder::Recorder};
use crate::{
    pacer::{CallId, Limit, Name, PodFacts, PodSpec, Profile, Settings, Snapshot, Stage, Step, Time},
    report::Storm,
};

/// Stories kept as a rule, and if all are of pods on their way or in the storm. The longest silent goes first.
const MAX_STORIES: (usize, usize) = (600, 2000);
/// The node is contended from this share of busy cores, if more than one pod is starting or other work has `SHARED`.
const SATURATED: f64 = 0.85;
const SHARED: f64 = 0.3;

/// What is worth a count or a line in the log.
#[derive(Clone, Debug, PartialEq)]
pub enum News {
    Admitted { waited: Duration },
    Up { took: Duration },
    Expired { reason: &'static str },
    WouldHold { pod: Arc<PodSpec>, limit: Limit },
    Killed { pod: Arc<PodSpec>, container: Name, after: Duration },
    StormBegan,
    StormOver(Storm),
}

#[derive(Debug, Default)]
pub struct Journal {
    /// The node's name.
    pub node: String,
    /// The pacer's, as of the last look.
    pub profiles: Vec<Profile>,
    settings: Settings,
    cores: f64,
    /// The time of the last look, and what the calendar said then, in seconds since 1970.
    clock: (Time, f64),

    stories: HashMap<Name, Story>,
    facts: HashMap<Name, Arc<PodFacts>>,
    calls: HashMap<CallId, (Name, Step)>,
    turnover: Turnover,
    recorder: Recorder,
    busy: bool,
    /// A notice may be due. An idle node is spared the search.
    owes: bool,
    news: Vec<News>,
}

impl Journal {
    /// Takes in the pacer's state. `calendar` is `now` in seconds since 1970.
    pub fn look(&mut self, state: &Snapshot, now: Time, calendar: f64) {
        (self.settings, self.cores, self.clock) = (state.settings.clone(), state.cores, (now, calendar));
        self.stories.values_mut().for_each(|story| (story.starting, story.outlook) = (false, None));
        let starting = state.pods.iter().filter(|pod| pod.stage == Stage::Starting).count();
        let contended =
            state.busy_cores >= SATURATED * state.cores && (starting > 1 || state.other_cores >= SHARED * state.cores);
        for pod in &state.pods {
            if pod.stage == Stage::Starting && !self.stories.contains_key(&pod.spec.uid) {
                self.open(&pod.spec, now).found(now);
            }
            if let Some(story) = self.stories.get_mut(&pod.spec.uid) {
                story.seen(pod, contended, now);
            }
        }
        let listed: HashSet<&Name> = state.pods.iter().map(|pod| &pod.spec.uid).collect();
        for story in self.stories.values_mut() {
            story.tie_up(listed.contains(&story.spec.uid), now);
            story.judge_stops(self.facts.get(&story.spec.uid).map(AsRef::as_ref), now, &mut self.news);
        }
        self.forecast(state, now);
        self.record(state, now);
        let busy = |story: &Story| story.is_active(now) || story.has_unjudged_stop();
        self.busy = self.in_storm() || self.stories.values().any(busy);
        self.owes |= self.busy;
    }

    /// Forgets the API server's other pods, since the notes of their removal may have been dropped.
    pub fn keep_scheduled(&mut self, pods: &HashSet<Name>) {
        self.facts.retain(|uid, _| pods.contains(uid));
    }

    /// Whether another look is due soon, even if nothing more is heard.
    pub fn is_busy(&self) -> bool {
        self.busy
    }

    pub fn take_news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }

    pub fn story(&self, uid: &str) -> Option<&Story> {
        self.stories.get(uid)
    }

    /// The latest pod of that name: a StatefulSet uses its names again.
    pub fn find(&self, namespace: &str, name: &str) -> Option<&Story> {
        let named = self.stories.values().filter(|it| &*it.spec.namespace == namespace && &*it.spec.name == name);
        named.max_by_key(|story| story.began)
    }

    /// Whether the API server has this `namespace/name` on this node.
    pub fn is_scheduled(&self, name: &str) -> bool {
        self.facts.values().any(|facts| facts.name.as_deref() == Some(name))
    }

    /// `namespace/name` of the pod that the node knows by `uid`.
    pub fn name_of(&self, uid: &str) -> Option<String> {
        let mirror = || self.facts.values().find(|facts| facts.mirror_of.as_deref() == Some(uid));
        let watched = self.facts.get(uid).or_else(mirror).and_then(|facts| facts.name.as_deref());
        watched.map(str::to_owned).or_else(|| Some(self.stories.get(uid)?.name()))
    }

    /// In seconds since 1970.
    pub fn calendar(&self, at: Time) -> f64 {
        self.clock.1 + at.as_secs_f64() - self.clock.0.as_secs_f64()
    }

    fn open(&mut self, spec: &Arc<PodSpec>, now: Time) -> &mut Story {
        while self.stories.len() >= MAX_STORIES.0 && !self.stories.contains_key(&spec.uid) {
            let dearness = |story: &Story| (story.is_active(now) || self.recorder.has(&story.spec.uid), story.heard);
            match self.stories.values().map(|story| (dearness(story), &story.spec.uid)).min() {
                Some(((wanted, _), uid)) if !wanted || self.stories.len() >= MAX_STORIES.1 => {
                    self.stories.remove(&uid.clone());
                }
                _ => break,
            }
        }
        let workload = self.facts.get(&spec.uid).and_then(|facts| facts.workload.as_ref()).unwrap_or(&spec.workload);
        self.stories.entry(spec.uid.clone()).or_insert_with(|| Story::new(spec.clone(), workload.clone(), now))
    }
}
