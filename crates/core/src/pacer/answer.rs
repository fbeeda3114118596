//! A call's way through the pacer: held, then released or refused, then closed.

use std::time::Duration;

use super::{
    Annotations, Answer, Call, CallId, Effect, Kind, Name, Obstacle, Pacer, PodSpec, Refusal, Release, Role, Rule,
    Stage, Step, Time, Transition,
    calls::{self, Held},
    pods::{MAX_PODS, Pod, PodStage},
    queue::Class,
    rate::Forwarded,
};

/// The longest hold while the kubelet may be killing pods. Most calls get their turn in that time.
const WHILE_EVICTING: Duration = Duration::from_secs(2);

/// What becomes of a held call whose turn has not come.
enum Fate {
    Release(Release),
    Refuse(Refusal),
    Wait(Time),
}

impl Pacer {
    pub(super) fn hold(&mut self, call: Call, now: Time) {
        if self.calls.len() >= MAX_PODS || !self.pods.has_room_for(&call.pod.uid) {
            return self.turn_away(call);
        }
        let Call { id, pod: spec, step, timeout } = call;
        self.pods.enrol(&spec, self.facts.get(&spec.uid), &self.settings, now);
        self.advance(&spec.uid, &step, now);
        let Some(pod) = self.pods.get_mut(&spec.uid) else { return };
        let out_of_order = matches!(&step, Step::Create(container) if pod.follows_refusal(&container.name, now));
        let (latency, waited) = (self.rate.flight.latency(), now.saturating_sub(pod.arrived));
        let deadline = now.saturating_add(calls::longest_hold(step.kind(), timeout, latency, pod.rank.arrival, waited));
        pod.held.push(id);
        pod.waits_at = Some(step.kind());
        let held = Transition::Held { pod: spec.clone(), workload: pod.workload.clone(), call: step.kind() };
        self.announce(&spec.uid, held);
        self.calls.insert(id, Held { uid: spec.uid.clone(), step, since: now, deadline, let_out: None, out_of_order });
        self.reconsider_pod(&spec.uid, now);
    }

    /// Answers a call for which there is no room, in the way that costs its pod nothing.
    fn turn_away(&mut self, Call { id, pod, step, .. }: Call) {
        let goes = !self.may_refuse(step.kind(), &pod.uid) || self.lifted().is_some() || self.is_exempt(&pod);
        let answer = Answer { call: id, kind: step.kind(), pod, held: Duration::ZERO, obstacle: None };
        self.effects.push(if goes {
            Effect::Release { answer, reason: Release::Full }
        } else {
            let message = format!("cripace is pacing {MAX_PODS} pods on this node already. The kubelet will ask again");
            Effect::Refuse { answer, reason: Refusal::Full, message }
        });
    }

    /// Why pacing is lifted, if it is.
    pub(super) fn lifted(&self) -> Option<Release> {
        self.settings.observe.then_some(Release::Observed).or(self.is_paused().then_some(Release::Paused))
    }

    pub(super) fn is_paused(&self) -> bool {
        self.mode.paused || self.settings.paused
    }

    /// What a pod's annotations ask for, where they are honoured.
    pub(super) fn granted(&self, pod: &PodSpec) -> Annotations {
        let honoured = self.settings.honours_annotations(&pod.namespace);
        if honoured { Annotations::of(pod, self.facts.get(&pod.uid)) } else { Annotations::default() }
    }

    /// Anybody can give a pod a DaemonSet's label, so the request is believed only of pods that the watch has not shown.
    pub(super) fn is_exempt(&self, pod: &PodSpec) -> bool {
        self.facts.get(&pod.uid).map_or(pod.infrastructure, |facts| facts.critical)
            || self.settings.exempts(&pod.namespace)
            || self.granted(pod).skip_queue
    }

    /// An ephemeral container is somebody's `kubectl debug`, perhaps because of the storm.
    fn never_waits(&self, held: &Held, pod: &Pod) -> bool {
        let facts = held.step.container().and_then(|container| self.facts.get(&held.uid)?.container(&container.name));
        self.is_exempt(&pod.spec) || facts.is_some_and(|facts| facts.role == Role::Ephemeral)
    }

    /// A refused start counts as a restart, and a refused create fails a task in the eyes of whoever runs it.
    fn may_refuse(&self, kind: Kind, uid: &Name) -> bool {
        kind == Kind::Sandbox || (kind == Kind::Create && self.facts.is_lasting(uid))
    }

    /// When a pod goes whatever the load. Pods that came together are spread over the second half of their wait.
    pub(super) fn overdue(&self, pod: &Pod) -> Time {
        // The rest of an active deadline is the pod's own, for its work.
        let active = self.facts.get(&pod.spec.uid).and_then(|facts| facts.active_deadline).map(|deadline| deadline / 4);
        // An operator who limits a namespace's pods means its tasks too.
        let rule = self.rule_of(pod);
        let hurries =
            self.settings.max_starting.is_none() && self.facts.completes(&pod.spec) && !rule.is_some_and(Rule::limits);
        let task = hurries.then(|| Duration::from_secs_f64(self.tuning.task_wait));
        let longest = rule.and_then(|rule| rule.max_wait).unwrap_or(self.settings.max_wait);
        let wait = [active, task, longest].into_iter().flatten().min();
        let share = 1.0 - calls::spread(pod.rank.arrival) / 2.0;
        wait.map_or(Time::MAX, |wait| pod.arrived.saturating_add(wait.mul_f64(share)))
    }

    fn fate(&self, id: CallId, now: Time) -> Option<Fate> {
        let held = self.calls.get(id)?;
        let pod = self.pods.get(&held.uid)?;
        let deleted = self.facts.get(&held.uid).is_some_and(|facts| facts.deleted);
        let (limit, refusal) = match held.since.saturating_add(WHILE_EVICTING) {
            _ if self.mode.draining => (now, Refusal::Shutdown),
            limit if self.mode.evicting && limit < held.deadline => (limit, Refusal::Eviction),
            _ => (held.deadline, Refusal::Deadline),
        };
        let release = |at: Time, reason: Release| if at <= now { Fate::Release(reason) } else { Fate::Wait(at) };
        let once_runtime_is_up = |at: Time| if self.mode.runtime_away { limit } else { at.min(limit) };
        Some(if let Some(reason) = self.lifted() {
            release(held.let_out.filter(|_| !deleted).unwrap_or(now).min(limit), reason)
        } else if self.never_waits(held, pod) {
            release(once_runtime_is_up(now), Release::Exempt)
        } else if deleted {
            Fate::Refuse(Refusal::Deleted)
        } else if held.out_of_order {
            Fate::Refuse(Refusal::Order)
        } else if limit > now {
            release(once_runtime_is_up(self.overdue(pod)), Release::Overdue)
        } else if !self.may_refuse(held.step.kind(), &held.uid)
            || (refusal != Refusal::Shutdown && self.stretches(id, now))
        {
            Fate::Release(Release::Deadline)
        } else {
            Fate::Refuse(refusal)
        })
    }

    /// Answers a held call if something other than its turn calls for that, and otherwise puts it in its place.
    pub(super) fn reconsider(&mut self, id: CallId, now: Time) {
        match self.fate(id, now) {
            Some(Fate::Release(reason)) => self.release(id, reason, now),
            Some(Fate::Refuse(reason)) => self.refuse(id, reason, now),
            Some(Fate::Wait(until)) => {
                self.calls.wake_at(id, until);
                self.enqueue(id);
            }
            None => {}
        }
    }

    pub(super) fn reconsider_pod(&mut self, uid: &Name, now: Time) {
        for id in self.pods.get(uid).map(|pod| pod.held.clone()).unwrap_or_default() {
            self.reconsider(id, now);
        }
    }

    /// Makes a change that bears on every held call, and that may lift pacing or bring it back.
    pub(super) fn switch(&mut self, now: Time, change: impl FnOnce(&mut Self)) {
        let was_lifted = self.lifted().is_some();
        change(self);
        self.review_loans(now);
        self.turns.ask_again();
        let ids = self.calls.ids();
        if self.lifted().is_some() != was_lifted {
            // Starts, and pods that have a slot, are past the point where waiting does good.
            let places = ids.iter().filter_map(|id| self.queue.place(*id));
            let mut backlog: Vec<_> = places.filter(|place| !was_lifted && place.class > Class::Admitted).collect();
            backlog.sort();
            self.calls.let_out(&backlog.iter().map(|place| place.call).collect::<Vec<_>>(), now);
        }
        ids.into_iter().for_each(|id| self.reconsider(id, now));
    }

    fn unhold(&mut self, id: CallId, now: Time) -> Option<(Held, Answer)> {
        let held = self.calls.get(id)?;
        let obstacle = if self.lifted().is_none() || held.let_out.is_some() {
            self.obstacle_of(id, now)
        } else {
            self.would_hold(id, now)
                .filter(|_| self.pods.get(&held.uid).is_some_and(|pod| !self.never_waits(held, pod)))
        };
        self.queue.remove(id);
        let held = self.calls.remove(id)?;
        let pod = self.pods.get_mut(&held.uid)?;
        pod.held.retain(|call| *call != id);
        pod.heard = now;
        let (kind, waited) = (held.step.kind(), now.saturating_sub(held.since));
        let answer = Answer { call: id, kind, pod: pod.spec.clone(), held: waited, obstacle };
        self.pods.expect_retry(&held.uid, now);
        Some((held, answer))
    }

    pub(super) fn release(&mut self, id: CallId, reason: Release, now: Time) {
        let Some((rule, class)) = self.pod_of(id).map(|pod| pod.rule).zip(self.class(id)) else { return };
        let Some((Held { uid, step, .. }, answer)) = self.unhold(id, now) else { return };
        self.charge_rule(rule, class);
        match step.container() {
            Some(container) => self.begin(&uid, container, now),
            None => {
                self.facts.get(&uid).into_iter().for_each(|facts| self.images.expect(facts));
                self.enter(&uid, PodStage::Preparing { since: now, coming: true });
            }
        }
        if let Some(pod) = self.pods.get_mut(&uid) {
            (pod.forwarded, pod.waits_at) = (pod.forwarded + 1, pod.waits_at.filter(|_| !pod.held.is_empty()));
        }
        self.rate.forward(id, Forwarded { uid, step, since: now });
        self.effects.push(Effect::Release { answer, reason });
    }

    fn refuse(&mut self, id: CallId, reason: Refusal, now: Time) {
        let waiting = self.calls.len();
        let Some((held, answer)) = self.unhold(id, now) else { return };
        let Some(pod) = self.pods.get_mut(&held.uid) else { return };
        if let Step::Create(container) = held.step
            && reason != Refusal::Deleted
        {
            pod.refused.push(container.name);
            pod.refused_at = now;
        }
        let pacing = "cripace is pacing pod starts on this node";
        let retry = "It keeps its place, and the kubelet will ask again";
        let message = match reason {
            Refusal::Eviction => {
                format!("{pacing}, and holds no call while the kubelet may have to evict pods. {retry}")
            }
            Refusal::Deadline | Refusal::Full => format!(
                "{pacing}: this pod, one of {waiting} in the queue, has waited {}s for {}. {retry}",
                now.saturating_sub(pod.arrived).as_secs(),
                answer.obstacle.unwrap_or(Obstacle::Slots).explanation(),
            ),
            Refusal::Order => format!("{pacing}: an earlier container of this pod still waits. {retry}"),
            Refusal::Shutdown => "cripace is restarting. The kubelet will ask again".to_owned(),
            Refusal::Deleted => "cripace did not start this pod, because it has been deleted".to_owned(),
        };
        self.effects.push(Effect::Refuse { answer, reason, message });
    }

    pub(super) fn close(&mut self, id: CallId, succeeded: bool, now: Time) {
        self.unhold(id, now);
        let Some(Forwarded { uid, step, .. }) = self.rate.flight.land(id, succeeded, now) else { return };
        match &step {
            _ if !succeeded => self.announce(&uid, Transition::Failed(step.kind())),
            Step::Start { container, .. } => self.announce(&uid, Transition::Started(container.name.clone())),
            Step::Sandbox | Step::Create(_) => {}
        }
        let Some(pod) = self.pods.get_mut(&uid) else { return };
        pod.forwarded = pod.forwarded.saturating_sub(1);
        pod.heard = now;
        let Some(container) = step.container() else {
            if !succeeded && pod.stage() == Stage::Preparing {
                self.enter(&uid, PodStage::Queued);
            }
            return;
        };
        let Some(start) = self.starts.get_mut(&uid) else { return };
        if let Step::Start { id, .. } = &step {
            if !pod.started.contains(&container.name) {
                pod.started.push(container.name.clone());
            }
            start.run(&container.name, id, now);
        }
        if !succeeded {
            start.leave(&container.name);
            if start.is_empty() {
                self.cut_short(&uid, now);
            }
        } else if let Step::Start { id, .. } = &step {
            self.open_loan(&uid, container, id, now);
        }
    }
}
