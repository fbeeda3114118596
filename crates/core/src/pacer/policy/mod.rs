//! The order of the queue, and whether one more pod may start, with the reason if not. It knows nothing of CRI or of calls' deadlines.
//! `docs/pacing.md` derives the rules. Times are in seconds from now, and CPU is in cores.

mod auto;
mod fixed;
mod node;
mod projection;
mod queue;
mod safety;
mod shares;

use self::fixed::Fixed;
pub use self::{
    auto::Auto,
    node::{Activity, Ahead, Applicant, Demand, Load, Policy, Standing, Starter, TimeLeft},
    projection::{Projected, Projection},
    queue::{Class, Place, Queue},
    shares::{Claim, Supply},
};
use super::{Settings, Tuning};

/// Asks the policy that `settings` choose.
pub fn ask<T>(settings: &Settings, tuning: &Tuning, question: impl FnOnce(&dyn Policy) -> T) -> T {
    match settings.max_starting {
        Some(count) => question(&Fixed(count)),
        None => question(&Auto(tuning)),
    }
}
