//! Installing on a node, and the DaemonSet's agent.

pub mod agent;
pub mod doctor;
pub mod hook;
pub mod install;
pub mod kubelet;
mod layout;
pub mod node;
mod probe;
mod record;
mod service;
mod state;
pub mod steps;
mod survey;
pub mod systemd;
pub mod uninstall;

/// Where the installed service serves CRI.
const SOCKET: &str = "/run/cripace/cri.sock";
const RUN_DIR: &str = "/run/cripace";
const STATE_DIR: &str = "/var/lib/cripace";
/// The kubelet's default too.
const CONTAINERD: &str = "/run/containerd/containerd.sock";
