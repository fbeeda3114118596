//! What a storm showed of one workload: enough to simulate its pods, and the advice for its owner.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workload {
    /// `namespace/name`
    pub name: String,
    /// What a start wants, its work, and its pause before that work.
    pub cores: f32,
    pub cpu_seconds: f32,
    pub idle_seconds: f32,
    /// A start came up. Otherwise `cpu_seconds` is only the least that one takes.
    pub measured: bool,
    pub cpu_request: f32,
    pub cpu_limit: Option<f32>,
    /// How soon a probe can kill a start.
    pub budget_seconds: Option<f32>,
    /// How soon one did, on average.
    pub killed_after_seconds: Option<f32>,
    /// It has a readiness or a startup probe.
    pub probed: bool,
    /// From the end of a start's work until it was seen to be up.
    pub lag_seconds: f32,
    pub task: bool,
    pub priority: i32,
    pub advice: Vec<Advice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    /// The reason of the event that carries it.
    pub kind: String,
    pub text: String,
}

impl Advice {
    /// Advice on one subject replaces all earlier advice on it. A workload is told of only one probe to set.
    pub fn subject(&self) -> &str {
        if self.kind.starts_with("Probe") { "Probe" } else { &self.kind }
    }
}
