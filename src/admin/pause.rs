//! The pause: told to the pacer, kept on disk, and ended on time.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::{
    sync::{Mutex, watch},
    task::spawn_blocking,
    time::timeout,
};

use crate::{
    driver::Handle,
    pacer::Event,
    store::{Pause, Stored},
};

/// How long a command waits for the disk. The pause is in force before that.
const SAVE: Duration = Duration::from_secs(3);
/// The clock may be set meanwhile, as it often is just after boot, so the end is looked at again this often.
const RECHECK: Duration = Duration::from_secs(10);

pub struct Switch {
    /// Locked while the file is written, so that it ends up with the last word.
    path: Arc<Mutex<PathBuf>>,
    pacer: Handle,
    pause: watch::Sender<Option<Pause>>,
}

impl Switch {
    /// To be called before the first call can come.
    pub fn new(state_dir: &Path, pacer: Handle) -> Self {
        let path = state_dir.join("pause.json");
        let stored = Pause::load(&path).filter(|pause| pause.end().is_none_or(|end| end > Timestamp::now()));
        let switch = Self { path: Arc::new(Mutex::new(path)), pacer, pause: watch::Sender::new(None) };
        switch.apply(stored);
        switch
    }

    pub fn get(&self) -> Option<Pause> {
        *self.pause.borrow()
    }

    /// It takes effect even if it cannot be stored, which is what an error means.
    pub async fn set(&self, pause: Option<Pause>) -> Result<()> {
        self.apply(pause);
        let store = async {
            let path = self.path.clone().lock_owned().await;
            let pause = self.get();
            spawn_blocking(move || pause.map_or_else(|| remove(&path), |pause| pause.save(&path))).await?
        };
        timeout(SAVE, store).await.context("the disk does not answer")?
    }

    pub async fn end_on_time(&self) {
        let mut changes = self.pause.subscribe();
        loop {
            let end = changes.borrow_and_update().and_then(Pause::end);
            match end.map(|end| Duration::try_from(Timestamp::now().duration_until(end))) {
                None => drop(changes.changed().await),
                Some(Ok(left)) => drop(timeout(left.min(RECHECK), changes.changed()).await),
                // A file that is left behind names a time that is past.
                Some(Err(_)) => drop(self.set(None).await),
            }
        }
    }

    fn apply(&self, pause: Option<Pause>) {
        if self.pause.send_replace(pause) == pause {
            return;
        }
        self.pacer.send(Event::Paused(pause.is_some()));
        match pause {
            Some(pause) => tracing::warn!(until = pause.end().map(|end| end.to_string()), "pacing is paused"),
            None => tracing::info!("pacing is resumed"),
        }
    }
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", path.display())),
    }
}
