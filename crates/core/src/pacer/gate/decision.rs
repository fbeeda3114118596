//! What becomes of a held call whose turn has not come.

use std::time::Duration;

use super::{Gate, calls::Held};
use crate::pacer::{Refusal, Release, Time};

/// The longest hold of a call that keeps the kubelet from urgent work. Most calls get their turn in that time.
const BRIEF: Duration = Duration::from_secs(2);

/// What the gate needs to know of a call's pod.
#[derive(Clone, Copy)]
pub struct PodTerms {
    pub exempt: bool,
    pub deleted: bool,
    /// The pod has a dead container, and is still in its Services.
    pub wrongly_ready: bool,
    /// Handing the call back does the pod no harm.
    pub may_refuse: bool,
    /// When the pod is released, whatever the load.
    pub overdue: Time,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Release(Release),
    Refuse(Refusal),
    /// It can be held no longer, and is refused unless room can be made for it.
    Expire(Refusal),
    Wait(Time),
}

impl Gate {
    pub fn decide(&self, held: &Held, terms: PodTerms, now: Time) -> Decision {
        let (limit, refusal) = self.limit(held, terms, now);
        let release =
            |at: Time, reason: Release| if at <= now { Decision::Release(reason) } else { Decision::Wait(at) };
        let once_runtime_is_up = |at: Time| if self.mode.runtime_away { limit } else { at.min(limit) };
        if let Some(reason) = self.mode.unpaced_by() {
            release(held.release_at.filter(|_| !terms.deleted).unwrap_or(now).min(limit), reason)
        } else if terms.exempt {
            release(once_runtime_is_up(now), Release::Exempt)
        } else if terms.deleted {
            Decision::Refuse(Refusal::Deleted)
        } else if held.out_of_order {
            Decision::Refuse(Refusal::Order)
        } else if limit > now {
            release(once_runtime_is_up(terms.overdue), Release::Overdue)
        } else if !terms.may_refuse {
            Decision::Release(Release::Deadline)
        } else if refusal == Refusal::Shutdown {
            Decision::Refuse(refusal)
        } else {
            Decision::Expire(refusal)
        }
    }

    /// When a call can be held no longer, and why.
    fn limit(&self, held: &Held, terms: PodTerms, now: Time) -> (Time, Refusal) {
        let unwatched = self.mode.watch_lost.map(|lost| lost.max(held.since).saturating_add(held.unwatched_hold));
        let deadline = held.deadline.min(unwatched.unwrap_or(Time::MAX));
        let brief = deadline.min(held.since.saturating_add(BRIEF));
        if self.mode.draining {
            (now, Refusal::Shutdown)
        } else if self.mode.evicting {
            (brief, Refusal::Eviction)
        } else if terms.wrongly_ready {
            (brief, Refusal::Endpoints)
        } else {
            (deadline, Refusal::Deadline)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pacer::{Settings, Step};

    const LASTING: PodTerms =
        PodTerms { exempt: false, deleted: false, wrongly_ready: false, may_refuse: true, overdue: Time::MAX };

    fn decision_after(seconds: u64, terms: PodTerms, change: impl Fn(&mut Gate)) -> Decision {
        let mut gate = Gate::new(&Settings::default(), 4.0);
        change(&mut gate);
        let deadline = Time::from_secs(90);
        let held = Held {
            uid: "web".into(),
            step: Step::Sandbox,
            since: Time::ZERO,
            deadline,
            unwatched_hold: deadline,
            release_at: None,
            out_of_order: false,
        };
        gate.decide(&held, terms, Time::from_secs(seconds))
    }

    #[test]
    fn a_call_waits_until_its_deadline_and_is_then_refused_only_if_that_is_harmless() {
        assert_eq!(decision_after(89, LASTING, |_| ()), Decision::Wait(Time::from_secs(90)));
        assert_eq!(decision_after(90, LASTING, |_| ()), Decision::Expire(Refusal::Deadline));
        assert_eq!(
            decision_after(90, PodTerms { may_refuse: false, ..LASTING }, |_| ()),
            Decision::Release(Release::Deadline)
        );
    }

    #[test]
    fn an_exempt_call_waits_only_for_the_runtime() {
        let exempt = PodTerms { exempt: true, ..LASTING };
        assert_eq!(decision_after(0, exempt, |_| ()), Decision::Release(Release::Exempt));
        assert_eq!(
            decision_after(0, exempt, |gate| gate.mode.runtime_away = true),
            Decision::Wait(Time::from_secs(90))
        );
    }
}
