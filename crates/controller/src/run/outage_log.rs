//! Keeps the record of the workloads' outages, and of when a controller was there to see them.

use anyhow::Result;
use cripace_core::storm::OutageLog;
use cripace_fleet::{
    each_record,
    resources::{Kind, WorkloadOutages},
};
use kube::{Client, ResourceExt};

use super::{now, or_warn, watches::Watches};
use crate::outages::Outages;

/// The cluster keeps this many records, with so many outages each. The oldest record is then written over.
const PLACES: usize = 32;
const PER_PLACE: usize = 300;
/// These are counted in periods of 2 s: the time between two writes, and a pause between two looks that is a gap.
const WRITES: f64 = 5.0;
const GAP: f64 = 3.0;

pub struct Logger {
    client: Client,
    /// In seconds.
    period: f64,
    /// When the pods were last looked at, by this leader or the one before, or 0.
    looked: f64,
    outages: Outages,
    /// The place and the content of the record that is being filled, once the records have been read. The content
    /// lacks the outages that are open.
    record: Option<(usize, OutageLog)>,
    /// What the cluster has of it, and since when.
    stored: (OutageLog, f64),
}

impl Logger {
    /// The leader before this one last `looked` when it last wrote the Lease.
    pub fn new(client: Client, period: f64, looked: f64) -> Self {
        Self { client, period, looked, outages: Outages::default(), record: None, stored: Default::default() }
    }

    /// `is_last` says that this leader is about to stop.
    pub async fn step(&mut self, watches: &Watches, is_last: bool) -> Result<()> {
        let (place, log) = match &mut self.record {
            Some(record) => record,
            unread => {
                let (place, mut log) = latest(&self.client).await?;
                self.outages =
                    Outages::restore(log.outages.extract_if(.., |it| it.until.is_none()).collect(), self.looked);
                unread.insert((place, log))
            }
        };
        let now = now();
        let Some(ended) = watches.look(|cluster| self.outages.look(cluster, now)) else { return Ok(()) };
        log.outages.extend(ended);
        let looked = std::mem::replace(&mut self.looked, now);
        if now - looked > GAP * self.period || log.watched.is_empty() {
            log.watched.last_mut().into_iter().for_each(|(from, until)| *until = until.or(Some(looked.max(*from))));
            log.watched.push((now, None));
        }
        let is_full = log.outages.len() + log.watched.len() >= PER_PLACE;
        let mut whole = log.clone();
        match is_full {
            true => whole.watched.last_mut().into_iter().for_each(|(_, until)| *until = Some(now)),
            false => whole.outages.extend(self.outages.open()),
        }
        if whole != self.stored.0 && (is_last || is_full || now - self.stored.1 >= WRITES * self.period) {
            WorkloadOutages::new(whole.clone())?.write(&self.client, &place.to_string(), None).await?;
            self.stored = (whole, if is_full { 0.0 } else { now });
        }
        if is_full {
            (*place, *log) = ((*place + 1) % PLACES, OutageLog { watched: vec![(now, None)], outages: Vec::new() });
        }
        Ok(())
    }
}

async fn latest(client: &Client) -> Result<(usize, OutageLog)> {
    let mut all = Vec::new();
    each_record::<WorkloadOutages>(client, |it| {
        let logs = or_warn(&it, it.spec.log().map(|log| vec![log]));
        all.extend(logs.into_iter().map(|log| (it.name_any().parse().unwrap_or(0), log)));
    })
    .await?;
    let began = |log: &OutageLog| log.watched.last().map_or(0.0, |(from, _)| *from);
    Ok(all.into_iter().max_by(|a, b| began(&a.1).total_cmp(&began(&b.1))).unwrap_or_default())
}
