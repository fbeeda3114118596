//! The daemon's files that the agent writes: its configuration, and the heartbeat.

use std::fs;

use anyhow::Result;
use cripace_core::config::DEFAULT_PATH;

use crate::node::Node;

const HEADER: &str = "# Written by the cripace agent from its ConfigMap. Edits here are overwritten.\n";
/// A file that a person wrote waits here until the uninstall.
const SET_ASIDE: &str = "/etc/cripace/config.toml.local";
const HEARTBEAT: &str = "/var/lib/cripace/heartbeat";

fn is_agents(node: &Node) -> bool {
    fs::read(node.path(DEFAULT_PATH)).is_ok_and(|bytes| bytes.starts_with(HEADER.as_bytes()))
}

/// The settings that the agent last wrote, or else those of a person's file.
pub fn current(node: &Node) -> Result<String> {
    let text = node.read(DEFAULT_PATH)?.unwrap_or_default();
    Ok(text.strip_prefix(HEADER).unwrap_or(&text).to_owned())
}

pub fn is_current(node: &Node, text: &str) -> bool {
    fs::read_to_string(node.path(DEFAULT_PATH)).is_ok_and(|old| old.strip_prefix(HEADER) == Some(text))
}

pub fn write(node: &Node, text: &str) -> Result<()> {
    if node.has(DEFAULT_PATH) && !is_agents(node) && !node.has(SET_ASIDE) {
        fs::hard_link(node.path(DEFAULT_PATH), node.path(SET_ASIDE))?;
    }
    node.write(DEFAULT_PATH, format!("{HEADER}{text}"), 0o644)
}

/// The daemon stops pacing when this has not changed for an hour.
pub fn beat(node: &Node) -> Result<()> {
    node.write(HEARTBEAT, format!("{}\n", jiff::Timestamp::now()), 0o600)
}

/// Takes away what the agent wrote, and nothing else.
pub fn remove(node: &Node) -> Result<()> {
    match (is_agents(node), node.has(SET_ASIDE)) {
        (true, true) => fs::rename(node.path(SET_ASIDE), node.path(DEFAULT_PATH))?,
        (true, false) => node.remove(DEFAULT_PATH)?,
        (false, _) => {}
    }
    node.remove_if_empty("/etc/cripace");
    node.remove(HEARTBEAT)
}
