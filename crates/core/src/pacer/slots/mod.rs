//! Whether one more pod may start, and the reason if not. Times are in seconds, CPU in cores, work in core-seconds.

mod auto;
mod contest;
mod fixed;
mod protect;
mod shares;

pub(super) use self::{
    auto::Auto,
    fixed::Fixed,
    shares::{Claim, Supply},
};
use super::{Name, Obstacle};

pub(super) trait Slots {
    fn room(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> Result<(), Obstacle>;

    /// Whether a pod that was let in, and asks `now` of the node, may start `next` without asking for room again.
    fn covers(&self, now: &Demand, next: &Demand, sandbox: bool) -> bool;

    /// Whether to let a pod in whose create can be held no longer, rather than refuse that call.
    fn stretches(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> bool;
}

/// What one start asks of the node, or will.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Demand {
    /// The CPU that it would use if it had it, once its pause is over.
    pub want: f64,
    /// All its work, if that is known, and the part that it has done.
    pub work: Option<f64>,
    pub done: f64,
    /// Since its container started, and the part of that time in which it was busy.
    pub age: f64,
    pub busy: f64,
    /// Until it gets to work.
    pub pause: f64,
    /// The age at which a probe can kill it.
    pub budget: Option<f64>,
    /// Its probes cannot be seen.
    pub blind: bool,
    pub on_disk: bool,
}

/// A pod that was let in, and is not done.
#[derive(Clone, Debug)]
pub(super) struct Entrant<'a> {
    pub uid: &'a Name,
    pub workload: &'a Name,
    pub request: f64,
    pub demand: Demand,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standing {
    /// It is pulling an image or just has, or it has been silent since its sandbox.
    Stuck {
        pulling: bool,
    },
    /// It is about to ask for its first container.
    Coming,
    Starting,
    /// It has no slot, and is still at work.
    Warming,
    /// Its slot has expired.
    Expired,
}

impl Standing {
    pub fn is_stuck(self) -> bool {
        matches!(self, Self::Stuck { .. })
    }
}

/// The node, as it is now.
#[derive(Debug)]
pub(super) struct Load<'a> {
    pub cores: f64,
    /// The CPU that neither other pods nor the system use.
    pub free: f64,
    /// The other pods, with their use taken for their want.
    pub neighbours: &'a [Claim],
    pub disk_stalled: bool,
    pub entrants: Vec<Entrant<'a>>,
    /// Pods in the queue, and those of them that are the first of their workloads.
    pub queued: usize,
    pub firsts: usize,
}

/// A pod that asks for room.
#[derive(Clone, Debug)]
pub(super) struct Applicant<'a> {
    pub uid: &'a Name,
    pub workload: &'a Name,
    pub request: f64,
    pub demand: Demand,
    pub waited: f64,
    /// No other pod of its workload is under way.
    pub first: bool,
    /// It is a StatefulSet's.
    pub stateful: bool,
    /// `Some` if it asks for its sandbox.
    pub sandbox: Option<Line>,
}

/// The queue up to and including a pod that asks for its sandbox.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Line {
    /// Pods that have their sandboxes and wait for a slot, and those of them that are of its workload.
    pub prepared: usize,
    pub own: usize,
    /// One that waits for its sandbox runs to completion.
    pub completes: bool,
}
