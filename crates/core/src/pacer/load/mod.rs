//! How the node and its queue are described to a policy. `pods` writes the description and `policy` reads it, so
//! neither needs the other. Times are in seconds from now, and CPU is in cores.

mod demand;
mod shares;

use std::cmp::Reverse;

pub use self::{
    demand::{Activity, Course, Demand},
    shares::{Claim, Supply},
};
use super::{Name, Time};

/// The node, as it is now or as a plan expects it to be.
#[derive(Clone, Debug)]
pub struct Load<'a> {
    /// How far in the future that is.
    pub clock: f64,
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

/// A pod's start, which is under way or waits for its turn.
#[derive(Clone, Copy, Debug)]
pub struct Starter<'a> {
    pub uid: &'a Name,
    pub workload: &'a Name,
    pub priority: i32,
    /// The CPU that it requests, by which the kernel shares the cores.
    pub request: f64,
    pub demand: Demand,
    pub standing: Standing,
    /// How long its workload's pods have kept their slots, if any has had one.
    pub usual_slot: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// It is pulling an image, or has been silent since its sandbox.
    Stuck,
    /// It is about to ask for its first container.
    Coming,
    /// It holds a slot, or asks for one.
    Starting,
    /// It has given its slot up, and is still measured.
    Settled,
    /// Its slot has expired.
    Expired,
}

/// A pod that asks for room.
#[derive(Clone, Copy, Debug)]
pub struct Applicant<'a> {
    pub start: Starter<'a>,
    pub waited: f64,
    /// No other pod of its workload is under way.
    pub first: bool,
    /// It is a StatefulSet's.
    pub stateful: bool,
    /// It runs to completion.
    pub task: bool,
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

/// A pod's place among its peers, which it keeps across the kubelet's retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub priority: Reverse<i32>,
    /// Which of its workload's pods this is, from 0.
    pub round: usize,
    /// Its place among its namespace's pods in that round. Ordering by this makes namespaces take turns.
    pub namespace_turn: usize,
    /// Its number among all the pods that have come, and when it came.
    pub arrival: u64,
    pub arrived: Time,
}

impl Load<'_> {
    pub fn supply(&self) -> Supply<'_> {
        Supply::new(self.free, self.neighbours)
    }
}
