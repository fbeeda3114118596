//! The controller: one Deployment that holds every right that spans nodes, so that an agent needs none.
//!
//! It gives agents their turns, merges the nodes' weights, spreads long queues, holds evictions and deletes old
//! records. It never touches a node's files or a CRI call, and pacing goes on without it.
//!
//! | Module | Job |
//! |---|---|
//! | `drain`, `outages`, `rollout`, `spread`, `weights` | Its decisions. They do no I/O and read no clock, so a model fleet can drive them |
//! | `run` | Watches the cluster, elects a leader, and carries the decisions out |

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod drain;
pub mod outages;
pub mod rollout;
mod run;
pub mod spread;
mod switches;
pub mod weights;

pub use run::{Options, Retention, Webhook, run};
