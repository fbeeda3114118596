//! Follows pods from stage to stage: through their calls, pulls, samples and the watch, until they are forgotten.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use super::{
    ContainerSpec, Effect, Kind, Name, Outcome, Pacer, Sample, Stage, State, Step, Time, Usage,
    pods::{Pod, Progress, SAME_SYNC},
    rate::Ours,
    slots::Claim,
    starts::{self, Start},
};

/// A pod that awaits its probe is measured for this long at most, whatever became of its slot.
const LONGEST_START: Duration = Duration::from_secs(1800);

impl Pacer {
    /// The only place where a stage changes, so that the queue follows.
    pub(super) fn enter(&mut self, uid: &Name, progress: Progress) {
        self.pods.enter(uid, progress);
        for call in self.pods.get(uid).map(|pod| pod.held.clone()).unwrap_or_default() {
            self.enqueue(call);
        }
    }

    /// Moves a pod to the stage that its new call shows it to be in.
    pub(super) fn advance(&mut self, uid: &Name, step: &Step, now: Time) {
        let Some(pod) = self.pods.get(uid) else { return };
        let (facts, start) = (self.facts.current(uid), self.starts.get(uid));
        let again = match step {
            Step::Sandbox => !pod.started.is_empty(),
            // A sidecar's restart is part of its pod's start.
            Step::Create(container) => {
                let goes_on = |start: &Start| start.goes_on_without(&container.name, facts, now, &self.tuning);
                pod.started.contains(&container.name) && !start.is_some_and(goes_on)
            }
            Step::Start { .. } => false,
        };
        if again {
            self.cut_short(uid, now);
            self.pods.rank_anew(uid, now);
        }
        let Some(container) = step.container() else { return self.enter(uid, Progress::Queued) };
        self.pods.note_sandbox(uid, &container.sandbox);
        self.starts.get_mut(uid).into_iter().for_each(|start| start.reach(&container.name, self.facts.current(uid)));
        let Some(pod) = self.pods.get(uid) else { return };
        let ran = self.facts.get(uid).and_then(|facts| facts.container(&container.name));
        let ran = ran.is_some_and(|facts| matches!(facts.state, State::Succeeded | State::Failed));
        match pod.progress() {
            Progress::Starting { .. } if step.kind() == Kind::Start || self.is_covered(pod, container, now) => {}
            Progress::Preparing { coming: true, .. } if self.is_covered(pod, container, now) => {
                self.begin(uid, container, now);
            }
            Progress::Waiting { .. } if !again => {}
            progress => self.enter(uid, Progress::Waiting { restart: again || (ran && progress == Progress::Settled) }),
        }
    }

    /// Whether the room that a pod was given serves for `next` too. It does not for the application that follows a
    /// light init container, say.
    fn is_covered(&self, pod: &Pod, next: &ContainerSpec, now: Time) -> bool {
        let sandbox = pod.stage() == Stage::Preparing;
        let has = match self.starts.get(&pod.spec.uid).filter(|_| !sandbox) {
            Some(start) => start.demand(self.facts.current(&pod.spec.uid), now, &self.tuning),
            None => self.demand(pod, None),
        };
        self.slots(|slots| slots.covers(&has, &self.demand(pod, Some(next)), sandbox))
    }

    /// Gives a pod a slot if it has none, and makes `container` part of its start.
    pub(super) fn begin(&mut self, uid: &Name, container: &ContainerSpec, now: Time) {
        let Some(pod) = self.pods.get(uid) else { return };
        let (expected, has_slot) = (self.expect(&pod.spec, self.owner(pod), container), pod.stage() == Stage::Starting);
        if let Some(start) = self.measure(uid, now).filter(|start| !start.has_created(&container.name)) {
            start.join(container, expected);
        }
        if !has_slot {
            self.enter(uid, Progress::Starting { since: now });
        }
    }

    pub(super) fn measure(&mut self, uid: &Name, now: Time) -> Option<&mut Start> {
        if !self.starts.contains_key(uid) {
            let pod = self.pods.get(uid)?;
            let start = Start::new(pod.spec.clone(), self.owner(pod), now);
            self.effects.push(Effect::Measure(start.spec.clone()));
            self.starts.insert(uid.clone(), start);
        }
        self.starts.get_mut(uid)
    }

    /// `served` says that its start was not cut short.
    fn unmeasure(&mut self, uid: &Name, served: bool) {
        if let Some(start) = self.starts.remove(uid) {
            start.finish(served, self.facts.current(uid), &mut self.profiles, &self.tuning);
            self.profiles.glimpse(starts::glimpses(&self.starts, &self.tuning), &self.tuning);
            self.effects.push(Effect::Unmeasure(uid.clone()));
        }
    }

    /// Takes a pod's slot, if it has one.
    fn settle(&mut self, uid: &Name, outcome: Outcome, now: Time) {
        let Some((pod, start)) = self.pods.get(uid).zip(self.starts.get_mut(uid)) else { return };
        let Progress::Starting { since } = pod.progress() else { return };
        start.ended = Some((outcome, now));
        // Most pods that were found running had been up for long, and the times of the others are guesses.
        if !start.is_recovered() {
            self.effects.push(Effect::Settled { pod: pod.spec.clone(), outcome, took: now.saturating_sub(since) });
        }
        self.enter(uid, if pod.held.is_empty() { Progress::Settled } else { Progress::Waiting { restart: false } });
    }

    /// Ends a start whose containers have gone.
    pub(super) fn cut_short(&mut self, uid: &Name, now: Time) {
        self.settle(uid, Outcome::Ended, now);
        self.unmeasure(uid, false);
    }

    /// Drops all that is known about a pod that has no call held.
    pub(super) fn forget(&mut self, uid: &Name, now: Time) {
        self.cut_short(uid, now);
        self.pods.remove(uid);
    }

    /// The kubelet has sent nothing for a long time. That is no news of a pod that is still measured.
    pub(super) fn absent(&mut self, uid: &Name, now: Time) {
        if !(self.starts.contains_key(uid) && self.pods.get(uid).is_some_and(|pod| pod.stage() == Stage::Settled)) {
            self.forget(uid, now);
        }
    }

    pub(super) fn watched(&mut self, uid: &Name, now: Time) {
        if let Some((pod, facts)) = self.pods.get_mut(uid).zip(self.facts.get(uid)) {
            pod.rank.priority = Reverse(facts.priority);
        }
        self.reconsider_pod(uid, now);
        self.review(uid, now);
    }

    pub(super) fn pull_began(&mut self, uid: &Name, now: Time) {
        if let Some(pod) = self.pods.get_mut(uid) {
            (pod.pulls, pod.heard) = (pod.pulls + 1, now);
        }
        self.review(uid, now);
    }

    pub(super) fn pull_ended(&mut self, uid: &Name, now: Time) {
        if let Some(pod) = self.pods.get_mut(uid) {
            pod.pulls = pod.pulls.saturating_sub(1);
            (pod.heard, pod.refused_at) = (now, now);
        }
    }

    pub(super) fn sandbox_stopped(&mut self, sandbox: &Name, now: Time) {
        let Some(uid) = self.pods.owner(sandbox) else { return };
        self.cut_short(&uid, now);
        // A queued pod's old sandbox is stopped before each retry, which must find its rank.
        if self.pods.get(&uid).is_some_and(|pod| pod.is_idle() && pod.stage() != Stage::Queued) {
            self.forget(&uid, now);
        }
    }

    pub(super) fn sampled(&mut self, sample: &Sample, now: Time) {
        let seconds = sample.span.as_secs_f64();
        if seconds <= 0.0 {
            return;
        }
        let is_ours = |uid: &Name| self.starts.get(uid).is_some_and(|start| !self.needs_no_slot(&start.spec));
        let usages = || sample.pods.iter().filter(|(uid, _)| is_ours(uid)).map(|(_, usage)| usage);
        let ours = Ours {
            cpu: usages().map(|usage| usage.cpu).sum(),
            on_disk: usages().any(|usage| usage.on_disk),
            slots_adapt: self.settings.max_starting.is_none(),
        };
        if let Some(all) = &sample.neighbours {
            self.neighbours =
                all.iter().filter(|it| !is_ours(&it.uid)).map(|it| Claim::new(it.cpu, it.request)).collect();
        } else if self.starts.is_empty() {
            // Neighbours are listed only while pods are measured.
            self.neighbours.clear();
            self.profiles.rest();
        }
        let slowed = self.rate.absorb(sample, &ours, self.calls.len() > 0, now, &self.tuning);
        self.effects.extend(slowed.filter(|_| self.settings.adaptive).map(Effect::Slowed));

        let usages: HashMap<&Name, Usage> = sample.pods.iter().map(|(uid, usage)| (uid, *usage)).collect();
        for (uid, start) in &mut self.starts {
            start.absorb(
                usages.get(uid).copied(),
                seconds,
                self.rate.pressure.cores,
                self.facts.current(uid),
                &self.tuning,
            );
        }
    }

    pub(super) fn review_all(&mut self, now: Time) {
        self.reviewed = now;
        self.rate.flight.expire(now);
        let active: Vec<Name> =
            self.starts.keys().chain(self.pods.preparing().map(|pod| &pod.spec.uid)).cloned().collect();
        active.iter().for_each(|uid| self.review(uid, now));

        // What the starts have shown changes what is expected of them, and of their workloads' pods in the queue.
        self.profiles.glimpse(starts::glimpses(&self.starts, &self.tuning), &self.tuning);
        let mut starts = std::mem::take(&mut self.starts);
        for start in starts.values_mut() {
            let spec = start.spec.clone();
            start.expect(|owner, container| self.expect(&spec, owner, container));
        }
        self.starts = starts;
        let workloads: BTreeSet<Name> = self.starts.values().map(|start| start.workload.clone()).collect();
        for workload in &workloads {
            if let Some(pod) = self.queue.first_of(workload).and_then(|call| self.pod_of(call)) {
                self.queue.reprice(workload, self.price(pod));
            }
        }
    }

    fn review(&mut self, uid: &Name, now: Time) {
        self.review_start(uid, now);
        let Some(pod) = self.pods.get(uid) else { return };
        let facts = self.facts.get(uid);
        let gone = facts.is_some_and(|facts| facts.ended || (facts.deleted && pod.stage() != Stage::Starting));
        if pod.is_idle() && (gone || (pod.stage() == Stage::Settled && !self.starts.contains_key(uid))) {
            return self.forget(uid, now);
        }
        let Progress::Preparing { since, coming } = pod.progress() else { return };
        let age = now.saturating_sub(since);
        let silent = pod.forwarded == 0 && now.saturating_sub(pod.heard) >= SAME_SYNC;
        if age >= self.settings.slot_timeout {
            // A stuck pod holds its own workload back, but not for ever.
            self.enter(uid, Progress::Waiting { restart: false });
        } else if coming && (silent || pod.pulls > 0 || age.as_secs_f64() >= self.tuning.warm_up) {
            self.enter(uid, Progress::Preparing { since, coming: false });
        }
    }

    fn review_start(&mut self, uid: &Name, now: Time) -> Option<()> {
        let (pod, facts, tuning) = (self.pods.get(uid)?, self.facts.current(uid), self.tuning);
        let warm_up = Duration::from_secs_f64(tuning.warm_up);
        // Such a pod's load counts, but it must not keep the only slot from pods that queue.
        let guest = self.is_exempt(&pod.spec) || self.needs_no_slot(&pod.spec);
        let start = self.starts.get_mut(uid)?;
        let outcome = start.review(facts, now, &tuning).filter(|_| pod.held.is_empty() && pod.pulls == 0);
        start.teach(outcome.is_some(), facts, &mut self.profiles, &tuning);
        let ended = facts.is_some_and(|facts| facts.ended);
        match (pod.progress(), start.ended) {
            (Progress::Starting { since }, _) => {
                let ready = start.ready_since(facts).or(guest.then_some(since)).map(|at| at.saturating_add(warm_up));
                let expiry = ready.unwrap_or(Time::MAX).min(since.saturating_add(self.settings.slot_timeout));
                // A pull can take minutes, so the pod gives up its slot and asks again. Its earlier containers go quiet
                // first: under `imagePullPolicy: Always` every JVM with a sidecar would otherwise start at once.
                let pulls = pod.pulls > 0 && !start.is_working(facts, now, &tuning);
                match outcome.or((now >= expiry).then_some(Outcome::Expired)) {
                    _ if ended => self.settle(uid, Outcome::Ended, now),
                    Some(outcome) => self.settle(uid, outcome, now),
                    None if pulls => self.enter(uid, Progress::Preparing { since: now, coming: false }),
                    None => {}
                }
            }
            (_, Some((how, at))) => {
                let busy = start.awaits_probe(facts) && start.is_working(facts, now, &tuning);
                let since = start.ready_since(facts).unwrap_or(at).max(at);
                let over = now.saturating_sub(since) >= if busy { LONGEST_START } else { warm_up };
                // One that was found running has nothing to teach, and may have been serving for long.
                if over || how == Outcome::Ended || (start.is_recovered() && !busy) || start.has_cooled(&tuning) {
                    self.unmeasure(uid, true);
                }
            }
            (_, None) => {}
        }
        if ended {
            self.unmeasure(uid, true);
        }
        Some(())
    }
}
