//! What happened to each pod in a storm, as figures and as pictures.

mod phase;
mod svg;
mod table;
#[cfg(test)]
mod tests;
mod text;

use std::time::Duration;

pub use self::{svg::svg, table::table, text::text};

/// One storm under one policy. Times count from the storm's beginning.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    pub title: String,
    /// When the storm stopped being followed.
    pub end: Duration,
    pub pods: Vec<Track>,
}

#[derive(Clone, Debug, Default)]
pub struct Track {
    pub name: String,
    pub arrived: Duration,
    /// When its main container started. Each after the first is a restart.
    pub starts: Vec<Duration>,
    pub ready: Option<Duration>,
}

/// A time is `None` if too few pods became Ready for it to exist.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub pods: usize,
    pub ready: usize,
    pub restarts: usize,
    pub first: Option<Duration>,
    pub median: Option<Duration>,
    pub last: Option<Duration>,
}

impl Timeline {
    pub fn summary(&self) -> Summary {
        let mut ready: Vec<Duration> = self.pods.iter().filter_map(|pod| pod.ready).collect();
        ready.sort();
        let last = self.pods.len().saturating_sub(1);
        Summary {
            pods: self.pods.len(),
            ready: ready.len(),
            restarts: self.pods.iter().map(|pod| pod.starts.len().saturating_sub(1)).sum(),
            first: ready.first().copied(),
            median: ready.get(last / 2).copied(),
            last: ready.get(last).copied(),
        }
    }
}
