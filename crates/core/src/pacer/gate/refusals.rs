//! Keeps a pod's containers in order. After a refused create the kubelet goes on to the pod's next container, which
//! would then start before the one that was refused.

use std::collections::HashMap;

use crate::pacer::{Name, SAME_SYNC, Time};

/// By pod: the containers that were refused in the kubelet's current sync, and when that sync was last heard from.
#[derive(Debug, Default)]
pub struct Refusals(HashMap<Name, (Vec<Name>, Time)>);

impl Refusals {
    pub fn note(&mut self, uid: &Name, container: Name, now: Time) {
        let (containers, heard) = self.0.entry(uid.clone()).or_default();
        containers.push(container);
        *heard = now;
    }

    /// The pod's sync goes on, after a pull that may have taken long.
    pub fn prolong(&mut self, uid: &Name, now: Time) {
        self.0.get_mut(uid).into_iter().for_each(|(_, heard)| *heard = now);
    }

    /// Whether the create of `container` comes after a refused one in the same sync.
    pub fn precede(&mut self, uid: &Name, container: &Name, now: Time) -> bool {
        let is_same_sync = |(containers, heard): &(Vec<Name>, Time)| {
            !containers.contains(container) && now.saturating_sub(*heard) <= SAME_SYNC
        };
        let precede = self.0.get(uid).is_some_and(is_same_sync);
        if !precede {
            self.forget(uid);
        }
        precede
    }

    pub fn forget(&mut self, uid: &Name) {
        self.0.remove(uid);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
