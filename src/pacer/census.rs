//! Squares the pacer's records with what the runtime is running: after a start, and now and then.

use std::{collections::HashMap, time::Duration};

use super::{
    Live, Name, Outcome, Pacer, Present, Stage, State, Time, Timer,
    review::PATIENCE_UNWATCHED,
    start::{Member, Start},
};

/// A container that was created this recently is about to be started. An older one has been abandoned.
const JUST_CREATED: Duration = Duration::from_secs(5);

/// How far the pacer is in finding the pods that were starting before it was there.
#[derive(Debug, Default)]
pub(super) enum Recovery {
    #[default]
    Uncounted,
    /// The runtime had these at that time, and the watch has yet to say which of them are not ready.
    Counted(Time, Vec<Present>),
    Done,
}

impl Recovery {
    pub fn len(&self) -> usize {
        if let Self::Counted(_, pods) = self { pods.len() } else { 0 }
    }
}

impl Pacer {
    /// Whether a census could find anything to mend.
    pub fn follows_pods(&self) -> bool {
        !self.pods.is_empty()
    }

    pub(super) fn counted(&mut self, mut pods: Vec<Present>, now: Time) {
        self.reconcile(&pods, now);
        if !matches!(self.recovery, Recovery::Uncounted) {
            return;
        }
        // Any young container may be starting. Those that are not go quiet, and give their slots up within a second.
        for present in &pods {
            let young = |live: &&Live| live.age < if live.started { PATIENCE_UNWATCHED } else { JUST_CREATED };
            self.recover(present, present.containers.iter().filter(young).collect(), now, now);
        }
        pods.retain(|present| present.containers.iter().any(|live| live.age < self.settings.slot_timeout));
        self.recovery = Recovery::Counted(now, pods);
        self.timers.set(Timer::Recovery, now.saturating_add(self.settings.slot_timeout));
        self.recover_unready(now);
    }

    /// An older container is still starting if the API server says that it has not passed its probe.
    pub(super) fn recover_unready(&mut self, now: Time) {
        if !self.watch_up || !matches!(self.recovery, Recovery::Counted(..)) {
            return;
        }
        self.timers.cancel(&Timer::Recovery);
        let Recovery::Counted(counted, pods) = std::mem::replace(&mut self.recovery, Recovery::Done) else { return };
        for present in &pods {
            let facts = self.facts.get(&present.pod.uid);
            let unready = |live: &&Live| {
                let facts = facts.and_then(|facts| facts.container(&live.spec.name));
                facts.is_some_and(|it| it.probed && it.state == State::Running && it.id.as_ref() == Some(&live.id))
            };
            let containers = present.containers.iter().filter(unready).collect();
            self.recover(present, containers, counted, now);
        }
    }

    /// Gives a pod a slot for `containers`, whatever the limits: they are running already.
    fn recover(&mut self, present: &Present, containers: Vec<&Live>, counted: Time, now: Time) -> Option<()> {
        let (uid, born) = (&present.pod.uid, |live: &Live| counted.saturating_sub(live.age));
        let since = containers.iter().map(|live| born(live)).min()?;
        let known = self.pods.get(uid).is_some_and(|pod| pod.start.is_some() || pod.forwarded > 0);
        if known || !self.has_room_for(uid) {
            return None;
        }
        self.enrol(&present.pod, now);
        self.note_sandbox(uid, &present.sandbox);
        self.enter(uid, Stage::Starting, now);
        let member = |live: &&Live| Member {
            running: Some((live.id.clone(), born(live))),
            recovered: true,
            ..Member::new(live.spec.clone())
        };
        let pod = self.pods.get_mut(uid)?;
        pod.started = containers.iter().map(|live| live.spec.name.clone()).collect();
        pod.start = Some(Start { members: containers.iter().map(member).collect(), ..Start::new(since) });
        Some(())
    }

    /// Ends what the runtime no longer has. A pod that was heard from during the count may be missing from it.
    fn reconcile(&mut self, pods: &[Present], now: Time) {
        let present: HashMap<&Name, &Present> = pods.iter().map(|present| (&present.pod.uid, present)).collect();
        let silent = self.pods.iter().filter(|(_, pod)| pod.is_idle() && pod.heard < self.counting);
        // A queued pod has no sandbox yet, and keeps its rank for the kubelet's retry.
        let mut uids: Vec<Name> = silent.filter(|(_, pod)| pod.stage != Stage::Queued).map(|it| it.0.clone()).collect();
        uids.sort();
        for uid in &uids {
            let Some(present) = present.get(uid) else {
                self.settle(uid, Outcome::Ended, now);
                self.forget(uid, now);
                continue;
            };
            let lives = |member: &Member| {
                present.containers.iter().any(|live| match &member.running {
                    Some((id, _)) => live.id == *id,
                    None => live.spec.name == member.spec.name,
                })
            };
            let start = self.pods.get(uid).and_then(|pod| pod.start.as_ref());
            if start.is_some_and(|start| !start.members.iter().any(lives)) {
                self.settle(uid, Outcome::Ended, now);
            }
        }
    }
}
