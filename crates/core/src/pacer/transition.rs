//! What the pacer says has become of a pod. With its answers to calls, this is all that the record is made from.

use std::{sync::Arc, time::Duration};

use super::{ContainerSpec, Cost, Kind, Name, Outcome, PodOwner, PodSpec};

#[derive(Clone, Debug, PartialEq)]
pub enum Transition {
    /// One of the pod's calls has arrived. The pod waits from now until one of its calls is released.
    Held {
        pod: Arc<PodSpec>,
        workload: Name,
        call: Kind,
    },
    /// It was starting before the pacer was there.
    Found {
        pod: Arc<PodSpec>,
        workload: Name,
    },
    /// A pod that was found starting has given up its slot.
    LeftSlot(Outcome),
    Pulling,
    /// The runtime started this container.
    Started(Name),
    /// The runtime failed a call.
    Failed(Kind),
    Ran(Box<Run>),
    /// The API server shows all of its containers as ready, and did not before.
    Ready,
    /// The kubelet has stopped asking for it.
    GivenUp,
    Deleted,
}

/// One container's start, which ended in its being up or in a probe's killing it.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub pod: Arc<PodSpec>,
    pub workload: Name,
    pub owner: Option<Arc<PodOwner>>,
    pub container: ContainerSpec,
    pub killed: bool,
    pub took: Duration,
    /// How long ago it ended.
    pub ago: Duration,
    pub cost: Cost,
    /// The seconds for which it had been quiet by then.
    pub lag: f64,
    /// How soon a probe could have killed it.
    pub budget: Option<Duration>,
    pub probed: bool,
    pub init: bool,
    pub task: bool,
    pub priority: i32,
    /// The node was contended for a quarter of the time at most.
    pub solo: bool,
    /// The time that it ran at its CPU limit, if that was enough to matter.
    pub throttled: Option<Duration>,
}
