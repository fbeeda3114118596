//! `kubectl cripace status`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use clap::Args;
use cripace_core::text::{plain, seconds, table};
use jiff::Timestamp;
use kube::Client;
use serde_json::json;

use crate::{if_available, nodes, resources::PacedNode};

/// Seconds after which a record is out of date. An agent writes it every five minutes at least.
const SILENT: f64 = 660.0;

#[derive(Args)]
pub struct Status {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self, client: &Client) -> Result<String> {
        let mut nodes = Vec::new();
        crate::each_record::<PacedNode>(client, |record| nodes.push(record.spec)).await?;
        let now = Timestamp::now();
        let age = |node: &PacedNode| now.duration_since(node.updated.parse().unwrap_or_default()).as_secs_f64();
        for node in nodes.iter_mut().filter(|node| age(node) > SILENT) {
            node.reason = format!("its agent has not written since, when the state was {}", node.state);
            node.state = "silent".to_owned();
        }
        mark_dead_agents(client, &mut nodes).await?;
        if self.json {
            return Ok(serde_json::to_string_pretty(&json!({"nodes": nodes}))?);
        }
        if nodes.is_empty() {
            return Ok("No agent has written a record yet.".to_owned());
        }
        let mut states = BTreeMap::<&str, usize>::new();
        nodes.iter().for_each(|node| *states.entry(&node.state).or_default() += 1);
        let states: Vec<String> = states.iter().map(|(state, count)| format!("{count} {state}")).collect();
        let row = |it: &PacedNode| {
            let [node, state, pool, mode] = [&it.node, &it.state, &it.pool, &it.mode]
                .map(|text| if text.is_empty() { "-" } else { text }.to_owned());
            [
                node,
                state,
                pool,
                mode,
                it.waiting.to_string(),
                it.starting.to_string(),
                if it.updated.is_empty() { "-".to_owned() } else { seconds(age(it)) },
                it.reason.clone(),
            ]
        };
        let header = ["NODE", "STATE", "POOL", "MODE", "WAITING", "STARTING", "AS OF", "REASON"];
        Ok(format!("{}\n\nNodes: {}.", table(header, nodes.iter().map(row)), plain(&states.join(", "))))
    }
}

/// A record says how a node stood when its agent last ran. The agent's pod and the Node say what is true now, to
/// whoever may read them.
async fn mark_dead_agents(client: &Client, records: &mut Vec<PacedNode>) -> Result<()> {
    let Some(agents) = if_available(nodes::agents(client).await)? else { return Ok(()) };
    let known: BTreeSet<String> = records.iter().map(|record| record.node.clone()).collect();
    let unrecorded = agents.iter().filter(|(node, agent)| agent.is_err() && !known.contains(*node));
    records.extend(unrecorded.map(|(node, _)| PacedNode { node: node.clone(), ..PacedNode::default() }));
    records.sort_by(|a, b| a.node.cmp(&b.node));

    let is_down = |record: &PacedNode| agents.get(&record.node) != Some(&Ok(()));
    if !records.iter().any(is_down) {
        return Ok(());
    }
    let paused = if_available(nodes::confirmations(client).await)?.unwrap_or_default();
    for record in records.iter_mut().filter(|record| is_down(record)) {
        let why = agents.get(&record.node).and_then(|agent| agent.clone().err()).unwrap_or("it has no pod".to_owned());
        record.reason = format!("its agent is not running ({why}), so the chart's values do not reach it");
        record.state = "agent-down".to_owned();
        if paused.get(&record.node) == Some(&true) {
            record.mode = "paused".to_owned();
        }
    }
    Ok(())
}
