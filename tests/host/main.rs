//! `doctor`, `install`, `uninstall` and the agent, through the real binary, on nodes that are temporary folders.

#[allow(dead_code, reason = "most of it is for the daemon's tests")]
#[path = "../support/mod.rs"]
mod support;

mod agent;
mod before_kubelet;
mod chart;
mod cluster;
mod doctor;
mod evictions;
mod failures;
mod fleet;
mod harmless;
mod install;
mod machine;
mod observing;
mod plan;
mod platforms;
mod queue;
mod records;
mod released;
mod rollout;
mod scan;
mod sharing;
