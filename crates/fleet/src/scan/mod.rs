//! What a cluster's pods and nodes say of its need for pacing. This does no I/O and reads no clock.
//!
//! | Module | Job |
//! |---|---|
//! | `census` | Gathers pods into workloads, and notes which are on each node |
//! | `risk` | Judges each workload by the worst storm that it could be in |
//! | `storms` | Replays the worst nodes' storms, with pacing and without |
//! | `platforms` | Counts the nodes by what cripace can do on them |
//! | `words` | Puts all that on one screen |

mod census;
mod platforms;
mod risk;
mod storms;
mod words;

use serde::Serialize;

pub use self::{census::Census, platforms::Platforms};
use self::{risk::Finding, storms::Replay};
use crate::outlook::Outlook;

/// Programs depend on these fields, and on those of their types.
#[derive(Serialize)]
pub struct Findings {
    /// The only one whose workloads are shown.
    pub namespace: Option<String>,
    pub installed: bool,
    /// Both have the worst first.
    pub workloads: Vec<Finding>,
    pub storms: Vec<Replay>,
    pub platforms: Option<Platforms>,
    pub rollout: Option<Outlook>,
    /// A sentence for each right that was lacking.
    pub left_out: Vec<String>,
    /// Every node and every pod was read.
    #[serde(skip)]
    pub is_whole: bool,
}
