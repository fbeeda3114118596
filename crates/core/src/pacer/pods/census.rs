//! Corrects the pacer's records from the runtime's list of what is running. That is done when the daemon starts, and
//! now and then afterwards.

use std::{collections::HashMap, time::Duration};

use super::{Pods, table::PodStage};
use crate::pacer::{Name, RuntimeContainer, RuntimePod, SAME_SYNC, Stage, State, Time, Transition};

/// Without the watch, a container that is younger than this may be starting.
const YOUNG: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Census {
    /// When the latest list was asked for.
    pub began: Time,
    recovery: Recovery,
}

/// How far the pacer is in finding the pods that were starting before it was there.
#[derive(Debug, Default)]
enum Recovery {
    #[default]
    Uncounted,
    /// The runtime had these pods at that time, and the watch has yet to say which of them are not Ready. After
    /// `until`, none of them can still be starting.
    Counted {
        at: Time,
        until: Time,
        pods: Vec<RuntimePod>,
    },
    Done,
}

impl Census {
    pub fn next_wake(&self) -> Option<Time> {
        if let Recovery::Counted { until, .. } = self.recovery { Some(until) } else { None }
    }

    pub fn expire(&mut self, now: Time) {
        if self.next_wake().is_some_and(|until| until <= now) {
            self.recovery = Recovery::Done;
        }
    }

    pub fn len(&self) -> usize {
        if let Recovery::Counted { pods, .. } = &self.recovery { pods.len() } else { 0 }
    }
}

impl Pods {
    pub(super) fn counted(&mut self, mut pods: Vec<RuntimePod>, now: Time) {
        self.reconcile(&pods, now);
        if !matches!(self.census.recovery, Recovery::Uncounted) {
            return;
        }
        // Any young container may be starting. Those that are not go quiet, and give their slots up within a second.
        for present in &pods {
            let young = |live: &&RuntimeContainer| live.age < if live.started { YOUNG } else { SAME_SYNC };
            self.recover(present, present.containers.iter().filter(young).collect(), now, now);
        }
        pods.retain(|present| present.containers.iter().any(|live| live.age < self.settings.slot_timeout));
        self.census.recovery =
            Recovery::Counted { at: now, until: now.saturating_add(self.settings.slot_timeout), pods };
        self.recover_unready(now);
    }

    /// An older container is still starting if the API server says that it has not passed its probe.
    pub(super) fn recover_unready(&mut self, now: Time) {
        if !self.facts.watch_up || !matches!(self.census.recovery, Recovery::Counted { .. }) {
            return;
        }
        let Recovery::Counted { at, pods, .. } = std::mem::replace(&mut self.census.recovery, Recovery::Done) else {
            return;
        };
        for present in &pods {
            let facts = self.facts.get(&present.pod.uid);
            let unready = |live: &&RuntimeContainer| {
                let facts = facts.and_then(|facts| facts.container(&live.spec.name));
                facts.is_some_and(|it| it.probed && it.state == State::Running && it.id.as_ref() == Some(&live.id))
            };
            let containers = present.containers.iter().filter(unready).collect();
            self.recover(present, containers, at, now);
        }
    }

    /// Gives a pod a slot for `containers`, whatever the limits: they are running already.
    fn recover(
        &mut self,
        present: &RuntimePod,
        containers: Vec<&RuntimeContainer>,
        counted: Time,
        now: Time,
    ) -> Option<()> {
        let (uid, born) = (&present.pod.uid, |live: &RuntimeContainer| counted.saturating_sub(live.age));
        let since = containers.iter().map(|live| born(live)).min()?;
        let known = self.table.get(uid).is_some_and(|pod| pod.stage() == Stage::Starting || pod.forwarded > 0);
        if known || !self.table.has_room_for(uid) {
            return None;
        }
        self.table.enrol(&present.pod, self.facts.get(uid), &self.settings, now);
        self.announce(
            uid,
            Transition::Found { pod: present.pod.clone(), workload: self.table.get(uid)?.workload.clone() },
        );
        self.table.note_sandbox(uid, &present.sandbox);
        self.table.get_mut(uid)?.started = containers.iter().map(|live| live.spec.name.clone()).collect();
        for live in containers {
            let expected = self.expect(&present.pod, self.owner(self.table.get(uid)?), &live.spec);
            self.measure(uid, now)?.recover(live, expected, born(live));
        }
        self.enter(uid, PodStage::Starting { since });
        Some(())
    }

    /// Ends what the runtime no longer has. A pod that was heard from during the count may be missing from it.
    fn reconcile(&mut self, pods: &[RuntimePod], now: Time) {
        let present: HashMap<&Name, &RuntimePod> = pods.iter().map(|present| (&present.pod.uid, present)).collect();
        let silent = self.table.iter().filter(|pod| pod.is_idle() && pod.heard < self.census.began);
        // A queued pod has no sandbox yet, and keeps its rank for the kubelet's retry.
        let mut uids: Vec<Name> =
            silent.filter(|pod| pod.stage() != Stage::Queued).map(|pod| pod.spec.uid.clone()).collect();
        uids.sort();
        for uid in &uids {
            match present.get(uid) {
                None => self.forget(uid, now),
                Some(present) if self.starts.get(uid).is_some_and(|start| !start.is_among(&present.containers)) => {
                    self.cut_short(uid, now);
                }
                Some(_) => {}
            }
        }
    }
}
