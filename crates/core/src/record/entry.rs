//! One thing that happened to a pod.

use std::time::Duration;

use super::wait::Wait;
use crate::{
    pacer::{Kind, Limit, Name, Outcome, Release, Repayment},
    storm::Phase,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// It was starting before this daemon heard of it.
    Found,
    Waited(Box<Wait>),
    WouldWait(Limit),
    Sandbox(Release),
    Pull,
    Slot(Release),
    Started(Name),
    /// With the limit that the container had.
    Lent(Name, f64),
    Repaid(Repaid),
    Failed(Kind),
    Killed(Name, Duration),
    Settled(Outcome),
    GivenUp,
    Deleted,
}

impl Entry {
    /// The phase that begins with it, if one does.
    pub(super) fn phase(&self) -> Option<Phase> {
        Some(match self {
            Self::Waited(_) => Phase::Waiting,
            Self::Sandbox(_) => Phase::Preparing,
            Self::Found | Self::Slot(_) => Phase::Starting,
            Self::Settled(Outcome::Ready) => Phase::Ready,
            Self::Settled(Outcome::Quiet) => Phase::Quiet,
            Self::Settled(Outcome::Ended) | Self::GivenUp => Phase::Ended,
            Self::Settled(Outcome::Expired) => Phase::Expired,
            Self::Deleted => Phase::Deleted,
            Self::WouldWait(_) | Self::Pull | Self::Started(_) | Self::Failed(_) | Self::Killed(..) => return None,
            Self::Lent(..) | Self::Repaid(_) => return None,
        })
    }
}

/// A loan that has ended. One that never came to any cores is in no history, unless it failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Repaid {
    pub container: Name,
    pub cores: f64,
    pub lasted: Duration,
    pub reason: Repayment,
}
