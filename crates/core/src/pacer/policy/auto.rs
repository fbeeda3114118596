//! `max_starting = "auto"`: a pod goes if that gets pods up sooner, and if no probe could kill a start because of it.

use std::time::Duration;

use super::{
    Order, Policy,
    prospect::{Prospect, Siblings},
};
use crate::pacer::{
    Limit, Tuning,
    load::{Activity, Applicant, Course, Demand, Load, Starter},
};

#[derive(Debug)]
pub struct Auto(pub Tuning);

/// What starts may want together before the node is full. The pod that crosses this still goes.
pub fn capacity(cores: f64, free: f64, tuning: &Tuning) -> f64 {
    free.max(tuning.floor * cores)
}

impl Policy for Auto {
    fn room(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> Result<(), Limit> {
        // More sandboxes would only wait for the same image, and then ask for their containers all at once.
        if applicant.sandbox.is_some_and(|line| line.pulling) {
            return Err(Limit::Slots);
        }
        let prospect = Prospect::new(&self.0, applicant, load);
        let is_a_try = prospect.is_worth_a_try();
        if !is_a_try && prospect.disk_is_full() {
            Err(Limit::Disk)
        } else if !is_a_try && !prospect.is_worthwhile() {
            Err(Limit::Slots)
        } else if !prospect.is_needed() && !prospect.is_safe(is_a_try) {
            Err(Limit::Probes)
        } else {
            Ok(())
        }
    }

    fn order<'a>(&self, applicant: &Applicant<'_>, load: &dyn Fn() -> &'a Load<'a>) -> Order {
        let Tuning { short_first, aging, first_pods, .. } = self.0;
        if applicant.stateful && Siblings::of(applicant, load(), &self.0) == Siblings::AwaitIt {
            return Order { firsts: usize::MAX, length: 0.0, aging };
        }
        let firsts = if applicant.task { 0 } else { first_pods };
        Order { firsts, length: short_first * applicant.start.demand.likely.left, aging }
    }

    /// Nothing says when a pod will have room whose siblings are stuck, or wait for a pod that may be behind it.
    fn keeps_turn(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> bool {
        applicant.sandbox.is_none_or(|line| line.stuck == 0)
            && Siblings::of(applicant, load, &self.0) != Siblings::AwaitAnother
    }

    fn course(&self, start: &Starter<'_>) -> (Course, bool) {
        let (demand, Tuning { fade, patience, overhead, .. }) = (&start.demand, self.0);
        let has_grounds = match demand.activity {
            Activity::Warming => true,
            Activity::Asleep { overdue } => demand.known && overdue < patience,
            Activity::Working | Activity::Spinning => demand.known,
        };
        let want = demand.likely.want * demand.likelihood(demand.patience, fade);
        (Course { want, left: demand.likely.left + overhead, ..demand.likely }, has_grounds)
    }

    /// A create names the container and its image, so it may show that the pod needs far more than was thought.
    fn covers(&self, has: &Demand, next: &Demand, _sandbox: bool) -> bool {
        let likelihood = |it: &Demand| it.likelihood(0.0, self.0.fade);
        likelihood(has) >= 0.75 * likelihood(next)
            && has.likely.want >= next.likely.want / 2.0
            && has.worst.work() + self.0.begun >= next.worst.work() / 2.0
    }

    fn admits_at_deadline(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> bool {
        let prospect = Prospect::new(&self.0, applicant, load);
        prospect.wanted() < self.0.stretch * load.cores && prospect.is_safe(false)
    }

    fn follows_load(&self) -> bool {
        true
    }

    fn pulls_ahead(&self) -> bool {
        true
    }

    fn task_wait(&self) -> Option<Duration> {
        Some(Duration::from_secs_f64(self.0.task_wait))
    }
}
