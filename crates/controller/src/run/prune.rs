//! Deletes old storms. No agent may delete a record, and those of a node that is gone have no agent.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use cripace_fleet::{
    ask_unless_outrun, each_record,
    resources::{Kind, StormRecord},
};
use jiff::Timestamp;
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, Preconditions},
};
use tokio::time::sleep;

const HOUR: Duration = Duration::from_secs(3600);

/// Storms are kept for so many days after their end. Past that number of them the oldest go too, first those with no kill.
#[derive(Clone, Copy)]
pub struct Retention {
    pub days: u16,
    pub storms: usize,
}

pub async fn every_hour(client: &Client, retention: Option<Retention>) -> Infallible {
    let Some(retention) = retention else { return std::future::pending().await };
    loop {
        match prune(client, retention).await {
            Ok(storms) => tracing::info!(storms, "old storms are deleted"),
            Err(error) => tracing::warn!(problem = format!("{error:#}"), "cannot delete old storms"),
        }
        sleep(HOUR).await;
    }
}

async fn prune(client: &Client, Retention { days, storms: most }: Retention) -> Result<usize> {
    let oldest = Timestamp::now().as_second() - 86_400 * i64::from(days);
    let mut storms = Vec::new();
    each_record::<StormRecord>(client, |it| {
        let (ended, has_kills) = (it.spec.overview.ended_at(), it.spec.overview.probe_kills > 0);
        storms.push((ended >= oldest, has_kills, ended, it.name_any(), it.resource_version()));
    })
    .await?;
    storms.sort();
    let doomed = storms.iter().filter(|(is_recent, ..)| !is_recent).count().max(storms.len().saturating_sub(most));
    let api = StormRecord::api(client);
    for (.., name, resource_version) in storms.into_iter().take(doomed) {
        // A new storm may have taken its place since the list.
        let same = DeleteParams::default().preconditions(Preconditions { resource_version, uid: None });
        ask_unless_outrun(api.delete(&name, &same)).await?;
    }
    Ok(doomed)
}
