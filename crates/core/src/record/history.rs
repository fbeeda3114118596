//! What happened to one pod, in order.

use std::{sync::Arc, time::Duration};

use super::{
    entry::Entry,
    wait::{Wait, Waited},
};
use crate::{
    pacer::{Annotations, Limit, Name, Outcome, PodSpec, PodView, Position, Time},
    storm::Phase,
};

/// Room for an hour of crash looping. The oldest go first.
const MAX_ENTRIES: usize = 64;
/// A pod that was heard from this recently may be newer than the pacer's snapshot.
const UNLISTED: Duration = Duration::from_secs(3);
/// The kubelet asks for a container again within its longest back-off.
const BACK_OFF: Duration = Duration::from_secs(330);

/// When a pod's next Kubernetes event is due.
#[derive(Debug, Default)]
pub(super) struct Schedule {
    /// Of the notices about the present wait.
    pub first: Time,
    pub count: u32,
    pub next: Time,
    /// When the latest was given, and what it said.
    pub last: Option<(Time, Position)>,
    pub release: Option<(Time, String)>,
}

#[derive(Debug)]
pub struct PodHistory {
    pub spec: Arc<PodSpec>,
    pub workload: Name,
    /// When the pod last began to start, and when it was last heard of.
    pub began: Time,
    pub(super) heard: Time,
    pub(super) entries: Vec<(Time, Entry)>,
    pub(super) wait: Option<Wait>,
    /// The waits that have ended since it last needed a slot, and whether it has got that slot.
    pub(super) waited: Waited,
    pub(super) waited_for_slot: bool,
    /// It has got a slot, and has not settled since.
    pub(super) admitted: bool,
    /// When the first container of its latest start was started.
    pub(super) launched: Option<Time>,
    pub(super) schedule: Schedule,
    /// The IDs of its containers that have been lent CPU and have yet to return it.
    pub(super) loans: Vec<Name>,
    /// The events about its loans and its annotations that have yet to be written, each with its time, reason and text.
    pub(super) news: Vec<(Time, &'static str, String)>,
    pub would_hold: Option<Limit>,
    /// It was starting before this daemon heard of it, and has made no call since.
    pub(super) found: bool,
    /// It was starting at some time between the last two snapshots. A light pod can arrive and be up between two.
    pub(super) lately_active: bool,
    /// As of the last look.
    pub(super) active: bool,
    pub(super) annotations: Annotations,
    /// The annotations of which its events have spoken.
    pub(super) told: Annotations,
    pub exempt: bool,
    pub position: Option<Position>,
}

impl PodHistory {
    pub(super) fn new(spec: Arc<PodSpec>, workload: Name, now: Time) -> Self {
        Self {
            annotations: spec.annotations,
            spec,
            workload,
            began: now,
            heard: now,
            entries: Vec::new(),
            wait: None,
            waited: Waited::default(),
            waited_for_slot: false,
            admitted: false,
            launched: None,
            schedule: Schedule::default(),
            loans: Vec::new(),
            news: Vec::new(),
            would_hold: None,
            found: false,
            lately_active: false,
            active: false,
            told: Annotations::default(),
            exempt: false,
            position: None,
        }
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.spec.namespace, self.spec.name)
    }

    pub fn phase(&self) -> Phase {
        let last = || self.entries.iter().rev().find_map(|(_, entry)| entry.phase());
        self.wait.map(|_| Phase::Waiting).or_else(last).unwrap_or(Phase::Preparing)
    }

    /// What holds it now.
    pub fn limit(&self) -> Option<Limit> {
        self.wait.map(|wait| wait.limit)
    }

    /// All of its waiting for its latest slot.
    pub fn waited(&self) -> Waited {
        self.wait.map_or(self.waited, |wait| wait.waited.plus(self.waited))
    }

    /// Its entries, with the wait that is not over.
    pub(super) fn timeline(&self) -> impl Iterator<Item = (Time, Entry)> {
        self.entries.iter().cloned().chain(self.wait.map(|wait| (wait.since, Entry::Waited(wait.into()))))
    }

    /// Whether the kubelet may yet come back to it.
    pub(super) fn is_recent(&self, now: Time) -> bool {
        now < self.heard + BACK_OFF
    }

    pub(super) fn note(&mut self, at: Time, entry: Entry) {
        let place = self.entries.partition_point(|(other, _)| *other <= at);
        self.entries.insert(place, (at, entry));
        if self.entries.len() > MAX_ENTRIES {
            self.entries.remove(0);
        }
    }

    /// `pod` is the pacer's view of it, if it has one.
    pub(super) fn seen(&mut self, pod: Option<&PodView>, now: Time) {
        let active = pod.is_some_and(|pod| pod.active);
        (self.lately_active, self.active) = (self.active || active, active);
        self.position = pod.and_then(|pod| pod.position);
        if let Some(pod) = pod {
            (self.exempt, self.annotations) = (pod.exempt, pod.annotations);
            self.wait.iter_mut().for_each(|wait| wait.count(pod.limit, now));
            self.heard = if pod.active { now } else { self.heard };
        } else if matches!(self.phase(), Phase::Waiting | Phase::Starting) && now > self.heard + UNLISTED {
            // The effect that said how its start ended was lost, because the record's buffer was full.
            self.admitted = false;
            self.end(Entry::Settled(Outcome::Quiet), now);
        }
    }

    pub(super) fn end_wait(&mut self, limit: Option<Limit>, now: Time) {
        let Some(mut wait) = self.wait.take() else { return };
        wait.count(limit, now);
        if wait.is_noticeable(now) {
            self.waited = self.waited.plus(wait.waited);
            self.note(wait.since, Entry::Waited(wait.into()));
        }
    }

    pub(super) fn end(&mut self, entry: Entry, now: Time) {
        self.end_wait(None, now);
        if self.phase() != Phase::Deleted {
            self.note(now, entry);
        }
    }
}
