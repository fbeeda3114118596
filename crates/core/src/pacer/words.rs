//! Reasons, obstacles and stages. A variant's name in snake case is the word for it in metrics, logs and JSON.

use strum::{EnumString, IntoStaticStr, VariantArray};

/// Why a call was forwarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Release {
    /// The limits allowed it.
    Turn,
    Exempt,
    /// It could be held no longer, and a refusal would have harmed its pod.
    Deadline,
    /// The pod has waited as long as `max_wait`, its `activeDeadlineSeconds` or the limit for tasks allows.
    Overdue,
    /// The mode is observe.
    Observed,
    /// Any of the off switches.
    Paused,
    /// The pacer has no room to follow it, and it must not be refused.
    Full,
}

/// Why a call was handed back to the kubelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Refusal {
    Deadline,
    Deleted,
    /// An earlier container of the pod was refused in the same sync.
    Order,
    /// Its pod has a dead container and is still Ready, which only the end of the kubelet's sync can change.
    Endpoints,
    /// The daemon is stopping, and passes the call on to its successor.
    Shutdown,
    /// The kubelet may be trying to kill its pod.
    Eviction,
    /// The pacer has no room to hold it.
    Full,
}

/// Why a pod gave up its slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Outcome {
    /// The API server shows its containers as ready.
    Ready,
    /// Its CPU use settled.
    Quiet,
    /// Its containers ended, or could not start.
    Ended,
    Expired,
}

/// What keeps a call held. Metrics, logs and JSON call it the `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray, EnumString)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Limit {
    /// The starting pods take up the slots, or the CPU.
    Slots,
    /// A probe might kill the pod, or one that is starting.
    Probes,
    Disk,
    Tokens,
    InFlight,
    /// The runtime is away.
    Runtime,
    /// The rule for its namespace.
    Namespace,
}

/// A source of pressure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Signal {
    Cpu,
    Disk,
    Memory,
    Runtime,
}

/// Where a pod is on its way up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Stage {
    /// Before its sandbox.
    Queued,
    /// Sandbox, network and pull. It has no slot.
    Preparing,
    /// At a create or a start, without a slot.
    Waiting,
    /// It holds a slot.
    Starting,
    Settled,
}

impl Limit {
    /// Completes "the pod waits for ...".
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Slots => "other pods to finish starting",
            Self::Probes => "other pods to finish starting, so that no probe kills one",
            Self::Disk => "other pods to finish with the disk",
            Self::Tokens => "the rate of starts to allow it",
            Self::InFlight => "the runtime to finish other pods' calls",
            Self::Runtime => "the container runtime to come back",
            Self::Namespace => "the limits of its namespace to allow it",
        }
    }
}

/// Why a loan ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Repayment {
    Up,
    /// Its container has ended.
    Ended,
    Timeout,
    /// cripace observes or stops, or the pod may no longer borrow.
    Lifted,
    /// Somebody else has given the pod a new quota.
    Resized,
    /// A quota could not be written.
    Failed,
}
