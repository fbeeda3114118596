//! Releases each held call whose turn the plan says is due.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    CallId, Kind, Limit, Name, Pacer, Release, Stage, Time,
    load::{Ahead, Applicant, Load},
    pods::{PacedPod, PodStage},
    policy::{Class, DEPTH, Entry, Order, Place, Plan},
};

/// Why no call could go when the plan was last asked. That stands until something has changed.
#[derive(Debug, Default)]
pub(super) struct Standstill {
    /// For each call that was looked at, in order.
    limits: Vec<(Place, Limit)>,
    /// Some call was left out, because its namespace's rule holds it.
    by_rule: bool,
    pub token_due: Option<Time>,
    /// Room is judged by samples, so no event can end this but a review or a change to a pod or to the queue.
    pub is_current: bool,
}

impl Standstill {
    pub fn foremost(&self) -> Option<Limit> {
        self.limits.first().map(|(_, limit)| *limit).or(self.by_rule.then_some(Limit::Namespace))
    }

    pub fn is_for_room(&self) -> bool {
        self.limits.iter().any(|(_, limit)| limit.is_room())
    }

    fn wake_at(&mut self, due: Option<Time>) {
        self.token_due = self.token_due.into_iter().chain(due).min();
    }
}

impl Limit {
    fn is_room(self) -> bool {
        matches!(self, Self::Slots | Self::Probes | Self::Disk)
    }
}

impl Class {
    pub(super) fn of(call: Kind, stage: PodStage) -> Self {
        match (call, stage) {
            (Kind::Sandbox, _) => Self::Sandbox,
            (Kind::Start, _) => Self::Start,
            (Kind::Create, PodStage::Starting { .. }) => Self::Admitted,
            (Kind::Create, PodStage::Waiting { restart: true }) => Self::Restart,
            (Kind::Create, _) => Self::Create,
        }
    }
}

impl Pacer {
    pub(super) fn admit(&mut self, now: Time) {
        self.follow_pods(now);
        self.standstill.is_current &= self.standstill.token_due.is_none_or(|due| now < due);
        while !self.standstill.is_current {
            match self.due(now) {
                Ok(call) => self.release(call, Release::Turn, now),
                Err(standstill) => {
                    self.standstill = standstill;
                    break;
                }
            }
            self.follow_pods(now);
        }
        self.pull_ahead(now);
    }

    /// The call that may go now.
    fn due(&self, now: Time) -> Result<CallId, Standstill> {
        let (mut standstill, mut queue, mut line) = (Standstill::default(), Vec::new(), Ahead::default());
        let mut by_rules = BTreeMap::new();
        for (place, lane) in self.queue.heads() {
            let Some(pod) = self.pod_of(place.call) else { return Ok(place.call) };
            // Pods that their own rule holds are passed over, however many, so that they keep no others waiting.
            if let Err(due) =
                *by_rules.entry((pod.rule, place.class)).or_insert_with(|| self.check_rule(pod, place.class, now))
            {
                standstill.by_rule = true;
                standstill.wake_at(due);
                continue;
            }
            let (held, due) = self.check_gate(place.call, now).err().unzip();
            standstill.wake_at(due.flatten());
            line.is_task |= place.class == Class::Sandbox && self.pods.facts().is_task(&pod.spec);
            match (self.applicant(place.call, line, now), held) {
                (Some(applicant), _) => queue.push(Entry { applicant, place, lane: queue.len(), held, absent: 0.0 }),
                (None, Some(limit)) => standstill.limits.push((place, limit)),
                (None, None) => return Ok(place.call),
            }
            line.prepared += if place.class == Class::Create { lane } else { 0 };
            if queue.len() + standstill.limits.len() == DEPTH {
                break;
            }
        }
        if !queue.is_empty() {
            let plan = Plan { policy: &*self.policy, tuning: &self.tuning, load: &self.load(now), queue: &queue };
            match plan.due().map(|entry| queue.get(entry)) {
                Ok(entry) => return entry.map(|it| it.place.call).ok_or(standstill),
                Err(limits) => standstill.limits.extend(queue.iter().map(|it| it.place).zip(limits)),
            }
        }
        if self.gate.mode.runtime_away {
            standstill.limits.iter_mut().for_each(|(_, limit)| *limit = Limit::Runtime);
        }
        standstill.is_current = !standstill.by_rule && standstill.limits.iter().all(|(_, limit)| limit.is_room());
        Err(standstill)
    }

    /// What keeps a call from the runtime whatever the room, and when its token is due if that is all.
    fn check_gate(&self, call: CallId, now: Time) -> Result<(), (Limit, Option<Time>)> {
        if self.gate.mode.runtime_away {
            return Err((Limit::Runtime, None));
        }
        self.gate.calls.get(call).map_or(Ok(()), |held| self.gate.rate.check(held.step.kind(), &held.uid, now))
    }

    /// A call's pod as a policy sees it, or `None` if it has its slot already.
    fn applicant(&self, call: CallId, line: Ahead, now: Time) -> Option<Applicant<'_>> {
        let (step, pod) = (&self.gate.calls.get(call)?.step, self.pod_of(call)?);
        let line = Ahead { own: self.queue.lane_len(&pod.revision, Class::Create), ..line };
        (pod.stage() != Stage::Starting || step.kind() == Kind::Sandbox)
            .then(|| self.pods.applicant(pod, step.container(), line, now))
    }

    /// The node and its queue, as a policy sees them.
    pub(super) fn load(&self, now: Time) -> Load<'_> {
        let firsts = self.queue.heads().take(DEPTH).filter(|(place, _)| place.rank.round == 0).count();
        Load { queued: self.queue.len().max(1), firsts, ..self.pods.load(now) }
    }

    /// Whether to let in the pod of a create that can be held no longer. Argo CD shows a refused one as Degraded.
    pub(super) fn admits_at_deadline(&self, call: CallId, now: Time) -> bool {
        let container = self.gate.calls.get(call).and_then(|held| held.step.container());
        let Some(pod) = self.pod_of(call).filter(|_| container.is_some() && !self.gate.mode.runtime_away) else {
            return false;
        };
        let applicant = self.pods.applicant(pod, container, Ahead::default(), now);
        self.held_by_rule(call, now).is_none() && self.policy.admits_at_deadline(&applicant, &self.load(now))
    }

    pub(super) fn held_by_rule(&self, call: CallId, now: Time) -> Option<Limit> {
        self.check_rule(self.pod_of(call)?, self.class(call)?, now).err().map(|_| Limit::Namespace)
    }

    /// What would hold a call on the node as it is, with no queue ahead of it.
    pub(super) fn would_hold(&self, call: CallId, now: Time) -> Option<Limit> {
        let room = || self.policy.room(&self.applicant(call, Ahead::default(), now)?, &self.load(now)).err();
        self.held_by_rule(call, now).or_else(room).or_else(|| Some(self.check_gate(call, now).err()?.0))
    }

    /// What a held call waits for. One that is too far back for the plan gets the limit of those ahead of it.
    pub(super) fn limit_of(&self, call: CallId, now: Time) -> Option<Limit> {
        let (class, limits) = (self.queue.place(call)?.class, || self.standstill.limits.iter());
        let alike = limits().find(|(it, _)| it.call == call).or_else(|| limits().find(|(it, _)| it.class == class));
        let ahead = alike.or(limits().next().filter(|_| class > Class::Admitted));
        self.held_by_rule(call, now).or(ahead.map(|(_, limit)| *limit))
    }

    pub(super) fn class(&self, call: CallId) -> Option<Class> {
        Some(Class::of(self.gate.calls.get(call)?.step.kind(), self.pod_of(call)?.pod_stage()))
    }

    /// Puts a held call in the place that fits its pod's stage, rank and cost.
    pub(super) fn enqueue(&mut self, call: CallId, now: Time) {
        if let Some((pod, class)) = self.pod_of(call).zip(self.class(call)) {
            let (rank, revision) = (pod.rank, pod.revision.clone());
            let order = {
                let load = LazyCell::new(|| self.pods.load(now));
                self.order(pod, &|| &load, now)
            };
            self.queue.insert(call, rank, &revision, class, order);
            self.standstill.is_current = false;
        }
    }

    /// Brings the queue up to date with what has become of the pods.
    pub(super) fn follow_pods(&mut self, now: Time) {
        self.effects.extend(self.pods.take_effects());
        for uid in self.pods.take_changed() {
            self.standstill.is_current = false;
            self.gate.calls.of(&uid).to_vec().into_iter().for_each(|call| self.enqueue(call, now));
            if self.pods.get(&uid).is_none() {
                self.gate.refusals.forget(&uid);
            }
        }
    }

    /// Reorders the queue by what the running starts have shown of their workloads.
    pub(super) fn reorder(&mut self, now: Time) {
        let revisions: BTreeSet<&Name> = self.pods.measured().map(|pod| &pod.revision).collect();
        let orders: Vec<(Name, Order)> = {
            let load = LazyCell::new(|| self.pods.load(now));
            let order = |revision: &Name| {
                Some((revision.clone(), self.order(self.pod_of(self.queue.first_of(revision)?)?, &|| &load, now)))
            };
            revisions.into_iter().filter_map(order).collect()
        };
        orders.iter().for_each(|(revision, order)| self.queue.reorder(revision, *order));
    }

    pub(super) fn order<'a>(&self, pod: &PacedPod, load: &dyn Fn() -> &'a Load<'a>, now: Time) -> Order {
        self.policy.order(&self.pods.applicant(pod, None, Ahead::default(), now), load)
    }

    pub(super) fn pod_of(&self, call: CallId) -> Option<&PacedPod> {
        self.pods.get(&self.gate.calls.get(call)?.uid)
    }
}
