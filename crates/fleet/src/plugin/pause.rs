//! `kubectl cripace pause` and `kubectl cripace resume`

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use clap::Args;
use cripace_core::{
    annotations::PAUSED,
    config::values,
    text::{count, names},
};
use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client,
    api::{PartialObjectMeta, Patch, PatchParams},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{ask, each_record, nodes::confirmations, resources::PacedNode};

/// Nodes that are annotated at once.
const AT_ONCE: usize = 32;
const POLL: Duration = Duration::from_secs(1);
/// In these states a node has no daemon.
const WITHOUT_DAEMON: [&str; 2] = ["absent", "unsupported"];
const NO_DAEMON: &str = "No daemon is known on";

type Records = BTreeMap<String, PacedNode>;

#[derive(Args)]
pub struct Switch {
    /// Only the nodes of this pool of the chart's [default: every node]
    #[arg(long, value_name = "NAME", conflicts_with = "node")]
    pool: Option<String>,
    /// Only this node
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// How long to wait for the daemons to confirm
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = time)]
    timeout: Duration,
}

pub(super) fn time(text: &str) -> Result<Duration, &'static str> {
    values::flag_time(text, Duration::ZERO..=Duration::from_secs(3600), "write a time with its unit, such as 30s")
}

impl Switch {
    pub async fn run(self, client: &Client, paused: bool) -> Result<String> {
        // The records only say which nodes to choose and to expect, so the switch works without them.
        let mut records = BTreeMap::new();
        let read = each_record::<PacedNode>(client, |it| drop(records.insert(it.spec.node.clone(), it.spec))).await;
        if self.pool.is_some() {
            read?;
        }
        let before = confirmations(client).await?;
        let nodes = self.choose(before.keys(), &records)?;
        annotate(client, &nodes, paused).await?;

        let has_daemon = |node: &&String| records.get(*node).is_some_and(|it| !WITHOUT_DAEMON.contains(&&*it.state));
        let expected: BTreeSet<&String> =
            nodes.iter().filter(|node| records.is_empty() || self.node.is_some() || has_daemon(node)).collect();
        let (began, mut pending) = (Instant::now(), nodes.clone());
        loop {
            sleep(POLL).await;
            let confirmed = confirmations(client).await?;
            pending.retain(|node| confirmed.get(node).is_some_and(|confirmed| *confirmed != paused));
            if began.elapsed() >= self.timeout || pending.iter().all(|node| !expected.contains(node)) {
                break;
            }
        }

        let (late, others): (Vec<_>, Vec<_>) = pending.iter().partition(|node| expected.contains(node));
        let mut text = if paused {
            format!("Paused on {}.{}", count(nodes.len() - pending.len(), "node"), sentence(NO_DAEMON, &others))
        } else {
            let obeying = nodes.iter().filter(|node| !pending.contains(node));
            resumed(obeying.map(|node| (node, before.get(node) == Some(&true))), &records)
        };
        if !paused && records.is_empty() {
            text += " Without the agents' records, other switches cannot be seen.";
        }
        let hint = "They will obey the annotation when their daemons reach the API server";
        ensure!(late.is_empty(), "{text} These did not confirm: {}. {hint}", names(&late));
        Ok(text)
    }

    fn choose<'a>(&self, all: impl Iterator<Item = &'a String>, records: &Records) -> Result<Vec<String>> {
        let mut nodes: Vec<String> = all.cloned().collect();
        nodes.retain(|node| self.node.as_ref().is_none_or(|chosen| chosen == node));
        nodes.retain(|node| self.pool.as_ref().is_none_or(|pool| records.get(node).is_some_and(|it| it.pool == *pool)));
        ensure!(!nodes.is_empty(), "no node fits; `kubectl cripace status` lists the nodes and their pools");
        Ok(nodes)
    }
}

/// What became of nodes that have lost the annotation. Each comes with whether its daemon had confirmed a pause.
fn resumed<'a>(nodes: impl Iterator<Item = (&'a String, bool)>, records: &Records) -> String {
    let (mut done, mut others) = (0, BTreeMap::<&str, Vec<&String>>::new());
    for (node, was_paused) in nodes {
        let record = records.get(node).filter(|it| !WITHOUT_DAEMON.contains(&&*it.state));
        let is_paused_by = |switch: &str| record.is_some_and(|it| it.paused_by.iter().any(|it| it == switch));
        let how = if is_paused_by("settings") {
            "`paused` in the chart's values still pauses"
        } else if is_paused_by("command") {
            "`cripace pause` was run on the node, and still pauses"
        } else if record.is_none() && !records.is_empty() {
            NO_DAEMON
        } else if !was_paused {
            "No pause had been confirmed on"
        } else {
            done += 1;
            continue;
        };
        others.entry(how).or_default().push(node);
    }
    let others: String = others.iter().map(|(how, nodes)| sentence(how, nodes)).collect();
    format!("Resumed on {}.{others}", count(done, "node"))
}

fn sentence(beginning: &str, nodes: &[&String]) -> String {
    if nodes.is_empty() { String::new() } else { format!(" {beginning} {}.", names(nodes)) }
}

/// Goes on after a failure, so that one Node does not keep the others from being paused.
async fn annotate(client: &Client, nodes: &[String], paused: bool) -> Result<()> {
    let (api, params) = (Api::<PartialObjectMeta<Node>>::all(client.clone()), PatchParams::default());
    let patch = Patch::Merge(json!({"metadata": {"annotations": {PAUSED: paused.then_some("true")}}}));
    let results = stream::iter(nodes).map(async |node| (node, ask(api.patch(node, &params, &patch)).await));
    let results: Vec<_> = results.buffer_unordered(AT_ONCE).collect().await;
    let (failed, errors): (Vec<_>, Vec<_>) =
        results.into_iter().filter_map(|(node, it)| Some((node, it.err()?))).unzip();
    if let Some(error) = errors.first() {
        bail!("cannot annotate {}, for which you need the right to patch Nodes: {error:#}", names(&failed));
    }
    Ok(())
}
