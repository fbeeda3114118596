//! `storms.json`, the last few storms. They are read when they are wanted, and take no memory in between.

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Stored;
use crate::report::Storm;

const KEPT: usize = 5;
/// Seconds for which the largest storm is spared, so that hourly CronJobs do not push out the one that mattered.
const SPARED: i64 = 7 * 86_400;

/// The oldest first.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Storms {
    pub storms: Vec<Storm>,
}

impl Stored for Storms {
    const VERSION: u32 = 1;
    const WHAT: &str = "the recorded storms";
}

impl Storms {
    /// A storm takes the place of an earlier copy of itself.
    pub fn add(&mut self, storm: Storm) {
        let (storms, now) = (&mut self.storms, storm.began);
        storms.retain(|other| other.began != storm.began);
        storms.push(storm);
        while let Some((oldest, rest)) = storms.split_first().filter(|_| storms.len() > KEPT) {
            let largest = rest.iter().all(|other| other.pods.len() < oldest.pods.len());
            storms.remove(usize::from(largest && now.saturating_sub(oldest.began) < SPARED));
        }
    }
}

/// Its `all` and `save` wait for the disk, and `add` does not.
#[derive(Debug)]
pub struct StormsFile {
    path: PathBuf,
    unsaved: Mutex<Storms>,
    disk: Mutex<()>,
}

impl StormsFile {
    pub fn new(state_dir: &Path) -> Self {
        Self { path: state_dir.join("storms.json"), unsaved: Mutex::default(), disk: Mutex::default() }
    }

    pub fn add(&self, storm: Storm) {
        self.unsaved().add(storm);
    }

    pub fn all(&self) -> Storms {
        let unsaved = self.unsaved().storms.clone();
        self.stored_with(&unsaved)
    }

    /// The file is read afresh, since a daemon that was stopping may have written it after this one began.
    pub fn save(&self) -> Result<()> {
        let _disk = self.disk.lock();
        let unsaved = self.unsaved().storms.clone();
        if !unsaved.is_empty() {
            self.stored_with(&unsaved).save(&self.path)?;
            self.unsaved().storms.retain(|storm| !unsaved.contains(storm));
        }
        Ok(())
    }

    fn stored_with(&self, more: &[Storm]) -> Storms {
        let mut all = Storms::load(&self.path).unwrap_or_default();
        more.iter().for_each(|storm| all.add(storm.clone()));
        all
    }

    fn unsaved(&self) -> MutexGuard<'_, Storms> {
        self.unsaved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
