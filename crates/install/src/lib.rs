//! Puts cripace on a node, and takes it off again. This crate owns the service's files and the kubelet's drop-in. It
//! never changes a platform's own files, and it never handles a kubelet's call. It has four layers, and each uses only
//! those before it:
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
