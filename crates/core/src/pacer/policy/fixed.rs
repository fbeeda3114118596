//! `max_starting = N`

use super::node::{Applicant, Demand, Load, Policy, Standing};
use crate::pacer::Obstacle;

/// Even with one slot, one pod is made ready to take it and one is on its way.
const AHEAD: usize = 2;

pub struct Fixed(pub usize);

impl Policy for Fixed {
    fn room(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> Result<(), Obstacle> {
        let count = |standing: Standing| load.starters.iter().filter(|it| it.standing == standing).count();
        let (slots, starting) = (self.0, count(Standing::Starting));
        let Some(line) = applicant.sandbox else {
            return if starting < slots { Ok(()) } else { Err(Obstacle::Slots) };
        };
        // One wave is prepared behind the one that is starting. A pod that completes waits at its sandbox, since its
        // create could not be handed back, and nobody is prepared ahead of it.
        let ahead = count(Standing::Coming) + line.prepared;
        let room =
            if line.completes { starting + ahead < slots } else { ahead < AHEAD || starting + ahead < 2 * slots };
        // Pods that are stuck count here and nowhere else, or a cold image would let its whole workload through.
        let own = load.starters.iter().filter(|it| it.workload == applicant.workload);
        let own = own.filter(|it| matches!(it.standing, Standing::Stuck | Standing::Coming)).count() + line.own;
        if room && own < 2 * slots.max(AHEAD) { Ok(()) } else { Err(Obstacle::Slots) }
    }

    fn covers(&self, _has: &Demand, _next: &Demand, sandbox: bool) -> bool {
        !sandbox
    }

    fn stretches(&self, _applicant: &Applicant<'_>, _load: &Load<'_>) -> bool {
        false
    }
}
