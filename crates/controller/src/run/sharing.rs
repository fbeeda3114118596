//! Follows the nodes' weights, and writes the parts of the fleet's that have changed.

use std::{convert::Infallible, pin::pin, time::Duration};

use anyhow::{Context, Result};
use cripace_fleet::{
    each_record,
    resources::{FleetWeights, Kind, NodeWeights},
};
use futures_util::StreamExt;
use jiff::Timestamp;
use kube::{
    Client, ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{Event, watcher},
    },
};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::{metrics::Metrics, watches::paged};
use crate::weights::Merger;

/// What a watch event takes besides its data.
const ENVELOPE_BYTES: usize = 500;

pub async fn run(client: &Client, metrics: &Metrics, period: Duration) -> Infallible {
    loop {
        let Err(error) = share(client, metrics, period).await;
        tracing::warn!(problem = format!("{error:#}"), "the fleet's weights are not being shared");
        sleep(period * 5).await;
    }
}

async fn share(client: &Client, metrics: &Metrics, period: Duration) -> Result<Infallible> {
    let mut merger = Merger::default();
    each_record::<FleetWeights>(client, |part| merger.restore(part.spec.weights().unwrap_or_default())).await?;
    let (mut events, mut ticks) =
        (pin!(watcher(NodeWeights::api(client), paged()).default_backoff()), interval(period));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut has_listed = false;
    loop {
        tokio::select! {
            event = events.next() => match event.context("the watch has ended")? {
                Ok(Event::Apply(it) | Event::InitApply(it)) => merger.report(&it.name_any(), it.spec.weights().unwrap_or_default(), !has_listed),
                Ok(Event::Delete(it)) => merger.forget(&it.name_any()),
                Ok(Event::Init) => {}
                Ok(Event::InitDone) => has_listed = true,
                Err(error) => tracing::warn!(%error, "cannot watch the nodes' weights"),
            },
            _ = ticks.tick(), if has_listed => {
                metrics.weights.set(merger.containers() as i64);
                if let Err(error) = send(client, &mut merger).await {
                    tracing::warn!(problem = format!("{error:#}"), "cannot write the fleet's weights");
                }
            }
        }
    }
}

/// Each write goes out to every node, so they go one at a time.
async fn send(client: &Client, merger: &mut Merger) -> Result<()> {
    let now = Timestamp::now().as_second();
    let Some((part, weights)) = merger.due(now) else { return Ok(()) };
    let record = FleetWeights::new(weights)?;
    let bytes = serde_json::to_vec(&record)?.len() + ENVELOPE_BYTES;
    record.write(client, &part.to_string(), None).await?;
    merger.sent(part, bytes, now);
    Ok(())
}
