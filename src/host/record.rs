//! `install.json`: what an install changed, written before the change.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{kubelet::Edit, node::Node};
use crate::store::Stored;

pub const PATH: &str = "/var/lib/cripace/install.json";

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Record {
    /// The socket that the service forwards to.
    pub runtime: PathBuf,
    /// The latest for each file.
    pub edits: Vec<Edit>,
    /// The kubelet's files have been changed, or are about to be, and it has not been seen well since.
    pub switching: bool,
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

    pub fn note(&mut self, edit: Edit) {
        self.edits.retain(|old| old.file != edit.file);
        self.edits.push(edit);
    }
}
