//! Releases every held call that the slots and the rate allow, in the queue's order.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    CallId, ContainerSpec, Kind, Limit, Name, Pacer, Release, Stage, Time,
    pods::Pod,
    policy::{self, Ahead, Applicant, Class, Load, Place, Policy},
};

/// How many of the queue's lanes one search looks at. This bounds the cost of an event.
pub(super) const LOOKAHEAD: usize = 32;

/// What the last search of the queue found.
#[derive(Debug, Default)]
pub(super) struct LastSearch {
    /// Pods let in so far.
    pub taken: u64,
    /// The limit that stopped the first call of each class, and the one that stopped the first call of all.
    limits: BTreeMap<Class, Limit>,
    pub foremost: Option<Limit>,
    pub token_due: Option<Time>,
    /// The first call that has room, and is held only because a probe might kill a start.
    unsafe_first: Option<CallId>,
    /// The calls for which "auto" has found no room. It judges by samples, so its answer stands until the next review.
    /// Asking again at every event would cost a pass over all the starts.
    no_room: BTreeMap<CallId, Limit>,
}

impl LastSearch {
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
            let no_room = std::mem::take(&mut self.search.no_room);
            let mut search = LastSearch { taken: self.search.taken, no_room, ..LastSearch::default() };
            let Some(place) = self.next(now, &mut search) else {
                self.search = search;
                return self.pull_ahead(now);
            };
            self.search.no_room = search.no_room;
            if let Some(held) = search.unsafe_first.and_then(|call| self.gate.calls.get(call)) {
                *self.passed_over.entry(held.uid.clone()).or_default() += 1;
            }
            // Under "auto" a pod is let in at its sandbox, and otherwise at its create.
            self.search.taken += u64::from(place.class > Class::Admitted && self.asks_for_slot(place));
            self.release(place.call, Release::Turn, now);
        }
    }

    fn asks_for_slot(&self, place: Place) -> bool {
        place.class != Class::Sandbox || self.settings.max_starting.is_none()
    }

    /// The first call in the queue that can go. What stops the calls before it is noted in `search`.
    fn next(&self, now: Time, search: &mut LastSearch) -> Option<Place> {
        let starving =
            |place: &Place| self.pod_of(place.call).is_some_and(|pod| pod.waited(now) >= self.tuning.starving);
        let is_free_of_rules = |place: &Place| self.held_by_rule(place.call, now).is_none();
        let is_oldests_turn = search.taken.is_multiple_of(self.tuning.oldest_every);
        let oldest = is_oldests_turn.then(|| self.queue.by_age().take_while(starving).find(is_free_of_rules)).flatten();
        let (mut load, mut line) = (None, Ahead::default());
        let (mut by_rules, mut looked) = (BTreeMap::new(), 0);
        for (place, lane) in oldest.map(|place| (place, 0)).into_iter().chain(self.queue.heads()) {
            // Pods that their own rule holds are passed over, however many, so that they keep no others waiting.
            if let Some(pod) = self.pod_of(place.call).filter(|pod| pod.rule.is_some()) {
                let verdict = by_rules.entry((pod.rule, place.class));
                if let Err(due) = *verdict.or_insert_with(|| self.check_rule(pod, place.class, now)) {
                    search.token_due = search.token_due.into_iter().chain(due).min();
                    continue;
                }
            }
            looked += lane.min(1);
            if looked > LOOKAHEAD {
                break;
            }
            let is_task = || self.pod_of(place.call).is_some_and(|pod| self.pods.facts.is_task(&pod.spec));
            line.is_task |= place.class == Class::Sandbox && is_task();
            let verdict = match search.no_room.get(&place.call) {
                Some(limit) => Err((*limit, None)),
                None if search.unsafe_first.is_some_and(|first| self.keeps_room(first, place)) => {
                    Err((Limit::Probes, None))
                }
                None => self.check(place, line, &mut load, now),
            };
            let Err((limit, due)) = verdict else { return Some(place) };
            if matches!(limit, Limit::Slots | Limit::Probes | Limit::Disk) && self.settings.max_starting.is_none() {
                search.no_room.insert(place.call, limit);
            }
            search.unsafe_first = search.unsafe_first.or((limit == Limit::Probes).then_some(place.call));
            line.prepared += if place.class == Class::Create { lane } else { 0 };
            search.limits.entry(place.class).or_insert(limit);
            search.foremost.get_or_insert(limit);
            search.token_due = search.token_due.into_iter().chain(due).min();
        }
        search.foremost = search.foremost.or(by_rules.values().any(Result::is_err).then_some(Limit::Namespace));
        None
    }

    /// Whether the pod `behind` must leave the room to `first`. Pods that want less CPU could take every core that
    /// comes free, and keep one that wants more waiting for ever. So once several have passed it, only far shorter ones
    /// may.
    fn keeps_room(&self, first: CallId, behind: Place) -> bool {
        let length = |pod: &Pod| self.pods.demand(pod, None).left.likely;
        self.pod_of(first).zip(self.pod_of(behind.call)).is_some_and(|(first, pod)| {
            self.passed_over.get(&first.spec.uid) >= Some(&self.tuning.oldest_every)
                && behind.class > Class::Admitted
                && self.tuning.outlasts * length(pod) > length(first)
        })
    }

    /// Whether one call can go now. If not, the error names its limit, and says when its token is due. `load` is
    /// costly, so it is worked out only when it is first needed.
    fn check<'a>(
        &'a self,
        place: Place,
        line: Ahead,
        load: &mut Option<Load<'a>>,
        now: Time,
    ) -> Result<(), (Limit, Option<Time>)> {
        let Some((held, pod)) = self.gate.calls.get(place.call).zip(self.pod_of(place.call)) else { return Ok(()) };
        if self.gate.mode.runtime_away {
            return Err((Limit::Runtime, None));
        }
        let rate = self.gate.rate.check(held.step.kind(), &held.uid, now);
        // Under "auto" the rate is far cheaper to check than the room, so it comes first. Observe mode checks the room
        // first, since that is the more useful reason to report.
        if rate.is_err() && self.settings.max_starting.is_none() && self.gate.mode.unpaced_by().is_none() {
            return rate;
        }
        let has_slot = pod.stage() == Stage::Starting && held.step.kind() != Kind::Sandbox;
        if !has_slot {
            let applicant = self.applicant(pod, held.step.container(), line, now);
            let load = load.get_or_insert_with(|| self.load(now));
            self.policy(|policy| policy.room(&applicant, load)).map_err(|limit| (limit, None))?;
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
        line: Ahead,
        now: Time,
    ) -> Applicant<'a> {
        self.pods.applicant(pod, next, Ahead { own: self.queue.lane_len(&pod.revision, Class::Create), ..line }, now)
    }

    /// Whether to let in the pod of a create that can be held no longer. Argo CD shows a refused one as Degraded.
    pub(super) fn admits_at_deadline(&self, call: CallId, now: Time) -> bool {
        let container = self.gate.calls.get(call).and_then(|held| held.step.container());
        let Some(pod) = self.pod_of(call).filter(|_| container.is_some() && !self.gate.mode.runtime_away) else {
            return false;
        };
        self.held_by_rule(call, now).is_none()
            && self.policy(|policy| {
                policy.admits_at_deadline(&self.applicant(pod, container, Ahead::default(), now), &self.load(now))
            })
    }

    pub(super) fn held_by_rule(&self, call: CallId, now: Time) -> Option<Limit> {
        self.check_rule(self.pod_of(call)?, self.class(call)?, now).err().map(|_| Limit::Namespace)
    }

    /// What would hold a call on the node as it is, with no queue ahead of it.
    pub(super) fn would_hold(&self, call: CallId, now: Time) -> Option<Limit> {
        let place = Place::new(call, self.pod_of(call)?.rank, self.class(call)?, 0.0);
        self.held_by_rule(call, now).or_else(|| Some(self.check(place, Ahead::default(), &mut None, now).err()?.0))
    }

    /// What a held call waits for. A search stops early, so a call that it did not reach gets the limit of those ahead
    /// of it.
    pub(super) fn limit_of(&self, call: CallId, now: Time) -> Option<Limit> {
        let class = self.queue.place(call)?.class;
        let foremost = self.search.foremost.filter(|it| class > Class::Admitted && *it != Limit::Namespace);
        self.held_by_rule(call, now).or(self.search.limits.get(&class).copied()).or(foremost)
    }

    pub(super) fn class(&self, call: CallId) -> Option<Class> {
        Some(Class::of(self.gate.calls.get(call)?.step.kind(), self.pod_of(call)?.pod_stage()))
    }

    /// Puts a held call in the place that fits its pod's stage, rank and cost.
    pub(super) fn enqueue(&mut self, call: CallId) {
        if let Some((pod, class)) = self.pod_of(call).zip(self.class(call)) {
            let (rank, revision, queued_length) = (pod.rank, pod.revision.clone(), self.queued_length(pod));
            self.queue.insert(call, rank, &revision, class, queued_length);
        }
    }

    /// Brings the queue up to date with the pods that have changed their stages.
    pub(super) fn follow_pods(&mut self) {
        if std::mem::take(&mut self.pods.made_room) {
            self.search.ask_again();
        }
        for uid in std::mem::take(&mut self.pods.changed) {
            self.gate.calls.of(&uid).to_vec().into_iter().for_each(|call| self.enqueue(call));
            if self.pods.get(&uid).is_none() {
                self.gate.refusals.forget(&uid);
                self.passed_over.remove(&uid);
            }
        }
    }

    /// Reorders the queue by what the running starts have shown of their workloads' lengths.
    pub(super) fn update_lengths(&mut self) {
        let revisions: BTreeSet<Name> =
            self.pods.starts.keys().filter_map(|uid| Some(self.pods.get(uid)?.revision.clone())).collect();
        for revision in &revisions {
            if let Some(pod) = self.queue.first_of(revision).and_then(|call| self.pod_of(call)) {
                self.queue.update_lengths(revision, self.queued_length(pod));
            }
        }
    }

    /// The length of a pod's start in seconds, by which the queue is ordered. Under a fixed limit every pod takes one
    /// slot, so the length does not count.
    pub(super) fn queued_length(&self, pod: &Pod) -> f64 {
        self.settings
            .max_starting
            .map_or_else(|| self.tuning.short_first * self.pods.demand(pod, None).left.likely, |_| 0.0)
    }

    pub(super) fn pod_of(&self, call: CallId) -> Option<&Pod> {
        self.pods.get(&self.gate.calls.get(call)?.uid)
    }
}
