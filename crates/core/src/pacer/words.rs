//! Reasons, limits and stages, each with the one word that operators know it by.

/// Declares an enum with the word that stands for each variant in metrics, logs and JSON.
macro_rules! worded {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$note])* $variant,)+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }
    };
}

worded! {
    /// Why a call was forwarded.
    Release {
        /// The limits allowed it.
        Turn = "turn",
        Exempt = "exempt",
        /// It could be held no longer, and a refusal would have harmed its pod.
        Deadline = "deadline",
        /// `max_wait` or the pod's `activeDeadlineSeconds` brought it forward, or it is a task's.
        Overdue = "overdue",
        /// `mode = "observe"`.
        Observed = "observed",
        /// `cripace pause`.
        Paused = "paused",
        /// The pacer has no room to follow it, and it must not be refused.
        Full = "full",
    }
}

worded! {
    /// Why a call was handed back to the kubelet.
    Refusal {
        Deadline = "deadline",
        Deleted = "deleted",
        /// An earlier container of the pod was refused in the same sync.
        Order = "order",
        /// The daemon is stopping.
        Shutdown = "shutdown",
        /// The kubelet may be trying to kill its pod.
        Eviction = "eviction",
        /// The pacer has no room to hold it.
        Full = "full",
    }
}

worded! {
    /// Why a pod gave up its slot.
    Outcome {
        /// The API server shows its containers as ready.
        Ready = "ready",
        /// Its CPU use settled.
        Quiet = "quiet",
        /// Its containers ended, or could not start.
        Ended = "ended",
        Expired = "expired",
    }
}

worded! {
    /// What keeps a call held.
    Limit {
        Slots = "slots",
        Tokens = "tokens",
        InFlight = "in_flight",
        /// The runtime is away.
        Runtime = "runtime",
        /// The rule for its namespace.
        Namespace = "namespace",
    }
}

worded! {
    /// What keeps a call held, in more detail than a `Limit`.
    Obstacle {
        /// The starting pods take up the slots, or the CPU.
        Full = "full",
        /// A probe might kill the pod, or one that is starting.
        Probes = "probes",
        Disk = "disk",
        Tokens = "tokens",
        InFlight = "in_flight",
        Runtime = "runtime",
        Namespace = "namespace",
    }
}

worded! {
    /// A source of pressure.
    Signal {
        Cpu = "cpu",
        Disk = "disk",
        Memory = "memory",
        Runtime = "runtime",
    }
}

worded! {
    /// Where a pod is on its way up.
    Stage {
        /// Before its sandbox.
        Queued = "queued",
        /// Sandbox, network and pull. It has no slot.
        Preparing = "preparing",
        /// At a create or a start, without a slot.
        Waiting = "waiting",
        /// It holds a slot.
        Starting = "starting",
        Settled = "settled",
    }
}

impl Obstacle {
    pub fn limit(self) -> Limit {
        match self {
            Self::Full | Self::Probes | Self::Disk => Limit::Slots,
            Self::Tokens => Limit::Tokens,
            Self::InFlight => Limit::InFlight,
            Self::Runtime => Limit::Runtime,
            Self::Namespace => Limit::Namespace,
        }
    }
}

impl Limit {
    /// Completes "the pod waits for ...".
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Slots => "other pods to finish starting",
            Self::Tokens => "the rate of starts to allow it",
            Self::InFlight => "the runtime to finish other pods' calls",
            Self::Runtime => "the container runtime to come back",
            Self::Namespace => "the limits of its namespace to allow it",
        }
    }
}

worded! {
    /// Why a loan ended.
    Repayment {
        Up = "up",
        /// Its container did.
        Ended = "ended",
        Timeout = "timeout",
        /// cripace is paused, observes or stops, or the pod may no longer borrow.
        Lifted = "lifted",
        /// Somebody else has given the pod a new quota.
        Resized = "resized",
        /// A quota could not be written.
        Failed = "failed",
    }
}
