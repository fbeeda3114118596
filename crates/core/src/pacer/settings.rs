//! The operator's choices, and what `"auto"` means for a number of cores.

use std::time::Duration;

use super::{Boost, Rule};

/// `None` stands for `"auto"`.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub observe: bool,
    pub paused: bool,
    pub max_starting: Option<usize>,
    /// Per second.
    pub rate: Option<f64>,
    pub burst: Option<usize>,
    pub max_in_flight: Option<usize>,
    pub adaptive: bool,
    pub slot_timeout: Duration,
    /// `None` lets a pod wait for as long as it takes.
    pub max_wait: Option<Duration>,
    pub exempt_namespaces: Vec<String>,
    pub annotation_namespaces: Vec<String>,
    pub rules: Vec<Rule>,
    /// `None` lends no CPU.
    pub boost: Option<Boost>,
    pub defer_compiler: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            observe: false,
            paused: false,
            max_starting: None,
            rate: None,
            burst: None,
            max_in_flight: None,
            adaptive: true,
            slot_timeout: Duration::from_secs(300),
            max_wait: None,
            exempt_namespaces: vec!["kube-system".to_owned()],
            annotation_namespaces: Vec::new(),
            rules: Vec::new(),
            boost: None,
            defer_compiler: false,
        }
    }
}

impl Settings {
    /// The most starts in a second. The default is more than a runtime can start on that many cores, so a calm node is
    /// not slowed. Past 50 a second, the kubelet's own API limit binds, and a higher ceiling would only take longer to
    /// come down from.
    pub(super) fn ceiling(&self, cores: f64) -> f64 {
        self.rate.unwrap_or((4.0 * cores).min(50.0))
    }

    /// One second's worth, so that a slow rate is not undone by a large burst.
    pub(super) fn burst(&self, cores: f64) -> f64 {
        self.burst.map_or(self.ceiling(cores).floor().max(1.0), |burst| burst as f64)
    }

    /// A call spends about half of its time off the CPU. Past a few dozen, calls only queue inside systemd and CNI.
    pub(super) fn in_flight(&self, cores: f64) -> usize {
        self.max_in_flight.unwrap_or((2.0 * cores).clamp(6.0, 32.0) as usize)
    }
}
