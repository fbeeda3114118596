//! The record itself: the histories that it keeps, and how many.

use std::{collections::HashMap, sync::Arc};

use super::{history::PodHistory, milestone::Milestone, recorder::Recorder, workloads::Workloads};
use crate::pacer::{Name, PodSpec, Settings, Time};

/// How many histories are kept. That of the pod which has been silent longest goes first.
const USUAL_HISTORIES: usize = 600;
/// This many are kept if all their pods are starting, or are part of the storm.
const MAX_HISTORIES: usize = 2000;

#[derive(Debug, Default)]
pub struct Record {
    /// The node's name.
    pub node: String,
    /// As of the last look.
    pub(super) settings: Settings,
    pub(super) cores: f64,
    /// The time of the last look, and what the calendar said then, in seconds since 1970.
    pub(super) clock: (Time, f64),

    pub(super) histories: HashMap<Name, PodHistory>,
    pub(super) workloads: Workloads,
    pub(super) recorder: Recorder,
    pub(super) busy: bool,
    /// A notice may be due. While this is false, the histories are not searched for one.
    pub(super) owes: bool,
    pub(super) milestones: Vec<Milestone>,
}

impl Record {
    pub fn new(node: String) -> Self {
        Self { node, ..Self::default() }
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

    pub(super) fn open(&mut self, spec: Arc<PodSpec>, workload: Name, now: Time) -> &mut PodHistory {
        if self.histories.len() >= USUAL_HISTORIES && !self.histories.contains_key(&spec.uid) {
            self.forget_down_to(USUAL_HISTORIES - 1);
        }
        self.histories.entry(spec.uid.clone()).or_insert_with(|| PodHistory::new(spec, workload, now))
    }

    /// Gives back the room that a storm took, once it is over.
    pub(super) fn shrink(&mut self) {
        if !self.busy && self.histories.len() > USUAL_HISTORIES {
            self.forget_down_to(USUAL_HISTORIES);
            self.histories.shrink_to_fit();
        }
    }

    /// Pods that are on their way or in the storm are forgotten only past the larger limit.
    fn forget_down_to(&mut self, count: usize) {
        while self.histories.len() > count {
            let worth = |history: &PodHistory| (self.recorder.has(&history.spec.uid), history.active, history.heard);
            match self.histories.values().map(|history| (worth(history), &history.spec.uid)).min() {
                Some(((in_storm, active, _), uid))
                    if !(in_storm || active) || self.histories.len() >= MAX_HISTORIES =>
                {
                    self.histories.remove(&uid.clone());
                }
                _ => break,
            }
        }
    }
}
