//! `cripace install`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cripace_install::install::{Options, Switch, hook, install};

use super::{Change, Runtime, Target};

#[derive(Args)]
pub struct Install {
    /// Restart nothing, and switch the kubelet whenever it starts: for node images and user data
    #[arg(long)]
    before_kubelet: bool,
    #[command(flatten)]
    change: Change,
    #[command(flatten)]
    runtime: Runtime,
    #[command(flatten)]
    target: Target,
    /// What the kubelet's drop-in runs.
    #[arg(long, hide = true)]
    kubelet_is_starting: bool,
    /// What that hook leaves running under RKE2.
    #[arg(long, hide = true)]
    watch_kubelet: bool,
    #[arg(long, hide = true, default_value = "/proc/self/exe")]
    binary: PathBuf,
}

impl Install {
    pub fn run(self) -> Result<()> {
        let (node, timeout) = (self.target.enter()?, self.change.timeout);
        if self.kubelet_is_starting {
            return hook::run(&node, timeout);
        }
        if self.watch_kubelet {
            return hook::watch(&node, timeout);
        }
        let (switch, done) = match self.before_kubelet {
            true => (Switch::AtStart, "cripace is installed. The kubelet was not restarted."),
            false => (Switch::Now, "cripace is installed. `cripace status` shows what it does."),
        };
        let options = Options { binary: self.binary, runtime: self.runtime.socket, config: None, switch, timeout };
        self.change.make(done, |steps| install(&node, &options, steps))
    }
}
