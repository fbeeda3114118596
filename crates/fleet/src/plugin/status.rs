//! `kubectl cripace status`

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Result;
use clap::Args;
use cripace_core::text::{count, plain, seconds, table};
use jiff::Timestamp;
use kube::Client;
use serde_json::json;

use crate::{coverage, drains, resources::PacedNode};

/// A larger fleet has rows only for the nodes that need attention, and for this many of those at most.
const MAX_ROWS: usize = 30;
/// The states that the settings ask for.
const SETTLED: [&str; 3] = ["active", "observing", "absent"];

#[derive(Args)]
pub struct Status {
    /// Give every node a row, however many there are
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self, client: &Client) -> Result<String> {
        let mut nodes = coverage::nodes(client).await?;
        let ((mut held, damaged), now) = (drains::read(client).await?, Timestamp::now().as_second());
        held.retain(|it| drains::is_holding(it, now));
        if self.json {
            nodes.iter_mut().for_each(|it| it.queue.clear());
            return Ok(serde_json::to_string_pretty(&json!({"nodes": nodes, "held_drains": held}))?);
        }
        let mut lines =
            if nodes.is_empty() { vec!["No agent has written a record yet.".to_owned()] } else { self.fleet(nodes) };
        lines.extend(held.iter().map(|it| drains::describe(it, now)).chain(damaged));
        Ok(lines.join("\n"))
    }

    fn fleet(&self, mut nodes: Vec<PacedNode>) -> Vec<String> {
        nodes.sort_by_key(|it| Reverse(urgency(it)));
        let urgent = nodes.iter().filter(|it| urgency(it) != Default::default()).count();
        let rows = if self.all || nodes.len() <= MAX_ROWS { nodes.len() } else { urgent.min(MAX_ROWS) };
        let header = ["NODE", "STATE", "POOL", "MODE", "WAITING", "STARTING", "AS OF", "VERSION", "REASON"];
        let rest = (rows < nodes.len()).then(|| {
            let more =
                if urgent > rows { format!("{} more that need attention, and ", urgent - rows) } else { String::new() };
            format!("Not shown: {more}{} that need none. --all shows them.", count(nodes.len() - urgent, "node"))
        });
        let waiting: Vec<usize> =
            nodes.iter().filter(|it| is_known(it) && it.waiting > 0).map(|it| it.waiting).collect();
        let queues = (!waiting.is_empty()).then(|| {
            let (pods, nodes) = (count(waiting.iter().sum(), "pod"), count(waiting.len(), "node"));
            format!("Waiting: {pods} on {nodes}. `kubectl cripace queue` lists them.")
        });
        let table = (rows > 0).then(|| table(header, nodes.iter().take(rows).map(row)) + "\n");
        let versions = rest.is_some().then(|| versions(&nodes));
        let totals = [table, rest, Some(coverage::states(&nodes)), versions, queues].into_iter().flatten();
        totals.chain(coverage::unpaced(&nodes)).chain(coverage::blind(&nodes)).collect()
    }
}

/// A fault comes first, then a queue, and then a pause or a node that is on its way to being switched.
fn urgency(it: &PacedNode) -> (bool, usize, bool) {
    let is_unsettled = !SETTLED.contains(&&*it.state) || it.mode == "paused" || !it.reason.is_empty();
    let is_expected = ["waiting", "starting", "installing", "removing", "paused"].contains(&&*it.state)
        || (SETTLED.contains(&&*it.state) && it.reason.is_empty());
    (is_unsettled && !is_expected, if is_known(it) { it.waiting } else { 0 }, is_unsettled)
}

fn versions(nodes: &[PacedNode]) -> String {
    let mut all = BTreeMap::<&str, usize>::new();
    nodes
        .iter()
        .for_each(|it| *all.entry(if it.version.is_empty() { "unknown" } else { &it.version }).or_default() += 1);
    let all = Vec::from_iter(all.iter().map(|(version, nodes)| format!("{version} on {}", count(*nodes, "node"))));
    plain(&format!("Versions: {}.", all.join(", ")))
}

fn is_known(it: &PacedNode) -> bool {
    !it.mode.is_empty() && !coverage::is_out_of_date(it)
}

/// What is not known is a dash.
fn row(it: &PacedNode) -> [String; 9] {
    let [waiting, starting] =
        [it.waiting, it.starting].map(|pods| if is_known(it) { pods.to_string() } else { String::new() });
    let age = if it.updated.is_empty() { String::new() } else { seconds(it.age(Timestamp::now().as_second()) as f64) };
    let [node, state, pool, mode, waiting, starting, age, version] =
        [&it.node, &it.state, &it.pool, &it.mode, &waiting, &starting, &age, &it.version]
            .map(|text| if text.is_empty() { "-" } else { text }.to_owned());
    [node, state, pool, mode, waiting, starting, age, version, it.reason.clone()]
}
