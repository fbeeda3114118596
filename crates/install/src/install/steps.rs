//! Every change to a node is a step: it is announced, and a dry run leaves it out.

use std::fs::File;

use anyhow::Result;

use crate::node::Node;

pub struct Steps {
    pub dry_run: bool,
    /// For tests: the process ends before this step, as if it were killed.
    pub interrupt_at: Option<usize>,
    pub say: fn(&str),
    /// While this is 0, the node is as it was found.
    pub taken: usize,
}

impl Steps {
    /// `what` is an order, such as "restart the kubelet".
    pub fn take(&mut self, what: &str, change: impl FnOnce() -> Result<()>) -> Result<()> {
        self.taken += 1;
        if self.interrupt_at == Some(self.taken) {
            std::process::exit(137);
        }
        (self.say)(&format!("{}{what}", if self.dry_run { "would " } else { "" }));
        if self.dry_run { Ok(()) } else { change() }
    }

    pub fn lock(&self, node: &Node) -> Result<Option<File>> {
        if self.dry_run { Ok(None) } else { node.lock().map(Some) }
    }
}
