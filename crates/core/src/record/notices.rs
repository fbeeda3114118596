//! Decides which Kubernetes event to write next. Events are made when they are written and never queued, so each is
//! true at that time.

use std::{sync::Arc, time::Duration};

use super::{
    history::{PodHistory, Schedule},
    state::Record,
    words,
};
use crate::{
    pacer::{Name, PodOwner, PodSpec, Position, Release, Time},
    text::span,
};

/// A shorter wait is lost in a pod's ordinary start.
const NOTABLE: Duration = Duration::from_secs(5);
/// An event is first brought up to date after this long. One that has become untrue never waits longer.
const SHORTEST_GAP: Duration = Duration::from_secs(15);
/// Otherwise the gap doubles up to this.
const LONGEST_GAP: Duration = Duration::from_secs(300);

/// Between two events with the same kind of advice for one workload.
const ADVICE_GAP: Duration = Duration::from_secs(86_400);

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub pod: Arc<PodSpec>,
    pub subject: Subject,
    pub reason: &'static str,
    pub message: String,
    /// Notices with the same pod, reason and `first` are one event, of which this is number `count`.
    pub first: Time,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Pod,
    /// It is advice for the pod's whole workload.
    Workload(Name, Option<Arc<PodOwner>>),
}

impl PodHistory {
    /// Owes the pod an event that is given once.
    pub(super) fn tell(&mut self, now: Time, reason: &'static str, text: String) {
        /// While events cannot be written, a pod keeps its latest few.
        const KEPT: usize = 4;
        // An event is named by its time, and two containers' loans can end at once.
        let at = self.news.last().map_or(now, |(last, ..)| now.max(*last + Duration::from_nanos(1)));
        self.news.push((at, reason, text));
        self.news.drain(..self.news.len().saturating_sub(KEPT));
    }

    pub(super) fn tell_of_release(&mut self, reason: Release, now: Time) {
        if self.admitted && self.schedule.count == 0 {
            return;
        }
        let waited = self.waited;
        let message = waited.mostly().filter(|_| waited.total() >= NOTABLE).map(|limit| {
            let (time, limit, why) = (span(waited.total()), words::limit(limit), words::why(reason));
            format!("cripace let this pod start after {time}, spent mostly waiting for {limit}{why}.")
        });
        self.schedule = Schedule { release: message.map(|message| (now, message)), ..Schedule::default() };
    }

    /// Whether the present wait is long enough for an event. An earlier long wait for the slot does not count towards
    /// it.
    pub(super) fn waits_notably(&self) -> bool {
        self.wait.is_some_and(|wait| if self.admitted { wait.waited } else { self.waited() }.total() >= NOTABLE)
    }

    /// Lower goes first: pods that have heard nothing, then those that were released, then updates.
    fn urgency(&self, now: Time) -> Option<(u8, Time)> {
        match &self.schedule.release {
            Some((at, _)) if now < *at + LONGEST_GAP => Some((1, *at)),
            _ if self.position.is_none() || !self.waits_notably() => None,
            _ if self.schedule.count == 0 => Some((0, self.began)),
            _ => {
                let outdated = self.schedule.last.filter(|(at, told)| self.outdates(*told, now.saturating_sub(*at)));
                let due = outdated.map_or(self.schedule.next, |(at, _)| at + SHORTEST_GAP);
                (now >= due).then_some((2, due))
            }
        }
    }

    /// Whether what the pod was `told` so long `ago` would mislead: its place has moved by a quarter, or its estimate
    /// has come, gone or run out.
    fn outdates(&self, told: Position, ago: Duration) -> bool {
        self.position.is_some_and(|now| {
            4 * now.place.abs_diff(told.place) >= told.place
                || now.estimate.is_some() != told.estimate.is_some()
                || told.estimate.is_some_and(|estimate| estimate < ago)
        })
    }
}

impl Record {
    /// The most urgent notice, which then counts as given.
    pub fn next_notice(&mut self, now: Time) -> Option<Notice> {
        if !std::mem::take(&mut self.owes) {
            return None;
        }
        let notice =
            self.notice_of_wait(now).or_else(|| self.notice_of_news(now)).or_else(|| self.notice_of_advice(now));
        self.owes = notice.is_some();
        notice
    }

    fn notice_of_advice(&mut self, now: Time) -> Option<Notice> {
        loop {
            let (name, workload) = self.workloads.0.iter().find(|(_, workload)| workload.changed)?;
            let is_due = |kind: &str| workload.advised.get(kind).is_none_or(|then| now >= *then + ADVICE_GAP);
            let notice = self.advice(name).into_iter().find(|advice| is_due(advice.kind)).map(|advice| Notice {
                pod: advice.run.pod.clone(),
                subject: Subject::Workload(name.clone(), advice.run.owner.clone()),
                reason: advice.kind,
                message: format!("cripace: {}", advice.text),
                first: now,
                count: 1,
            });
            let workload = self.workloads.0.get_mut(&name.clone())?;
            workload.changed = notice.is_some();
            if let Some(notice) = notice {
                workload.advised.insert(notice.reason, now);
                return Some(notice);
            }
        }
    }

    fn notice_of_news(&mut self, now: Time) -> Option<Notice> {
        self.histories.values_mut().for_each(|history| history.news.retain(|(at, ..)| now < *at + LONGEST_GAP));
        let owed = self.histories.values_mut().filter_map(|history| Some((history.news.first()?.0, history)));
        let (_, history) = owed.min_by_key(|(at, _)| *at)?;
        let (first, reason, text) = history.news.remove(0);
        // The same review may have released another of the pod's containers, and each event needs a time of its own.
        let first = first + Duration::from_micros(1);
        Some(Notice {
            pod: history.spec.clone(),
            subject: Subject::Pod,
            reason,
            message: format!("cripace: {text}."),
            first,
            count: 1,
        })
    }

    fn notice_of_wait(&mut self, now: Time) -> Option<Notice> {
        let owed = self.histories.values().filter_map(|history| Some((history.urgency(now)?, history)));
        let ((urgency, _), history) = owed.min_by_key(|(urgency, _)| *urgency)?;
        let (pod, waiting, unheeded) = (history.spec.clone(), history.describe_wait(), self.unheeded(history));
        let position = history.position;
        let schedule = &mut self.histories.get_mut(&pod.uid)?.schedule;
        if let Some((first, message)) = schedule.release.take().filter(|_| urgency == 1) {
            return Some(Notice { pod, subject: Subject::Pod, reason: "StartReleased", message, first, count: 1 });
        }
        if schedule.count == 0 {
            schedule.first = now;
        }
        schedule.next = now + SHORTEST_GAP.saturating_mul(2_u32.saturating_pow(schedule.count)).min(LONGEST_GAP);
        (schedule.count, schedule.last) = (schedule.count + 1, position.map(|position| (now, position)));
        let sentences =
            ["cripace is pacing pod starts on this node.".to_owned()].into_iter().chain(waiting).chain(unheeded);
        let message = sentences.collect::<Vec<_>>().join(" ");
        Some(Notice {
            pod,
            subject: Subject::Pod,
            reason: "StartQueued",
            message,
            first: schedule.first,
            count: schedule.count,
        })
    }
}
