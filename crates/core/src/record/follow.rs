//! Turns what the pacer emits into entries of pods' histories.

use std::{collections::HashMap, time::Duration};

use super::{
    entry::Entry,
    history::PodHistory,
    milestone::Milestone,
    state::Record,
    wait::{Wait, Waited},
};
use crate::{
    pacer::{Answer, Effect, Kind, Name, Outcome, Refusal, Release, Snapshot, Time, Transition},
    storm::Phase,
};

impl Record {
    /// Takes in the pacer's state. `calendar` is `now` in seconds since 1970.
    pub fn look(&mut self, state: &Snapshot, now: Time, calendar: f64) {
        (self.settings, self.cores, self.clock) = (state.settings.clone(), state.cores, (now, calendar));
        let listed: HashMap<&Name, _> = state.pods.iter().map(|pod| (&pod.spec.uid, pod)).collect();
        self.histories.iter_mut().for_each(|(uid, history)| history.seen(listed.get(uid).copied(), now));
        self.tell_of_annotations(now);
        self.follow_storm(state, now);
        self.busy = self.in_storm() || self.histories.values().any(|history| history.active);
        self.owes |= self.busy;
        self.shrink();
    }

    pub fn note(&mut self, effect: Effect, now: Time) -> Option<()> {
        self.owes = true;
        match effect {
            Effect::Changed { uid, transition } => self.moved(&uid, transition, now)?,
            Effect::Release { answer, reason } => {
                self.histories.get_mut(&answer.pod.uid)?.released(&answer, reason, now, &mut self.milestones);
            }
            Effect::Refuse { answer, reason, .. } => {
                self.histories.get_mut(&answer.pod.uid)?.refused(&answer, reason, now)
            }
            Effect::Settled { pod, outcome, took } => self.settled(&pod.uid, outcome, took, now)?,
            Effect::Lend(loan) => self.histories.get_mut(&loan.pod.uid)?.lent(&loan, now),
            Effect::Repay { loan, reason, lasted } => {
                self.histories.get_mut(&loan.pod.uid)?.repaid(&loan, reason, lasted, now);
            }
            Effect::Defer(_) | Effect::Undefer(_) => {}
            Effect::Measure(_) | Effect::Unmeasure(_) | Effect::FindImage(_) | Effect::Slowed(_) => {}
        }
        Some(())
    }

    fn moved(&mut self, uid: &Name, transition: Transition, now: Time) -> Option<()> {
        let is_first_start =
            |history: &&PodHistory| matches!(transition, Transition::Started(_)) && history.launched.is_none();
        let refused_loan =
            self.histories.get(uid).filter(is_first_start).and_then(|history| self.refused_loan(history));
        let history = match &transition {
            Transition::Held { pod, workload, .. } | Transition::Found { pod, workload } => {
                self.open(pod.clone(), workload.clone(), now);
                self.histories.get_mut(uid)?
            }
            Transition::Ran(run) => {
                self.workloads.note(run, now);
                if run.killed {
                    let (pod, container) = (run.pod.clone(), run.container.name.clone());
                    self.milestones.push(Milestone::Killed { pod, container, after: run.took });
                }
                self.histories.get_mut(uid)?
            }
            _ => self.histories.get_mut(uid)?,
        };
        match transition {
            Transition::Held { call, .. } => history.held(call, now),
            Transition::Found { .. } => {
                (history.admitted, history.found) = (true, true);
                history.note(now, Entry::Found);
            }
            Transition::LeftSlot(outcome) => history.settled(outcome, now, &mut self.milestones),
            Transition::Pulling => history.note(now, Entry::Pull),
            Transition::Started(container) => {
                history.launched.get_or_insert(now);
                refused_loan.into_iter().for_each(|text| history.tell(now, "CPUNotLent", text));
                history.note(now, Entry::Started(container));
            }
            Transition::Failed(call) => history.note(now, Entry::Failed(call)),
            Transition::Ran(run) if run.killed => {
                history.note(now.saturating_sub(run.ago), Entry::Killed(run.container.name, run.took));
            }
            Transition::Ready if history.phase() == Phase::Expired => {
                history.settled(Outcome::Ready, now, &mut self.milestones);
            }
            Transition::Ran(_) | Transition::Ready => {}
            Transition::GivenUp => history.end(Entry::GivenUp, now),
            Transition::Deleted => history.end(Entry::Deleted, now),
        }
        Some(())
    }

    fn settled(&mut self, uid: &Name, outcome: Outcome, took: Duration, now: Time) -> Option<()> {
        let history = self.histories.get_mut(uid)?;
        if outcome == Outcome::Expired {
            let early = if history.exempt { "exempt" } else { "busy" };
            let reason = if took >= self.settings.slot_timeout { "timeout" } else { early };
            self.milestones.push(Milestone::Expired { reason });
        }
        history.settled(outcome, now, &mut self.milestones);
        Some(())
    }
}

impl PodHistory {
    fn held(&mut self, call: Kind, now: Time) {
        if matches!(self.phase(), Phase::Ready | Phase::Quiet) || !self.is_recent(now) {
            (self.began, self.launched, self.would_hold) = (now, None, None);
        }
        if !self.admitted && self.waited_for_slot {
            (self.waited, self.waited_for_slot) = (Waited::default(), false);
        }
        (self.heard, self.active, self.found) = (now, true, false);
        self.wait.get_or_insert(Wait::new(call, now));
    }

    fn released(&mut self, answer: &Answer, reason: Release, now: Time, milestones: &mut Vec<Milestone>) {
        let passed = self.wait.is_some_and(|wait| !wait.is_noticeable(now));
        self.end_wait(answer.limit, now);
        (self.heard, self.exempt) = (now, self.exempt || reason == Release::Exempt);
        let unpaced_by = matches!(reason, Release::Observed | Release::Paused);
        if let Some(limit) = answer.limit.filter(|_| unpaced_by && passed && self.would_hold.is_none()) {
            self.would_hold = Some(limit);
            self.note(now, Entry::WouldWait(limit));
            milestones.push(Milestone::WouldHold { pod: self.spec.clone(), limit });
        }
        if answer.kind == Kind::Sandbox {
            self.admitted = false;
            return self.note(now, Entry::Sandbox(reason));
        }
        if self.phase() != Phase::Starting {
            self.note(now, Entry::Slot(reason));
        }
        self.tell_of_release(reason, now);
        if !std::mem::replace(&mut self.admitted, true) {
            self.waited_for_slot = true;
            milestones.push(Milestone::Admitted { waited: self.waited.total() });
        }
    }

    fn refused(&mut self, answer: &Answer, reason: Refusal, now: Time) {
        self.heard = now;
        if reason == Refusal::Deleted {
            self.end(Entry::Deleted, now);
        } else if let Some(wait) = &mut self.wait {
            wait.count(answer.limit, now);
            wait.refusals += usize::from(reason != Refusal::Shutdown);
        }
    }

    fn settled(&mut self, outcome: Outcome, now: Time, milestones: &mut Vec<Milestone>) {
        (self.admitted, self.heard) = (false, now);
        if self.phase() == Phase::Deleted {
            return;
        }
        if let Some(wait) = self.wait {
            // Another of the pod's containers has to wait, so its waits are counted afresh.
            (self.waited, self.waited_for_slot) = (Waited::default(), false);
            return self.note(wait.since, Entry::Settled(outcome));
        }
        self.note(now, Entry::Settled(outcome));
        if matches!(outcome, Outcome::Ready | Outcome::Quiet) {
            milestones
                .extend(self.launched.take().map(|launched| Milestone::Up { took: now.saturating_sub(launched) }));
        }
    }
}
