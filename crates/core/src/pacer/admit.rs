//! Releases every held call that the slots and the rate allow, in the queue's order.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    CallId, ContainerSpec, Kind, Name, Obstacle, Pacer, Release, Stage, Time,
    pods::Pod,
    policy::{self, Applicant, Class, Line, Load, Place, Policy},
};

/// Lanes looked at for a call that can go, which bounds the cost of an event.
pub(super) const LOOKAHEAD: usize = 32;

/// What the last search of the queue found.
#[derive(Debug, Default)]
pub(super) struct Turns {
    /// Pods let in so far.
    pub taken: u64,
    /// What stopped the foremost call of each class, and the foremost of all.
    obstacles: BTreeMap<Class, Obstacle>,
    pub foremost: Option<Obstacle>,
    pub token_due: Option<Time>,
    /// The foremost call that only a probe holds.
    unsafe_first: Option<CallId>,
    /// Calls for which "auto" has found no room. It goes by samples, so its answer stands until the next review, and
    /// asking it at every event would cost a pass over all the starts.
    no_room: BTreeMap<CallId, Obstacle>,
}

impl Turns {
    pub fn has_refused(&self) -> bool {
        !self.no_room.is_empty()
    }

    pub fn ask_again(&mut self) {
        self.no_room.clear();
    }
}

impl Pacer {
    pub(super) fn admit(&mut self, now: Time) {
        loop {
            self.follow_pods();
            let no_room = std::mem::take(&mut self.turns.no_room);
            let mut turns = Turns { taken: self.turns.taken, no_room, ..Turns::default() };
            let Some(place) = self.next(now, &mut turns) else {
                self.turns = turns;
                return self.pull_ahead(now);
            };
            self.turns.no_room = turns.no_room;
            if let Some(held) = turns.unsafe_first.and_then(|call| self.gate.calls.get(call)) {
                *self.passed_over.entry(held.uid.clone()).or_default() += 1;
            }
            // Under "auto" a pod is let in at its sandbox, and otherwise at its create.
            self.turns.taken += u64::from(place.class > Class::Admitted && self.asks_for_slot(place));
            self.release(place.call, Release::Turn, now);
        }
    }

    fn asks_for_slot(&self, place: Place) -> bool {
        place.class != Class::Sandbox || self.settings.max_starting.is_none()
    }

    /// The best call that can go. What stops those before it is noted in `turns`.
    fn next(&self, now: Time, turns: &mut Turns) -> Option<Place> {
        let starving =
            |place: &Place| self.pod_of(place.call).is_some_and(|pod| pod.waited(now) >= self.tuning.starving);
        let is_free_of_rules = |place: &Place| self.held_by_rule(place.call, now).is_none();
        let is_oldests_turn = turns.taken.is_multiple_of(self.tuning.oldest_every);
        let oldest = is_oldests_turn.then(|| self.queue.by_age().take_while(starving).find(is_free_of_rules)).flatten();
        let (mut load, mut line) = (None, Line::default());
        let (mut by_rules, mut looked) = (BTreeMap::new(), 0);
        for (place, lane) in oldest.map(|place| (place, 0)).into_iter().chain(self.queue.heads()) {
            // Pods that their own rule holds are passed over, however many, so that they keep no others waiting.
            if let Some(pod) = self.pod_of(place.call).filter(|pod| pod.rule.is_some()) {
                let verdict = by_rules.entry((pod.rule, place.class));
                if let Err(due) = *verdict.or_insert_with(|| self.check_rule(pod, place.class, now)) {
                    turns.token_due = turns.token_due.into_iter().chain(due).min();
                    continue;
                }
            }
            looked += lane.min(1);
            if looked > LOOKAHEAD {
                break;
            }
            let completes = || self.pod_of(place.call).is_some_and(|pod| self.pods.facts.completes(&pod.spec));
            line.completes |= place.class == Class::Sandbox && completes();
            let verdict = match turns.no_room.get(&place.call) {
                Some(obstacle) => Err((*obstacle, None)),
                None if turns.unsafe_first.is_some_and(|first| self.keeps_room(first, place)) => {
                    Err((Obstacle::Probes, None))
                }
                None => self.check(place, line, &mut load, now),
            };
            let Err((obstacle, due)) = verdict else { return Some(place) };
            if matches!(obstacle, Obstacle::Slots | Obstacle::Probes | Obstacle::Disk)
                && self.settings.max_starting.is_none()
            {
                turns.no_room.insert(place.call, obstacle);
            }
            turns.unsafe_first = turns.unsafe_first.or((obstacle == Obstacle::Probes).then_some(place.call));
            line.prepared += if place.class == Class::Create { lane } else { 0 };
            turns.obstacles.entry(place.class).or_insert(obstacle);
            turns.foremost.get_or_insert(obstacle);
            turns.token_due = turns.token_due.into_iter().chain(due).min();
        }
        turns.foremost = turns.foremost.or(by_rules.values().any(Result::is_err).then_some(Obstacle::Namespace));
        None
    }

    /// Pods that want less could take every core that comes free, and keep one that wants more waiting for ever. So
    /// once several have passed it, only far shorter ones may.
    fn keeps_room(&self, first: CallId, behind: Place) -> bool {
        let length = |pod: &Pod| self.pods.demand(pod, None).left.likely;
        self.pod_of(first).zip(self.pod_of(behind.call)).is_some_and(|(first, pod)| {
            self.passed_over.get(&first.spec.uid) >= Some(&self.tuning.oldest_every)
                && behind.class > Class::Admitted
                && self.tuning.outlasts * length(pod) > length(first)
        })
    }

    /// `load` is made when first needed.
    fn check<'a>(
        &'a self,
        place: Place,
        line: Line,
        load: &mut Option<Load<'a>>,
        now: Time,
    ) -> Result<(), (Obstacle, Option<Time>)> {
        let Some((held, pod)) = self.gate.calls.get(place.call).zip(self.pod_of(place.call)) else { return Ok(()) };
        if self.gate.mode.runtime_away {
            return Err((Obstacle::Runtime, None));
        }
        let rate = self.gate.rate.check(held.step.kind(), &held.uid, now);
        // Under "auto" that is far the cheaper question. Observe mode names the slots first, as what matters most.
        if rate.is_err() && self.settings.max_starting.is_none() && self.gate.mode.lifted().is_none() {
            return rate;
        }
        let has_slot = pod.stage() == Stage::Starting && held.step.kind() != Kind::Sandbox;
        if !has_slot {
            let applicant = self.applicant(pod, held.step.container(), line, now);
            let load = load.get_or_insert_with(|| self.load(now));
            self.policy(|policy| policy.room(&applicant, load)).map_err(|obstacle| (obstacle, None))?;
        }
        rate
    }

    pub(super) fn policy<T>(&self, ask: impl FnOnce(&dyn Policy) -> T) -> T {
        policy::ask(&self.settings, &self.tuning, ask)
    }

    /// The node and its queue, as a policy sees them.
    pub(super) fn load(&self, now: Time) -> Load<'_> {
        let firsts = self.queue.heads().take(LOOKAHEAD).filter(|(place, _)| place.rank.round == 0).count();
        Load { queued: self.queue.len().max(1), firsts, ..self.pods.load(now) }
    }

    pub(super) fn applicant<'a>(
        &self,
        pod: &'a Pod,
        next: Option<&ContainerSpec>,
        line: Line,
        now: Time,
    ) -> Applicant<'a> {
        self.pods.applicant(pod, next, Line { own: self.queue.lane_len(&pod.revision, Class::Create), ..line }, now)
    }

    /// Whether to let in the pod of a create that can be held no longer. Argo CD shows a refused one as Degraded.
    pub(super) fn stretches(&self, call: CallId, now: Time) -> bool {
        let container = self.gate.calls.get(call).and_then(|held| held.step.container());
        let Some(pod) = self.pod_of(call).filter(|_| container.is_some() && !self.gate.mode.runtime_away) else {
            return false;
        };
        self.held_by_rule(call, now).is_none()
            && self.policy(|policy| {
                policy.stretches(&self.applicant(pod, container, Line::default(), now), &self.load(now))
            })
    }

    pub(super) fn held_by_rule(&self, call: CallId, now: Time) -> Option<Obstacle> {
        self.check_rule(self.pod_of(call)?, self.class(call)?, now).err().map(|_| Obstacle::Namespace)
    }

    /// What would hold a call on the node as it is, with no queue ahead of it.
    pub(super) fn would_hold(&self, call: CallId, now: Time) -> Option<Obstacle> {
        let place = Place::new(call, self.pod_of(call)?.rank, self.class(call)?, 0.0);
        self.held_by_rule(call, now).or_else(|| Some(self.check(place, Line::default(), &mut None, now).err()?.0))
    }

    /// Whatever holds up the calls ahead is what those that were not looked at wait for.
    pub(super) fn obstacle_of(&self, call: CallId, now: Time) -> Option<Obstacle> {
        let class = self.queue.place(call)?.class;
        let foremost = self.turns.foremost.filter(|it| class > Class::Admitted && *it != Obstacle::Namespace);
        self.held_by_rule(call, now).or(self.turns.obstacles.get(&class).copied()).or(foremost)
    }

    pub(super) fn class(&self, call: CallId) -> Option<Class> {
        Some(Class::of(self.gate.calls.get(call)?.step.kind(), self.pod_of(call)?.pod_stage()))
    }

    /// Puts a held call in the place that fits its pod's stage, rank and cost.
    pub(super) fn enqueue(&mut self, call: CallId) {
        if let Some((pod, class)) = self.pod_of(call).zip(self.class(call)) {
            let (rank, revision, price) = (pod.rank, pod.revision.clone(), self.price(pod));
            self.queue.insert(call, rank, &revision, class, price);
        }
    }

    /// Brings the queue up to date with the pods that have changed their stages.
    pub(super) fn follow_pods(&mut self) {
        if std::mem::take(&mut self.pods.made_room) {
            self.turns.ask_again();
        }
        for uid in std::mem::take(&mut self.pods.changed) {
            self.gate.calls.of(&uid).to_vec().into_iter().for_each(|call| self.enqueue(call));
            if self.pods.get(&uid).is_none() {
                self.gate.refusals.forget(&uid);
                self.passed_over.remove(&uid);
            }
        }
    }

    /// What the starts have shown changes what is expected of their workloads' pods in the queue.
    pub(super) fn reprice(&mut self) {
        let revisions: BTreeSet<Name> =
            self.pods.starts.keys().filter_map(|uid| Some(self.pods.get(uid)?.revision.clone())).collect();
        for revision in &revisions {
            if let Some(pod) = self.queue.first_of(revision).and_then(|call| self.pod_of(call)) {
                self.queue.reprice(revision, self.price(pod));
            }
        }
    }

    /// The length of start by which a pod is queued, in seconds. A fixed slot costs the same whoever takes it.
    pub(super) fn price(&self, pod: &Pod) -> f64 {
        self.settings
            .max_starting
            .map_or_else(|| self.tuning.short_first * self.pods.demand(pod, None).left.likely, |_| 0.0)
    }

    pub(super) fn pod_of(&self, call: CallId) -> Option<&Pod> {
        self.pods.get(&self.gate.calls.get(call)?.uid)
    }
}
