//! `kubectl cripace`, which is also `cripace fleet`.

mod pause;
mod plan;
mod report;
mod rollout;
mod scan;
mod status;

use std::{
    io::{Write, stdout},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Parser, Subcommand};
use cripace_core::{
    config::{Weight, values},
    timeline,
    workload::is_name,
};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::Serialize;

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
    /// Stop holding pods, by an annotation on each Node that its daemon obeys
    Pause(pause::Switch),
    /// End such a pause
    Resume(pause::Switch),
    /// Show why a pod waits or waited, from its events and the recorded storms
    Explain {
        /// The pod, such as cart-6d4b75cb6d-x7k2p or shop/cart-6d4b75cb6d-x7k2p
        #[arg(value_name = "[NAMESPACE/]POD")]
        pod: String,
        /// Its namespace [default: the context's]
        #[arg(short, long, value_name = "NAMESPACE")]
        namespace: Option<String>,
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
                Command::Explain { pod, namespace, json } => explain(&client, &pod, namespace.as_deref(), json).await,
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

async fn explain(client: &Client, pod: &str, flag: Option<&str>, json: bool) -> Result<String> {
    let (namespace, name) = match (pod.split_once('/'), flag) {
        // As kubectl itself names a pod.
        (Some(("pod" | "pods", name)), Some(flag)) => (flag, name),
        (Some((namespace, _)), Some(flag)) if namespace != flag => bail!("the pod is named with two namespaces"),
        (Some(both), _) => both,
        (None, flag) => (flag.unwrap_or(client.default_namespace()), pod),
    };
    let pod = &format!("{namespace}/{name}");
    ensure!(values::is_namespace(namespace) && is_name(name), "no pod can be named {pod:?}");
    let it = crate::explain::explain(client, namespace, name).await?;
    Ok(if json {
        serde_json::to_string_pretty(&it)?
    } else {
        timeline::describe(pod, &it.summary, &it.timeline, &it.warnings)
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
