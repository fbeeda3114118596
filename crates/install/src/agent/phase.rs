//! What an agent says of its node, in its pod's label, its metrics and the node's events.

use crate::install::State;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Starting,
    /// Not switched, as the mode asks.
    Observing,
    Waiting,
    Installing,
    Removing,
    Paused,
    Unsupported,
    RolledBack,
    Halted,
    /// Active or observing, but on the last good settings.
    Rejected,
    /// Absent, but the kubelet is still on systemd's forwarder.
    Forwarded,
    Node(State),
}

impl Phase {
    /// One for each word.
    pub const ALL: [Self; 15] = [
        Self::Starting,
        Self::Observing,
        Self::Waiting,
        Self::Installing,
        Self::Removing,
        Self::Paused,
        Self::Unsupported,
        Self::RolledBack,
        Self::Halted,
        Self::Rejected,
        Self::Node(State::Absent),
        Self::Node(State::Active),
        Self::Node(State::Bypassed),
        Self::Node(State::Fallback),
        Self::Node(State::Down),
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Observing => "observing",
            Self::Waiting => "waiting",
            Self::Installing => "installing",
            Self::Removing => "removing",
            Self::Paused => "paused",
            Self::Unsupported => "unsupported",
            Self::RolledBack => "rolled-back",
            Self::Halted => "halted",
            Self::Rejected => "rejected",
            Self::Forwarded => State::Absent.word(),
            Self::Node(state) => state.word(),
        }
    }

    /// The node is as the settings ask.
    pub fn is_well(self) -> bool {
        matches!(self, Self::Observing | Self::Paused | Self::Node(State::Active | State::Absent))
    }

    /// A rolling update may go on past the node, which would show nothing about a new version by waiting.
    pub fn is_ready(self) -> bool {
        self.is_well() || matches!(self, Self::Waiting | Self::Unsupported | Self::Forwarded)
    }

    /// A node that has no service is observed in this phase.
    pub fn is_observed(self) -> bool {
        matches!(self, Self::Observing | Self::Waiting | Self::Paused | Self::Unsupported | Self::Halted)
    }

    /// It will change without anybody's help.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::Starting | Self::Waiting | Self::Installing | Self::Removing)
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Report {
    pub phase: Phase,
    pub detail: String,
    /// Why the ConfigMap is not in force.
    pub rejected: Option<String>,
    /// What is amiss in one that is.
    pub warning: Option<String>,
    pub pool: String,
    /// The observer has ended by itself since the last round.
    pub observer_failed: bool,
    /// Why the start-up taint cannot be taken off.
    pub stuck_taint: Option<String>,
}

impl Report {
    /// The phase, unless that would make rejected settings look well.
    pub fn state(&self) -> Phase {
        let looks_well = matches!(self.phase, Phase::Observing | Phase::Node(State::Active));
        if self.rejected.is_some() && looks_well { Phase::Rejected } else { self.phase }
    }
}
