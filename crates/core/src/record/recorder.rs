//! The storm that is being recorded, and the minute before one.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::{
    pacer::{Name, Time},
    storm::{Point, Storm},
};

#[derive(Debug)]
pub(super) struct Recording {
    pub origin: Time,
    /// The storm without its pods, which are kept as histories.
    pub storm: Storm,
    /// The storm's pods, each with the time from which its history belongs to this storm.
    pub pods: HashMap<Name, Time>,
    /// Those that have been counted in `storm.omitted_pods` and still have a history.
    pub omitted: HashSet<Name>,
    pub crowded: Time,
    pub active: Time,
}

#[derive(Debug, Default)]
pub(super) struct Recorder {
    pub recording: Option<Recording>,
    pub lead_in: VecDeque<(Time, Point)>,
    pub sampled: Option<Time>,
    pub ended: Time,
    pub last_began: i64,
}

impl Recorder {
    pub fn has(&self, uid: &Name) -> bool {
        self.recording.as_ref().is_some_and(|recording| recording.pods.contains_key(uid))
    }
}
