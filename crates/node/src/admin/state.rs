//! All that operators can ask about. It keeps the record up to date and its storms on disk, off the data path.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use cripace_core::{
    pacer::Snapshot,
    record::Milestone,
    storm::{Overview, Storm, keep},
};
use jiff::Timestamp;
use tokio::{
    sync::{Notify, watch},
    task::spawn_blocking,
    time::{sleep, timeout},
};

use super::{health::Health, log, other_work::Finder, pause::Switch};
use crate::shared_record::SharedRecord;
use crate::{driver::Handle, metrics::Metrics, signals::Roots, store::StormsFile};

/// How often the pacer's state is copied into the record while pods are starting. While none is, it is not copied.
const LOOK: Duration = Duration::from_secs(1);
/// In a storm: between searches for other work, and between copies on disk, which are for a node that dies in it.
const SEARCH: Duration = Duration::from_secs(5);
const COPY: Duration = Duration::from_secs(30);
/// How long the exit waits for the disk.
const LAST_SAVE: Duration = Duration::from_secs(1);

pub struct AdminState {
    pub pacer: Handle,
    pub record: SharedRecord,
    pub metrics: Metrics,
    pub health: Health,
    pub pause: Switch,
    pub finder: Finder,
    pub last_storm: watch::Sender<Option<Overview>>,
    storms: Arc<StormsFile>,
    unsaved: Notify,
}

impl AdminState {
    pub fn new(
        pacer: Handle,
        record: SharedRecord,
        metrics: Metrics,
        health: Health,
        roots: Roots,
        state_dir: &Path,
    ) -> Self {
        Self {
            pause: Switch::new(state_dir, pacer.clone()),
            pacer,
            record,
            metrics,
            health,
            finder: Finder::new(roots),
            last_storm: watch::Sender::new(None),
            storms: Arc::new(StormsFile::new(state_dir)),
            unsaved: Notify::new(),
        }
    }

    pub async fn run(&self) {
        tokio::join!(self.keep_looking(), self.keep_saving(), self.pause.end_on_time());
    }

    /// Brings the record up to date. `None` if the pacer does not answer.
    pub async fn look(&self) -> Option<Snapshot> {
        let state = self.pacer.snapshot().await?;
        let milestones = self.record.read(|record, now| {
            record.look(&state, now, Timestamp::now().as_duration().as_secs_f64());
            record.take_milestones()
        });
        for milestone in milestones {
            self.metrics.milestone(&milestone);
            log::milestone(&milestone);
            if let Milestone::StormOver(storm) = milestone {
                self.last_storm.send_replace(Some(Overview::new(&storm, false)));
                self.keep(storm);
            }
        }
        Some(state)
    }

    /// The latest storm comes first. Each is paired with whether it is still going on.
    pub async fn storms(&self) -> Result<Vec<(bool, Storm)>> {
        self.look().await;
        let (file, live) = (self.storms.clone(), self.live_storm());
        let mut all = spawn_blocking(move || file.all()).await?;
        let began = live.as_ref().map(|storm| storm.began);
        live.into_iter().for_each(|storm| keep(&mut all.storms, storm));
        Ok(all.storms.into_iter().rev().map(|storm| (Some(storm.began) == began, storm)).collect())
    }

    /// Keeps what there is of a storm that the daemon will not see the end of.
    pub async fn close(&self) {
        let close = async {
            self.look().await;
            if let Some(storm) = self.live_storm() {
                log::storm(&Overview::new(&storm, true), "storm left unfinished");
                self.storms.add(storm);
            }
            self.save().await
        };
        timeout(LAST_SAVE, close).await.ok();
    }

    fn live_storm(&self) -> Option<Storm> {
        self.record.read(|record, now| record.storm(now))
    }

    fn keep(&self, storm: Storm) {
        self.storms.add(storm);
        self.unsaved.notify_one();
    }

    async fn save(&self) -> Result<()> {
        let file = self.storms.clone();
        spawn_blocking(move || file.save()).await?
    }

    async fn keep_looking(&self) {
        let record = &self.record;
        let (mut searched, mut copied) = (Instant::now(), Instant::now());
        loop {
            let state = self.look().await;
            let (busy, in_storm) = record.read(|record, _| (record.is_busy(), record.in_storm()));
            if !in_storm {
                copied = Instant::now();
            } else if copied.elapsed() >= COPY {
                copied = Instant::now();
                self.live_storm().into_iter().for_each(|storm| self.keep(storm));
            }
            if let Some(state) = state.filter(|_| in_storm && searched.elapsed() >= SEARCH) {
                searched = Instant::now();
                for it in self.finder.find(&state, &self.pacer, record).await {
                    record.read(|record, _| record.blame(format!("{} {}", it.kind, it.name), it.cores as f32));
                }
            }
            sleep(LOOK).await;
            if !busy {
                record.noted().await;
            }
        }
    }

    async fn keep_saving(&self) {
        let file = self.storms.clone();
        let stored = spawn_blocking(move || file.all().storms.last().map(|storm| Overview::new(storm, false))).await;
        self.last_storm.send_modify(|last| *last = last.take().or(stored.ok().flatten()));
        let mut failing = false;
        loop {
            self.unsaved.notified().await;
            let result = self.save().await;
            if let (Err(error), false) = (&result, failing) {
                tracing::warn!(problem = format!("{error:#}"), "storms are not being saved");
            }
            failing = result.is_err();
        }
    }
}
