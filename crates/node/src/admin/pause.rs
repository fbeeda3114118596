//! The pause: told to the pacer, kept on disk, and ended on time.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use cripace_core::pacer::Event;
use jiff::Timestamp;
use nix::time::ClockId;
use tokio::{
    sync::{Mutex, watch},
    task::spawn_blocking,
    time::timeout,
};

use crate::{
    driver::Handle,
    store::{Now, Pause, Stored},
};

/// How long a command waits for the disk. The pause is in force before that.
const SAVE: Duration = Duration::from_secs(3);

pub struct Switch {
    /// This is locked while the file is written, so that the latest change is the one that stays.
    path: Arc<Mutex<PathBuf>>,
    pacer: Handle,
    boot_id: String,
    pause: watch::Sender<Option<Pause>>,
}

impl Switch {
    /// To be called before the first call can come.
    pub fn new(state_dir: &Path, pacer: Handle) -> Self {
        let path = state_dir.join(Pause::FILE);
        let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned();
        let stored = Pause::load(&path);
        let switch = Self { path: Arc::new(Mutex::new(path)), pacer, boot_id, pause: watch::Sender::new(None) };
        // What is left of it is counted by the steady clock from here on.
        switch.apply(stored.and_then(|pause| match pause.left(&switch.now()) {
            Some(Duration::ZERO) => None,
            left => switch.lasting(left).ok(),
        }));
        switch
    }

    fn now(&self) -> Now {
        let uptime = ClockId::CLOCK_BOOTTIME.now().map(Duration::from).unwrap_or_default();
        Now { calendar: Timestamp::now(), boot_id: self.boot_id.clone(), uptime }
    }

    /// A pause that begins now. With no `length` it lasts until it is ended.
    pub fn lasting(&self, length: Option<Duration>) -> Result<Pause> {
        length.map_or(Ok(Pause::default()), |length| Pause::lasting(length, &self.now()))
    }

    /// The pause that is in force, if it lasts longer than one of this `length` would.
    pub fn outlasting(&self, length: Option<Duration>) -> Option<Pause> {
        let (pause, length) = (self.pause.borrow().clone()?, length?);
        pause.left(&self.now()).is_none_or(|left| left > length).then_some(pause)
    }

    pub fn is_on(&self) -> bool {
        self.pause.borrow().is_some()
    }

    /// By the calendar as it stands now, to the second.
    pub fn end(&self) -> Option<Timestamp> {
        let now = self.now();
        now.calendar.checked_add(self.pause.borrow().as_ref()?.left(&now)?).ok()?.round(jiff::Unit::Second).ok()
    }

    /// It takes effect even if it cannot be stored, which is what an error means.
    pub async fn set(&self, pause: Option<Pause>) -> Result<()> {
        self.apply(pause);
        let store = async {
            let path = self.path.clone().lock_owned().await;
            let pause = self.pause.borrow().clone();
            spawn_blocking(move || pause.map_or_else(|| remove(&path), |pause| pause.save(&path))).await?
        };
        timeout(SAVE, store).await.context("the disk does not answer")?
    }

    pub async fn end_on_time(&self) {
        let mut changes = self.pause.subscribe();
        loop {
            let left = changes.borrow_and_update().as_ref().and_then(|pause| pause.left(&self.now()));
            match left {
                None => drop(changes.changed().await),
                // If the file cannot be removed, that does no harm, since the time in it is past.
                Some(Duration::ZERO) => drop(self.set(None).await),
                Some(left) => drop(timeout(left, changes.changed()).await),
            }
        }
    }

    fn apply(&self, pause: Option<Pause>) {
        if self.pause.send_replace(pause.clone()) == pause {
            return;
        }
        self.pacer.send(Event::Paused(pause.is_some()));
        match pause {
            Some(_) => tracing::warn!(until = self.end().map(|end| end.to_string()), "pacing is paused"),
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
