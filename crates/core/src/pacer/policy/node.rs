//! What a policy is told of the node and of a pod that asks for room, and what it must answer.

use super::shares::{Claim, Supply};
use crate::pacer::{Limit, Name};

pub trait Policy {
    fn room(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> Result<(), Limit>;

    /// Whether a pod that was given room for `has` may start `next` without asking for room again.
    fn covers(&self, has: &Demand, next: &Demand, sandbox: bool) -> bool;

    /// Whether to let a pod in whose create can be held no longer, rather than refuse that call.
    fn admits_at_deadline(&self, applicant: &Applicant<'_>, load: &Load<'_>) -> bool;
}

/// What one start asks of the node, or will.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// The CPU that it uses while it works, if nothing holds it back.
    pub want: f64,
    /// Until it is expected to get to work.
    pub pause: f64,
    pub left: TimeLeft,
    /// Its work has been learned or given.
    pub known: bool,
    /// Its work is a guess from what its probe allows.
    pub by_probe: bool,
    /// Until a probe can kill it.
    pub deadline: Option<f64>,
    /// Since its container started.
    pub age: f64,
    pub activity: Activity,
    pub on_disk: bool,
}

/// How long the rest of a start's work would take if it got all the CPU that it wants.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeLeft {
    pub least: f64,
    pub likely: f64,
    pub most: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activity {
    #[default]
    Working,
    /// It has not done its work yet, and has been quiet for `overdue` seconds longer than was expected.
    Asleep { overdue: f64 },
    /// It burns CPU and takes no new memory, so it may only be polling for another pod.
    Spinning,
    /// It is up, and no probe waits on the work that it still does.
    Warming,
}

/// A pod that was let in, and is not done.
#[derive(Clone, Debug)]
pub struct Starter<'a> {
    pub uid: &'a Name,
    pub workload: &'a Name,
    /// The CPU that it requests, by which the kernel shares the cores.
    pub request: f64,
    pub demand: Demand,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// It is pulling an image, or has been silent since its sandbox.
    Stuck,
    /// It is about to ask for its first container.
    Coming,
    /// It holds a slot.
    Starting,
    /// It has given its slot up, and is still measured.
    Settled,
    /// Its slot has expired.
    Expired,
}

/// The node, as it is now.
#[derive(Debug)]
pub struct Load<'a> {
    pub cores: f64,
    /// The CPU that neither other pods nor the system use.
    pub free: f64,
    /// The pods that are not starting. Each is taken to want what it uses.
    pub neighbours: &'a [Claim],
    pub disk_stalled: bool,
    pub starters: Vec<Starter<'a>>,
    /// How many pods are in the queue, and how many of them are the first of their workloads.
    pub queued: usize,
    pub firsts: usize,
}

/// A pod that asks for room.
#[derive(Clone, Debug)]
pub struct Applicant<'a> {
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
    pub sandbox: Option<Ahead>,
}

/// What is ahead of a pod that asks for its sandbox.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ahead {
    /// How many pods have their sandboxes and wait for a slot, and how many of those belong to this pod's workload.
    pub prepared: usize,
    pub own: usize,
    /// How many pods of its workload and with its images are stuck, and whether one of them is pulling.
    pub stuck: usize,
    pub pulling: bool,
    /// A pod that waits for its sandbox, this one or one ahead of it, runs to completion.
    pub is_task: bool,
}

impl Load<'_> {
    pub fn supply(&self) -> Supply<'_> {
        Supply::new(self.free, self.neighbours)
    }
}
