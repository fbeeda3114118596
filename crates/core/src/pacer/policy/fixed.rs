//! `max_starting = N`

use std::time::Duration;

use super::{Order, Policy};
use crate::pacer::{
    Limit,
    load::{Applicant, Course, Demand, Load, Standing, Starter},
};

/// How many pods may have their sandboxes ahead of a slot, even under a limit of one: one that is waiting for the slot,
/// and one on its way.
const AHEAD: usize = 2;

/// The least seconds for which a pod keeps a slot: the runtime's calls, and the kubelet's noticing that it is up.
const SHORTEST: f64 = 1.0;

#[derive(Debug)]
pub struct Fixed(pub usize);

impl Policy for Fixed {
    fn room(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> Result<(), Limit> {
        let count = |standing: Standing| load.starters.iter().filter(|it| it.standing == standing).count();
        let (slots, starting) = (self.0, count(Standing::Starting));
        let Some(line) = applicant.sandbox else {
            return if starting < slots { Ok(()) } else { Err(Limit::Slots) };
        };
        // One wave of pods gets its sandboxes while the wave before it is starting. A task must wait before its sandbox
        // instead, since its create cannot be refused, and no pod gets a sandbox ahead of it.
        let ahead = count(Standing::Coming) + line.prepared;
        let room = if line.is_task { starting + ahead < slots } else { ahead < AHEAD || starting + ahead < 2 * slots };
        // Pods that are stuck count here and nowhere else, or a cold image would let its whole workload through.
        let own = load.starters.iter().filter(|it| it.workload == applicant.start.workload);
        let own = own.filter(|it| matches!(it.standing, Standing::Stuck | Standing::Coming)).count() + line.own;
        if room && own < 2 * slots.max(AHEAD) { Ok(()) } else { Err(Limit::Slots) }
    }

    /// Every pod takes one slot, so its length does not count.
    fn order<'a>(&self, _applicant: &Applicant<'_>, _load: &dyn Fn() -> &'a Load<'a>) -> Order {
        Order::default()
    }

    /// No pod fits where the one ahead of it does not, except for a sandbox, which takes no slot.
    fn keeps_turn(&self, _applicant: &Applicant<'_>, _load: &Load<'_>) -> bool {
        false
    }

    /// A start that has outlasted its like is, at a guess, half way through.
    fn course(&self, start: &Starter<'_>) -> (Course, bool) {
        let (Some(usual), age) = (start.usual_slot, start.demand.age) else { return (start.demand.likely, false) };
        let left = if usual > age { usual - age } else { age }.max(SHORTEST);
        (Course { left, ..Course::default() }, age <= 2.0 * usual + SHORTEST)
    }

    fn covers(&self, _has: &Demand, _next: &Demand, sandbox: bool) -> bool {
        !sandbox
    }

    fn admits_at_deadline(&self, _applicant: &Applicant<'_>, _load: &Load<'_>) -> bool {
        false
    }

    fn follows_load(&self) -> bool {
        false
    }

    fn pulls_ahead(&self) -> bool {
        false
    }

    fn task_wait(&self) -> Option<Duration> {
        None
    }
}
