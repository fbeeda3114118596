//! How far a probe that makes no allowance for a start is believed to be a light pod's.
//!
//! Some JVMs have such probes too, and a crowd of them would be killed. So one such pod at a time is let in on trust,
//! and more as they prove light. One that proves heavy ends the trust for the rest of the storm.

use std::collections::BTreeSet;

use super::Pods;
use crate::pacer::{Name, Stage, Time};

/// What such a probe is taken to say of a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Belief {
    /// It says nothing, because a pod with such a probe has proved heavy.
    Belied,
    /// The pod is likely light, but safety counts it as heavy.
    #[default]
    Likely,
    /// The pod is light, even where a start would be killed if it were not.
    Trusted,
}

#[derive(Debug, Default)]
pub struct Trust {
    /// The pods with such probes that have been let in, and have yet to show what they are.
    unproven: BTreeSet<Name>,
    /// How many have proved light in this storm, up to the most that are counted.
    earned: usize,
    is_belied: bool,
}

impl Trust {
    pub fn belief(&self) -> Belief {
        match (self.is_belied, self.unproven.len() <= self.earned) {
            (true, _) => Belief::Belied,
            (false, false) => Belief::Likely,
            (false, true) => Belief::Trusted,
        }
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
        // A pod that was deleted, or went back to the queue, before it had run has proved nothing.
        let has_run = |uid: &Name| starts.get(uid).is_some_and(|start| start.has_run());
        let proved = trust.unproven.extract_if(.., |uid| !is_unproven(uid)).filter(has_run).count();
        trust.earned = (trust.earned + proved).min((tuning.trusted * self.pressure.cores) as usize);
        trust.is_belied |= starts.iter().any(|(uid, start)| start.belies_probe(facts.current(uid), tuning));
        if starts.is_empty() && trust.unproven.is_empty() {
            *trust = Trust::default();
        }
    }
}
