//! Deletes old storms. No agent may delete a record, and those of a node that is gone have no agent.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, Preconditions},
};

use super::{
    ask, each_record,
    resources::{Kind, StormRecord},
};

/// Deletes those that ended more than `keep` ago. Past `most`, the oldest go too, first those without a kill.
pub async fn prune(client: &Client, keep: Duration, most: usize) -> Result<usize> {
    let oldest = Timestamp::now().as_second().saturating_sub_unsigned(keep.as_secs());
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
        ask(async {
            match api.delete(&name, &same).await {
                Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => Ok(()),
                result => result.map(drop),
            }
        })
        .await?;
    }
    Ok(doomed)
}
