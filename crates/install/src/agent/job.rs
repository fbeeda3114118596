//! The agent's changes to its node.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;

use super::{desired::Wanted, on_node, phase::Phase, turns::Job};
use crate::{
    install::{
        Options, Steps, Survey, Switch, install,
        service::{self, config},
        uninstall::uninstall,
    },
    node::{Node, SOCKET},
};

#[derive(Clone)]
pub struct Task {
    pub job: Job,
    pub switch: Switch,
    pub binary: PathBuf,
    pub config: Option<String>,
    pub timeout: Duration,
}

pub enum Failure {
    /// The node is as it was, and the phase says whether that can be mended.
    Refused(Phase, String),
    Failed(String),
}

impl Task {
    pub async fn run(&self, node: &Node, dry_run: bool) -> Result<(), Failure> {
        let task = self.clone();
        let run = on_node(node, move |node| {
            let say = if dry_run { |_: &str| {} } else { |step: &str| tracing::info!(step) };
            let mut steps = Steps { dry_run, interrupt_at: None, say, taken: 0 };
            Ok(task.change(node, &mut steps).map_err(|error| match format!("{error:#}") {
                problem if !dry_run && steps.taken > 0 => Failure::Failed(problem),
                problem if Survey::of(node, None).is_foreign() => Failure::Refused(Phase::Foreign, problem),
                problem => Failure::Refused(Phase::Unsupported, problem),
            }))
        });
        run.await.unwrap_or_else(|error| Err(Failure::Failed(format!("{error:#}"))))
    }

    fn change(self, node: &Node, steps: &mut Steps) -> Result<()> {
        if self.job == Job::Remove {
            return uninstall(node, None, self.timeout, steps);
        }
        let Self { switch, binary, config, timeout, .. } = self;
        install(node, &Options { binary, runtime: None, config, switch, timeout }, steps)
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
