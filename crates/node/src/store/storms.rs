//! `storms.json`, the last few storms. They are read when they are wanted, and take no memory in between.

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use cripace_core::storm::{Storm, keep};
use serde::{Deserialize, Serialize};

use super::Stored;

/// The oldest first.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Storms {
    pub storms: Vec<Storm>,
}

impl Stored for Storms {
    const VERSION: u32 = 1;
    const WHAT: &str = "the recorded storms";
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
        keep(&mut self.unsaved().storms, storm);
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
        more.iter().for_each(|storm| keep(&mut all.storms, storm.clone()));
        all
    }

    fn unsaved(&self) -> MutexGuard<'_, Storms> {
        self.unsaved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
