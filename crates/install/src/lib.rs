//! Putting cripace on a node, in four layers. Each uses only those before it:
//!
//! 1. `node`: what a node is, with its files, its systemd and its sockets.
//! 2. `platform`: how a platform starts its kubelet, and what it takes to add a flag.
//! 3. `install`: installing, uninstalling, and the checks before them.
//! 4. `agent`: the DaemonSet's process, which does those for a fleet.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod agent;
pub mod install;
pub mod node;
pub mod platform;
