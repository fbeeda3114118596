//! Whether one more pod may start, and the reason if not. It knows nothing of CRI or of calls' deadlines.
//! `docs/pacing.md` derives the rules. Times are in seconds from now, and CPU is in cores.

mod auto;
mod fixed;
mod node;
mod projection;
mod safety;
mod shares;

pub(super) use self::{
    auto::Auto,
    fixed::Fixed,
    node::{Activity, Applicant, Demand, Left, Line, Load, Policy, Standing, Starter},
    projection::{Projected, Projection},
    shares::{Claim, Supply},
};
