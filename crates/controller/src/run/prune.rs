//! Deletes old storms and drains. No agent may delete a record, and those of a node that is gone have no agent.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use cripace_fleet::{
    ask_unless_outrun, each_record,
    resources::{DrainRecord, Kind, StormRecord},
};
use jiff::Timestamp;
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, Preconditions},
};
use tokio::time::sleep;

const HOUR: Duration = Duration::from_secs(3600);

/// Storms are kept for so many days after their end. Past that number of them the oldest go too, first those with no kill.
/// Held drains are kept in the same way.
#[derive(Clone, Copy)]
pub struct Retention {
    pub days: u16,
    pub storms: usize,
}

pub async fn every_hour(client: &Client, retention: Option<Retention>) -> Infallible {
    let Some(retention) = retention else { return std::future::pending().await };
    loop {
        let storm = |it: &StormRecord| (it.overview.ended_at(), it.overview.probe_kills > 0);
        let drain = |it: &DrainRecord| (it.drain().map_or(0, |it| it.updated), false);
        match (prune(client, retention, storm).await, prune(client, retention, drain).await) {
            (Ok(storms), Ok(drains)) => tracing::info!(storms, drains, "old storms and drains are deleted"),
            (Err(error), _) | (_, Err(error)) => {
                tracing::warn!(problem = format!("{error:#}"), "cannot delete old records");
            }
        }
        sleep(HOUR).await;
    }
}

/// `look` says when a record ended, and whether it has kills.
async fn prune<K: Kind>(client: &Client, retention: Retention, look: fn(&K) -> (i64, bool)) -> Result<usize> {
    let Retention { days, storms: most } = retention;
    let oldest = Timestamp::now().as_second() - 86_400 * i64::from(days);
    let mut records = Vec::new();
    each_record::<K>(client, |it| {
        let (ended, has_kills) = look(&it.spec);
        records.push((ended >= oldest, has_kills, ended, it.name_any(), it.resource_version()));
    })
    .await?;
    records.sort();
    let doomed = records.iter().filter(|(is_recent, ..)| !is_recent).count().max(records.len().saturating_sub(most));
    let api = K::api(client);
    for (.., name, resource_version) in records.into_iter().take(doomed) {
        // A new storm may have taken its place since the list.
        let same = DeleteParams::default().preconditions(Preconditions { resource_version, uid: None });
        ask_unless_outrun(api.delete(&name, &same)).await?;
    }
    Ok(doomed)
}
