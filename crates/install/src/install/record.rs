//! `install.json`: what an install changed, written before the change.

use std::path::PathBuf;

use anyhow::{Context, Result};
use cripace_node::store::Stored;
use serde::{Deserialize, Serialize};

use crate::node::Node;

pub const PATH: &str = "/var/lib/cripace/install.json";

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Record {
    /// The socket that the service forwards to.
    pub runtime: PathBuf,
    /// What release 0.1.0 changed in the kubelet's own files, until that is undone.
    pub edits: Vec<Edit>,
    /// The kubelet is being switched, either way, and has not been seen well since.
    pub switching: bool,
    /// An uninstall has begun, so a drop-in that is not ours to remove must switch no more.
    #[serde(default)]
    pub leaving: bool,
    /// Folders that we write into and that were there before, which an uninstall leaves even if they are empty.
    #[serde(default)]
    pub found_folders: Vec<PathBuf>,
}

/// What it takes to undo a change, even after others have edited the file.
#[derive(Clone, Deserialize, Serialize)]
pub struct Edit {
    pub file: PathBuf,
    #[serde(flatten)]
    pub undo: Undo,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Undo {
    /// The value, as it was spelled.
    Replaced(String),
    /// The text that was added to a file that had no such key.
    Added(String),
}

impl Stored for Record {
    const VERSION: u32 = 1;
    const WHAT: &str = "the install's records";
}

impl Record {
    /// Unlike `load`, this leaves a damaged file where it is: a dry run must change nothing.
    pub fn read(node: &Node) -> Result<Option<Self>> {
        let parse = |text: String| Self::parse(text.as_bytes()).with_context(|| format!("cannot use {PATH}"));
        node.read(PATH)?.map(parse).transpose()
    }

    pub fn write(&self, node: &Node) -> Result<()> {
        self.save(&node.path(PATH))
    }
}
