//! Turns the pacer's events and effects into moments of stories.

use std::{sync::Arc, time::Duration};

use super::{
    Journal, News,
    story::{Moment, Story},
    wait::{Wait, Waited},
};
use crate::{
    pacer::{Answer, Call, CallId, Effect, Event, Kind, Name, Outcome, PodFacts, Refusal, Release, Step, Time},
    report::Phase,
};

/// Far more than are ever open. Should the ends of calls go unheard, the table begins again.
const MAX_CALLS: usize = 4096;

impl Journal {
    pub fn hear_event(&mut self, event: Event, now: Time) -> Option<()> {
        match event {
            Event::Called(call) => self.called(call, now),
            Event::Closed { call, succeeded } => self.closed(call, succeeded, now)?,
            Event::PullBegan { uid } => {
                let story = self.stories.get_mut(&uid)?;
                (story.pulls, story.heard) = (story.pulls + 1, now);
                story.note(now, Moment::Pull);
            }
            Event::PullEnded { uid } => {
                let story = self.stories.get_mut(&uid)?;
                (story.pulls, story.heard) = (story.pulls.saturating_sub(1), now);
            }
            Event::ContainerStopped { id } => {
                let containers = self.stories.values_mut().flat_map(|story| &mut story.containers);
                containers.for_each(|container| container.stopped(&id, now));
            }
            Event::Sampled(sample) => {
                for (uid, usage) in &sample.pods {
                    let containers = self.stories.get_mut(uid).into_iter().flat_map(|story| &mut story.containers);
                    containers.for_each(|container| container.sampled(usage.cpu, sample.span));
                }
            }
            Event::Watched(facts) => self.watched(facts, now)?,
            Event::Removed { uid } => {
                self.facts.remove(&uid);
                self.stories.get_mut(&uid)?.deleted(now);
            }
            _ => {}
        }
        Some(())
    }

    pub fn hear_effect(&mut self, effect: Effect, now: Time) -> Option<()> {
        match effect {
            Effect::Release { answer, reason } => {
                self.owes = true;
                self.stories.get_mut(&answer.pod.uid)?.released(&answer, reason, now, &mut self.news);
            }
            Effect::Refuse { answer, reason, .. } => {
                self.calls.remove(&answer.call);
                let story = self.stories.get_mut(&answer.pod.uid)?;
                story.heard = now;
                if reason == Refusal::Deleted {
                    story.deleted(now);
                }
                let wait = story.wait.as_mut()?;
                wait.count(answer.limit(), now);
                wait.refusals += 1;
            }
            Effect::Settled { pod, outcome, took } => self.settled(&pod.uid, outcome, took, now)?,
            Effect::Lend(loan) => {
                self.owes = true;
                self.stories.get_mut(&loan.pod.uid)?.lent(&loan, now);
            }
            Effect::Repay { loan, reason, lasted } => {
                self.owes = true;
                self.stories.get_mut(&loan.pod.uid)?.repaid(&loan, reason, lasted, now);
            }
            _ => {}
        }
        Some(())
    }

    fn called(&mut self, Call { id, pod, step, .. }: Call, now: Time) {
        let story = self.open(&pod, now);
        if matches!(story.phase(), Phase::Ready | Phase::Quiet) || !story.is_recent(now) {
            (story.began, story.launched, story.would_hold) = (now, None, None);
        }
        if !story.admitted && story.waited_for_slot {
            (story.waited, story.waited_for_slot) = (Waited::default(), false);
        }
        story.heard = now;
        story.wait.get_or_insert(Wait::new(step.kind(), now));
        step.container().into_iter().for_each(|container| story.meet(container));
        if self.calls.len() >= MAX_CALLS {
            self.calls.clear();
        }
        self.calls.insert(id, (pod.uid.clone(), step));
    }

    fn closed(&mut self, call: CallId, succeeded: bool, now: Time) -> Option<()> {
        let (uid, step) = self.calls.remove(&call)?;
        let story = self.stories.get_mut(&uid)?;
        story.heard = now;
        match step {
            // The kubelet hung up on a held call, and will ask again.
            _ if story.wait.is_some() && !succeeded => {}
            _ if !succeeded => story.note(now, Moment::Failed(step.kind())),
            Step::Start { container, id } => {
                story.launched.get_or_insert(now);
                story.note(now, Moment::Started(container.name.clone()));
                story.containers.iter_mut().find(|it| it.spec.name == container.name)?.started(id, now);
            }
            Step::Sandbox | Step::Create(_) => {}
        }
        Some(())
    }

    fn watched(&mut self, facts: Arc<PodFacts>, now: Time) -> Option<()> {
        self.facts.insert(facts.uid.clone(), facts.clone());
        let story = self.stories.get_mut(&facts.uid)?;
        story.containers.iter_mut().for_each(|container| container.watched(&facts, now));
        if facts.deleted {
            story.deleted(now);
        } else if story.phase() == Phase::Expired && story.is_ready(&facts) {
            story.settled(Outcome::Ready, now, &mut self.news);
        }
        Some(())
    }

    fn settled(&mut self, uid: &Name, outcome: Outcome, took: Duration, now: Time) -> Option<()> {
        self.turnover.note(took, now);
        let story = self.stories.get_mut(uid)?;
        if outcome == Outcome::Expired {
            let early = if story.exempt { "exempt" } else { "busy" };
            self.news
                .push(News::Expired { reason: if took >= self.settings.slot_timeout { "timeout" } else { early } });
        }
        story.settled(outcome, now, &mut self.news);
        Some(())
    }
}

impl Story {
    fn released(&mut self, answer: &Answer, reason: Release, now: Time, news: &mut Vec<News>) {
        let passed = self.wait.is_some_and(|wait| !wait.is_noticeable(now));
        self.end_wait(answer.limit(), now);
        (self.heard, self.exempt) = (now, self.exempt || reason == Release::Exempt);
        let lifted = matches!(reason, Release::Observed | Release::Paused);
        if let Some(limit) = answer.limit().filter(|_| lifted && passed && self.would_hold.is_none()) {
            self.would_hold = Some(limit);
            self.note(now, Moment::WouldWait(limit));
            news.push(News::WouldHold { pod: self.spec.clone(), limit });
        }
        if answer.kind == Kind::Sandbox {
            self.admitted = false;
            return self.note(now, Moment::Sandbox(reason));
        }
        if self.phase() != Phase::Starting {
            self.note(now, Moment::Slot(reason));
        }
        self.tell_of_release(reason, now);
        if !std::mem::replace(&mut self.admitted, true) {
            self.waited_for_slot = true;
            news.push(News::Admitted { waited: self.waited.total() });
        }
    }

    fn settled(&mut self, outcome: Outcome, now: Time, news: &mut Vec<News>) {
        (self.admitted, self.heard) = (false, now);
        if self.phase() == Phase::Deleted {
            return;
        }
        if let Some(wait) = self.wait {
            // The call for a restart is what ended its slot.
            (self.waited, self.waited_for_slot) = (Waited::default(), false);
            return self.note(wait.since, Moment::Settled(outcome));
        }
        self.note(now, Moment::Settled(outcome));
        if matches!(outcome, Outcome::Ready | Outcome::Quiet) {
            self.containers.iter_mut().for_each(|container| container.up(now));
            news.extend(self.launched.take().map(|launched| News::Up { took: now.saturating_sub(launched) }));
        }
    }

    fn deleted(&mut self, now: Time) {
        self.end_wait(None, now);
        if self.phase() != Phase::Deleted {
            self.note(now, Moment::Deleted);
        }
    }
}
