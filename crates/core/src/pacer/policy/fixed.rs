//! `max_starting = N`

use super::node::{Applicant, Demand, Load, Policy, Standing};
use crate::pacer::Limit;

/// How many pods may have their sandboxes ahead of a slot, even under a limit of one: one that is waiting for the slot,
/// and one on its way.
const AHEAD: usize = 2;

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
        let own = load.starters.iter().filter(|it| it.workload == applicant.workload);
        let own = own.filter(|it| matches!(it.standing, Standing::Stuck | Standing::Coming)).count() + line.own;
        if room && own < 2 * slots.max(AHEAD) { Ok(()) } else { Err(Limit::Slots) }
    }

    fn covers(&self, _has: &Demand, _next: &Demand, sandbox: bool) -> bool {
        !sandbox
    }

    fn admits_at_deadline(&self, _applicant: &Applicant<'_>, _load: &Load<'_>) -> bool {
        false
    }
}
