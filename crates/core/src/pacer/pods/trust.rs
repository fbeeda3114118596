//! How far a probe that makes no allowance for a start is believed to be a light pod's.
//!
//! Some JVMs have such probes too, and a crowd of them would be killed. So one such pod at a time is let in on trust,
//! and more as they prove light. One that proves heavy ends the trust for the rest of the storm.

use std::collections::BTreeSet;

use super::Pods;
use crate::pacer::{Name, Stage, Time};

#[derive(Debug, Default)]
pub struct Trust {
    /// The pods with such probes that have been let in, and have yet to show what they are.
    unproven: BTreeSet<Name>,
    /// How many have proved light in this storm, up to the most that are counted.
    earned: usize,
    is_belied: bool,
}

impl Trust {
    pub fn is_belied(&self) -> bool {
        self.is_belied
    }

    /// Whether one more pod may go on trust. While none may, those that have gone count as heavy.
    pub fn has_room(&self) -> bool {
        !self.is_belied && self.unproven.len() <= self.earned
    }

    pub fn give(&mut self, uid: &Name) {
        self.unproven.insert(uid.clone());
    }
}

impl Pods {
    pub(super) fn review_trust(&mut self, now: Time) {
        let Self { trust, starts, facts, table, tuning, .. } = self;
        let is_unproven = |uid: &Name| {
            let is_working = || starts.get(uid).is_none_or(|start| start.is_working(facts.current(uid), now, tuning));
            table.get(uid).is_some_and(|pod| {
                matches!(pod.stage(), Stage::Preparing | Stage::Starting) && (pod.started.is_empty() || is_working())
            })
        };
        let before = trust.unproven.len();
        trust.unproven.retain(is_unproven);
        let most = (tuning.trusted * self.pressure.cores) as usize;
        trust.earned = (trust.earned + before - trust.unproven.len()).min(most);
        trust.is_belied |= starts.iter().any(|(uid, start)| start.belies_probe(facts.current(uid), tuning));
        if starts.is_empty() && trust.unproven.is_empty() {
            *trust = Trust::default();
        }
    }
}
