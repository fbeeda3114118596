//! A call's way through the pacer: held, then released or refused, then closed.

use std::time::Duration;

use super::{
    Answer, Call, CallId, Effect, Kind, Limit, Name, Pacer, Refusal, Release, Role, Rule, Step, Time,
    gate::{self, Decision, Forwarded, Held, PodTerms},
    pods::{MAX_PODS, PacedPod},
    policy::{self, Class},
    rules::costs_a_token,
    terms,
};

impl Pacer {
    pub(super) fn hold(&mut self, call: Call, now: Time) {
        if self.gate.calls.len() >= MAX_PODS || !self.pods.table().has_room_for(&call.pod.uid) {
            return self.turn_away(call);
        }
        self.pods.asked(&call.pod, &call.step, &|has, next, sandbox| self.policy.covers(has, next, sandbox), now);
        let uid = call.pod.uid.clone();
        let Some(pod) = self.pods.get(&uid) else { return };
        self.gate.hold(call, pod.rank.arrival, now.saturating_sub(pod.rank.arrived), now);
        self.reconsider_pod(&uid, now);
    }

    /// Answers a call for which there is no room, in the way that costs its pod nothing.
    fn turn_away(&mut self, Call { id, pod, step, .. }: Call) {
        let goes = !self.may_refuse(step.kind(), &pod.uid)
            || self.gate.mode.unpaced_by().is_some()
            || self.pods.is_exempt(&pod);
        let answer = Answer { call: id, kind: step.kind(), pod, held: Duration::ZERO, limit: None };
        self.emit(if goes {
            Effect::Release { answer, reason: Release::Full }
        } else {
            let message = format!("cripace is pacing {MAX_PODS} pods on this node already. The kubelet will ask again");
            Effect::Refuse { answer, reason: Refusal::Full, message }
        });
    }

    /// An ephemeral container is somebody's `kubectl debug`, perhaps because of the storm.
    fn never_waits(&self, held: &Held, pod: &PacedPod) -> bool {
        let facts =
            held.step.container().and_then(|container| self.pods.facts().get(&held.uid)?.container(&container.name));
        self.pods.is_exempt(&pod.spec) || facts.is_some_and(|facts| facts.role == Role::Ephemeral)
    }

    /// A refused start counts as a restart, and a refused create fails a task in the eyes of whoever runs it.
    fn may_refuse(&self, kind: Kind, uid: &Name) -> bool {
        kind == Kind::Sandbox || (kind == Kind::Create && self.pods.facts().always_restarts(uid))
    }

    /// When a pod is released whatever the load. Pods that arrived together get times that are spread over the second
    /// half of their longest wait, so that they do not all start at once.
    pub(super) fn overdue(&self, pod: &PacedPod) -> Time {
        // A pod waits for at most a quarter of its active deadline, and keeps the rest for its work.
        let active =
            self.pods.facts().get(&pod.spec.uid).and_then(|facts| facts.active_deadline).map(|deadline| deadline / 4);
        // An operator who limits a namespace's pods means its tasks too.
        let rule = self.rule_of(pod);
        let hurries = self.pods.facts().is_task(&pod.spec) && !rule.is_some_and(Rule::limits);
        let task = self.policy.task_wait().filter(|_| hurries);
        let longest = rule.and_then(|rule| rule.max_wait).unwrap_or(self.settings.max_wait);
        let wait = [active, task, longest].into_iter().flatten().min();
        let share = 1.0 - gate::jitter(pod.rank.arrival) / 2.0;
        wait.map_or(Time::MAX, |wait| pod.rank.arrived.saturating_add(wait.mul_f64(share)))
    }

    /// Releases or refuses a held call if its deadline, its pod or the node's mode calls for that. Otherwise it updates
    /// the call's place in the queue.
    pub(super) fn reconsider(&mut self, id: CallId, now: Time) {
        let Some((held, pod)) = self.gate.calls.get(id).zip(self.pod_of(id)) else { return };
        let terms = PodTerms {
            exempt: self.never_waits(held, pod),
            deleted: self.pods.facts().get(&held.uid).is_some_and(|facts| facts.deleted),
            wrongly_ready: self.pods.facts().is_wrongly_ready(&held.uid),
            may_refuse: self.may_refuse(held.step.kind(), &held.uid),
            overdue: self.overdue(pod),
        };
        match self.gate.decide(held, terms, now) {
            Decision::Release(reason) => self.release(id, reason, now),
            Decision::Expire(_) if self.admits_at_deadline(id, now) => self.release(id, Release::Deadline, now),
            Decision::Expire(reason) | Decision::Refuse(reason) => self.refuse(id, reason, now),
            Decision::Wait(until) => {
                self.gate.calls.wake_at(id, until);
                self.enqueue(id, now);
            }
        }
    }

    pub(super) fn reconsider_pod(&mut self, uid: &Name, now: Time) {
        for id in self.gate.calls.of(uid).to_vec() {
            self.reconsider(id, now);
        }
    }

    /// Makes a change that affects every held call, such as a pause or new settings, and then looks at each of them
    /// again.
    pub(super) fn change_mode(&mut self, now: Time, change: impl FnOnce(&mut Self)) {
        let was_lifted = self.gate.mode.unpaced_by().is_some();
        change(self);
        self.gate.configure(&self.settings);
        self.policy = policy::choose(&self.settings, self.tuning);
        self.pods.configure(&self.settings, terms(&*self.policy, self.gate.mode.draining), now);
        self.standstill.is_current = false;
        let ids = self.gate.calls.ids();
        if self.gate.mode.unpaced_by().is_some() != was_lifted {
            // A `StartContainer`, or a call of a pod that has a slot, gains nothing by waiting, so it goes at once.
            let places = ids.iter().filter_map(|id| self.queue.place(*id));
            let mut backlog: Vec<_> = places.filter(|place| !was_lifted && place.class > Class::Admitted).collect();
            backlog.sort();
            self.gate.calls.release_at(&backlog.iter().map(|place| place.call).collect::<Vec<_>>(), now);
        }
        ids.into_iter().for_each(|id| self.reconsider(id, now));
    }

    fn unhold(&mut self, id: CallId, now: Time) -> Option<(Held, Answer)> {
        let held = self.gate.calls.get(id)?;
        let limit = if self.gate.mode.unpaced_by().is_none() || held.release_at.is_some() {
            self.limit_of(id, now)
        } else {
            self.would_hold(id, now)
                .filter(|_| self.pods.get(&held.uid).is_some_and(|pod| !self.never_waits(held, pod)))
        };
        self.queue.remove(id);
        self.standstill.is_current = false;
        let held = self.gate.calls.remove(id)?;
        let (pod, waited) = (self.pods.get(&held.uid)?.spec.clone(), now.saturating_sub(held.since));
        let answer = Answer { call: id, kind: held.step.kind(), pod, held: waited, limit };
        Some((held, answer))
    }

    pub(super) fn release(&mut self, id: CallId, reason: Release, now: Time) {
        let Some((rule, class)) = self.pod_of(id).map(|pod| pod.rule).zip(self.class(id)) else { return };
        let Some((Held { uid, step, .. }, answer)) = self.unhold(id, now) else { return };
        rule.filter(|_| costs_a_token(class)).into_iter().for_each(|rule| self.gate.charge_rule(rule));
        if step == Step::Sandbox {
            self.pods.facts().get(&uid).into_iter().for_each(|facts| self.images.expect(facts));
        }
        self.pods.forwarded(&uid, &step, now);
        self.gate.rate.forward(id, Forwarded { uid, step, since: now });
        self.emit(Effect::Release { answer, reason });
    }

    fn refuse(&mut self, id: CallId, reason: Refusal, now: Time) {
        let waiting = self.gate.calls.len();
        let Some((held, answer)) = self.unhold(id, now) else { return };
        self.pods.withdrawn(&held.uid, now);
        self.pods.expect_status(&held.uid);
        let Some(pod) = self.pods.get(&held.uid) else { return };
        if let Step::Create(container) = held.step
            && reason != Refusal::Deleted
        {
            self.gate.refusals.note(&held.uid, container.name, now);
        }
        let pacing = "cripace is pacing pod starts on this node";
        let retry = "It keeps its place, and the kubelet will ask again";
        let message = match reason {
            Refusal::Eviction => {
                format!("{pacing}, and holds no call while the kubelet may have to evict pods. {retry}")
            }
            Refusal::Deadline | Refusal::Full => format!(
                "{pacing}: this pod, one of {waiting} in the queue, has waited {}s for {}. {retry}",
                now.saturating_sub(pod.rank.arrived).as_secs(),
                answer.limit.unwrap_or(Limit::Slots).explanation(),
            ),
            Refusal::Endpoints => {
                format!("{pacing}, and handed this restart back so that the pod leaves its Services. {retry}")
            }
            Refusal::Order => format!("{pacing}: an earlier container of this pod still waits. {retry}"),
            Refusal::Shutdown => "cripace is restarting".to_owned(),
            Refusal::Deleted => "cripace did not start this pod, because it has been deleted".to_owned(),
        };
        self.emit(Effect::Refuse { answer, reason, message });
    }

    pub(super) fn close(&mut self, id: CallId, succeeded: bool, now: Time) {
        if let Some((held, _)) = self.unhold(id, now) {
            self.pods.withdrawn(&held.uid, now);
        }
        if let Some(Forwarded { uid, step, .. }) = self.gate.rate.flight.finish(id, succeeded, now) {
            self.pods.answered(&uid, &step, succeeded, now);
        }
    }
}
