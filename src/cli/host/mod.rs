//! The commands that put cripace on a node.

mod agent;
mod completions;
mod controller;
mod doctor;
mod install;
mod observe;
mod uninstall;

use std::{
    io::{Write, stdout},
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use clap::{Args, Subcommand};
use cripace_core::config::values;
use cripace_install::{install::Steps, node::Node};
use cripace_node::{admin::sink, socket};
use nix::sys::signal::{SigSet, Signal};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

#[derive(Subcommand)]
pub enum Host {
    /// Report whether cripace can be installed on this node, and how it stands
    Doctor(doctor::Doctor),
    /// Install or upgrade the service, and switch the kubelet to it
    Install(install::Install),
    /// Switch the kubelet back, and remove the service
    Uninstall(uninstall::Uninstall),
    /// Keep this node installed and configured, from a DaemonSet's pod
    Agent(Box<agent::Agent>),
    /// Give the agents their turns, share the fleet's weights and spread long queues, from a Deployment's pod
    Controller(controller::Controller),
    /// Record this node's pod starts, for the agent
    #[command(hide = true)]
    Observe(observe::Observe),
    /// Print a shell's completion script
    Completions(completions::Completions),
}

impl Host {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Doctor(command) => command.run(),
            Self::Install(command) => command.run(),
            Self::Uninstall(command) => command.run(),
            Self::Agent(command) => command.run(),
            Self::Controller(command) => command.run(),
            Self::Observe(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}

/// Only cripace's own lines are logged. Those of a library could quote an object, with a pod's environment in it.
fn log_to_stderr() {
    let ours = Targets::new().with_target(sink::TARGET, Level::INFO);
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).finish().with(ours).init();
}

fn time(text: &str) -> Result<Duration, &'static str> {
    let fix = "give a time with its unit, such as 90s or 5m, of at most 24h";
    values::flag_time(text, Duration::ZERO..=Duration::from_secs(86_400), fix)
}

/// For tests, which stand a folder in for the node.
#[derive(Args)]
struct Target {
    #[arg(long, hide = true, default_value = "/")]
    root: PathBuf,
    #[arg(long, hide = true, default_value = "5s", value_parser = time)]
    settle: Duration,
}

impl Target {
    fn node(self) -> Node {
        Node { root: self.root, settle: self.settle }
    }

    fn enter(self) -> Result<Node> {
        let node = self.node();
        node.enter().map(|()| node)
    }
}

#[derive(Args)]
struct Runtime {
    /// The container runtime's socket [default: the one that the kubelet uses, or used before cripace]
    #[arg(long = "runtime", value_name = "SOCKET", value_parser = socket::parse)]
    socket: Option<PathBuf>,
}

#[derive(Args)]
struct Change {
    /// Print the steps, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long the kubelet may take to be healthy after its restart
    #[arg(long, value_name = "TIME", default_value = "90s", value_parser = time)]
    timeout: Duration,
    #[arg(long, hide = true)]
    interrupt_at: Option<usize>,
}

impl Change {
    /// Neither a signal nor a closed terminal stops `change`: it may have a kubelet to put back.
    fn make(&self, done: &str, change: impl FnOnce(&mut Steps) -> Result<()>) -> Result<()> {
        let say = |line: &str| drop(writeln!(stdout(), "{line}"));
        [Signal::SIGINT, Signal::SIGHUP, Signal::SIGTERM].into_iter().collect::<SigSet>().thread_block()?;
        let mut steps = Steps { dry_run: self.dry_run, interrupt_at: self.interrupt_at, say, taken: 0 };
        change(&mut steps)?;
        say(match (steps.taken, self.dry_run) {
            (0, _) => "Nothing needs to change.",
            (_, true) => "This was a dry run: nothing was changed.",
            (_, false) => done,
        });
        Ok(())
    }
}
