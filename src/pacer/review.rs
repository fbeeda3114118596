//! Follows pods after their calls: through the watch, pulls and the passing of time, until they are forgotten.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use super::{
    Effect, Name, Outcome, Pacer, PodFacts, Stage, Time, Timer,
    pod::{ABSENCE, Pod},
    start::Start,
};

/// A pod that has not asked for a container this long after its sandbox is stuck on something else.
const STALLED: Duration = Duration::from_secs(5);
/// How long a pod that only its CPU use can vouch for counts as starting, with the watch and without. After that it
/// is a batch job or a busy server, and counts as other work.
const PATIENCE: Duration = Duration::from_secs(30);
pub(super) const PATIENCE_UNWATCHED: Duration = Duration::from_secs(60);
/// A pod is measured after it is up until it has been quiet for this many seconds, and for `WARM` at most.
const COOL: f64 = 3.0;
const WARM: Duration = Duration::from_secs(30);

impl Pacer {
    pub(super) fn watched(&mut self, facts: Arc<PodFacts>, now: Time) {
        let uid = facts.uid.clone();
        if !self.has_room_for_facts(&uid) {
            return;
        }
        if let Some(pod) = self.pods.get_mut(&uid) {
            pod.rank.priority = Reverse(facts.priority);
        }
        self.facts.insert(uid.clone(), facts);
        self.reconsider(&uid, now);
        self.review(&uid, now);
    }

    pub(super) fn removed(&mut self, uid: Name, now: Time) {
        self.bury(uid.clone(), now);
        self.watched(Arc::new(PodFacts { uid, deleted: true, ended: true, ..PodFacts::default() }), now);
    }

    pub(super) fn pull_began(&mut self, uid: &Name, now: Time) {
        let Some(pod) = self.pods.get_mut(uid) else { return };
        pod.pulls += 1;
        pod.heard = now;
        self.fresh.remove(uid);
        self.yield_to_pull(uid, now);
    }

    /// A pull can take minutes, so the pod gives up its slot and asks again. It waits for its earlier containers to
    /// go quiet first: under `imagePullPolicy: Always` every JVM with a sidecar would otherwise start at once.
    fn yield_to_pull(&mut self, uid: &Name, now: Time) {
        let Some(pod) = self.pods.get(uid).filter(|pod| pod.pulls > 0) else { return };
        if !pod.start.as_ref().is_some_and(|start| start.is_working(self.context(pod), now)) {
            self.enter(uid, Stage::Preparing, now);
        }
    }

    pub(super) fn pull_ended(&mut self, uid: &Name, now: Time) {
        if let Some(pod) = self.pods.get_mut(uid) {
            pod.pulls = pod.pulls.saturating_sub(1);
            (pod.heard, pod.refused_at) = (now, now);
        }
    }

    pub(super) fn sandbox_stopped(&mut self, sandbox: &Name, now: Time) {
        if let Some(uid) = self.sandboxes.get(sandbox).cloned() {
            self.settle(&uid, Outcome::Ended, now);
            self.cool(&uid);
            // A queued pod's old sandbox is stopped before each retry, which must find its rank.
            if self.pods.get(&uid).is_some_and(|pod| pod.is_idle() && pod.stage != Stage::Queued) {
                self.forget(&uid, now);
            }
        }
    }

    pub(super) fn absent(&mut self, uid: &Name, now: Time) {
        let Some(pod) = self.pods.get(uid) else { return };
        let active = !pod.is_idle() || pod.pulls > 0 || pod.start.is_some();
        let until = if active { now } else { pod.heard }.saturating_add(ABSENCE);
        if until > now { self.timers.set(Timer::Absent(uid.clone()), until) } else { self.forget(uid, now) }
    }

    /// Ends a pod's start, if it has one.
    pub(super) fn settle(&mut self, uid: &Name, outcome: Outcome, now: Time) {
        let Some(pod) = self.pods.get(uid) else { return };
        let Some(start) = &pod.start else { return };
        // Most pods that were found running had been up for long, and the times of the others are guesses.
        if !start.members.iter().any(|member| member.recovered) {
            let took = now.saturating_sub(start.since);
            self.effects.push(Effect::Settled { pod: pod.spec.clone(), outcome, took });
        }
        self.learn_from_outcome(uid, outcome);
        let waits = self.pods.get(uid).is_some_and(|pod| !pod.held.is_empty());
        self.enter(uid, if waits { Stage::Waiting } else { Stage::Settled }, now);
    }

    pub(super) fn review_all(&mut self, now: Time) {
        self.reviewed = now;
        let active: Vec<Name> = self.measured.iter().chain(self.preparing.values().flatten()).cloned().collect();
        for uid in &active {
            self.review(uid, now);
        }
    }

    fn review(&mut self, uid: &Name, now: Time) {
        if self.pods.get(uid).is_some_and(|pod| pod.stage == Stage::Starting) {
            self.yield_to_pull(uid, now);
        }
        if let Some(outcome) = self.outcome(uid, now) {
            self.settle(uid, outcome, now);
        }
        let Some(pod) = self.pods.get(uid) else { return };
        let (age, idle) = (now.saturating_sub(pod.since), pod.is_idle());
        let facts = self.facts.get(uid);
        let gone = facts.is_some_and(|facts| facts.ended || (facts.deleted && pod.start.is_none()));
        let cooled = pod.start.is_none() && pod.warm.as_ref().is_none_or(|warm| warm.quiet() >= COOL || age >= WARM);
        if idle && (gone || (cooled && pod.stage == Stage::Settled)) {
            return self.forget(uid, now);
        }
        if pod.stage == Stage::Preparing {
            let silent = pod.forwarded == 0 && now.saturating_sub(pod.heard) >= STALLED;
            if silent || age >= PATIENCE {
                self.fresh.remove(uid);
            }
            // A stuck pod holds its own workload back, but not for ever.
            if age >= self.settings.slot_timeout {
                self.enter(uid, Stage::Waiting, now);
            }
        }
        if cooled {
            self.cool(uid);
        }
    }

    fn outcome(&mut self, uid: &Name, now: Time) -> Option<Outcome> {
        let pod = self.pods.get(uid)?;
        let start = pod.start.as_ref()?;
        let context = self.context(pod);
        if context.facts.is_some_and(|facts| facts.ended) {
            return Some(Outcome::Ended);
        }
        if now.saturating_sub(start.since) >= self.patience(pod, start) {
            return Some(Outcome::Expired);
        }
        let outcome = start.outcome(context, now).filter(|_| pod.held.is_empty());
        let (lingers, probed) = (start.awaits_container(context, now), start.awaits_probe(context));
        let start = self.pods.get_mut(uid)?.start.as_mut()?;
        if outcome.is_none() {
            start.unsettled = now;
        }
        if probed {
            start.probed = now;
        }
        outcome.filter(|_| !lingers)
    }

    /// How long a pod may keep its slot.
    fn patience(&self, pod: &Pod, start: &Start) -> Duration {
        let context = self.context(pod);
        let budget = start.members.iter().filter_map(|member| context.budget(&member.spec)).max();
        let strict = self.settings.max_starting.is_some();
        let limit = if self.is_exempt(pod) {
            // Its load counts, but it must not keep the only slot from pods that queue.
            PATIENCE
        } else if start.awaits_probe(context) || (strict && !start.has_probe(context)) {
            Duration::MAX
        } else if context.facts.is_some() {
            start.probed.saturating_sub(start.since).saturating_add(PATIENCE.max(budget.unwrap_or_default()))
        } else {
            PATIENCE_UNWATCHED
        };
        limit.min(self.settings.slot_timeout)
    }
}
