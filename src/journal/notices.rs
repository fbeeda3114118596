//! Which pod is owed a Kubernetes event. None is ever queued, so each is true when it is written.

use std::{sync::Arc, time::Duration};

use super::{Journal, Story, span, tell};
use crate::pacer::{PodSpec, Release, Time};

/// A shorter wait is lost in a pod's ordinary start.
const NOTABLE: Duration = Duration::from_secs(5);
/// The gap before an event is brought up to date doubles between these.
const GAP: (Duration, Duration) = (Duration::from_secs(15), Duration::from_secs(300));

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub pod: Arc<PodSpec>,
    pub reason: &'static str,
    pub message: String,
    /// Notices with the same pod, reason and `first` are one event, of which this is number `count`.
    pub first: Time,
    pub count: u32,
}

#[derive(Debug, Default)]
pub(super) struct Telling {
    /// Of the notices about the present wait.
    first: Time,
    count: u32,
    next: Time,
    release: Option<(Time, String)>,
}

impl Story {
    pub(super) fn tell_of_release(&mut self, reason: Release, now: Time) {
        if self.admitted && self.telling.count == 0 {
            return;
        }
        let waited = self.waited;
        let message = waited.mostly().filter(|_| waited.total() >= NOTABLE).map(|limit| {
            let (time, limit, why) = (span(waited.total()), tell::limit(limit), tell::why(reason));
            format!("cripace let this pod start after {time}, spent mostly waiting for {limit}{why}.")
        });
        self.telling = Telling { release: message.map(|message| (now, message)), ..Telling::default() };
    }

    /// What a pod waited for its slot does not make every later hold of it a long one.
    pub(super) fn waits_notably(&self) -> bool {
        self.wait.is_some_and(|wait| if self.admitted { wait.waited } else { self.waited() }.total() >= NOTABLE)
    }

    /// Lower goes first: pods that have heard nothing, then those that were released, then updates.
    fn urgency(&self, now: Time) -> Option<(u8, Time)> {
        match &self.telling.release {
            Some((at, _)) if now < *at + GAP.1 => Some((1, *at)),
            _ if self.outlook.is_none() || !self.waits_notably() => None,
            _ if self.telling.count == 0 => Some((0, self.began)),
            _ => (now >= self.telling.next).then_some((2, self.telling.next)),
        }
    }
}

impl Journal {
    /// The most urgent notice, which then counts as given.
    pub fn next_notice(&mut self, now: Time) -> Option<Notice> {
        if !std::mem::take(&mut self.owes) {
            return None;
        }
        let notice = self.notice_of_wait(now).or_else(|| self.notice_of_loan(now));
        self.owes = notice.is_some();
        notice
    }

    fn notice_of_loan(&mut self, now: Time) -> Option<Notice> {
        self.stories.values_mut().for_each(|story| story.loan_news.retain(|(at, ..)| now < *at + GAP.1));
        let owed = self.stories.values_mut().filter_map(|story| Some((story.loan_news.first()?.0, story)));
        let (_, story) = owed.min_by_key(|(at, _)| *at)?;
        let (first, reason, text) = story.loan_news.remove(0);
        // The same review may have released another of the pod's containers, and each event needs a time of its own.
        let first = first + Duration::from_micros(1);
        Some(Notice { pod: story.spec.clone(), reason, message: format!("cripace: {text}."), first, count: 1 })
    }

    fn notice_of_wait(&mut self, now: Time) -> Option<Notice> {
        let owed = self.stories.values().filter_map(|story| Some((story.urgency(now)?, story)));
        let ((urgency, _), story) = owed.min_by_key(|(urgency, _)| *urgency)?;
        let (pod, waiting, unheeded) = (story.spec.clone(), story.describe_wait(), self.unheeded(story));
        let telling = &mut self.stories.get_mut(&pod.uid)?.telling;
        if let Some((first, message)) = telling.release.take().filter(|_| urgency == 1) {
            return Some(Notice { pod, reason: "StartReleased", message, first, count: 1 });
        }
        if telling.count == 0 {
            telling.first = now;
        }
        telling.next = now + GAP.0.saturating_mul(2_u32.saturating_pow(telling.count)).min(GAP.1);
        telling.count += 1;
        let sentences =
            ["cripace is pacing pod starts on this node.".to_owned()].into_iter().chain(waiting).chain(unheeded);
        let message = sentences.collect::<Vec<_>>().join(" ");
        Some(Notice { pod, reason: "StartQueued", message, first: telling.first, count: telling.count })
    }
}
