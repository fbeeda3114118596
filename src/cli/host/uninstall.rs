//! `cripace uninstall`

use anyhow::Result;
use clap::Args;
use cripace_install::install::uninstall::{Removal, uninstall};

use super::{Change, Runtime, Target};

#[derive(Args)]
pub struct Uninstall {
    #[command(flatten)]
    change: Change,
    #[command(flatten)]
    runtime: Runtime,
    #[command(flatten)]
    target: Target,
}

impl Uninstall {
    pub fn run(self) -> Result<()> {
        let (node, runtime) = (self.target.enter()?, self.runtime.socket.as_deref());
        self.change
            .make("cripace is removed.", |steps| uninstall(&node, runtime, Removal::Whole, self.change.timeout, steps))
    }
}
