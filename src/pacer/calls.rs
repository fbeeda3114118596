//! A call's way through the pacer: held, then released or refused, then closed.

use std::{cmp::Reverse, time::Duration};

use super::{
    Answer, Call, CallId, Effect, Kind, Limit, Name, Outcome, Pacer, Refusal, Release, Role, Stage, Step, Time, Timer,
    deadline, flight::Forwarded,
};

/// Creates this close together belong to one sync of the kubelet. It retries a failed sync after ten seconds.
const SAME_SYNC: Duration = Duration::from_secs(5);

/// The longest hold while the kubelet may be killing pods.
const EVICTION_HOLD: Duration = Duration::from_secs(2);

pub const STOPPING: &str = "cripace is restarting. The kubelet will ask again";

#[derive(Debug)]
pub(super) struct Held {
    pub uid: Name,
    pub step: Step,
    pub since: Time,
}

impl Pacer {
    pub(super) fn hold(&mut self, call: Call, now: Time) {
        let Call { id, pod: spec, step, timeout } = call;
        let uid = &spec.uid;
        self.enrol(&spec, now);
        self.advance(uid, &step, now);
        let out_of_order = self.follows_refusal(uid, &step, now);
        let (turn, arrived) = self.pods.get(uid).map_or((0, now), |pod| (pod.rank.arrival, pod.arrived));
        let hold =
            deadline::longest_hold(step.kind(), timeout, self.flight.latency(), turn, now.saturating_sub(arrived));
        self.timers.set(Timer::Deadline(id), now.saturating_add(hold));
        self.held.insert(id, Held { uid: uid.clone(), step, since: now });
        if let Some(pod) = self.pods.get_mut(uid) {
            pod.held.push(id);
        }
        if out_of_order && !self.is_deleted(uid) && self.lifted().is_none() {
            self.refuse(id, Refusal::Order, now);
        }
        self.reconsider(uid, now);
    }

    /// Moves a pod to the stage that its new call shows it to be in.
    fn advance(&mut self, uid: &Name, step: &Step, now: Time) {
        let Some(pod) = self.pods.get(uid) else { return };
        let again = match step {
            Step::Sandbox => !pod.started.is_empty(),
            Step::Create(container) => pod.started.contains(&container.name),
            Step::Start { .. } => false,
        };
        if again {
            self.settle(uid, Outcome::Ended, now);
            self.rank_anew(uid, now);
        }
        let Some(container) = step.container() else { return self.enter(uid, Stage::Queued, now) };
        let Some(pod) = self.pods.get(uid) else { return };
        let keeps_slot = pod
            .start
            .as_ref()
            .is_some_and(|start| step.kind() == Kind::Start || !self.outgrows(start, container, self.context(pod)));
        if !keeps_slot {
            self.enter(uid, Stage::Waiting, now);
        }
        self.note_sandbox(uid, &container.sandbox);
    }

    /// After a refused create the kubelet goes on to the next container, which would then start out of order.
    fn follows_refusal(&mut self, uid: &Name, step: &Step, now: Time) -> bool {
        let (Some(pod), Step::Create(container)) = (self.pods.get_mut(uid), step) else { return false };
        if pod.refused.contains(&container.name) || now.saturating_sub(pod.refused_at) > SAME_SYNC {
            pod.refused.clear();
        }
        !pod.refused.is_empty()
    }

    /// Applies deletion and exemption to a pod's held calls, and queues those that are left.
    pub(super) fn reconsider(&mut self, uid: &Name, now: Time) {
        let Some(pod) = self.pods.get(uid) else { return };
        let (exempt, deleted, due) = (self.is_exempt(pod), self.is_deleted(uid), self.due(uid));
        for id in pod.held.clone() {
            let start = self.held.get(&id).is_some_and(|held| held.step.kind() == Kind::Start);
            if let Some(held) = self.held.get(&id).filter(|_| self.evicting) {
                self.timers.set(Timer::Eviction(id), held.since.saturating_add(EVICTION_HOLD));
            }
            if self.draining && !start {
                self.refuse(id, Refusal::Shutdown, now);
            } else if self.lifted().is_some() && !self.is_backlog(id) {
                self.let_out(id, now);
            } else if deleted {
                self.refuse(id, Refusal::Deleted, now);
            } else if self.draining {
                self.release(id, Release::Deadline, now);
            } else if self.runtime_up && (exempt || self.is_debugger(id)) {
                self.release(id, Release::Exempt, now);
            } else if let Some(due) = due {
                self.timers.set(Timer::Overdue(id), due);
            } else {
                self.timers.cancel(&Timer::Overdue(id));
            }
        }
        self.requeue(uid);
    }

    fn is_deleted(&self, uid: &Name) -> bool {
        self.facts.get(uid).is_some_and(|facts| facts.deleted)
    }

    /// Someone is running `kubectl debug`, perhaps because of the storm.
    pub(super) fn is_debugger(&self, id: CallId) -> bool {
        let facts =
            self.held.get(&id).and_then(|held| self.facts.get(&held.uid)?.container(&held.step.container()?.name));
        facts.is_some_and(|facts| facts.role == Role::Ephemeral)
    }

    /// When a pod goes whatever the load. Pods that came together are spread over the second half of their wait.
    fn due(&self, uid: &Name) -> Option<Time> {
        let pod = self.pods.get(uid)?;
        // The rest of an active deadline is the pod's own, for its work.
        let active = self.facts.get(uid).and_then(|facts| facts.active_deadline).map(|deadline| deadline / 4);
        let wait = active.into_iter().chain(self.settings.max_wait).min()?;
        Some(pod.arrived.saturating_add(wait.mul_f64(1.0 - deadline::spread(pod.rank.arrival) / 2.0)))
    }

    /// Puts each of a pod's held calls in the queue that fits its stage and rank.
    pub(super) fn requeue(&mut self, uid: &Name) {
        let Some(pod) = self.pods.get(uid) else { return };
        for (id, held) in pod.held.iter().filter_map(|id| Some((*id, self.held.get(id)?))) {
            self.queued.remove(id);
            self.waiting.remove(id);
            self.admitted.remove(&(Reverse(held.step.kind()), id));
            match held.step.kind() {
                Kind::Sandbox => self.queued.insert(id, pod.rank, &pod.workload),
                kind if pod.stage == Stage::Starting => drop(self.admitted.insert((Reverse(kind), id))),
                Kind::Create => self.waiting.insert(id, pod.rank, &pod.workload),
                // A held start is the one call that a crash of the proxy turns into a restart.
                Kind::Start => self.waiting.insert(id, pod.rank.first(), &pod.workload),
            }
        }
    }

    fn unhold(&mut self, id: CallId, now: Time) -> Option<(Held, Answer)> {
        let limit =
            if self.lifted().is_some() && !self.is_backlog(id) { self.would_hold(id, now) } else { self.limit_of(id) };
        let held = self.held.remove(&id)?;
        self.queued.remove(id);
        self.waiting.remove(id);
        self.admitted.remove(&(Reverse(held.step.kind()), id));
        self.timers.cancel(&Timer::Deadline(id));
        self.timers.cancel(&Timer::Overdue(id));
        self.timers.cancel(&Timer::LetOut(id));
        self.timers.cancel(&Timer::Eviction(id));
        let pod = self.pods.get_mut(&held.uid)?;
        pod.held.retain(|call| *call != id);
        pod.heard = now;
        let answer = Answer {
            call: id,
            kind: held.step.kind(),
            pod: pod.spec.clone(),
            held: now.saturating_sub(held.since),
            limit,
        };
        Some((held, answer))
    }

    pub(super) fn release(&mut self, id: CallId, reason: Release, now: Time) {
        let Some((Held { uid, step, .. }, answer)) = self.unhold(id, now) else { return };
        match step.kind() {
            Kind::Sandbox => self.sandbox_tokens.take(),
            Kind::Start => self.start_tokens.take(),
            Kind::Create => {}
        }
        self.enter(&uid, if step.kind() == Kind::Sandbox { Stage::Preparing } else { Stage::Starting }, now);
        if let Some(pod) = self.pods.get_mut(&uid) {
            pod.forwarded += 1;
            if let (Some(start), Some(container)) = (&mut pod.start, step.container()) {
                start.join(container);
            }
        }
        self.flight.forward(id, Forwarded { uid, step, since: now });
        self.effects.push(Effect::Release { answer, reason });
    }

    pub(super) fn refuse(&mut self, id: CallId, reason: Refusal, now: Time) {
        let limit = self.limit_of(id).unwrap_or(Limit::Slots);
        let waiting = self.held.len();
        let Some((held, answer)) = self.unhold(id, now) else { return };
        let Some(pod) = self.pods.get_mut(&held.uid) else { return };
        if let Step::Create(container) = held.step
            && reason != Refusal::Deleted
        {
            pod.refused.push(container.name);
            pod.refused_at = now;
        }
        let retry = "It keeps its place, and the kubelet will ask again";
        let message = match reason {
            Refusal::Deadline | Refusal::Full => format!(
                "cripace is pacing pod starts on this node: this pod, one of {waiting} in the queue, has waited {}s for {}. {retry}",
                now.saturating_sub(pod.arrived).as_secs(),
                limit.explanation(),
            ),
            Refusal::Order => {
                format!(
                    "cripace is pacing pod starts on this node: an earlier container of this pod still waits. {retry}"
                )
            }
            Refusal::Eviction => format!("cripace holds no pod while the kubelet may be evicting. {retry}"),
            Refusal::Shutdown => STOPPING.to_owned(),
            Refusal::Deleted => "cripace did not start this pod, because it has been deleted".to_owned(),
        };
        self.effects.push(Effect::Refuse { answer, reason, message });
    }

    pub(super) fn near_deadline(&mut self, id: CallId, now: Time) {
        match self.held.get(&id).map(|held| held.step.kind()) {
            Some(_) if self.lifted().is_some() => self.let_out(id, now),
            // Refusing a start costs the pod a restart.
            Some(Kind::Start) => self.release(id, Release::Deadline, now),
            Some(_) => self.refuse(id, Refusal::Deadline, now),
            None => {}
        }
    }

    pub(super) fn yield_to_eviction(&mut self, id: CallId, now: Time) {
        match self.held.get(&id).filter(|_| self.evicting).map(|held| held.step.kind()) {
            Some(_) if self.lifted().is_some() => self.let_out(id, now),
            Some(Kind::Start) => self.release(id, Release::Deadline, now),
            Some(_) => self.refuse(id, Refusal::Eviction, now),
            None => {}
        }
    }

    pub(super) fn overdue(&mut self, id: CallId, now: Time) {
        if self.runtime_up {
            self.release(id, Release::Overdue, now);
        }
    }

    pub(super) fn close(&mut self, id: CallId, succeeded: bool, now: Time) {
        self.unhold(id, now);
        let Some(Forwarded { uid, step, .. }) = self.flight.land(id, succeeded, now) else { return };
        let Some(pod) = self.pods.get_mut(&uid) else { return };
        pod.forwarded = pod.forwarded.saturating_sub(1);
        pod.heard = now;
        let Some(container) = step.container() else {
            if !succeeded && pod.stage == Stage::Preparing {
                self.enter(&uid, Stage::Queued, now);
            }
            return;
        };
        if let Step::Start { id, .. } = &step {
            if !pod.started.contains(&container.name) {
                pod.started.push(container.name.clone());
            }
            if let Some(member) = pod.start.as_mut().and_then(|start| start.member(&container.name)) {
                member.running = Some((id.clone(), now));
            }
        }
        if !succeeded && let Some(start) = &mut pod.start {
            start.members.retain(|member| member.spec.name != container.name);
            if start.members.is_empty() {
                self.settle(&uid, Outcome::Ended, now);
            }
        }
    }
}
