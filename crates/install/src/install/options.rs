//! What an install is asked to do.

use std::{path::PathBuf, time::Duration};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Switch {
    /// With a restart of the kubelet, if it needs one.
    Now,
    /// Whenever the kubelet starts.
    AtStart,
    /// The same, but the daemon is stopped until then, so that the observer can go on following the node.
    Later,
    /// What is installed is upgraded, and no kubelet is switched that was not.
    Never,
}

#[derive(Clone)]
pub struct Options {
    pub binary: PathBuf,
    pub runtime: Option<PathBuf>,
    /// The agent's, which is in place before the service first starts.
    pub config: Option<String>,
    pub switch: Switch,
    /// For the kubelet to be healthy.
    pub timeout: Duration,
}
