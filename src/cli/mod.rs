//! The command line: one file a command.

mod config;
mod demo;
mod explain;
mod host;
mod pause;
mod report;
mod run;
mod simulate;
mod status;
mod weights;

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, Parser, Subcommand};
use cripace_fleet::{exit, plugin};
use cripace_install::node::Node;
use cripace_node::socket;

/// A CRI proxy that starts a Kubernetes node's pods in waves
#[derive(Parser)]
#[command(name = "cripace", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve CRI to the kubelet, and pace the pods that it starts
    Run(run::Run),
    /// Run a storm of real processes on this machine, without pacing and with it
    Demo(demo::Demo),
    /// Show who is starting, who waits, and what limits the pace
    Status(status::Status),
    /// Show why a pod waits or waited, and whether pacing can help it
    Explain(explain::Explain),
    /// Stop holding pods, and let those that wait go one by one
    Pause(pause::Pause),
    /// End a pause
    Resume(pause::Resume),
    /// Draw a recorded storm as one HTML file
    Report(report::Report),
    /// Show what a configuration would do to a described storm
    Simulate(simulate::Simulate),
    /// Check a configuration file, or print the default one
    #[command(subcommand)]
    Config(config::Config),
    /// Print the learned weights, as lines for a configuration file
    Weights(weights::Weights),
    /// Ask a whole cluster, with your kubeconfig; under the name kubectl-cripace, this is `kubectl cripace`
    Fleet(plugin::Fleet),
    #[command(flatten)]
    Host(host::Host),
}

#[derive(Args)]
struct Listen {
    /// The socket on which the daemon serves CRI
    #[arg(long, value_name = "SOCKET", default_value = "/run/cripace/cri.sock", value_parser = socket::parse)]
    listen: PathBuf,
}

impl Listen {
    fn answerer(&self) -> PathBuf {
        Node::here().answerer(&self.listen)
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let command = plugin::as_plugin().map_or_else(|| Cli::parse().command, Command::Fleet);
    let result = match command {
        Command::Run(command) => command.run(),
        Command::Demo(command) => command.run(),
        Command::Status(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Pause(command) => command.run(),
        Command::Resume(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Simulate(command) => command.run(),
        Command::Config(command) => command.run(),
        Command::Weights(command) => command.run(),
        Command::Fleet(command) => command.run(),
        Command::Host(command) => command.run(),
    };
    exit::status(result)
}
