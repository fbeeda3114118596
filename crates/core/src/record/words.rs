//! Histories in words.

use std::time::Duration;

use super::{entry::Entry, history::PodHistory, loans::describe_loan, wait::Wait};
use crate::{
    pacer::{Kind, Limit, Outcome, Release, Time},
    storm::Phase,
    text::{rough, span},
};

/// Completes "the pod waits for ...".
pub(super) fn limit(limit: Limit) -> String {
    format!("{} (limit: {})", limit.explanation(), limit.into_str())
}

/// Ends a sentence about a release.
pub(super) fn why(reason: Release) -> &'static str {
    match reason {
        Release::Turn => "",
        Release::Exempt => "; it is exempt from the limits",
        Release::Deadline => "; its call could be held no longer",
        Release::Overdue => "; max_wait or its activeDeadlineSeconds brought it forward",
        Release::Observed => "; cripace only observes",
        Release::Full => "; cripace had no room to follow it",
        Release::Paused => "; pacing is paused",
    }
}

fn waited(wait: &Wait) -> String {
    let call = match wait.call {
        Kind::Sandbox => "its sandbox",
        Kind::Create => "creating a container",
        Kind::Start => "starting a container",
    };
    let parts = wait.waited.parts();
    let part = |(by, time): &(Limit, Duration)| match parts.len() {
        1 => format!(" for {}", limit(*by)),
        _ => format!(" {} for {}", span(*time), limit(*by)),
    };
    let reasons = parts.iter().map(part).collect::<Vec<_>>().join(" and");
    let refusals = match wait.refusals {
        0 => String::new(),
        1 => "; handed back to the kubelet once, which costs no restart".to_owned(),
        times => format!("; handed back to the kubelet {times} times, which costs no restart"),
    };
    format!("waited {} before {call},{reasons}{refusals}", span(wait.waited.total()))
}

impl Entry {
    /// A word for programs, and a phrase for people.
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Found => ("found", "was starting already when the daemon came up".to_owned()),
            Self::Waited(wait) => ("waited", waited(wait)),
            Self::WouldWait(by) => ("would_wait", format!("would have waited for {}", limit(*by))),
            Self::Sandbox(reason) => ("sandbox", format!("went on to make its sandbox{}", why(*reason))),
            Self::Pull => ("pull", "began to pull an image".to_owned()),
            Self::Slot(reason) => ("slot", format!("got a slot{}", why(*reason))),
            Self::Started(name) => ("started", format!("container {name} started")),
            Self::Lent(name, limit) => ("lent", describe_loan(name, *limit)),
            Self::Repaid(repaid) => ("repaid", repaid.describe()),
            Self::Failed(call) => ("failed", format!("{} failed in the runtime", call.method())),
            Self::Killed(name, after) => {
                ("killed", format!("a probe killed container {name}, {} into its start", span(*after)))
            }
            Self::Settled(outcome) => (outcome.into_str(), settled(*outcome).to_owned()),
            Self::GivenUp => ("ended", "left the queue, since the kubelet stopped asking for it".to_owned()),
            Self::Deleted => ("deleted", "was deleted".to_owned()),
        }
    }
}

fn settled(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Ready => "became Ready",
        Outcome::Quiet => "came up, to judge by its CPU use",
        Outcome::Ended => "ended, or could not start",
        Outcome::Expired => "was not up when its slot expired; it runs on",
    }
}

impl PodHistory {
    /// Each entry's time, word and phrase.
    pub fn describe_timeline(&self) -> impl Iterator<Item = (Time, &'static str, String)> {
        self.timeline().map(|(at, entry)| {
            let (word, phrase) = entry.describe();
            (at, word, phrase)
        })
    }

    pub(super) fn describe_wait(&self) -> Option<String> {
        let (waited, by) = (span(self.waited().total()), limit(self.limit()?));
        let Some(position) = self.position else { return Some(format!("This pod has waited {waited} for {by}.")) };
        let estimate =
            position.estimate.map(|left| format!(" Rough estimate: {} more.", rough(left))).unwrap_or_default();
        Some(format!(
            "This pod is number {} of {} in the queue, and has waited {waited} for {by}.{estimate}",
            position.place, position.of
        ))
    }

    /// Where it stands: a word for programs, and a sentence or two.
    pub fn describe(&self) -> (&'static str, String) {
        let word = self.phase().into_str();
        let state = match self.phase() {
            Phase::Waiting => return (word, self.describe_wait().unwrap_or_default()),
            Phase::Preparing => "is not held: its sandbox, its image or the kubelet is next",
            Phase::Starting => "has a slot, and is starting",
            Phase::Ready => "is Ready",
            Phase::Quiet => "is up, to judge by its CPU use",
            Phase::Expired => "is not held: it was started, and is not up yet",
            Phase::Ended => "is not held: its containers ended, or could not start",
            Phase::Deleted => "has been deleted",
        };
        let wait = match (self.waited.mostly(), self.would_hold) {
            (Some(by), _) => format!("It waited {}, mostly for {}.", span(self.waited.total()), limit(by)),
            (None, Some(by)) => format!("It did not wait, but with pacing would have waited for {}.", limit(by)),
            (None, None) if self.exempt => "It is exempt, and did not wait.".to_owned(),
            (None, None) => "It did not wait.".to_owned(),
        };
        (word, format!("This pod {state}. {wait}"))
    }
}
