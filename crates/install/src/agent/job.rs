//! The agent's changes to its node.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;

use super::{desired::Wanted, on_node};
use crate::{
    install::{
        Options, Steps, Switch, install,
        service::{self, config},
        uninstall::{Removal, uninstall},
    },
    node::{Node, SOCKET},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Install(Switch),
    Remove(Removal),
}

#[derive(Clone)]
pub struct Task {
    pub change: Change,
    pub binary: PathBuf,
    pub config: Option<String>,
    pub timeout: Duration,
}

pub enum Failure {
    /// The node is as it was.
    Refused(String),
    Failed(String),
}

impl Failure {
    pub fn problem(self) -> String {
        let (Self::Refused(problem) | Self::Failed(problem)) = self;
        problem
    }
}

impl Task {
    pub async fn run(&self, node: &Node, dry_run: bool) -> Result<(), Failure> {
        let Self { change, binary, config, timeout } = self.clone();
        let run = on_node(node, move |node| {
            let say = if dry_run { |_: &str| {} } else { |step: &str| tracing::info!(step) };
            let mut steps = Steps { dry_run, interrupt_at: None, say, taken: 0 };
            let result = match change {
                Change::Install(switch) => {
                    install(node, &Options { binary, runtime: None, config, switch, timeout }, &mut steps)
                }
                Change::Remove(how) => uninstall(node, None, how, timeout, &mut steps),
            };
            let failure = if !dry_run && steps.taken > 0 { Failure::Failed } else { Failure::Refused };
            Ok(result.map_err(|error| failure(format!("{error:#}"))))
        });
        run.await.unwrap_or_else(|error| Err(Failure::Failed(format!("{error:#}"))))
    }
}

/// Brings the files of an installed service up to date.
pub async fn tend(node: &Node, wanted: Option<Wanted>, beat: bool) -> Result<()> {
    on_node(node, move |node| {
        let text = wanted.and_then(|wanted| wanted.text(&config::current(node).unwrap_or_default()));
        let text = text.filter(|text| !config::is_current(node, text));
        if text.is_none() && !beat {
            return Ok(());
        }
        let _lock = node.lock()?;
        // The lock may have been an uninstall's.
        if !node.has(SOCKET) && !service::has_binary(node) {
            return Ok(());
        }
        if let Some(text) = text {
            config::write(node, &text)?;
            tracing::info!("the configuration is written");
        }
        if beat { config::beat(node) } else { Ok(()) }
    })
    .await
}
