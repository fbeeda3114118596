//! `kubectl cripace queue`

use std::{
    collections::BTreeMap,
    io::{IsTerminal, Write, stdout},
    pin::pin,
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::Args;
use cripace_core::text::{count, table};
use futures_util::StreamExt;
use jiff::Timestamp;
use kube::{
    Client,
    runtime::{
        WatchStreamExt,
        watcher::{Config, Event, watcher},
    },
};
use serde_json::json;
use tokio::time::interval;

use crate::{
    coverage,
    queue::{self, Row},
    resources::{Kind, PacedNode},
};

const REFRESH: Duration = Duration::from_secs(1);
/// Moves to the top of the terminal, and clears it.
const CLEAR: &str = "\x1b[H\x1b[J";
/// How many nodes' warnings are printed.
const MAX_WARNINGS: usize = 10;

#[derive(Args)]
pub struct Queue {
    /// Only the pods of this node [default: of every node]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Only the pods of this namespace [default: of every namespace]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    /// Print it again whenever it changes
    #[arg(short, long)]
    watch: bool,
    /// Print JSON, on one line each time
    #[arg(long)]
    json: bool,
}

impl Queue {
    pub async fn run(self, client: &Client) -> Result<String> {
        let mut nodes = coverage::nodes(client).await?;
        nodes.retain(|it| self.node.as_ref().is_none_or(|node| *node == it.node));
        ensure!(!nodes.is_empty(), "no node with a record fits; `kubectl cripace status` lists them");
        if self.watch {
            return self.follow(client, nodes).await;
        }
        Ok(self.describe(nodes.iter()))
    }

    /// It ends only if the output is closed.
    async fn follow(&self, client: &Client, nodes: Vec<PacedNode>) -> Result<String> {
        let mut nodes = BTreeMap::from_iter(nodes.into_iter().map(|it| (it.node.clone(), it)));
        let fields = self.node.as_ref().map(|node| format!("metadata.name={node}")).unwrap_or_default();
        let mut events = pin!(watcher(PacedNode::api(client), Config::default().fields(&fields)).default_backoff());
        let (mut ticks, mut shown, redraws) = (interval(REFRESH), String::new(), stdout().is_terminal() && !self.json);
        loop {
            tokio::select! {
                Some(event) = events.next() => match event {
                    // The first list has marked the records whose agents are down, so only a newer one replaces each.
                    Ok(Event::Apply(it) | Event::InitApply(it)) => {
                        if nodes.get(&it.spec.node).is_none_or(|old| old.updated != it.spec.updated) {
                            nodes.insert(it.spec.node.clone(), it.spec);
                        }
                    }
                    Ok(Event::Delete(it)) => drop(nodes.remove(&it.spec.node)),
                    Ok(Event::Init | Event::InitDone) => {}
                    Err(error) => eprintln!("The watch is broken, so what is shown may be out of date: {error}"),
                },
                _ = ticks.tick() => {
                    let text = self.describe(nodes.values());
                    if text != shown {
                        let gap = if self.json || shown.is_empty() { "" } else { "\n" };
                        writeln!(stdout(), "{}{text}", if redraws { CLEAR } else { gap })?;
                        shown = text;
                    }
                }
            }
        }
    }

    fn describe<'a>(&self, nodes: impl Iterator<Item = &'a PacedNode>) -> String {
        let (mut rows, mut warnings, now) = (Vec::new(), Vec::new(), Timestamp::now().as_second());
        for node in nodes {
            match queue::rows(node, now) {
                Ok(own) => {
                    warnings.extend(queue::unlisted(node, &own));
                    rows.extend(own);
                }
                Err(why) => warnings.push(why),
            }
        }
        rows.retain(|it| self.namespace.as_deref().is_none_or(|own| it.pod.pod.split('/').next() == Some(own)));
        if self.json {
            return json!({"pods": rows, "warnings": warnings}).to_string();
        }
        let header = ["NODE", "POD", "STATE", "FOR", "WAITS FOR", "PLACE", "ESTIMATE"];
        let pods = match rows.is_empty() {
            true => "No pod is known to be waiting or starting.".to_owned(),
            false => table(header, rows.iter().map(cells)),
        };
        let rest = warnings.split_off(warnings.len().min(MAX_WARNINGS)).len();
        warnings.extend((rest > 0).then(|| format!("--json has {} more.", count(rest, "warning"))));
        Vec::from_iter([pods].into_iter().chain(warnings)).join("\n")
    }
}

fn cells(row: &Row) -> [String; 7] {
    let it = &row.pod;
    // Between a refusal and the kubelet's next try no call is held, but the pod has its place.
    let limit = it.limit.clone().or_else(|| it.place.map(|_| "the kubelet's retry".to_owned()));
    let [limit, place, estimate] =
        [limit, it.place.map(|it| it.to_string()), row.estimate()].map(Option::unwrap_or_default);
    [row.node.clone(), it.pod.clone(), it.state.clone(), format!("{}s", it.seconds), limit, place, estimate]
}
