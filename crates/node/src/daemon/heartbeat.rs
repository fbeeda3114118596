//! The file that the DaemonSet's agent touches. A node that nobody can reconfigure any more stops pacing.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant, SystemTime},
};

pub struct Heartbeat {
    path: PathBuf,
    patience: Duration,
    /// The file's time, and when it was first seen. Only this daemon's own running time counts, so that neither a jump
    /// of the clock nor a long power cut turns pacing off.
    last: Option<(SystemTime, Instant)>,
}

impl Heartbeat {
    pub fn new(path: PathBuf, patience: Duration) -> Self {
        Self { path, patience, last: None }
    }

    /// A node that never had an agent has no such file.
    pub fn has_stopped(&mut self) -> bool {
        let touched = fs::metadata(&self.path).and_then(|file| file.modified()).ok();
        if touched != self.last.map(|(time, _)| time) {
            self.last = touched.map(|time| (time, Instant::now()));
        }
        self.last.is_some_and(|(_, seen)| seen.elapsed() >= self.patience)
    }
}
