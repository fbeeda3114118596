//! A drain in which the controller has held evictions. Programs depend on these fields.

use serde::{Deserialize, Serialize};

/// Times are in seconds since 1970.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct HeldDrain {
    pub node: String,
    pub pool: String,
    /// When its first eviction was asked for, and the latest that one may be held.
    pub began: i64,
    pub deadline: i64,
    /// When an eviction was last held or let through, or a replacement was Ready.
    pub updated: i64,
    /// The node has gone, or is no longer being drained.
    pub over: bool,
    /// What the last eviction that was held was told.
    pub reason: String,
    pub pods: Vec<HeldPod>,
}

/// A pod whose eviction could have been held.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct HeldPod {
    /// As `namespace/name`.
    pub pod: String,
    pub workload: String,
    pub held_seconds: f64,
    /// When it was evicted, and when its replacement was Ready, in seconds from the drain's beginning.
    pub evicted: Option<f64>,
    pub replaced: Option<f64>,
    /// Its eviction is being held now.
    pub waiting: bool,
    /// It was let through with no room for its replacement, so that the drain would end in time.
    pub forced: bool,
}

impl HeldDrain {
    pub fn held(&self) -> usize {
        self.pods.iter().filter(|it| it.waiting || it.held_seconds > 0.0).count()
    }

    pub fn waiting(&self) -> usize {
        self.pods.iter().filter(|it| it.waiting).count()
    }

    pub fn forced(&self) -> usize {
        self.pods.iter().filter(|it| it.forced).count()
    }

    pub fn longest_hold_seconds(&self) -> f64 {
        self.pods.iter().map(|it| it.held_seconds).fold(0.0, f64::max)
    }
}
