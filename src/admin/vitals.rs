//! What the daemon knows about itself, apart from the pacer.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use tokio::sync::watch;

use crate::{journal, tally::Tally};

#[derive(Clone, Default)]
pub struct Vitals {
    pub tally: Tally,
    pub journal: journal::Handle,
    config_error: watch::Sender<Option<String>>,
    stopping: Arc<AtomicBool>,
}

impl Vitals {
    /// Why the configuration file, as it was last read, is not in force.
    pub fn config_error(&self) -> Option<String> {
        self.config_error.borrow().clone()
    }

    pub fn set_config_error(&self, error: Option<String>) {
        self.config_error.send_replace(error);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    pub fn set_stopping(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }
}
