//! `kubectl cripace status`

use anyhow::Result;
use clap::Args;
use cripace_core::text::{seconds, table};
use jiff::Timestamp;
use kube::Client;
use serde_json::json;

use crate::{coverage, drains, resources::PacedNode};

#[derive(Args)]
pub struct Status {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self, client: &Client) -> Result<String> {
        let nodes = coverage::nodes(client).await?;
        let ((mut held, damaged), now) = (drains::read(client).await?, Timestamp::now().as_second());
        held.retain(|it| drains::is_holding(it, now));
        if self.json {
            return Ok(serde_json::to_string_pretty(&json!({"nodes": nodes, "held_drains": held}))?);
        }
        let drains = held.iter().map(|it| drains::describe(it, now)).chain(damaged);
        if nodes.is_empty() {
            return Ok(Vec::from_iter(drains.chain(["No agent has written a record yet.".to_owned()])).join("\n"));
        }
        let header = ["NODE", "STATE", "POOL", "MODE", "WAITING", "STARTING", "AS OF", "REASON"];
        let totals = format!("{}\n\n{}", table(header, nodes.iter().map(row)), coverage::states(&nodes));
        let lines = [totals].into_iter().chain(coverage::unpaced(&nodes)).chain(coverage::blind(&nodes));
        Ok(lines.chain(drains).collect::<Vec<_>>().join("\n"))
    }
}

/// What is not known is a dash.
fn row(it: &PacedNode) -> [String; 8] {
    let is_known = !it.mode.is_empty() && !coverage::is_out_of_date(it);
    let [waiting, starting] =
        [it.waiting, it.starting].map(|pods| if is_known { pods.to_string() } else { String::new() });
    let age = if it.updated.is_empty() { String::new() } else { seconds(coverage::age(it)) };
    let [node, state, pool, mode, waiting, starting, age] =
        [&it.node, &it.state, &it.pool, &it.mode, &waiting, &starting, &age]
            .map(|text| if text.is_empty() { "-" } else { text }.to_owned());
    [node, state, pool, mode, waiting, starting, age, it.reason.clone()]
}
