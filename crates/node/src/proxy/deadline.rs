//! How long the kubelet waits for a call, and how long the runtime gets for it.
//!
//! The kubelet's hook raises `--runtime-request-timeout`, so that a long wait in the queue is no error. A runtime that
//! hangs must still fail as soon as it did before, so each forwarded call gets the old timeout.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use http::HeaderMap;
use serde::{Deserialize, Serialize};

use crate::{
    cri::{Method, timeout},
    store::Stored,
};

/// A call's timeout has run for no longer than this when the call arrives.
const TRANSIT: Duration = Duration::from_secs(30);
/// Two timers that were set from one header are no further apart than this.
pub const ROUNDING: Duration = Duration::from_millis(100);

/// What the hook did to the kubelet's timeout, in milliseconds.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct RaisedTimeout {
    pub from: u64,
    pub to: u64,
}

impl Stored for RaisedTimeout {
    const VERSION: u32 = 1;
    const WHAT: &str = "the kubelet's timeouts";

    fn check(&self) -> Result<()> {
        ensure!((1..=self.to).contains(&self.from), "they are no raise");
        Ok(())
    }
}

impl RaisedTimeout {
    /// It is beside the daemon's `socket`, since a reboot starts a new kubelet.
    pub fn file(socket: &Path) -> PathBuf {
        socket.with_added_extension("timeout")
    }

    /// The timeout that a call would have had without the raise. `None` for a call that has a timeout of its own.
    ///
    /// The kubelet gives a sandbox twice its timeout. It adds a grace period for a stop, and a probe's timeout for a
    /// command. A checkpoint has what its caller asks for, which may be any time.
    fn without(self, allowed: Duration, method: Option<Method>) -> Option<Duration> {
        let times = if method == Some(Method::RunPodSandbox) { 2 } else { 1 };
        let [from, to] = [self.from, self.to].map(|millis| Duration::from_millis(millis).saturating_mul(times));
        let is_raised = match method {
            Some(Method::CheckpointContainer) => false,
            Some(Method::StopContainer | Method::ExecSync) => true,
            // A caller rounds its timeout up.
            _ => allowed <= to.saturating_add(ROUNDING),
        };
        (is_raised && allowed.saturating_add(TRANSIT) >= to).then(|| from.saturating_add(allowed.saturating_sub(to)))
    }
}

#[derive(Clone, Copy)]
pub struct Deadline {
    arrived: Instant,
    allowed: Option<Duration>,
    /// What the runtime gets from the call's release, if the kubelet's timeout was raised.
    unraised: Option<Duration>,
}

impl Deadline {
    pub fn of(headers: &HeaderMap, method: Option<Method>, raised: Option<RaisedTimeout>) -> Self {
        let allowed = headers.get(timeout::HEADER).and_then(|value| timeout::parse(value.to_str().ok()?));
        let unraised = raised.zip(allowed).and_then(|(raised, allowed)| raised.without(allowed, method));
        Self { arrived: Instant::now(), allowed, unraised }
    }

    /// How long the caller will still wait.
    pub fn left(self) -> Option<Duration> {
        self.allowed.map(|allowed| allowed.saturating_sub(self.arrived.elapsed()))
    }

    /// The timeout of a call that is forwarded now.
    pub fn for_runtime(self) -> Option<Duration> {
        self.left().map(|left| left.min(self.unraised.unwrap_or(left)))
    }

    /// The same timeout, but only if the proxy must enforce it because the kubelet would go on waiting.
    pub fn to_enforce(self) -> Option<Duration> {
        self.unraised.and(self.for_runtime())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_raise_is_taken_off_a_timeout() {
        let raised = RaisedTimeout { from: 120_000, to: 900_000 };
        for (allowed, method, expected) in [
            (899, None, Some(120)),
            (930, Some(Method::StopContainer), Some(150)),
            (1799, Some(Method::RunPodSandbox), Some(240)),
            (120, None, None),
            (901, Some(Method::ExecSync), Some(121)),
            (3600, None, None),
            (899, Some(Method::CheckpointContainer), None),
            (3600, Some(Method::CheckpointContainer), None),
            (900, Some(Method::RunPodSandbox), None),
        ] {
            assert_eq!(raised.without(Duration::from_secs(allowed), method), expected.map(Duration::from_secs));
        }
    }
}
