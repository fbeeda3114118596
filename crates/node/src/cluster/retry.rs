//! How long to wait after a failed request, so that a fleet does not hammer an API server that is recovering.

use std::time::Duration;

use backon::ExponentialBuilder;
use kube::runtime::{utils::ResetTimerBackoff, watcher::ExponentialBackoff};

use super::connection::Connection;

/// The wait doubles between these, and jitter makes each up to twice as long.
const SHORTEST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_millis(7500);
/// The waits begin again after this long without a failure. One success is not enough, or a server that answers
/// lists and fails watches would be asked at the highest rate.
const HEALTHY: Duration = Duration::from_secs(30);

pub struct Retry(ResetTimerBackoff<ExponentialBackoff>);

impl Retry {
    pub fn new() -> Self {
        let waits = ExponentialBuilder::new().with_min_delay(SHORTEST).with_max_delay(LONGEST);
        Self(ResetTimerBackoff::new(waits.with_jitter().without_max_times().into(), HEALTHY))
    }

    /// Returns the wait, and has the next try read the credentials afresh: they may have appeared, or been rotated.
    pub fn after_failure(&mut self, connection: &Connection, error: &anyhow::Error) -> Duration {
        connection.reset(error);
        match connection.find_kubeconfig() {
            Ok(_) => self.0.next().unwrap_or(LONGEST),
            // Looking for a file troubles nobody.
            Err(_) => SHORTEST * 2,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_waits_double_up_to_the_longest() {
        let mut retry = Retry::new();
        for least in [500, 1000, 2000, 4000, 7500, 7500].map(Duration::from_millis) {
            let wait = retry.0.next().unwrap();
            assert!((least..=2 * least).contains(&wait), "{wait:?}");
        }
    }
}
