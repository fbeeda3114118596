//! Reads the records of the drains in which the controller has held evictions.

use anyhow::Result;
use cripace_core::{
    storm::HeldDrain,
    text::{count, plain, seconds},
};
use kube::Client;

use crate::{
    each_record, if_available,
    resources::{DrainRecord, Resource, unreadable},
};

/// A drainer that has not asked for this many seconds has given up. The slowest asks every 20 s.
pub const GIVEN_UP: i64 = 30;

/// The drains, the earliest first, and a sentence about each record that cannot be read. A cluster whose chart is too
/// old to have such records has no drains.
pub async fn read(client: &Client) -> Result<(Vec<HeldDrain>, Vec<String>)> {
    let (mut drains, mut damaged) = (Vec::new(), Vec::new());
    let note = |record: Resource<DrainRecord>| match record.spec.drain() {
        Ok(drain) => drains.push(drain),
        Err(error) => damaged.push(unreadable(&record, &error)),
    };
    if_available(each_record(client, note).await)?;
    drains.sort_by_key(|it| it.began);
    Ok((drains, damaged))
}

/// A controller that has stopped leaves its last word behind, although it then holds nothing.
pub fn is_holding(drain: &HeldDrain, now: i64) -> bool {
    drain.waiting() > 0 && now.saturating_sub(drain.updated) <= GIVEN_UP
}

pub fn describe(drain: &HeldDrain, now: i64) -> String {
    plain(&format!(
        "The drain of {} began {} ago, and has {} waiting. {}",
        drain.node,
        seconds(now.saturating_sub(drain.began) as f64),
        count(drain.waiting(), "eviction"),
        drain.reason,
    ))
}
