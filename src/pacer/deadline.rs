//! How long a call may be held.

use std::time::Duration;

use super::Kind;

/// A call with no deadline is treated as one with the kubelet's default.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// How long to hold a call at most. A quarter of its timeout is kept for the runtime's own work, and up to a half
/// if the runtime is taking `latency` to answer. Refusals come earlier by a share that the pod's `turn` picks, so that pods
/// that arrived together are not all absent together.
pub(super) fn longest_hold(
    kind: Kind,
    timeout: Option<Duration>,
    latency: Duration,
    turn: u64,
    waited: Duration,
) -> Duration {
    let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
    let reserve = latency.saturating_mul(2).clamp(timeout / 4, timeout / 2);
    let stagger = match kind {
        Kind::Sandbox => timeout / 4,
        // Each refusal of a restart doubles its back-off, so the first is put off. Once back-offs are long, pods must
        // drift apart, or the node would stand idle while all of them sit theirs out.
        Kind::Create if waited < timeout / 2 => timeout / 8,
        Kind::Create => timeout / 2,
        Kind::Start => Duration::ZERO,
    };
    timeout.saturating_sub(reserve).saturating_sub(stagger.mul_f64(spread(turn))).max(timeout / 4)
}

/// When the holder of a call must answer it, should the pacer not have. Always later than `longest_hold`.
pub fn backstop(timeout: Option<Duration>) -> Duration {
    timeout.unwrap_or(DEFAULT_TIMEOUT) / 8 * 7
}

/// A number in 0..1. Steps of the golden ratio cover that range evenly for any run of consecutive `n`.
pub(super) fn spread(n: u64) -> f64 {
    n.wrapping_mul(0x9E37_79B9_7F4A_7C15) as f64 / u64::MAX as f64
}
