//! How each node stands, and how many are not paced or cannot count their kills.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use cripace_core::text::{count, names, plain};
use jiff::Timestamp;
use kube::Client;

use crate::{each_record, if_available, nodes, resources::PacedNode};

/// Seconds after which a record is out of date. An agent writes it every five minutes at least.
const SILENT: i64 = 660;

/// The nodes' records. One that may be out of date has the state `silent` or `agent-down`.
pub async fn nodes(client: &Client) -> Result<Vec<PacedNode>> {
    let mut nodes = Vec::new();
    each_record::<PacedNode>(client, |record| nodes.push(record.spec)).await?;
    for node in nodes.iter_mut().filter(|node| node.age(Timestamp::now().as_second()) > SILENT) {
        node.reason = format!("its agent has not written since, when the state was {}", node.state);
        node.state = "silent".to_owned();
    }
    mark_dead_agents(client, &mut nodes).await?;
    Ok(nodes)
}

pub fn is_out_of_date(node: &PacedNode) -> bool {
    matches!(node.state.as_str(), "silent" | "agent-down")
}

/// A record says how a node stood when its agent last ran. The agent's pod and the Node say what is true now, to
/// whoever may read them.
async fn mark_dead_agents(client: &Client, records: &mut Vec<PacedNode>) -> Result<()> {
    let Some(agents) = if_available(nodes::agents(client).await)? else { return Ok(()) };
    let known: BTreeSet<String> = records.iter().map(|record| record.node.clone()).collect();
    for (node, _) in agents.iter().filter(|(node, _)| !known.contains(*node)) {
        records.push(PacedNode { node: node.clone(), state: "starting".to_owned(), ..PacedNode::default() });
    }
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

/// Such as `Nodes: 3 active, 1 waiting.`
pub fn states(nodes: &[PacedNode]) -> String {
    let mut states = BTreeMap::<&str, usize>::new();
    nodes.iter().for_each(|node| *states.entry(&node.state).or_default() += 1);
    let states: Vec<String> = states.iter().map(|(state, count)| format!("{count} {state}")).collect();
    format!("Nodes: {}.", if states.is_empty() { "none".to_owned() } else { plain(&states.join(", ")) })
}

/// A switched node that gives no mode may be paced or not.
fn is_unknown(node: &PacedNode) -> bool {
    is_out_of_date(node) || (node.state == "active" && node.mode.is_empty())
}

/// Why a node in this state and mode is not paced.
fn why_unpaced(state: &str, mode: &str) -> Option<String> {
    let why = match (state, mode) {
        ("active" | "rejected", "enforce") => return None,
        ("paused", _) | (_, "paused") => "paused",
        ("observing", _) | ("active", "observe") => "in observe mode",
        ("starting" | "waiting" | "installing", _) => "waiting to be switched",
        (state, _) => return Some(format!("in the state {}", plain(state))),
    };
    Some(why.to_owned())
}

/// Sentences that say how many of `nodes` are not paced, and why.
pub fn unpaced(nodes: &[PacedNode]) -> Vec<String> {
    let mut reasons = BTreeMap::<String, usize>::new();
    nodes
        .iter()
        .filter(|it| !is_unknown(it))
        .filter_map(|it| why_unpaced(&it.state, &it.mode))
        .for_each(|why| *reasons.entry(why).or_default() += 1);
    let (total, unknown) = (reasons.values().sum::<usize>(), nodes.iter().filter(|it| is_unknown(it)).count());
    let reasons: Vec<String> = reasons.iter().map(|(why, number)| format!("{number} {why}")).collect();
    let sentences = [
        (total > 0).then(|| format!("Not paced: {total} of {} ({}).", count(nodes.len(), "node"), reasons.join(", "))),
        nodes.iter().any(|it| it.state == "waiting").then(|| {
            "`kubectl cripace rollout plan` shows what keeps a node waiting, and what to do about it.".to_owned()
        }),
        (unknown > 0).then(|| format!("It is not known whether pacing works on {}.", count(unknown, "node"))),
    ];
    sentences.into_iter().flatten().collect()
}

/// A sentence about the nodes that record no kills, if there are any.
pub fn blind(nodes: &[PacedNode]) -> Option<String> {
    let is_blind = |it: &&PacedNode| it.unwatched || it.mode.is_empty() || is_out_of_date(it);
    let blind: Vec<&str> = nodes.iter().filter(is_blind).map(|it| it.node.as_str()).collect();
    (!blind.is_empty()).then(|| {
        format!(
            "Kills are unknown on {}, where cripace does not see the pods: {}.",
            count(blind.len(), "node"),
            names(blind)
        )
    })
}
