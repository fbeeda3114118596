//! Whether the daemon's configuration is in force, and whether it is stopping.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Health {
    /// Why the configuration file, as it was last read, is not in force.
    pub config_error: watch::Sender<Option<String>>,
    /// About the configuration that is.
    pub config_warnings: watch::Sender<Vec<String>>,
    stopping: Arc<AtomicBool>,
}

impl Health {
    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    pub fn set_stopping(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }
}
