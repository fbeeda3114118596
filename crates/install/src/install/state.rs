//! How a node stands.

use anyhow::Result;

use super::service;
use crate::node::{Node, SOCKET};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Absent,
    Prepared,
    Active,
    Bypassed,
    Fallback,
    Down,
}

impl State {
    pub fn of(node: &Node) -> Result<Self> {
        // The package's units may have been enabled by hand.
        if !service::has_binary(node) && !node.unit(service::SOCKET_UNIT)?.is_active() {
            return Ok(Self::Absent);
        }
        Ok(if node.unit(service::FALLBACK_UNIT)?.is_active() {
            Self::Fallback
        } else if service::is_asleep(node)? {
            Self::Prepared
        } else if node.runtime_name(SOCKET).is_err() {
            Self::Down
        } else if node.is_connected()? {
            Self::Active
        } else {
            Self::Bypassed
        })
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Absent => "absent",
            Self::Prepared => "waiting",
            Self::Active => "active",
            Self::Bypassed => "bypassed",
            Self::Fallback => "fallback",
            Self::Down => "down",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Absent => "cripace is not installed",
            Self::Prepared => "cripace is installed, and the kubelet will use it from its next start",
            Self::Active => "the kubelet's calls pass through cripace",
            Self::Bypassed => "cripace runs, and the kubelet does not use it, so pods start unpaced",
            Self::Fallback => {
                "cripace was stopped or could not stay up, and systemd-socket-proxyd forwards calls unpaced"
            }
            Self::Down => "no runtime answers through cripace's socket",
        }
    }
}
