//! `kubectl cripace`, which is also `cripace fleet`.

mod named_pod;
mod pause;
mod plan;
mod queue;
mod release;
mod report;
mod rollout;
mod scan;
mod status;

use std::{
    io::{Write, stdout},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use cripace_core::{config::Weight, timeline};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::Serialize;

use self::named_pod::NamedPod;
use crate::resources::{NodeWeights, Resource, unreadable};

/// See what cripace does on a cluster, or pause it, with your own kubeconfig
#[derive(Parser)]
#[command(name = "kubectl-cripace", bin_name = "kubectl cripace", version)]
pub struct Plugin {
    #[command(flatten)]
    pub fleet: Fleet,
}

#[derive(Args)]
pub struct Fleet {
    #[command(subcommand)]
    command: Command,
    /// The kubeconfig [default: as for kubectl]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Its context [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Show which workloads a drain would kill, and whether cripace would help. This needs no cripace in the cluster
    Scan(scan::Scan),
    /// Show every node's state, pool and queue
    Status(status::Status),
    /// Show the pods that are waiting or starting, with their places, reasons and estimates
    Queue(queue::Queue),
    /// Let one waiting pod start now
    Release(release::Release),
    /// Stop holding pods, by an annotation on each Node that its daemon obeys
    Pause(pause::Switch),
    /// End such a pause
    Resume(pause::Switch),
    /// Show why a pod waits or waited, from its events and the records
    Explain {
        #[command(flatten)]
        pod: NamedPod,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Sum up the storms of all nodes on one page, with what pacing did or would have done
    Report(report::Report),
    /// Print what the nodes have learned, as Helm values
    Weights,
    /// Show what the kubelets' switch would wait for, or how far it has come, or let a halted one go on
    #[command(subcommand)]
    Rollout(rollout::Rollout),
}

/// kubectl runs the program on the PATH that is named after the plugin.
pub fn as_plugin() -> Option<Fleet> {
    let program = std::env::args_os().next()?;
    Path::new(&program).file_name()?.to_str()?.starts_with("kubectl-").then(|| Plugin::parse().fleet)
}

impl Fleet {
    pub fn run(self) -> Result<()> {
        let text = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let client = self.connect().await?;
            match self.command {
                Command::Scan(command) => command.run(&client).await,
                Command::Status(command) => command.run(&client).await,
                Command::Pause(command) => command.run(&client, true).await,
                Command::Resume(command) => command.run(&client, false).await,
                Command::Queue(command) => command.run(&client).await,
                Command::Release(command) => command.run(&client).await,
                Command::Explain { pod, json } => explain(&client, &pod, json).await,
                Command::Report(command) => command.run(&client).await,
                Command::Weights => weights(&client).await,
                Command::Rollout(command) => command.run(&client).await,
            }
        })?;
        Ok(writeln!(stdout(), "{}", text.trim_end())?)
    }

    async fn connect(&self) -> Result<Client> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => {
                Config::infer().await.context("no cluster is configured; set KUBECONFIG or --kubeconfig")?
            }
        };
        Ok(Client::try_from(config)?)
    }
}

async fn explain(client: &Client, pod: &NamedPod, json: bool) -> Result<String> {
    let (namespace, name) = pod.resolve(client)?;
    let it = crate::explain::explain(client, namespace, name).await?;
    Ok(if json {
        serde_json::to_string_pretty(&it)?
    } else {
        timeline::describe(&format!("{namespace}/{name}"), &it.summary, &it.timeline, &it.warnings)
    })
}

async fn weights(client: &Client) -> Result<String> {
    #[derive(Serialize)]
    struct Values {
        config: Weights,
    }
    #[derive(Serialize)]
    struct Weights {
        weights: Vec<Weight>,
    }
    let (mut all, mut comments) = (Vec::new(), String::new());
    let note = |record: Resource<NodeWeights>| match record.spec.weights() {
        Ok(weights) => all.extend(weights),
        Err(error) => comments += &format!("# {}\n", unreadable(&record, &error)),
    };
    crate::each_record(client, note).await?;
    let weights = crate::weights::merge(all);
    // An empty list would take away the weights that a release has.
    if weights.is_empty() {
        return Ok(comments + "# Nothing has been learned yet.");
    }
    Ok(comments + &serde_saphyr::to_string(&Values { config: Weights { weights } })?)
}
