//! Follows the nodes' weights, and writes the parts of the fleet's that have changed.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use anyhow::Result;
use cripace_fleet::resources::{FleetWeights, Kind, NodeWeights};
use jiff::Timestamp;
use kube::{Client, ResourceExt};
use tokio::time::{MissedTickBehavior, interval};

use super::{
    follower::{Change, Follower},
    metrics::Metrics,
    or_warn,
    watches::{Watches, Weights, lock},
};
use crate::weights::PARTS;

/// What a watch event takes besides its data.
const ENVELOPE_BYTES: usize = 500;

pub async fn run(client: &Client, watches: &Watches, metrics: &Metrics, period: Duration) -> Infallible {
    let mut reports = Follower::new(NodeWeights::api(client), period);
    let mut parts = Follower::new(FleetWeights::api(client), period);
    let (weights, mut ticks) = (|| lock(&watches.weights), interval(period));
    *weights() = Weights::default();
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // The nodes that have a report, and the parts that the cluster has.
    let (mut nodes, mut stored) = (BTreeSet::new(), BTreeSet::new());
    let (mut knows_reports, mut knows_parts) = (false, false);
    loop {
        tokio::select! {
            change = reports.next() => match change {
                Change::Applied(it) => {
                    weights().merger.report(&it.name_any(), or_warn(&it, it.spec.weights()));
                    nodes.insert(it.name_any());
                }
                Change::Deleted(it) => {
                    weights().merger.report(&it.name_any(), Vec::new());
                    nodes.remove(&it.name_any());
                }
                Change::Listing => (knows_reports, nodes) = (false, BTreeSet::new()),
                Change::Current => {
                    weights().merger.keep_reports(|node| nodes.contains(node));
                    knows_reports = true;
                }
                Change::Broken(error) => tracing::warn!(%error, "cannot watch the nodes' weights"),
            },
            change = parts.next() => match change {
                Change::Applied(it) if !knows_parts => {
                    let part = or_warn(&it, it.spec.weights());
                    stored.extend(it.name_any().parse::<usize>().ok().filter(|_| !part.is_empty()));
                    weights().merger.restore(part);
                }
                Change::Applied(_) => {}
                Change::Deleted(it) => it.name_any().parse().into_iter().for_each(|part| weights().merger.lost(part)),
                Change::Listing => (knows_parts, stored) = (false, BTreeSet::new()),
                Change::Current if !knows_parts => {
                    (0..PARTS).filter(|part| !stored.contains(part)).for_each(|part| weights().merger.lost(part));
                    knows_parts = true;
                }
                Change::Current => {}
                Change::Broken(error) => tracing::warn!(%error, "cannot watch the fleet's weights"),
            },
            _ = ticks.tick(), if knows_reports && knows_parts => {
                if let Some(readings) = watches.take_readings() {
                    weights().merger.read(readings);
                    weights().is_complete = true;
                }
                metrics.weights.set(weights().merger.containers() as i64);
                if let Err(error) = send(client, watches).await {
                    tracing::warn!(problem = format!("{error:#}"), "cannot write the fleet's weights");
                }
            }
        }
    }
}

/// Each write goes out to every node, so they go one at a time.
async fn send(client: &Client, watches: &Watches) -> Result<()> {
    let now = Timestamp::now().as_second();
    let Some((part, weights)) = lock(&watches.weights).merger.due(now) else { return Ok(()) };
    let record = FleetWeights::new(weights)?;
    let bytes = serde_json::to_vec(&record)?.len() + ENVELOPE_BYTES;
    record.write(client, &part.to_string(), None).await?;
    lock(&watches.weights).merger.sent(part, bytes, now);
    Ok(())
}
