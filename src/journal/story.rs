//! What happened to one pod, in order.

use std::{sync::Arc, time::Duration};

use super::{
    Outlook,
    container::Container,
    loans::Repaid,
    notices::Telling,
    wait::{Wait, Waited},
};
use crate::{
    pacer::{Kind, Limit, Name, Outcome, PodSpec, PodView, Release, Stage, Time},
    report::Phase,
};

/// Room for an hour of crash looping. The oldest go first.
const MAX_MOMENTS: usize = 64;
/// A pod that has been silent for this long since its sandbox is stuck on something of its own.
const STUCK: Duration = Duration::from_secs(15);
/// A pod that was heard from this recently may be newer than the pacer's snapshot.
const UNLISTED: Duration = Duration::from_millis(500);
/// The kubelet asks for a sandbox again within 15 s, and for a container within its longest back-off.
const SANDBOX_RETRY: Duration = Duration::from_secs(60);
const BACK_OFF: Duration = Duration::from_secs(330);

#[derive(Clone, Debug, PartialEq)]
pub enum Moment {
    /// It was starting before this daemon heard of it.
    Found,
    Waited(Box<Wait>),
    WouldWait(Limit),
    Sandbox(Release),
    Pull,
    Slot(Release),
    Started(Name),
    /// With the limit that the container had.
    Lent(Name, f64),
    Repaid(Repaid),
    Failed(Kind),
    Killed(Name, Duration),
    Settled(Outcome),
    Deleted,
}

impl Moment {
    /// The phase that begins with it, if one does.
    pub(super) fn phase(&self) -> Option<Phase> {
        Some(match self {
            Self::Waited(_) => Phase::Waiting,
            Self::Sandbox(_) => Phase::Preparing,
            Self::Found | Self::Slot(_) => Phase::Starting,
            Self::Settled(Outcome::Ready) => Phase::Ready,
            Self::Settled(Outcome::Quiet) => Phase::Quiet,
            Self::Settled(Outcome::Ended) => Phase::Ended,
            Self::Settled(Outcome::Expired) => Phase::Expired,
            Self::Deleted => Phase::Deleted,
            Self::WouldWait(_) | Self::Pull | Self::Started(_) | Self::Failed(_) | Self::Killed(..) => return None,
            Self::Lent(..) | Self::Repaid(_) => return None,
        })
    }
}

#[derive(Debug)]
pub struct Story {
    pub spec: Arc<PodSpec>,
    pub workload: Name,
    /// When its latest way up began, and when it was last heard of.
    pub began: Time,
    pub(super) heard: Time,
    pub(super) moments: Vec<(Time, Moment)>,
    pub(super) containers: Vec<Container>,
    pub(super) wait: Option<Wait>,
    /// Its finished waits for its latest slot, and whether they have led to it.
    pub(super) waited: Waited,
    pub(super) waited_for_slot: bool,
    /// It has got a slot, and has not settled since.
    pub(super) admitted: bool,
    /// When the first container of its latest way up started.
    pub(super) launched: Option<Time>,
    pub(super) pulls: usize,
    pub(super) telling: Telling,
    /// The IDs of its containers that have been lent CPU and have yet to return it.
    pub(super) loans: Vec<Name>,
    /// Events that are owed about those, each with its time, reason and text.
    pub(super) loan_news: Vec<(Time, &'static str, String)>,
    pub would_hold: Option<Limit>,
    /// As of the last look.
    pub(super) starting: bool,
    pub exempt: bool,
    pub outlook: Option<Outlook>,
}

impl Story {
    pub(super) fn new(spec: Arc<PodSpec>, workload: Name, now: Time) -> Self {
        Self {
            spec,
            workload,
            began: now,
            heard: now,
            moments: Vec::new(),
            containers: Vec::new(),
            wait: None,
            waited: Waited::default(),
            waited_for_slot: false,
            admitted: false,
            launched: None,
            pulls: 0,
            telling: Telling::default(),
            loans: Vec::new(),
            loan_news: Vec::new(),
            would_hold: None,
            starting: false,
            exempt: false,
            outlook: None,
        }
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.spec.namespace, self.spec.name)
    }

    pub fn phase(&self) -> Phase {
        let last = || self.moments.iter().rev().find_map(|(_, moment)| moment.phase());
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

    /// Its moments, with the wait that is not over.
    pub(super) fn timeline(&self) -> impl Iterator<Item = (Time, Moment)> {
        self.moments.iter().cloned().chain(self.wait.map(|wait| (wait.since, Moment::Waited(wait.into()))))
    }

    /// Whether it is on its way up, and getting somewhere.
    pub(super) fn is_active(&self, now: Time) -> bool {
        let preparing = self.phase() == Phase::Preparing && (self.pulls > 0 || now < self.heard + STUCK);
        self.wait.is_some() || self.starting || preparing
    }

    /// Whether the kubelet may yet come back to it.
    pub(super) fn is_recent(&self, now: Time) -> bool {
        now < self.heard + BACK_OFF
    }

    pub(super) fn note(&mut self, at: Time, moment: Moment) {
        let place = self.moments.partition_point(|(other, _)| *other <= at);
        self.moments.insert(place, (at, moment));
        if self.moments.len() > MAX_MOMENTS {
            self.moments.remove(0);
        }
    }

    pub(super) fn found(&mut self, now: Time) {
        self.admitted = true;
        self.note(now, Moment::Found);
    }

    pub(super) fn seen(&mut self, pod: &PodView, contended: bool, now: Time) {
        (self.starting, self.exempt) = (pod.stage == Stage::Starting, pod.exempt);
        if let Some(wait) = &mut self.wait {
            wait.count(pod.limit, now);
        }
        if pod.limit.is_some() || pod.in_flight || self.starting {
            self.heard = now;
        }
        self.containers.iter_mut().for_each(|container| container.seen(contended));
    }

    pub(super) fn end_wait(&mut self, limit: Option<Limit>, now: Time) {
        let Some(mut wait) = self.wait.take() else { return };
        wait.count(limit, now);
        if wait.is_noticeable(now) {
            self.waited = self.waited.plus(wait.waited);
            self.note(wait.since, Moment::Waited(wait.into()));
        }
    }

    /// Closes a story of which nothing more will be heard: a refused pod that was deleted while the watch was away, or
    /// one that was found starting.
    pub(super) fn tie_up(&mut self, listed: bool, now: Time) {
        if !listed && self.phase() == Phase::Starting && now > self.heard + UNLISTED {
            self.admitted = false;
            self.note(now, Moment::Settled(Outcome::Quiet));
        }
        let patience = |wait: Wait| if wait.call == Kind::Sandbox { SANDBOX_RETRY } else { BACK_OFF };
        if self.wait.is_some_and(|wait| now > self.heard + patience(wait)) {
            self.end_wait(None, now);
            self.note(now, Moment::Settled(Outcome::Ended));
        }
    }
}
