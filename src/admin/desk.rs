//! Keeps the journal up to date, and its storms on disk. All of it is off the data path.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::Timestamp;
use tokio::{
    sync::{Notify, watch},
    task::spawn_blocking,
    time::{sleep, timeout},
};

use super::{brief::Brief, log, other_work::Finder, pause::Switch, vitals::Vitals};
use crate::{driver::Handle, journal::News, pacer::Snapshot, report::Storm, signals::Roots, store::StormsFile};

/// Between looks at the pacer while pods are on their way. While none is, there are no looks.
const LOOK: Duration = Duration::from_secs(1);
/// In a storm: between searches for other work, and between copies on disk, which are for a node that dies in it.
const SEARCH: Duration = Duration::from_secs(5);
const COPY: Duration = Duration::from_secs(30);
/// How long the exit waits for the disk.
const LAST_SAVE: Duration = Duration::from_secs(1);

pub struct Desk {
    pub pacer: Handle,
    pub vitals: Vitals,
    pub pause: Switch,
    pub finder: Finder,
    pub last_storm: watch::Sender<Option<Brief>>,
    storms: Arc<StormsFile>,
    unsaved: Notify,
    /// Of the profiles that the journal has.
    revision: AtomicU64,
}

impl Desk {
    pub fn new(pacer: Handle, vitals: Vitals, roots: Roots, state_dir: &Path) -> Self {
        Self {
            pause: Switch::new(state_dir, pacer.clone()),
            pacer,
            vitals,
            finder: Finder::new(roots),
            last_storm: watch::Sender::new(None),
            storms: Arc::new(StormsFile::new(state_dir)),
            unsaved: Notify::new(),
            revision: AtomicU64::new(0),
        }
    }

    pub async fn run(&self) {
        tokio::join!(self.keep_looking(), self.keep_saving(), self.pause.end_on_time());
    }

    /// Brings the journal up to date. `None` if the pacer does not answer.
    pub async fn look(&self) -> Option<Snapshot> {
        let (known, dropped) = (self.revision.load(Ordering::Relaxed), self.vitals.journal.take_dropped());
        let question = self.pacer.ask(move |pacer, now| {
            let revision = pacer.profiles_revision();
            (
                pacer.snapshot(now),
                revision,
                (revision != known).then(|| pacer.profiles()),
                dropped.then(|| pacer.scheduled()),
            )
        });
        let (state, revision, profiles, scheduled) = question.await?;
        self.revision.store(revision, Ordering::Relaxed);
        let news = self.vitals.journal.read(|journal, now| {
            profiles.into_iter().for_each(|profiles| journal.profiles = profiles);
            scheduled.iter().for_each(|pods| journal.keep_scheduled(pods));
            journal.look(&state, now, Timestamp::now().as_duration().as_secs_f64());
            journal.take_news()
        });
        for news in news {
            self.vitals.journal.counts.count(&news);
            log::news(&news);
            if let News::StormOver(storm) = news {
                self.last_storm.send_replace(Some(Brief::new(&storm, false)));
                self.keep(storm);
            }
        }
        Some(state)
    }

    /// The latest first, each after whether it is going on now.
    pub async fn storms(&self) -> Result<Vec<(bool, Storm)>> {
        self.look().await;
        let (file, live) = (self.storms.clone(), self.live_storm());
        let mut all = spawn_blocking(move || file.all()).await?;
        let began = live.as_ref().map(|storm| storm.began);
        live.into_iter().for_each(|storm| all.add(storm));
        Ok(all.storms.into_iter().rev().map(|storm| (Some(storm.began) == began, storm)).collect())
    }

    /// Keeps what there is of a storm that the daemon will not see the end of.
    pub async fn close(&self) {
        let close = async {
            self.look().await;
            if let Some(storm) = self.live_storm() {
                Brief::new(&storm, true).log("storm left unfinished");
                self.storms.add(storm);
            }
            self.save().await
        };
        timeout(LAST_SAVE, close).await.ok();
    }

    fn live_storm(&self) -> Option<Storm> {
        self.vitals.journal.read(|journal, now| journal.storm(now))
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
        let journal = &self.vitals.journal;
        let (mut searched, mut copied) = (Instant::now(), Instant::now());
        loop {
            let state = self.look().await;
            let (busy, in_storm) = journal.read(|journal, _| (journal.is_busy(), journal.in_storm()));
            if !in_storm {
                copied = Instant::now();
            } else if copied.elapsed() >= COPY {
                copied = Instant::now();
                self.live_storm().into_iter().for_each(|storm| self.keep(storm));
            }
            if let Some(state) = state.filter(|_| in_storm && searched.elapsed() >= SEARCH) {
                searched = Instant::now();
                for it in self.finder.find(&state, journal).await {
                    journal.read(|journal, _| journal.blame(format!("{} {}", it.kind, it.name), it.cores as f32));
                }
            }
            sleep(LOOK).await;
            if !busy {
                journal.noted().await;
            }
        }
    }

    async fn keep_saving(&self) {
        let file = self.storms.clone();
        let stored = spawn_blocking(move || file.all().storms.last().map(|storm| Brief::new(storm, false))).await;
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
