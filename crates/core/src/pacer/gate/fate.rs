//! What becomes of a held call whose turn has not come.

use std::time::Duration;

use super::{Gate, calls::Held};
use crate::pacer::{Refusal, Release, Time};

/// The longest hold of a call that keeps the kubelet from urgent work. Most calls get their turn in that time.
const BRIEF: Duration = Duration::from_secs(2);

/// What the gate needs to know of a call's pod.
#[derive(Clone, Copy)]
pub struct Terms {
    pub exempt: bool,
    pub deleted: bool,
    /// It is in its Services with a dead container.
    pub wrongly_ready: bool,
    /// Handing the call back does the pod no harm.
    pub may_refuse: bool,
    /// When it goes whatever the load.
    pub overdue: Time,
}

#[derive(Debug, PartialEq)]
pub enum Fate {
    Release(Release),
    Refuse(Refusal),
    /// It can be held no longer, and is refused unless room can be made for it.
    Expire(Refusal),
    Wait(Time),
}

impl Gate {
    pub fn fate(&self, held: &Held, terms: Terms, now: Time) -> Fate {
        let (limit, refusal) = self.limit(held, terms, now);
        let release = |at: Time, reason: Release| if at <= now { Fate::Release(reason) } else { Fate::Wait(at) };
        let once_runtime_is_up = |at: Time| if self.mode.runtime_away { limit } else { at.min(limit) };
        if let Some(reason) = self.mode.lifted() {
            release(held.let_out.filter(|_| !terms.deleted).unwrap_or(now).min(limit), reason)
        } else if terms.exempt {
            release(once_runtime_is_up(now), Release::Exempt)
        } else if terms.deleted {
            Fate::Refuse(Refusal::Deleted)
        } else if held.out_of_order {
            Fate::Refuse(Refusal::Order)
        } else if limit > now {
            release(once_runtime_is_up(terms.overdue), Release::Overdue)
        } else if !terms.may_refuse {
            Fate::Release(Release::Deadline)
        } else if refusal == Refusal::Shutdown {
            Fate::Refuse(refusal)
        } else {
            Fate::Expire(refusal)
        }
    }

    /// When a call can be held no longer, and why.
    fn limit(&self, held: &Held, terms: Terms, now: Time) -> (Time, Refusal) {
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

    const LASTING: Terms =
        Terms { exempt: false, deleted: false, wrongly_ready: false, may_refuse: true, overdue: Time::MAX };

    fn fate_after(seconds: u64, terms: Terms, change: impl Fn(&mut Gate)) -> Fate {
        let mut gate = Gate::new(&Settings::default(), 4.0);
        change(&mut gate);
        let deadline = Time::from_secs(90);
        let held = Held {
            uid: "web".into(),
            step: Step::Sandbox,
            since: Time::ZERO,
            deadline,
            unwatched_hold: deadline,
            let_out: None,
            out_of_order: false,
        };
        gate.fate(&held, terms, Time::from_secs(seconds))
    }

    #[test]
    fn a_call_waits_until_its_deadline_and_is_then_refused_only_if_that_is_harmless() {
        assert_eq!(fate_after(89, LASTING, |_| ()), Fate::Wait(Time::from_secs(90)));
        assert_eq!(fate_after(90, LASTING, |_| ()), Fate::Expire(Refusal::Deadline));
        assert_eq!(fate_after(90, Terms { may_refuse: false, ..LASTING }, |_| ()), Fate::Release(Release::Deadline));
    }

    #[test]
    fn an_exempt_call_waits_only_for_the_runtime() {
        let exempt = Terms { exempt: true, ..LASTING };
        assert_eq!(fate_after(0, exempt, |_| ()), Fate::Release(Release::Exempt));
        assert_eq!(fate_after(0, exempt, |gate| gate.mode.runtime_away = true), Fate::Wait(Time::from_secs(90)));
    }
}
