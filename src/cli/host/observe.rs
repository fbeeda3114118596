//! `cripace observe`, which the agent runs on a node that has no service.

use std::{
    io::{self, stdin},
    net::SocketAddr,
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use cripace_install::{
    install::Survey,
    node::{OBSERVER_CONFIG, OBSERVER_SOCKET, STATE_DIR},
};
use cripace_node::{
    admin::sink,
    daemon::{self, ConfigFile, Observer, Options},
    signals::Roots,
};

use super::Target;

#[derive(Args)]
pub struct Observe {
    #[arg(long)]
    node_name: String,
    #[arg(long)]
    metrics: Option<SocketAddr>,
    #[arg(long, default_value = STATE_DIR)]
    state_dir: PathBuf,
    #[command(flatten)]
    target: Target,
}

impl Observe {
    /// It ends when its standard input does.
    pub fn run(self) -> Result<()> {
        // This comes before there are other threads, so that all of them see the node's files.
        let node = self.target.enter()?;
        let _log = sink::open(sink::Format::Text);
        let (survey, state_dir) = (Survey::of(&node, None), node.path(self.state_dir));
        let path = state_dir.join(OBSERVER_CONFIG);
        let options = Options {
            config: Some(ConfigFile { path, optional: true, heartbeat: Duration::MAX, observes: true }),
            listen: state_dir.join(OBSERVER_SOCKET),
            inherited: None,
            runtime: node.path(survey.runtime()),
            roots: Roots { proc: node.path("/proc"), cgroup: node.path("/sys/fs/cgroup") },
            state_dir,
            metrics: self.metrics,
        };
        tracing::info!(runtime = ?options.runtime, "observing, with no change to the node");
        let observer = Observer::start(options, node.path(survey.kubeconfig()), self.node_name)?;
        io::copy(&mut stdin(), &mut io::sink())?;

        let runtime = daemon::runtime()?;
        runtime.block_on(observer.stop());
        // A save that hangs on a sick disk must not hold up the exit.
        runtime.shutdown_background();
        Ok(())
    }
}
