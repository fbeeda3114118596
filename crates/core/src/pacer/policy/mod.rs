//! The order of the queue, and who goes when, with the reason why not sooner. It knows nothing of CRI or of calls'
//! deadlines. `docs/pacing.md` derives the rules. Times are in seconds from now, and CPU is in cores.
//!
//! | Module | Job |
//! |---|---|
//! | `queue` | Keeps the held calls in order |
//! | `plan` | Gives each its turn, under either policy |
//! | `auto`, `prospect`, `safety`, `fixed` | Say whether the node has room for one more pod |
//! | `future`, `projection` | Run the node forward in time |

mod auto;
mod fixed;
mod future;
mod plan;
mod projection;
mod prospect;
mod queue;
mod safety;
#[cfg(test)]
mod tests;

use std::{fmt::Debug, time::Duration};

use self::{auto::Auto, fixed::Fixed};
pub use self::{
    auto::capacity,
    plan::{DEPTH, Entry, Pace, Plan, Turn},
    projection::side_by_side,
    queue::{Class, Order, Place, Queue},
};
use super::{
    Limit, Settings, Tuning,
    load::{Applicant, Course, Demand, Load, Starter},
};

pub trait Policy: Debug + Send {
    fn room(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> Result<(), Limit>;

    /// How the pods of the applicant's workload are ordered against others. `load` is called only if it is needed.
    fn order<'a>(&self, applicant: &Applicant<'_>, load: &dyn Fn() -> &'a Load<'a>) -> Order;

    /// Whether the pods behind this one must leave it its turn.
    fn keeps_turn(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> bool;

    /// How a start is expected to take up its room, and whether its workload's earlier starts bear that out.
    fn course(&self, start: &Starter<'_>) -> (Course, bool);

    /// Whether a pod that was given room for `has` may start `next` without asking for room again.
    fn covers(&self, has: &Demand, next: &Demand, sandbox: bool) -> bool;

    /// Whether to let a pod in whose create can be held no longer, rather than refuse that call.
    fn admits_at_deadline(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> bool;

    /// Whether its room follows what the starts use of the CPUs and the disk, so that the rate need not.
    fn follows_load(&self) -> bool;

    /// Whether a sandbox may go out of turn, so that its pull overlaps the queue.
    fn pulls_ahead(&self) -> bool;

    /// The longest that a task waits, if it is treated apart from other pods.
    fn task_wait(&self) -> Option<Duration>;
}

pub fn choose(settings: &Settings, tuning: Tuning) -> Box<dyn Policy> {
    match settings.max_starting {
        Some(count) => Box::new(Fixed(count)),
        None => Box::new(Auto(tuning)),
    }
}
