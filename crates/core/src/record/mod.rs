//! What happened to each pod and why, and the storms that they make up. It is made from what the pacer emits and from
//! its snapshots, and decides nothing.

mod advice;
mod follow;
mod history;
mod loans;
mod notices;
mod storms;
mod track;
mod wait;
mod words;
mod workloads;

use std::{collections::HashMap, sync::Arc, time::Duration};

pub use self::{
    history::PodHistory,
    notices::{Notice, Subject},
};
use self::{storms::Recorder, workloads::Workloads};
use crate::{
    pacer::{Limit, Name, PodSpec, Settings, Snapshot, Time},
    storm::Storm,
};

/// Histories kept as a rule, and if all are of pods on their way or in the storm. The longest silent goes first.
const MAX_HISTORIES: (usize, usize) = (600, 2000);

/// What is worth a count or a line in the log.
#[derive(Clone, Debug, PartialEq)]
pub enum Milestone {
    Admitted { waited: Duration },
    Up { took: Duration },
    Expired { reason: &'static str },
    WouldHold { pod: Arc<PodSpec>, limit: Limit },
    Killed { pod: Arc<PodSpec>, container: Name, after: Duration },
    StormBegan,
    StormOver(Storm),
}

#[derive(Debug, Default)]
pub struct Record {
    /// The node's name.
    pub node: String,
    /// As of the last look.
    settings: Settings,
    cores: f64,
    /// The time of the last look, and what the calendar said then, in seconds since 1970.
    clock: (Time, f64),

    histories: HashMap<Name, PodHistory>,
    workloads: Workloads,
    recorder: Recorder,
    busy: bool,
    /// A notice may be due. While this is false, the histories are not searched for one.
    owes: bool,
    milestones: Vec<Milestone>,
}

impl Record {
    pub fn new(node: String) -> Self {
        Self { node, ..Self::default() }
    }

    /// Takes in the pacer's state. `calendar` is `now` in seconds since 1970.
    pub fn look(&mut self, state: &Snapshot, now: Time, calendar: f64) {
        (self.settings, self.cores, self.clock) = (state.settings.clone(), state.cores, (now, calendar));
        let listed: HashMap<&Name, _> = state.pods.iter().map(|pod| (&pod.spec.uid, pod)).collect();
        self.histories.iter_mut().for_each(|(uid, history)| history.seen(listed.get(uid).copied(), now));
        self.follow_storm(state, now);
        self.busy = self.in_storm() || self.histories.values().any(|history| history.active);
        self.owes |= self.busy;
        if !self.busy && self.histories.len() > MAX_HISTORIES.0 {
            self.forget_down_to(MAX_HISTORIES.0);
            self.histories.shrink_to_fit();
        }
    }

    /// Whether another look is due soon, even if nothing more is heard.
    pub fn is_busy(&self) -> bool {
        self.busy
    }

    pub fn take_milestones(&mut self) -> Vec<Milestone> {
        std::mem::take(&mut self.milestones)
    }

    pub fn history(&self, uid: &str) -> Option<&PodHistory> {
        self.histories.get(uid)
    }

    /// The latest pod of that name: a StatefulSet uses its names again.
    pub fn find(&self, namespace: &str, name: &str) -> Option<&PodHistory> {
        let named = self.histories.values().filter(|it| &*it.spec.namespace == namespace && &*it.spec.name == name);
        named.max_by_key(|history| history.began)
    }

    /// In seconds since 1970.
    pub fn calendar(&self, at: Time) -> f64 {
        self.clock.1 + at.as_secs_f64() - self.clock.0.as_secs_f64()
    }

    fn open(&mut self, spec: Arc<PodSpec>, workload: Name, now: Time) -> &mut PodHistory {
        if self.histories.len() >= MAX_HISTORIES.0 && !self.histories.contains_key(&spec.uid) {
            self.forget_down_to(MAX_HISTORIES.0 - 1);
        }
        self.histories.entry(spec.uid.clone()).or_insert_with(|| PodHistory::new(spec, workload, now))
    }

    /// Pods that are on their way or in the storm are forgotten only past the larger limit.
    fn forget_down_to(&mut self, count: usize) {
        while self.histories.len() > count {
            let worth = |history: &PodHistory| (self.recorder.has(&history.spec.uid), history.active, history.heard);
            match self.histories.values().map(|history| (worth(history), &history.spec.uid)).min() {
                Some(((in_storm, active, _), uid))
                    if !(in_storm || active) || self.histories.len() >= MAX_HISTORIES.1 =>
                {
                    self.histories.remove(&uid.clone());
                }
                _ => break,
            }
        }
    }
}
