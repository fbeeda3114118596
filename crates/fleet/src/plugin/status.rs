//! `kubectl cripace status`

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Args;
use cripace_core::text::{plain, seconds, table};
use jiff::Timestamp;
use kube::Client;
use serde_json::json;

use crate::resources::PacedNode;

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
                seconds(age(it)),
                it.reason.clone(),
            ]
        };
        let header = ["NODE", "STATE", "POOL", "MODE", "WAITING", "STARTING", "AS OF", "REASON"];
        Ok(format!("{}\n\nNodes: {}.", table(header, nodes.iter().map(row)), plain(&states.join(", "))))
    }
}
